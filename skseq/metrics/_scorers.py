"""Scorers for ``scoring=``. Those of scikit-learn, ``"accuracy"`` included, need flat labels."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from skseq._typing import LabelsLike, SequencesLike
from skseq.metrics._rankings import mean_average_precision, ndcg_at_k, precision_at_k
from skseq.metrics._spans import span_f1_score, span_precision_score, span_recall_score
from skseq.metrics._tokens import (
    sequence_accuracy_score,
    token_accuracy_score,
    token_f1_score,
    token_log_loss,
)
from skseq.metrics._trees import las_score, uas_score


def _scorer(metric: Callable[..., object]) -> Any:
    """Make a scorer that takes sample weights whether or not metadata routing is on."""
    with config_context(enable_metadata_routing=True):
        return make_scorer(metric).set_score_request(sample_weight=True)


class _LogLossScorer:
    """Minus `token_log_loss`. The model names the columns, as a fold may lack a label."""

    def __init__(self) -> None:
        self._request = MetadataRequest(owner=repr(self))
        self.set_score_request(sample_weight=True)

    def __repr__(self) -> str:
        return "neg_token_log_loss_scorer"

    def __call__(
        self,
        estimator: BaseEstimator,
        X: SequencesLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        proba = estimator.predict_proba(X)
        return -token_log_loss(y, proba, labels=estimator.classes_, sample_weight=sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        self._request.score.add_request(param="sample_weight", alias=sample_weight)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        return self._request

    def _accept_sample_weight(self) -> bool:
        return True  # a weighted search with several metrics asks each of them


span_f1_scorer = _scorer(span_f1_score)
span_precision_scorer = _scorer(span_precision_score)
span_recall_scorer = _scorer(span_recall_score)
token_accuracy_scorer = _scorer(token_accuracy_score)
token_f1_scorer = _scorer(token_f1_score)
sequence_accuracy_scorer = _scorer(sequence_accuracy_score)
neg_token_log_loss_scorer = _LogLossScorer()
uas_scorer = _scorer(uas_score)
las_scorer = _scorer(las_score)
mean_average_precision_scorer = _scorer(mean_average_precision)
precision_at_10_scorer = _scorer(precision_at_k)
ndcg_at_10_scorer = _scorer(ndcg_at_k)
