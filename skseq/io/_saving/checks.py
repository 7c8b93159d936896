"""Checks on stored arrays that kernels will use as indices, or whose shapes they will trust."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skseq._jit import Array, padded_width
from skseq.corpus import SLACK, are_offsets, is_within


def _names(data: Array, offsets: Array) -> bool:
    return data.ndim == 1 and are_offsets(offsets, len(offsets) - 1, len(data) - SLACK)


def _pattern(vocabulary: Any, indptr: Array, labels: Array, **_: Any) -> bool:
    return labels.ndim == 1 and are_offsets(indptr, len(vocabulary), len(labels))


def _weights(pattern: Any, values: Array, n_columns: int) -> bool:
    return (
        values.shape == (pattern.size,)
        and 0 < n_columns <= 2**16
        and is_within(pattern.labels, 0, n_columns)
        and all(width > 0 and 0 < n <= n_columns for width, n in pattern.shapes.values())
    )


def _arcs(history: Array, source: Array, target: Array, label: Array) -> bool:
    return (
        source.shape == target.shape == history.shape[:1]
        and label.ndim == 1
        and is_within(source, 0, len(label) - 1)
        and is_within(target, 0, len(label))
        and bool((target[:-1] <= target[1:]).all())
        and is_within(label[:-2], 0, label[-1])
        and label[-2] == label[-1] <= 2**16
    )


def _lattice(arcs: Any, constant: Array, extra: Array) -> bool:
    return (
        constant.shape == extra.shape == arcs.source.shape
        and is_within(extra, -1, 2**16)
        and is_within(extra[arcs.target == len(arcs.label) - 1], -1, 0)  # no token is at the end
    )


def _edges(n_labels: int, n_columns: int, column_pairs: Any, **_: Any) -> bool:
    return 0 < n_labels <= n_columns == n_labels + len(column_pairs) <= 2**16


def _ledger(pattern: Any, edges: Any, rows: Array, **_: Any) -> bool:
    return rows.shape[1:] == (pattern.size + edges.size,)


def _diagonal(means: Array, sharpness: Array, heights: Array, n_components: int) -> bool:
    shape = (len(means), padded_width(n_components, np.float64))
    return means.shape == sharpness.shape == heights.shape == shape


def _choices(states: Any, table: Array, extra: Array, final: Array, **_: Any) -> bool:
    return (
        states.following.shape == table.shape == (len(states.history), len(final))
        and extra.shape in (table.shape, (0, len(final)))
        and is_within(states.following, 0, len(table))
        and is_within(extra, -1, 2**16)
    )


def _gram(size: int, width: int, _base: Any, **rest: Any) -> bool:
    if rest["_function"].name == "precomputed":
        return True
    if not (size <= width and width % 8 == 0 and rest["_norms"].shape == (1, width)):
        return False
    if not isinstance(_base, tuple):
        return _base.shape == (len(rest["_centre"]), width)
    indptr, indices, data = _base
    is_whole = are_offsets(indptr, len(rest["_centre"]), len(data))
    return is_whole and indices.shape == data.shape and is_within(indices, 0, size)


def _index(_tokens: Array, _places: Array, _firsts: Array, _offsets: Array, **rest: Any) -> bool:
    return (
        are_offsets(_offsets, len(rest["ids"]), len(_tokens))
        and are_offsets(_firsts, len(rest["_terms"]), len(_tokens))
        and _places.shape == _tokens.shape == (len(_tokens),)
        and is_within(_places, 0, len(_tokens))
        and rest["_analysis"].get("input", "content") == "content"  # or a query would name a file
    )


def _parser(_models: Any = (), _lexicon: Any = None, **_: Any) -> bool:
    return all(
        model.weights.ndim == 1
        and len(model.weights) > 16
        and model.n_sweeps > 0
        and all(
            table.shape == (3, table.shape[1], 3, 2)
            and is_within(table[..., 0], -1, len(_lexicon.names))
            for table in model.templates
        )
        for model in _models
    )


_CHECKS: dict[str, Callable[..., bool]] = {
    "chain.Arcs": _arcs,
    "chain.Choices": _choices,
    "chain.Lattice": _lattice,
    "corpus.Names": _names,
    "emissions.Diagonal": _diagonal,
    "linear.Edges": _edges,
    "linear.Ledger": _ledger,
    "linear.Pattern": _pattern,
    "linear.Weights": _weights,
    "skseq.DependencyParser": _parser,
    "skseq.nlp.Index": _index,
    "svm.Gram": _gram,
}


def check_part(name: str, fields: dict[str, Any]) -> None:
    """Require the fields of a stored object to fit together."""
    if name in _CHECKS and not _CHECKS[name](**fields):
        raise ValueError(f"the arrays of its {name} do not fit together")
