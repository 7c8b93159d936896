"""Models as JSON values and arrays, and back."""

import datetime
import inspect
import math
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context
from sklearn.base import BaseEstimator

from skseq._jit import Array
from skseq.io._saving.checks import check_part
from skseq.io._saving.classes import CONTAINERS, class_named, name_of

# Types whose text says everything, and how to read it.
_TEXTS: dict[type, Callable[[str], Any]] = {
    float: float,
    Decimal: Decimal,
    datetime.date: datetime.date.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SPARSE = {"csr_array": csr_array, "csr_matrix": csr_matrix}

ARRAY_KINDS = "biufUSmM"


class Writer:
    """Collects a model's objects and arrays. Each is stored once, after all that it refers to."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._seen: dict[Any, tuple[Any, dict[str, Any]]] = {}

    def encode(self, value: Any, place: str) -> Any:
        """Give a value as JSON. `place` says where it is, for an error."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.encode(item, place) for item in value]
        if kind in _TEXTS:
            return {kind.__name__: str(value)}
        if kind in _COLLECTIONS.values():
            items = value if kind is tuple else sorted(value, key=repr)
            return {kind.__name__: self.encode(list(items), place)}
        if isinstance(value, dict):
            return {"dict": self.encode([list(value), list(value.values())], place)}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, PurePath):
            return {"path": str(value)}
        if isinstance(value, np.dtype) and value.kind in ARRAY_KINDS:
            return {"dtype": value.str}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.array(value), place)}
        if kind is RandomState:
            return {"random": self.encode(value.get_state(), place)}
        if kind in _SPARSE.values():
            parts = [value.data, value.indices, value.indptr, list(map(int, value.shape))]
            return {kind.__name__: self.encode(parts, place)}
        return self._shared(value, place)

    def _shared(self, value: Any, place: str) -> dict[str, Any]:
        is_array = type(value) in (np.ndarray, np.memmap)
        if is_array and value.dtype == object:
            return {"objects": [self.encode(value.ravel().tolist(), place), value.shape]}
        key = repr(value.__array_interface__) if is_array else id(value)
        if key not in self._seen:
            if is_array and value.dtype.kind in ARRAY_KINDS:
                self.arrays.append(value)
                self._seen[key] = value, {"array": len(self.arrays) - 1}
            else:
                self.objects.append(self._object(value, place))
                self._seen[key] = value, {"object": len(self.objects) - 1}
        return self._seen[key][1]

    def _object(self, value: Any, place: str) -> dict[str, Any]:
        if (name := name_of(kind := type(value))) is None:
            raise _refusal(value, place)
        parameters, state = _parts_of(value)
        entry: dict[str, Any] = {"class": name}
        if "_metadata_request" in state:
            entry["requests"] = _requests_of(state.pop("_metadata_request"), kind)
        for key, own in (
            ("parameters", parameters),
            ("state", {} if name in CONTAINERS else state),
        ):
            entry[key] = {k: self.encode(v, f"{kind.__name__}.{k}") for k, v in own.items()}
        return entry


def _parts_of(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the arguments that build an object, and the attributes to set after that."""
    kind = type(value)
    if isinstance(value, tuple):
        return value._asdict(), {}  # type: ignore[attr-defined]
    if "__reduce__" in vars(kind):
        return dict(zip(inspect.signature(kind).parameters, value.__reduce__()[1], strict=True)), {}
    parameters = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
    return parameters, {
        key: own
        for key, own in vars(value).items()
        if key not in parameters and not isinstance(getattr(kind, key, None), cached_property)
    }


def _requests_of(request: Any, kind: type) -> dict[str, Any]:
    """Give the arguments of each ``set_..._request``."""
    methods = (
        name[4:-8] for name in dir(kind) if name.startswith("set_") and name.endswith("_request")
    )
    return {method: getattr(request, method).requests for method in methods}


def _refusal(value: Any, place: str) -> TypeError:
    if hasattr(value, "cv_results_"):
        return TypeError(f"cannot save a fitted {type(value).__name__}; save its best_estimator_")
    what = f"a {type(value).__module__.partition('.')[0]} {type(value).__name__}"
    if inspect.isroutine(value):
        what = f"the function {value.__name__}"
    return TypeError(
        f"cannot save {place}, which is or holds {what}. The format takes only skseq's own "
        "classes, Pipelines and plain values; use joblib.dump for this model"
    )


class Reader:
    """Builds the objects of a file, in order."""

    def __init__(self, objects: list[dict[str, Any]], arrays: list[Array]) -> None:
        self._arrays, self._objects = arrays, list[Any]()
        for entry in objects:
            self._objects.append(self._object(entry))

    def decode(self, value: Any) -> Any:
        """Undo `Writer.encode`."""
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        content = self.decode(content)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](content)
        if tag in _SPARSE:
            matrix = _SPARSE[tag](tuple(content[:3]), shape=tuple(content[3]))
            matrix.check_format()
            return matrix
        match tag:
            case "array":
                return self._arrays[content]
            case "object":
                return self._objects[content]
            case "objects":
                return np.fromiter(content[0], object).reshape(content[1])
            case "dict":
                return dict(zip(*content, strict=True))
            case "range":
                return range(*content)
            case "path":
                return Path(content)
            case "dtype":
                return np.dtype(content)
            case "scalar":
                return content[()]
            case "random":
                (random := RandomState()).set_state(content)
                return random
        return {kind.__name__: read for kind, read in _TEXTS.items()}[tag](content)

    def _object(self, entry: dict[str, Any]) -> Any:
        kind = class_named(entry["class"])
        parameters, state = (
            {key: self.decode(own) for key, own in entry[part].items()}
            for part in ("parameters", "state")
        )
        check_part(entry["class"], parameters | state)
        is_built = issubclass(kind, BaseEstimator | tuple) or "__reduce__" in vars(kind)
        value = kind(**parameters) if is_built else object.__new__(kind)
        if state:
            vars(value).update(state)
        with config_context(enable_metadata_routing=True):
            for method, requests in entry.get("requests", {}).items():
                getattr(value, f"set_{method}_request")(**requests)
        return value
