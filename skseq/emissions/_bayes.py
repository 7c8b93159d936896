"""Bayes' rule over components."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from skseq._jit import Array
from skseq.chain import softmax


def posterior(joint: Array, first: int = 0) -> tuple[Array, Array]:
    """Give log P(x) and P(component | x), from log P(x, component) for the rows from `first` on."""
    log_z, probabilities = softmax(joint)
    _refuse_impossible(log_z, first)
    return log_z, probabilities


def most_probable(joint: Array) -> Array:
    """Give each row's best component."""
    best = joint.argmax(axis=1)
    if not joint.min(initial=0) > -np.inf:
        _refuse_impossible(joint[np.arange(len(best)), best])
    return best


def _refuse_impossible(logs: Array, first: int = 0) -> None:
    """Raise for the first example whose log probability is -inf."""
    if not (possible := logs > -np.inf).all():
        raise ValueError(
            f"X, example {first + possible.argmin()}: the model gives it a probability of zero"
        )


class BayesClassifier(ClassifierMixin, ABC):
    """A classifier that models P(x, class)."""

    classes_: Array

    @abstractmethod
    def _joint(self, X: Any) -> Array:
        """Give log P(x, class), of shape (n_examples, n_classes)."""

    def predict(self, X: Any) -> Array:
        """Give each example's most probable class.

        Parameters
        ----------
        X : examples, as in `fit`

        Returns
        -------
        ndarray of shape (n_examples,)
        """
        best = most_probable(self._joint(X))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Give P(class | x).

        Parameters
        ----------
        X : examples, as in `fit`

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
        """
        return np.ascontiguousarray(posterior(self._joint(X))[1])

    def predict_log_proba(self, X: Any) -> Array:
        """Give log P(class | x), which does not underflow, shaped like `predict_proba`."""
        joint = self._joint(X)
        return joint - posterior(joint)[0][:, None]

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Give log P(x, class), shaped like `predict_proba`."""
        return self._joint(X)
