"""What the classifiers with a decision function share."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._typing import ClassWeightLike, TableLike
from skseq._validation import check_class_weight, check_sample_weight
from skseq.chain import softmax
from skseq.flat._matrix import MatrixEstimator, finite_scores
from skseq.learn import ConvergenceMixin, fit_temperature, hold_out

# With fewer rows than this, none are held out to fit the temperature.
MIN_TO_CALIBRATE = 20


class ScoringClassifier(ClassifierMixin, MatrixEstimator, ABC):
    """Base class of classifiers whose probabilities are softmax(scores / temperature)."""

    class_weight: ClassWeightLike
    classes_: Array

    @abstractmethod
    def _class_scores(self, X: TableLike) -> Array:
        """Score the classes in shape (n_rows, n_classes), or of two the second in (n_rows, 1)."""

    def decision_function(self, X: TableLike) -> Array:
        """Score the classes.

        Parameters
        ----------
        X : rows, as in `fit`

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            With two classes, it is the score of the second minus that of the first.
        """
        scores = self._finite_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: TableLike) -> Array:
        """Give each row's highest scoring class, as an array of shape (n_rows,)."""
        best = for_each_class(self._finite_scores(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: TableLike) -> Array:
        """Give the classes' probabilities, as an array of shape (n_rows, n_classes)."""
        _, probabilities = softmax(self._logits(X))
        return probabilities.copy()

    def predict_log_proba(self, X: TableLike) -> Array:
        """Give the log probabilities, in shape (n_rows, n_classes), without underflow."""
        logits = self._logits(X)
        log_z, _ = softmax(logits)
        return logits - log_z[:, None]

    def _logits(self, X: TableLike) -> Array:
        scores = for_each_class(self._finite_scores(X))
        return (scores - scores.max(axis=1, keepdims=True)) / getattr(self, "temperature_", 1)

    def _finite_scores(self, X: TableLike) -> Array:
        check_is_fitted(self)
        return finite_scores(self._class_scores, X)

    def _row_weights(
        self, classes: Array, codes: Array, sample_weight: ArrayLike | None, is_stream: bool = False
    ) -> Array:
        """Give each row's sample weight times its class weight. `is_stream` marks `partial_fit`."""
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.item(0)!r}; at least two are needed")
        weights = check_sample_weight(sample_weight, len(codes), "row")
        if self.class_weight is None:
            return weights
        totals = np.bincount(codes, weights, len(classes))
        totals[totals == 0] = totals[totals > 0].mean()  # so that absent classes change no other
        factors = check_class_weight(self.class_weight, classes, None if is_stream else totals)
        return check_sample_weight(weights * factors[codes], len(codes), "row")


class LinearClassifier(ConvergenceMixin, ScoringClassifier):
    """Base class of classifiers whose scores are ``X @ coef_.T + intercept_``."""

    coef_: Array
    intercept_: Array

    def _class_scores(self, X: TableLike) -> Array:
        return self._read_matrix(X, [np.float64, np.float32]) @ self.coef_.T + self.intercept_

    def _set_table(self, table: Array) -> None:
        """Take weights of shape (n_features + 1, n_classes), with the intercepts last."""
        if table.shape[1] == 2:  # as in scikit-learn, two classes share one row of coef_
            table = table[:, 1:] - table[:, :1]
        self.coef_ = table[:-1].T
        self.intercept_ = table[-1].copy()

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "coef_"):
            return None
        return {
            **self._input_state(),
            "classes": self.classes_,
            "coef": self.coef_,
            "intercept": self.intercept_,
            "convergence": self._convergence_state(),
        }

    def __skseq_setstate__(self, state: State) -> None:
        saved = StateReader(state)
        n_features = self._restore_input(saved)
        self.classes_ = saved.classes()
        saved.require("classes", len(self.classes_) > 1, "at least two")
        n_rows = 1 if len(self.classes_) == 2 else len(self.classes_)
        self.coef_ = saved.floats("coef", (n_rows, n_features))
        self.intercept_ = saved.floats("intercept", (n_rows,))
        self._restore_convergence(saved)


def for_each_class(scores: Array) -> Array:
    """Give scores a column for each class: of two classes, the first scores zero."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def choose_held_out(codes: Array, weights: Array, fraction: float, random: RandomState) -> Array:
    """Mark a stratified sample of the rows, which leaves some of every class; none if too few."""
    is_held_out = np.zeros(len(codes), bool)
    rows = np.flatnonzero(weights)
    _, held_out = hold_out(rows, fraction, random, strata=codes, keep_every_stratum=True)
    if len(rows) >= MIN_TO_CALIBRATE:
        is_held_out[held_out] = True
    return is_held_out


def temperature_of(scores: Array, codes: Array, weights: Array) -> float:
    """Fit the temperature to the scores of held-out rows, with a column for each class."""
    margins = scores - scores[np.arange(len(codes)), codes, None]
    weights = weights / weights.mean()

    def loss(inverse_temperature: float) -> float:
        log_z, _ = softmax(inverse_temperature * margins)
        return (log_z * weights).sum()

    return fit_temperature(loss, scores)
