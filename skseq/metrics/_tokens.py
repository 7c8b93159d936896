"""Scores that count tokens or whole sequences. Tokens that `y_true` tags -100 are left out."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score

from skseq._jit import Array, offsets_of
from skseq._typing import Label, LabelsLike
from skseq._validation import (
    check_option,
    check_same_lengths,
    check_sample_weight,
    iter_sequences,
    locate,
)
from skseq.corpus import Labels
from skseq.metrics._inputs import encode_pair, token_weights


def token_accuracy_score(
    y_true: LabelsLike, y_pred: LabelsLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Give the fraction of tokens with the correct label.

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    float
    """
    true, predicted, weights = encode_pair(y_true, y_pred, sample_weight)
    return float(np.average(predicted.codes_in(true.classes) == true.codes, weights=weights))


def sequence_accuracy_score(
    y_true: LabelsLike, y_pred: LabelsLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Give the fraction of sequences without a wrong label.

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    float
    """
    true, predicted, _ = encode_pair(y_true, y_pred, sample_weight)
    is_wrong = predicted.codes_in(true.classes) != true.codes
    errors = np.diff(offsets_of(is_wrong)[true.offsets])  # the wrong tokens in each sequence
    return float(np.average(errors == 0, weights=check_sample_weight(sample_weight, len(errors))))


def token_f1_score(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    *,
    labels: Iterable[Label] | None = None,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
) -> float | Array:
    """Give the F1 score of single tokens' labels. A label that is never correct scores 0.

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
    labels : array-like of shape (n_labels,), optional
        The labels that count, such as all but ``O``. By default those that occur, sorted.
    average : {"macro", "micro", "weighted"} or None, default="macro"
        As in `sklearn.metrics.f1_score`.
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    float, or ndarray of shape (n_labels,) if `average` is None
    """
    check_option("average", average, ("macro", "micro", "weighted", None))
    true, predicted, weights, n_labels = _flatten(y_true, y_pred, labels, sample_weight)
    score = f1_score(
        true,
        predicted,
        labels=np.arange(n_labels),
        average=average,
        sample_weight=weights,
        zero_division=0.0,
    )
    return score if average is None else float(score)


def token_confusion_matrix(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    *,
    labels: Iterable[Label] | None = None,
    sample_weight: ArrayLike | None = None,
) -> Array:
    """Count tokens by true label (row) and predicted label (column).

    Parameters
    ----------
    y_true, y_pred : iterables of label lists, of one shape
    labels : array-like of shape (n_labels,), optional
        The rows and columns. By default the labels that occur, sorted.
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    ndarray of shape (n_labels, n_labels)
        Integers, or floats if there are weights.
    """
    true, predicted, weights, n_labels = _flatten(y_true, y_pred, labels, sample_weight)
    is_listed = (true >= 0) & (predicted >= 0)
    cells = (true.astype(np.int64) * n_labels + predicted)[is_listed]
    cell_weights = None if sample_weight is None else weights[is_listed]
    return np.bincount(cells, cell_weights, n_labels * n_labels).reshape(n_labels, n_labels)


def token_log_loss(
    y_true: LabelsLike,
    y_proba: Iterable[ArrayLike],
    *,
    labels: Iterable[Label] | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Give the mean over tokens of -log P(true label).

    Probabilities are clipped at float64's epsilon, so a forbidden label, or one that is not in
    `labels`, costs 36.04 rather than infinity.

    Parameters
    ----------
    y_true : iterable of label lists
    y_proba : iterable of arrays of shape (n_tokens, n_labels)
        As from ``predict_proba``.
    labels : array-like of shape (n_labels,), optional
        The columns' labels: the tagger's ``classes_``. By default those in `y_true`, sorted.
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    float
    """
    given = Labels.encode(y_true, "y_true")
    is_counted = given.is_counted()
    true = given.only_tokens(is_counted)
    classes = true.classes if labels is None else _check_labels(labels)
    tables = [
        _check_probabilities(table, s, len(classes))
        for s, table in enumerate(iter_sequences(y_proba, "y_proba", "rows"))
    ]
    check_same_lengths(given.offsets, offsets_of([len(t) for t in tables]), "y_true", "y_proba")
    weights = token_weights(true, sample_weight)
    rows = np.concatenate(tables)
    codes = true.codes_in(classes)
    is_valid = (rows >= 0).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) < 1e-3)
    if not is_valid.all():
        place = locate(given.offsets, int(is_valid.argmin()))
        raise ValueError(f"y_proba, {place}: expected probabilities that sum to 1")
    true_proba = np.where(codes >= 0, rows[np.flatnonzero(is_counted), codes], 0)
    return float(np.average(-np.log(np.clip(true_proba, np.finfo(float).eps, 1)), weights=weights))


def _check_probabilities(table: ArrayLike, s: int, n_labels: int) -> Array:
    expected = f"y_proba, sequence {s}: expected probabilities of shape (n_tokens, {n_labels})"
    try:
        table = np.asarray(table, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{expected}, as predict_proba gives them") from None
    if table.shape != (0,) and table.shape[1:] != (n_labels,):
        raise ValueError(f"{expected}, got {table.shape}. Pass labels=tagger.classes_")
    return table.reshape(len(table), n_labels)


def _check_labels(labels: Iterable[Label]) -> Array:
    """Check the argument `labels`, and give it as an array in the same order."""
    classes, codes, _ = Labels.encode([labels], "labels")
    if not 0 < len(classes) == len(codes):
        raise ValueError("labels must hold at least one label, and none twice")
    return classes[codes]


def _flatten(
    y_true: LabelsLike,
    y_pred: LabelsLike,
    labels: Iterable[Label] | None,
    sample_weight: ArrayLike | None,
) -> tuple[Array, Array, Array, int]:
    """Give true and predicted indices into `labels` or -1, weights, and the number of labels."""
    true, predicted, weights = encode_pair(y_true, y_pred, sample_weight)
    if labels is None:
        predicted.codes_in(true.classes)  # refuses strings beside integers
        classes = np.union1d(true.classes, predicted.classes)
    else:
        classes = _check_labels(labels)
    return true.codes_in(classes), predicted.codes_in(classes), weights, len(classes)
