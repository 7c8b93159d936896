"""As ``sklearn_crfsuite.metrics``. Keywords go to scikit-learn's metric of the same name."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn import metrics

import skseq.metrics
from skseq._jit import Array
from skseq._typing import LabelsLike
from skseq._validation import check_same_lengths, flatten_sequences
from skseq.crfsuite._items import split_strings


def _flatten_both(y_true: LabelsLike, y_pred: LabelsLike) -> tuple[list[object], list[object]]:
    true, offsets = flatten_sequences(split_strings(y_true, "y_true"), "y_true", "labels")
    predicted, predicted_offsets = flatten_sequences(
        split_strings(y_pred, "y_pred"), "y_pred", "labels"
    )
    check_same_lengths(offsets, predicted_offsets, "y_true", "y_pred")
    return true, predicted


def flat_accuracy_score(y_true: LabelsLike, y_pred: LabelsLike) -> float:
    """Give the accuracy over all tokens."""
    return metrics.accuracy_score(*_flatten_both(y_true, y_pred))


def flat_precision_score(y_true: LabelsLike, y_pred: LabelsLike, **kwargs: object) -> float | Array:
    """Give the precision over all tokens."""
    return metrics.precision_score(*_flatten_both(y_true, y_pred), **kwargs)


def flat_recall_score(y_true: LabelsLike, y_pred: LabelsLike, **kwargs: object) -> float | Array:
    """Give the recall over all tokens."""
    return metrics.recall_score(*_flatten_both(y_true, y_pred), **kwargs)


def flat_f1_score(y_true: LabelsLike, y_pred: LabelsLike, **kwargs: object) -> float | Array:
    """Give the F1 over all tokens."""
    return metrics.f1_score(*_flatten_both(y_true, y_pred), **kwargs)


def flat_fbeta_score(
    y_true: LabelsLike, y_pred: LabelsLike, beta: float, **kwargs: object
) -> float | Array:
    """Give the F-beta over all tokens."""
    return metrics.fbeta_score(*_flatten_both(y_true, y_pred), beta=beta, **kwargs)


def flat_classification_report(
    y_true: LabelsLike, y_pred: LabelsLike, labels: ArrayLike | None = None, **kwargs: object
) -> str | dict[str, Any]:
    """Give a table of each label's scores over all tokens."""
    return metrics.classification_report(*_flatten_both(y_true, y_pred), labels=labels, **kwargs)


def sequence_accuracy_score(y_true: LabelsLike, y_pred: LabelsLike) -> float:
    """Give the share of sequences whose labels are all right; 0 if there are none."""
    y_true, y_pred = list(split_strings(y_true, "y_true")), list(split_strings(y_pred, "y_pred"))
    return skseq.metrics.sequence_accuracy_score(y_true, y_pred) if y_true or y_pred else 0
