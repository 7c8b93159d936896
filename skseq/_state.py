"""Checked access to the state that a model file holds for one object.

A class that can be saved has two methods, named after pickle's::

    def __skseq_getstate__(self) -> State | None:   # None if it is not fitted
    def __skseq_setstate__(self, state: State) -> None:

A state holds plain values, arrays and other such objects. Anyone can edit a file, and kernels check
no bounds, so ``__skseq_setstate__`` reads every field through a `StateReader`. Whatever is wrong
with a field, it raises ValueError, which `skseq.load` reports as a fault in the file.
"""

import math
from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array
from skseq._validation import are_offsets, describe, is_within

State: TypeAlias = dict[str, Any]

# The length of each axis, where None is any length.
Shape: TypeAlias = tuple[int | None, ...]

T = TypeVar("T")


class StateReader:
    """The fields of a state, each with its type, shape and range checked."""

    def __init__(self, state: object, path: str = "") -> None:
        if not isinstance(state, dict):
            raise ValueError(f"{path.rstrip('.') or 'the state'} must be a dict")
        self._state, self._path = state, path

    def field_names(self) -> list[str]:
        """List the fields, for a section whose keys are themselves data."""
        if not all(isinstance(key, str) for key in self._state):
            raise ValueError(f"the keys of {self._path.rstrip('.')} must be strings")
        return list(self._state)

    def has(self, key: str) -> bool:
        """Say whether an optional field is there, and is not None."""
        return self._state.get(key) is not None

    def require(self, key: str, condition: object, expected: str) -> None:
        """Raise unless the condition holds, saying what the field must be."""
        if not condition:
            found = describe(self._state.get(key))
            raise ValueError(f"{self._path}{key} must be {expected}, got {found}")

    def unchecked(self, key: str) -> Any:
        """Give a field that the caller will check."""
        if key not in self._state:
            raise ValueError(f"{self._path}{key} is missing")
        return self._state[key]

    def instance(self, key: str, kind: type[T]) -> T:
        """Give a field of this type."""
        value = self.unchecked(key)
        self.require(key, isinstance(value, kind), f"a {kind.__name__}")
        return value

    def list_of(self, key: str, kind: type[T]) -> list[T]:
        """Give a list whose items have this type."""
        items = self.instance(key, list)
        is_valid = all(isinstance(item, kind) for item in items)
        self.require(key, is_valid, f"a list of {kind.__name__}")
        return items

    def section(self, key: str) -> "StateReader":
        """Give a reader for a field that is a dict of fields."""
        return StateReader(self.unchecked(key), f"{self._path}{key}.")

    def sections(self, key: str) -> list["StateReader"]:
        """Give a reader for each dict in a list."""
        items = self.instance(key, list)
        return [StateReader(item, f"{self._path}{key}[{i}].") for i, item in enumerate(items)]

    def option(self, key: str, options: Collection[T]) -> T:
        """Give one of a few strings, integers or None."""
        value = self.unchecked(key)
        is_valid = isinstance(value, str | int | np.integer | None) and value in options
        self.require(key, is_valid, f"one of {', '.join(map(repr, options))}")
        return value

    def flag(self, key: str) -> bool:
        """Give True or False."""
        value = self.unchecked(key)
        self.require(key, isinstance(value, bool | np.bool_), "True or False")
        return bool(value)

    def integer(self, key: str, at_least: int = 0, at_most: int = 2**62) -> int:
        """Give an integer within bounds."""
        value = self.unchecked(key)
        is_valid = isinstance(value, int | np.integer) and at_least <= value <= at_most
        self.require(key, is_valid, f"an integer from {at_least} to {at_most}")
        return int(value)

    def number(self, key: str, at_least: float = -1.7e308, at_most: float = 1.7e308) -> float:
        """Give a finite number within bounds."""
        value = self.unchecked(key)
        is_number = isinstance(value, int | float | np.integer | np.floating)
        expected = f"a number from {at_least} to {at_most}"
        self.require(key, is_number and at_least <= value <= at_most, expected)
        return float(value)

    def array(self, key: str, shape: Shape, kinds: str) -> Array:
        """Give an array of this shape, whose ``dtype.kind`` is among `kinds`."""
        array = self.instance(key, np.ndarray)
        has_shape = array.ndim == len(shape) and all(
            expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
        )
        self.require(key, has_shape, f"of shape {shape}".replace("None", "any"))
        self.require(key, array.dtype.kind in kinds, f"of another dtype than {array.dtype}")
        return array

    def floats(
        self,
        key: str,
        shape: Shape,
        at_least: float = -1.7e308,
        at_most: float = 1.7e308,
        dtype: DTypeLike | None = np.float64,
    ) -> Array:
        """Give numbers within bounds, and never NaN. Only an infinite bound lets infinity through.

        With ``dtype=None``, float32 and float64 stay as they are.
        """
        array = self.array(key, shape, "f")
        self.require(key, array.dtype in (np.float32, np.float64), "float32 or float64")
        if dtype is not None:
            with np.errstate(over="ignore"):
                array = array.astype(dtype, copy=False)
        lowest, highest = float(array.min(initial=math.inf)), float(array.max(initial=-math.inf))
        expected = f"numbers from {at_least} to {at_most}"
        self.require(key, at_least <= lowest and highest <= at_most, expected)
        return array

    def indices(self, key: str, shape: Shape, stop: int, start: int = 0) -> Array:
        """Give integers in ``range(start, stop)``, in the dtype that they were stored with."""
        array = self.array(key, shape, "iu")
        self.require(key, is_within(array, start, stop), f"integers from {start} to {stop - 1}")
        return array

    def mask(self, key: str, shape: Shape) -> Array:
        """Give a boolean array."""
        return self.array(key, shape, "b").view(np.uint8) != 0  # a file may hold other bytes

    def offsets(self, key: str, n_runs: int | None, end: int) -> Array:
        """Give the boundaries of `n_runs` consecutive runs, which rise from 0 to `end`."""
        offsets = self.array(key, (None,), "iu")
        n_runs = len(offsets) - 1 if n_runs is None else n_runs
        expected = f"{n_runs + 1} offsets that rise from 0 to {end}"
        self.require(key, are_offsets(offsets, n_runs, end), expected)
        return offsets.astype(np.int64, copy=False)

    def classes(self, key: str = "classes") -> Array:
        """Give at least one class, sorted and distinct. An object array holds only strings."""
        classes = self.array(key, (None,), "biufUSmMO")
        if classes.dtype == object:
            self.require(key, all(isinstance(label, str) for label in classes), "strings")
        is_sorted = len(classes) and (classes[:-1] < classes[1:]).all()
        self.require(key, is_sorted, "sorted and distinct, and not empty")
        return classes

    def labels(self, key: str = "classes") -> Array:
        """Give a tagger's classes, which are Python strings or int64."""
        classes = self.classes(key)
        self.require(key, classes.dtype in (object, np.int64), "strings or integers")
        return classes
