"""What the classifiers with a decision function share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array, offsets_of
from skseq.chain import softmax
from skseq.corpus import check_number, check_sample_weight, describe
from skseq.flat._matrix import MatrixEstimator, finite_scores
from skseq.learn import fit_temperature

# With fewer rows, none can be spared for the temperature.
MIN_TO_CALIBRATE = 20


class ScoringClassifier(ClassifierMixin, MatrixEstimator, ABC):
    """Base class of classifiers whose probabilities are softmax(scores / temperature)."""

    class_weight: Any
    classes_: Array

    @abstractmethod
    def _decide(self, X: Any) -> Array:
        """Score the classes in shape (n_rows, n_classes), or of two the second in (n_rows, 1)."""

    def decision_function(self, X: Any) -> Array:
        """Score the classes.

        Parameters
        ----------
        X : rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            Then it is how far the second class is ahead.
        """
        scores = self._finite_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Give each row's highest scoring class, as an array of shape (n_rows,)."""
        best = for_each_class(self._finite_scores(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Give the classes' probabilities, as an array of shape (n_rows, n_classes)."""
        return softmax(self._log_odds(X))[1].copy()

    def predict_log_proba(self, X: Any) -> Array:
        """Give their logarithms, which do not underflow."""
        odds = self._log_odds(X)
        return odds - softmax(odds)[0][:, None]

    def _log_odds(self, X: Any) -> Array:
        scores = for_each_class(self._finite_scores(X))
        return (scores - scores.max(axis=1, keepdims=True)) / getattr(self, "temperature_", 1)

    def _finite_scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return finite_scores(self._decide, X)

    def _weigh(self, classes: Array, codes: Array, sample_weight: Any) -> Array:
        """Multiply the rows' weights by their classes'."""
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.item(0)!r}; at least two are needed")
        weights, by_class = check_sample_weight(sample_weight, len(codes), "row"), self.class_weight
        if by_class is None:
            return weights
        if isinstance(by_class, str) and by_class == "balanced":
            totals = np.bincount(codes, weights)
            return (
                weights
                * totals.sum()
                / np.count_nonzero(totals)
                / np.maximum(totals, 1e-300)[codes]
            )
        if not isinstance(by_class, Mapping):
            raise TypeError(
                "class_weight must be None, 'balanced' or a mapping from classes to weights, "
                f"got {describe(by_class)}"
            )
        labels = classes.tolist()
        for label, weight in by_class.items():
            check_number(f"class_weight[{label!r}]", weight, 0)
            if label not in labels and not all(known in by_class for known in labels):
                raise ValueError(f"class_weight names {label!r}, which is not among the classes")
        factors = np.array([by_class.get(label, 1) for label in labels], np.float64)
        return check_sample_weight(weights * factors[codes], len(codes), "row")


class LinearClassifier(ScoringClassifier):
    """Base class of those whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Array
    intercept_: Array

    def _decide(self, X: Any) -> Array:
        return self._later_matrix(X, [np.float64, np.float32]) @ self.coef_.T + self.intercept_

    def _set_table(self, table: Array) -> None:
        """Take weights of shape (n_features + 1, n_classes), with the intercepts last."""
        table = table[:, 1:] - table[:, :1] if table.shape[1] == 2 else table
        self.coef_, self.intercept_ = table[:-1].T, table[-1].copy()


def for_each_class(scores: Array) -> Array:
    """Give the first of two classes a column too."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def choose_held_out(codes: Array, weights: Array, share: float, random: RandomState) -> Array:
    """Mark an even share of each class's rows, but never its last; none if there are too few."""
    held, rows = np.zeros(len(codes), bool), random.permutation(np.flatnonzero(weights))
    if len(rows) >= MIN_TO_CALIBRATE:
        rows = rows[np.argsort(codes[rows], kind="stable")]
        held[rows] = np.diff(np.floor(np.arange(len(rows) + 1) * share)) > 0
        held[rows[np.unique(offsets_of(np.bincount(codes[rows])))[:-1]]] = False
    return held


def temperature_of(scores: Array, codes: Array, weights: Array) -> float:
    """Fit the temperature to the scores of held-out rows, with a column for each class."""
    behind, weights = scores - scores[np.arange(len(codes)), codes, None], weights / weights.mean()
    return fit_temperature(lambda coolness: (softmax(coolness * behind)[0] * weights).sum(), scores)
