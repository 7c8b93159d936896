"""Scores for label lists, and a scorer for each to give to scikit-learn's searches.

Every metric takes ragged input, one list a sequence, and `sample_weight` has one number a sequence.
"""

from skseq.metrics._scorers import (
    neg_token_log_loss_scorer,
    sequence_accuracy_scorer,
    span_f1_scorer,
    span_precision_scorer,
    span_recall_scorer,
    token_accuracy_scorer,
    token_f1_scorer,
)
from skseq.metrics._spans import span_f1_score, span_precision_score, span_recall_score, span_report
from skseq.metrics._tokens import (
    sequence_accuracy_score,
    token_accuracy_score,
    token_confusion_matrix,
    token_f1_score,
    token_log_loss,
)

__all__ = [
    "neg_token_log_loss_scorer",
    "sequence_accuracy_score",
    "sequence_accuracy_scorer",
    "span_f1_score",
    "span_f1_scorer",
    "span_precision_score",
    "span_precision_scorer",
    "span_recall_score",
    "span_recall_scorer",
    "span_report",
    "token_accuracy_score",
    "token_accuracy_scorer",
    "token_confusion_matrix",
    "token_f1_score",
    "token_f1_scorer",
    "token_log_loss",
]
