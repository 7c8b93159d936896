"""CRFsuite's binary models."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.utils.validation import check_is_fitted

from skseq._files import FilePath, replacing
from skseq._jit import Array, offsets_of
from skseq.crfsuite._strings import read_strings, strings_table, words
from skseq.tagging import CRF, MAX_LABELS

_HEADER, _CHUNK = struct.Struct("<4sI4s9I"), struct.Struct("<4sII")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_STATE, _TRANSITION = range(2)


def read_model(path: FilePath, encoding: str = "utf-8") -> CRF:
    """Open a model that CRFsuite, python-crfsuite or sklearn-crfsuite trained.

    Parameters
    ----------
    path : str or path-like
    encoding : str, default="utf-8"
        That of its labels and features.

    Returns
    -------
    skseq.CRF
        It gives the same marginals, and the same labels unless two paths tie exactly. The file
        holds no penalties, so it has CRFsuite's defaults.

    Raises
    ------
    ValueError
        If the file is of another kind, cut short or damaged.
    """
    return parse_model(Path(path).read_bytes(), str(path), encoding)[0]


def parse_model(data: bytes, name: str, encoding: str = "utf-8") -> tuple[CRF, list[str]]:
    """Give the model in these bytes, and its labels in the file's order."""
    if data[:4] != b"lCRF":
        raise ValueError(f"{name} is not a CRFsuite model")
    try:
        features, *tables = _parts(memoryview(data))
        labels, names = ([text.decode(encoding) for text in table] for table in tables)
    except UnicodeError:
        raise ValueError(
            f"{name} is not {encoding} text; pass its encoding, such as 'latin-1'"
        ) from None
    except (ValueError, struct.error) as error:
        raise ValueError(f"{name} is cut short or damaged: {error}") from None
    states, steps = (
        coo_array((own["weight"], (own["source"], own["label"])), (n_sources, len(labels)))
        for kind, n_sources in ((_STATE, len(names)), (_TRANSITION, len(labels)))
        for own in [features[features["kind"] == kind]]
    )
    return CRF.from_weights(labels, names, states.T, steps.toarray(), c2=1.0), labels


def _parts(data: memoryview) -> tuple[Array, list[bytes], list[bytes]]:
    _, size, kind, version, _, n_labels, n_names, *offsets = _HEADER.unpack_from(data)
    if (kind, version) != (b"FOMC", 100):
        raise ValueError("it is no first-order model of version 100")
    if size != len(data) or max(offsets) >= size:
        raise ValueError(f"it has {len(data):,} bytes, which does not fit its header")
    if not 0 < n_labels <= MAX_LABELS:
        raise ValueError(f"it has {n_labels:,} labels, and must have from 1 to {MAX_LABELS:,}")
    tag, n_bytes, count = _CHUNK.unpack_from(data, offsets[0])
    if tag != b"FEAT" or n_bytes != _CHUNK.size + count * _FEATURE.itemsize:
        raise ValueError("its table of weights has a wrong header")
    features = np.frombuffer(data, _FEATURE, count, offsets[0] + _CHUNK.size)
    n_sources = np.select(
        [features["kind"] == own for own in (_STATE, _TRANSITION)], [n_names, n_labels]
    )
    is_sound = (features["source"] < n_sources) & (features["label"] < n_labels)
    if not (is_sound := is_sound & np.isfinite(features["weight"])).all():
        raise ValueError(f"weight {is_sound.argmin()} is out of range")
    for at, tag, own in ((offsets[3], b"LFRF", _TRANSITION), (offsets[4], b"AFRF", _STATE)):
        _check_references(data, at, tag, features, own, n_labels if own else n_names)
    return (
        features,
        read_strings(data[offsets[1] :], n_labels),
        read_strings(data[offsets[2] :], n_names),
    )


def _check_references(
    data: memoryview, at: int, tag: bytes, features: Array, kind: int, n: int
) -> None:
    """Require the lists by which CRFsuite finds each source's weights to agree with the weights."""
    found, n_bytes, count = _CHUNK.unpack_from(data, at)
    if found != tag or count < n or 4 * count > n_bytes or at + n_bytes > len(data):
        raise ValueError("an index of its weights has a wrong header")
    expected = _references(tag, features, kind, n, count, at)
    if data[at : at + n_bytes] != expected:
        raise ValueError("its weights do not match their index")


def _references(tag: bytes, features: Array, kind: int, n: int, n_entries: int, at: int) -> bytes:
    own = np.flatnonzero(features["kind"] == kind)
    sources = features["source"][own]
    firsts = offsets_of(counts := np.bincount(sources, minlength=n))
    lists = np.insert(own[np.argsort(sources, kind="stable")], firsts[:-1], counts)
    places = at + _CHUNK.size + 4 * (n_entries + firsts[:-1] + np.arange(n))
    body = words(np.pad(places, (0, n_entries - n))) + words(lists)
    return _CHUNK.pack(tag, _CHUNK.size + len(body), n_entries) + body


def write_model(path: FilePath, model: Any) -> None:
    """Write a model that CRFsuite can open. A failure leaves what was there.

    Parameters
    ----------
    path : str or path-like
    model : skseq.CRF or skseq.crfsuite.CRF
        Fitted with ``fit_boundaries=False, constraints=None``, at order 1, without edge features or
        vectors. The format holds no more.
    """
    check_is_fitted(model)
    if not isinstance(model := getattr(model, "model_", model), CRF):
        raise TypeError(f"CRFsuite's format holds one CRF, got a {type(model).__name__}")
    data = model_bytes(model, model.classes_.tolist())
    with replacing(path) as file:
        file.write(data)


def model_bytes(model: CRF, labels: list[str]) -> bytes:
    """Lay a model out, with its labels in this order."""
    names = [name.encode() for name in model.feature_names_]
    texts = [str(label).encode() for label in labels]
    if not model.is_plain or b"\0" in b"".join(names + texts):
        raise ValueError(
            "CRFsuite's format needs a CRF of order 1 with fit_boundaries=False and "
            "constraints=None, and holds no edge features, vectors or NUL characters"
        )
    order = [model.classes_.tolist().index(label) for label in labels]
    tables = (
        coo_array(model.coef_[order].T.tocsr()),
        coo_array(model.transitions_[np.ix_(order, order)]),
    )
    features = np.concatenate(
        [
            np.rec.fromarrays([np.full(own.nnz, kind), own.row, own.col, own.data], _FEATURE)
            for kind, own in enumerate(tables)
        ]
    )
    body = _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes()
    offsets = [_HEADER.size]
    for strings in (texts, names):
        offsets.append(_HEADER.size + len(body))
        body += strings_table(strings)
    body += bytes(-len(body) % 4)
    for tag, kind, n, n_spare in (
        (b"LFRF", _TRANSITION, len(texts), 2),
        (b"AFRF", _STATE, len(names), 0),
    ):
        offsets.append(_HEADER.size + len(body))
        body += _references(tag, features, kind, n, n + n_spare, offsets[-1])
    size = _HEADER.size + len(body)
    return _HEADER.pack(b"lCRF", size, b"FOMC", 100, 0, len(texts), len(names), *offsets) + body
