"""Scorers for ``scoring=``. Those of scikit-learn, ``"accuracy"`` included, need flat labels."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from skseq._typing import LabelNamesLike, LabelsLike, SequencesLike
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


class _ModelScorer:
    """Base class of scorers that ask the model what its labels are, as `make_scorer` cannot."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._request = MetadataRequest(owner=name)
        self.set_score_request(sample_weight=True)

    def __repr__(self) -> str:
        return self._name

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        self._request.score.add_request(param="sample_weight", alias=sample_weight)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        return self._request

    def _accept_sample_weight(self) -> bool:
        return True  # a weighted search with several metrics asks each of them


class _LogLossScorer(_ModelScorer):
    """Minus `token_log_loss`. The model names the columns, as a fold may lack a label."""

    def __call__(
        self,
        estimator: BaseEstimator,
        X: SequencesLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        proba = estimator.predict_proba(X)
        return -token_log_loss(y, proba, labels=estimator.classes_, sample_weight=sample_weight)


class _SpanScorer(_ModelScorer):
    """A span metric, with the model's `label_names` for integer tags."""

    def __init__(self, metric: Callable[..., Any]) -> None:
        super().__init__(f"{metric.__name__}r")
        self._metric = metric

    def __call__(
        self,
        estimator: BaseEstimator,
        X: SequencesLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        predicted, names = estimator.predict(X), _label_names(estimator)
        return self._metric(y, predicted, sample_weight=sample_weight, label_names=names)


def _label_names(estimator: BaseEstimator) -> LabelNamesLike:
    """Give the `label_names` of a tagger, which may be inside pipelines and searches."""
    if hasattr(estimator, "steps"):
        return _label_names(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return _label_names(estimator.best_estimator_)
    return getattr(estimator, "label_names", None)


span_f1_scorer = _SpanScorer(span_f1_score)
span_precision_scorer = _SpanScorer(span_precision_score)
span_recall_scorer = _SpanScorer(span_recall_score)
token_accuracy_scorer = _scorer(token_accuracy_score)
token_f1_scorer = _scorer(token_f1_score)
sequence_accuracy_scorer = _scorer(sequence_accuracy_score)
neg_token_log_loss_scorer = _LogLossScorer("neg_token_log_loss_scorer")
uas_scorer = _scorer(uas_score)
las_scorer = _scorer(las_score)
mean_average_precision_scorer = _scorer(mean_average_precision)
precision_at_10_scorer = _scorer(precision_at_k)
ndcg_at_10_scorer = _scorer(ndcg_at_k)
