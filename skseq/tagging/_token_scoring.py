"""The `scoring` parameter of a tagger that validates itself."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from skseq import metrics
from skseq._jit import Array
from skseq._typing import LabelNamesLike
from skseq._validation import describe
from skseq.corpus import IGNORE_INDEX, Labels, split
from skseq.linear import TrainingData
from skseq.spans import has_spans
from skseq.tagging._base import BaseTagger

# Scores a fitted tagger on held-out data; higher is better.
HeldOutScorer: TypeAlias = Callable[[BaseTagger, TrainingData], float]

_OWN_SCORERS = {
    "span_f1": metrics.span_f1_scorer,
    "span_precision": metrics.span_precision_scorer,
    "span_recall": metrics.span_recall_scorer,
    "token_f1": metrics.token_f1_scorer,
    "sequence_accuracy": metrics.sequence_accuracy_scorer,
    "neg_log_loss": metrics.neg_token_log_loss_scorer,
}


def choose_scorer(scoring: object, data: TrainingData, names: LabelNamesLike) -> HeldOutScorer:
    """Check the parameter. By default spans are scored by F1, and other labels by accuracy."""
    if scoring is None:
        has_sets = np.diff(data.y.ends).max() > 1
        is_spans = not has_sets and has_spans(_known(data)[0], label_names=names)
        return lambda tagger, held_out: (_span_f1 if is_spans else _accuracy)(tagger, held_out)
    if isinstance(scoring, str) and scoring in _OWN_SCORERS:
        scoring = _OWN_SCORERS[scoring]
    elif isinstance(scoring, str) and scoring in get_scorer_names():
        scoring = get_scorer(scoring)
    if not callable(scoring):
        raise ValueError(
            f"scoring must be None, a scorer, one of {', '.join(map(repr, _OWN_SCORERS))} or a "
            f"name of scikit-learn's such as 'f1_macro', got {describe(scoring)}"
        )
    if getattr(scoring, "__module__", "").startswith(("sklearn.metrics", "skseq.metrics")) and (
        hasattr(scoring, "__name__")
    ):
        raise TypeError("scoring is a metric, not a scorer. Wrap it in make_scorer, or give a name")
    metric = getattr(scoring, "_score_func", None)
    is_for_rows = getattr(metric, "__module__", "").startswith("sklearn.")
    call = _score_as_rows if is_for_rows else _score_as_sequences
    return lambda tagger, held_out: float(call(scoring, tagger, held_out))


def label_lists(data: TrainingData) -> Array:
    """Give `y` as a user would. A label that is not certain is None, or among integers -100."""
    labels = data.y.certain()
    unknown = None if labels.classes.dtype == object else IGNORE_INDEX
    flat = np.array([*labels.classes.tolist(), unknown], object)[labels.codes]
    return split(flat.tolist(), labels.offsets)


def _known(data: TrainingData) -> tuple[Labels, Array]:
    """Give the labels that are certain, and a mask of their tokens."""
    labels = data.y.certain()
    return labels.only_tokens(labels.codes >= 0), labels.codes >= 0


def _predicted(tagger: BaseTagger, data: TrainingData) -> Array:
    return tagger._decode(tagger._scored_input(data.corpus))


def _accuracy(tagger: BaseTagger, data: TrainingData) -> float:
    return data.y.accuracy(_predicted(tagger, data), data.sample_weight)


def _span_f1(tagger: BaseTagger, data: TrainingData) -> float:
    true, is_known = _known(data)
    predicted = Labels(tagger.classes_, _predicted(tagger, data)[is_known], true.offsets)
    names = getattr(tagger, "label_names", None)
    return float(
        metrics.span_f1_score(true, predicted, sample_weight=data.sample_weight, label_names=names)
    )


def _weight_argument(weights: Array) -> dict[str, Array]:
    """Pass weights only if they differ, since a scorer need not take them."""
    return {"sample_weight": weights} if weights.min() < weights.max() else {}


def _score_as_sequences(scorer: Callable[..., Any], tagger: BaseTagger, data: TrainingData) -> Any:
    y = label_lists(data)
    return scorer(tagger, data.corpus, y, **_weight_argument(data.sample_weight))


def _score_as_rows(scorer: Callable[..., Any], tagger: BaseTagger, data: TrainingData) -> Any:
    """Call one of scikit-learn's scorers with a row for each labelled token."""
    true, is_known = _known(data)
    weights = np.repeat(data.sample_weight, np.diff(true.offsets))
    rows = _TokenClassifier(tagger, data)
    tokens = np.flatnonzero(is_known)
    return scorer(rows, tokens, true.classes[true.codes], **_weight_argument(weights))


class _TokenClassifier(ClassifierMixin, BaseEstimator):
    """A tagger's answers for some data, as those of a classifier whose X is tokens' indices."""

    def __init__(self, tagger: BaseTagger, data: TrainingData) -> None:
        self.tagger, self.data = tagger, data
        self.classes_ = tagger.classes_

    def predict(self, X: Array) -> Array:
        return self.classes_[_predicted(self.tagger, self.data)[X]]

    def predict_proba(self, X: Array) -> Array:
        return self.tagger._scored_input(self.data.corpus).marginals()[X]
