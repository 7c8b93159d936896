"""Emissions that are themselves mixtures."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.base import clone

from skseq._jit import Array
from skseq._validation import check_number
from skseq.chain import softmax
from skseq.corpus import Observations
from skseq.emissions._base import Emission, as_distributions, draw, given_array, log
from skseq.emissions._gaussian import Gaussian


class Mixture(Emission):
    """Each component is a mixture of several parts from another family.

    Parameters
    ----------
    n_parts : int, default=2
    emission : Emission, optional
        The parts' family; by default Gaussian with diagonal covariances. Part m of component k
        is its component ``k * n_parts + m``.
    weights : array-like of shape (n_components, n_parts), optional
        Where to start.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components, n_parts)
    parts_ : Emission
        The fitted copy of `emission`.
    """

    takes_missing = is_iterative = True

    def __init__(self, n_parts: int = 2, emission: Any = None, weights: Any = None) -> None:
        self.n_parts = n_parts
        self.emission = emission
        self.weights = weights

    def fit_encoding(self, observations: Observations) -> None:
        self._parts().fit_encoding(observations)

    def encode(self, observations: Observations) -> Any:
        return self.parts_.encode(observations)

    def statistics(self, X: Any, weights: Array) -> tuple[Array, Any]:
        shares = self._posterior(X)[1] * weights[:, :, None]
        return shares.sum(axis=0), self.parts_.summarise(X, shares.reshape(len(shares), -1))

    def update(self, statistics: tuple[Array, Any]) -> None:
        counts = np.where(statistics[0].any(axis=1, keepdims=True), statistics[0], 1)
        self.weights_: Array = counts / counts.sum(axis=1, keepdims=True)
        self.parts_.update(statistics[1])

    def log_prob(self, X: Any) -> Array:
        return self._posterior(X)[0]

    def log_prior(self) -> float:
        return self.parts_.log_prior()

    def n_parameters(self) -> int:
        return self.weights_.size - len(self.weights_) + self.parts_.n_parameters()

    def mean(self) -> Array:
        means = self.parts_.mean().reshape(*self.weights_.shape, -1)
        return (self.weights_[:, :, None] * means).sum(axis=1)

    def sample(self, components: Array, random: RandomState) -> Any:
        parts = components * self.n_parts + draw(self.weights_, components, random)
        return self.parts_.sample(parts, random)

    def fit_scale(self, X: Any) -> None:
        self.parts_.fit_scale(X)

    def known_fraction(self, observations: Observations) -> float:
        return self.parts_.known_fraction(observations)

    @property
    def has_initial_values(self) -> bool:
        return self.emission is not None and self.emission.has_initial_values

    def use_initial_values(self, n_components: int) -> None:
        shape = n_components, self.n_parts
        self._parts().use_initial_values(n_components * self.n_parts)
        self.weights_ = np.full(shape, 1 / self.n_parts)
        if self.weights is not None:
            self.weights_ = as_distributions("weights", given_array("weights", self.weights, shape))

    def initial_responsibilities(self, X: Any, n_components: int, random: RandomState) -> Array:
        return self.parts_.initial_responsibilities(X, n_components, random)

    def initialise(self, X: Any, weights: Array, random: RandomState) -> None:
        shares = np.repeat(weights[:, :, None] / self.n_parts, self.n_parts, axis=2)
        for k, own in enumerate(weights.T):
            if own.any() and not self.has_initial_values:  # split what is mainly the component's
                rows = np.flatnonzero(own >= 0.5 * own.max())
                parts = self.parts_.initial_responsibilities(X[rows], self.n_parts, random)
                shares[rows, k] = own[rows, None] * (parts + 0.001)
        self.parts_.initialise(X, shares.reshape(len(shares), -1), random)
        self.use_initial_values(weights.shape[1])

    def _parts(self) -> Emission:
        check_number("n_parts", self.n_parts, 1, integer=True)
        if not hasattr(self, "parts_"):
            self.parts_: Emission = Gaussian() if self.emission is None else clone(self.emission)
        return self.parts_

    def _posterior(self, X: Any) -> tuple[Array, Array]:
        """Give log P(x | component), and P(part | x, component)."""
        scores = self.parts_.scores(X, self.weights_.size) + log(self.weights_).ravel()
        log_z, shares = softmax(scores.reshape(-1, self.n_parts))
        n, n_components = X.shape[0], len(self.weights_)
        return log_z.reshape(n, n_components), shares.reshape(n, n_components, self.n_parts)
