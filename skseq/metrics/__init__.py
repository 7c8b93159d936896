"""Scores for label lists, trees and rankings, and a scorer for each for scikit-learn's searches.

Every metric takes ragged input, one list a sequence, and `sample_weight` has one number a sequence.
"""

from typing import TYPE_CHECKING

from skseq._lazy import lazy_attributes

if TYPE_CHECKING:
    from skseq.metrics._errors import SpanError, span_error_report, span_errors
    from skseq.metrics._rankings import (
        mean_average_precision,
        ndcg_at_k,
        precision_at_k,
        read_judgements,
    )
    from skseq.metrics._scorers import (
        las_scorer,
        mean_average_precision_scorer,
        ndcg_at_10_scorer,
        neg_token_log_loss_scorer,
        precision_at_10_scorer,
        sequence_accuracy_scorer,
        span_f1_scorer,
        span_precision_scorer,
        span_recall_scorer,
        token_accuracy_scorer,
        token_f1_scorer,
        uas_scorer,
    )
    from skseq.metrics._spans import (
        span_f1_score,
        span_precision_score,
        span_recall_score,
        span_report,
    )
    from skseq.metrics._tokens import (
        sequence_accuracy_score,
        token_accuracy_score,
        token_confusion_matrix,
        token_f1_score,
        token_log_loss,
    )
    from skseq.metrics._trees import las_score, uas_score
else:
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        {
            "_errors": ["SpanError", "span_error_report", "span_errors"],
            "_rankings": [
                "mean_average_precision",
                "ndcg_at_k",
                "precision_at_k",
                "read_judgements",
            ],
            "_scorers": [
                "las_scorer",
                "mean_average_precision_scorer",
                "ndcg_at_10_scorer",
                "neg_token_log_loss_scorer",
                "precision_at_10_scorer",
                "sequence_accuracy_scorer",
                "span_f1_scorer",
                "span_precision_scorer",
                "span_recall_scorer",
                "token_accuracy_scorer",
                "token_f1_scorer",
                "uas_scorer",
            ],
            "_spans": ["span_f1_score", "span_precision_score", "span_recall_score", "span_report"],
            "_tokens": [
                "sequence_accuracy_score",
                "token_accuracy_score",
                "token_confusion_matrix",
                "token_f1_score",
                "token_log_loss",
            ],
            "_trees": ["las_score", "uas_score"],
        },
    )

__all__ = [
    "SpanError",
    "las_score",
    "las_scorer",
    "mean_average_precision",
    "mean_average_precision_scorer",
    "ndcg_at_10_scorer",
    "ndcg_at_k",
    "neg_token_log_loss_scorer",
    "precision_at_10_scorer",
    "precision_at_k",
    "read_judgements",
    "sequence_accuracy_score",
    "sequence_accuracy_scorer",
    "span_error_report",
    "span_errors",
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
    "uas_score",
    "uas_scorer",
]
