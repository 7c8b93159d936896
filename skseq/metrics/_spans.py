"""Scores that count spans. A span is correct if its start, end and type all are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skseq._jit import Array
from skseq._typing import LabelsLike
from skseq._validation import check_option
from skseq.metrics._inputs import encode_pair
from skseq.spans import SpanArrays, SpanTable

_AVERAGES = ("micro", "macro", "weighted")
_COLUMNS = ("precision", "recall", "f1-score", "support")
_ADVICE = (
    "Labels of single tokens need the token metrics, such as token_accuracy_score. Strict span "
    "scores need one scheme, by default that of y_true, and skseq.spans.convert rewrites others"
)


class _SpanCounts(NamedTuple):
    """The weighted numbers of correct, predicted and true spans of each type."""

    types: list[str]
    correct: Array
    predicted: Array
    true: Array


class _SpanScores(NamedTuple):
    precision: float
    recall: float
    f1: float


def span_f1_score(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Give the harmonic mean of span precision and recall; 0 if no span is correct.

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
        Labels such as ``B-PER`` and ``O``, in any scheme of `skseq.spans`.
    strict : bool, default=False
        By default spans are read as conlleval reads them, so ``O I-X`` starts one. If True,
        only well-formed spans count.
    scheme : {"io", "iob1", "bio", "bioes", "bilou"}, optional
        What is well formed; by default, the scheme that `y_true` violates least.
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
    counts = _count_spans(y_true, y_pred, strict, scheme, sample_weight)
    return _average_scores(counts, average).f1


def span_precision_score(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Give the fraction of predicted spans that are correct; 0 if there are none.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, average, sample_weight
        As in `span_f1_score`.

    Returns
    -------
    float
    """
    counts = _count_spans(y_true, y_pred, strict, scheme, sample_weight)
    return _average_scores(counts, average).precision


def span_recall_score(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    strict: bool = False,
    scheme: str | None = None,
    *,
    average: str = "micro",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Give the fraction of true spans that are predicted; 0 if there are none.

    Parameters
    ----------
    y_true, y_pred, strict, scheme, average, sample_weight
        As in `span_f1_score`.

    Returns
    -------
    float
    """
    counts = _count_spans(y_true, y_pred, strict, scheme, sample_weight)
    return _average_scores(counts, average).recall


def span_report(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    strict: bool = False,
    scheme: str | None = None,
    *,
    sample_weight: ArrayLike | None = None,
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
    counts = _count_spans(y_true, y_pred, strict, scheme, sample_weight)
    scores = _precision_recall_f1(counts.correct, counts.predicted, counts.true)
    rows = list(zip(counts.types, np.vstack([scores, counts.true]).T.tolist(), strict=True))
    for average in _AVERAGES:
        row = [*_average_scores(counts, average), float(counts.true.sum())]
        rows.append((f"{average} avg", row))
    if output_dict:
        return {name: dict(zip(_COLUMNS, row, strict=True)) for name, row in rows}

    name_width = max(len(name) for name, _ in rows)
    width = max(11, digits + 4)
    lines = [" " * name_width + "".join(f"{column:>{width}}" for column in _COLUMNS)]
    for name, (*ratios, support) in rows:
        cells = "".join(f"{ratio:{width}.{digits}f}" for ratio in ratios)
        lines.append(f"{name:>{name_width}}{cells}{support:{width}.9g}")
    lines.insert(-len(_AVERAGES), "")
    return "\n".join(lines)


def _count_spans(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    strict: bool,
    scheme: str | None,
    sample_weight: ArrayLike | None,
) -> _SpanCounts:
    """Count the spans of each type that has any weight."""
    check_option("strict", strict, (True, False))
    true_labels, predicted_labels, weights = encode_pair(y_true, y_pred, sample_weight)
    true_table = SpanTable(true_labels, "y_true", scheme, _ADVICE)
    if strict and scheme is None and len(true_table):
        scheme = true_table.best_scheme()
        if scheme == "io":  # IOB1 reads those labels alike, and lets the predictions use B
            scheme = "iob1"
    predicted_table = SpanTable(predicted_labels, "y_pred", scheme, _ADVICE)
    true = true_table.select(scheme if strict else None)
    predicted = predicted_table.select(scheme if strict else None)

    types = sorted({*true.types, *predicted.types})
    index = {name: k for k, name in enumerate(types)}
    counts = np.zeros((3, len(types)))
    for row, spans in zip(counts, (_common_spans(true, predicted), predicted, true), strict=True):
        codes = np.array([index[name] for name in spans.types], np.intp)
        np.add.at(row, codes, weights[spans.starts])
    present = np.flatnonzero(counts.any(axis=0))
    return _SpanCounts([types[k] for k in present], *counts[:, present])


def _common_spans(first: SpanArrays, second: SpanArrays) -> SpanArrays:
    _, i, j = np.intersect1d(first.starts, second.starts, assume_unique=True, return_indices=True)
    common = i[(first.ends[i] == second.ends[j]) & (first.types[i] == second.types[j])]
    return SpanArrays(first.starts[common], first.ends[common], first.types[common])


def _precision_recall_f1(correct: Array, predicted: Array, true: Array) -> Array:
    """Stack the three scores along a new first axis. Each is 0 where it would divide by 0."""
    denominators = np.array([predicted, true, (predicted + true) / 2])
    return correct / np.where(denominators > 0, denominators, 1)


def _average_scores(counts: _SpanCounts, average: str) -> _SpanScores:
    check_option("average", average, _AVERAGES)
    if average == "micro" or not counts.true.any():
        scores = _precision_recall_f1(
            counts.correct.sum(), counts.predicted.sum(), counts.true.sum()
        )
    else:
        by_type = _precision_recall_f1(counts.correct, counts.predicted, counts.true)
        scores = np.average(by_type, axis=1, weights=counts.true if average == "weighted" else None)
    return _SpanScores(*scores.tolist())
