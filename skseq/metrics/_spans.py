"""Scores that count spans. A span is right if its start, end and type all are."""

from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._validation import check_option
from skseq.metrics._inputs import encode_pair
from skseq.spans import SpanTable

_AVERAGES = ("micro", "macro", "weighted")
_COLUMNS = ("precision", "recall", "f1-score", "support")
_ADVICE = (
    "Labels of single tokens need the token metrics, such as token_accuracy_score. Strict span "
    "scores need one scheme, by default that of y_true, and skseq.spans.convert rewrites others"
)


def span_f1_score(
    y_true: Any,
    y_pred: Any,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: Any = None,
) -> float:
    """Give the harmonic mean of span precision and recall; 0 if no span is right.

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
        Labels such as ``B-PER`` and ``O``, in any scheme of `skseq.spans`.
    strict : bool, default=False
        By default spans are read as conlleval reads them, so ``O I-X`` starts one. If True,
        only well-formed spans count.
    scheme : {"io", "iob1", "bio", "bioes", "bilou"}, optional
        What is well formed; by default, the scheme that `y_true` breaks least.
    average : {"micro", "macro", "weighted"}, default="micro"
        Pool all spans, or average the types' scores, equally or by their true spans.
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> true, predicted = [["O", "B-X", "I-X"]], [["O", "I-X", "I-X"]]
    >>> span_f1_score(true, predicted), span_f1_score(true, predicted, strict=True)
    (1.0, 0.0)
    """
    return _averaged(_count(y_true, y_pred, strict, scheme, sample_weight)[1], average)[2]


def span_precision_score(
    y_true: Any,
    y_pred: Any,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: Any = None,
) -> float:
    """Give the share of predicted spans that are right; 0 if there are none.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, average, sample_weight
        As in `span_f1_score`.

    Returns
    -------
    float
    """
    return _averaged(_count(y_true, y_pred, strict, scheme, sample_weight)[1], average)[0]


def span_recall_score(
    y_true: Any,
    y_pred: Any,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: Any = None,
) -> float:
    """Give the share of true spans that are predicted; 0 if there are none.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, average, sample_weight
        As in `span_f1_score`.

    Returns
    -------
    float
    """
    return _averaged(_count(y_true, y_pred, strict, scheme, sample_weight)[1], average)[1]


def span_report(
    y_true: Any,
    y_pred: Any,
    strict: bool = False,
    scheme: str | None = None,
    *,
    sample_weight: Any = None,
    digits: int = 4,
    output_dict: bool = False,
) -> str | dict[str, dict[str, float]]:
    """Tabulate precision, recall, F1 and the number of true spans, by type and averaged.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, sample_weight
        As in `span_f1_score`.
    digits : int, default=4
        Decimal places in the text.
    output_dict : bool, default=False
        Whether to give ``{row: {column: value}}`` instead of text.

    Returns
    -------
    str or dict
        Laid out like `sklearn.metrics.classification_report`.
    """
    types, counts = _count(y_true, y_pred, strict, scheme, sample_weight)
    by_type = zip(types, np.vstack([_ratios(counts), counts[2]]).T.tolist(), strict=True)
    averages = [(f"{a} avg", [*_averaged(counts, a), float(counts[2].sum())]) for a in _AVERAGES]
    rows = [*by_type, *averages]
    if output_dict:
        return {name: dict(zip(_COLUMNS, row, strict=True)) for name, row in rows}
    margin, width = max(len(name) for name, _ in rows), max(11, digits + 4)
    lines = [" " * margin + "".join(f"{column:>{width}}" for column in _COLUMNS)]
    for name, (*ratios, support) in rows:
        cells = "".join(f"{ratio:{width}.{digits}f}" for ratio in ratios)
        lines.append(f"{name:>{margin}}{cells}{support:{width}.9g}")
    lines.insert(-len(averages), "")
    return "\n".join(lines)


def _count(
    y_true: Any, y_pred: Any, strict: bool, scheme: str | None, sample_weight: Any
) -> tuple[list[str], Array]:
    """Give the types, and their right, predicted and true spans, of shape (3, n_types)."""
    check_option("strict", strict, (True, False))
    true, predicted, weights = encode_pair(y_true, y_pred, sample_weight)
    true_table = SpanTable(true, "y_true", scheme, _ADVICE)
    if strict and scheme is None and true_table:
        scheme = true_table.best_scheme()
        scheme = "iob1" if scheme == "io" else scheme  # which is the same, but knows B
    tables = true_table, SpanTable(predicted, "y_pred", scheme, _ADVICE)
    gold, found = (table.select(scheme if strict else None) for table in tables)
    _, i, j = np.intersect1d(gold[0], found[0], assume_unique=True, return_indices=True)
    same = i[(gold[1][i] == found[1][j]) & (gold[2][i] == found[2][j])]
    right = [column[same] for column in gold]

    types = sorted({*gold[2], *found[2]})
    index = {kind: k for k, kind in enumerate(types)}
    counts = np.zeros((3, len(types)))
    for row, (starts, _, kinds) in zip(counts, (right, found, gold), strict=True):
        np.add.at(row, np.array([index[kind] for kind in kinds], np.intp), weights[starts])
    present = np.flatnonzero(counts.any(axis=0))
    return [types[k] for k in present], counts[:, present]


def _ratios(counts: Array) -> Array:
    """Turn rows of right, predicted and true spans into precision, recall and F1."""
    right, found, gold = counts
    wholes = np.array([found, gold, (found + gold) / 2])
    return right / np.where(wholes > 0, wholes, 1)


def _averaged(counts: Array, average: str) -> list[float]:
    check_option("average", average, _AVERAGES)
    if average == "micro" or not counts[2].any():
        return _ratios(counts.sum(axis=1)).tolist()
    weights = counts[2] if average == "weighted" else None
    return np.average(_ratios(counts), axis=1, weights=weights).tolist()
