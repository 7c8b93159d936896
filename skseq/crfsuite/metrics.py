"""As ``sklearn_crfsuite.metrics``. Keywords go to scikit-learn's metric of the same name."""

from typing import Any

from sklearn import metrics

import skseq.metrics
from skseq._validation import check_same_lengths, flatten_sequences


def _flat(y_true: Any, y_pred: Any) -> tuple[list[Any], list[Any]]:
    true, offsets = flatten_sequences(y_true, "y_true", "labels")
    predicted, other = flatten_sequences(y_pred, "y_pred", "labels")
    check_same_lengths(offsets, other, "y_true", "y_pred")
    return true, predicted


def flat_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Give the accuracy over all tokens."""
    return metrics.accuracy_score(*_flat(y_true, y_pred))


def flat_precision_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the precision over all tokens."""
    return metrics.precision_score(*_flat(y_true, y_pred), **kwargs)


def flat_recall_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the recall over all tokens."""
    return metrics.recall_score(*_flat(y_true, y_pred), **kwargs)


def flat_f1_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the F1 over all tokens."""
    return metrics.f1_score(*_flat(y_true, y_pred), **kwargs)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **kwargs: Any) -> Any:
    """Give the F-beta over all tokens."""
    return metrics.fbeta_score(*_flat(y_true, y_pred), beta=beta, **kwargs)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **kwargs: Any) -> Any:
    """Give a table of each label's scores over all tokens."""
    return metrics.classification_report(*_flat(y_true, y_pred), labels=labels, **kwargs)


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Give the share of sequences whose labels are all right; 0 if there are none."""
    y_true, y_pred = list(y_true), list(y_pred)
    return skseq.metrics.sequence_accuracy_score(y_true, y_pred) if y_true or y_pred else 0
