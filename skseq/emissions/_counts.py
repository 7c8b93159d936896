"""Emissions of counts, from dense or sparse matrices."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, issparse
from scipy.special import gammaln

from skseq._jit import Array
from skseq._validation import LARGEST, check_number
from skseq.corpus import Corpus, Observations, Vectoriser
from skseq.emissions._base import Emission, given_array
from skseq.emissions._categorical import LEAST_SHARE, check_cells
from skseq.learn import pad_rows

# No Poisson rate falls below this, so that no count is impossible.
LEAST_RATE = 1e-12


class _Counts(Emission):
    """A family whose log probability is linear in a row's values and in which ones are missing."""

    takes_missing = takes_sparse = True

    def _values(self, X: Any) -> tuple[Any, Any]:
        """Give the matrix with zeros for NaN, and a matrix of ones for those or else None."""
        numbers = X.data if issparse(X) else X
        if not np.isnan(numbers.min(initial=0)):
            return X, None
        missing = np.isnan(numbers)
        if issparse(X):
            return _like(X, np.where(missing, 0, X.data)), _like(X, missing.astype(np.float64))
        return np.where(missing, 0, X), missing.astype(np.float64)

    def _sums(self, values: Any, missing: Any, weights: Array) -> tuple[Array, Array]:
        """Sum the values, and the weights of the rows that have each: (n_values, n_components)."""
        check_cells(values.shape[1], weights.shape[1])
        totals = np.broadcast_to(weights.sum(axis=0), (values.shape[1], weights.shape[1]))
        seen = totals if missing is None else np.maximum(totals - missing.T @ weights, 0)
        return values.T @ weights, seen

    def _over_seen(self, missing: Any, table: Array) -> Array:
        """Sum a table's rows over each observation's values that are not missing."""
        return table.sum(axis=0) - (0 if missing is None else missing @ table)


class _Bag(_Counts):
    """A smoothed family that reads feature dicts as a linear model does: absent means zero."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    @property
    def feature_names_(self) -> Array:
        """The columns' names, if the model was fitted on feature dicts."""
        return np.array(self._vectoriser.feature_names(), dtype=object)

    def fit_encoding(self, observations: Observations) -> None:
        check_number("alpha", self.alpha, 0)
        earlier = getattr(self, "_vectoriser", None)
        if isinstance(observations.values, Corpus) and (earlier or not hasattr(self, "n_values_")):
            self._vectoriser: Vectoriser = Vectoriser.from_corpus(observations.values, earlier)
            self.n_values_ = len(self._vectoriser.vocabulary) + sum(
                self._vectoriser.widths.values()
            )
        super().fit_encoding(observations)

    def initialise(self, X: Any, weights: Array, random: RandomState) -> None:
        alpha, self.alpha = self.alpha, max(self.alpha, 0.01)  # the sample may lack a column
        super().initialise(X, weights, random)
        self.alpha = alpha

    def _matrix(self, observations: Observations) -> Any:
        if not hasattr(self, "_vectoriser"):
            return super()._matrix(observations)
        if not isinstance(observations.values, Corpus):
            raise TypeError("the model was fitted on feature dicts, but X holds none")
        return self._vectoriser.matrix(observations.values)


class Multinomial(_Bag):
    """Word counts: a row is a bag of draws from its component's distribution over the columns.

    The probability is that of the words in one order, given their number. Counts may be fractions.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_components, n_values)
    """

    @property
    def probabilities_(self) -> Array:
        """P(column | component)."""
        return np.exp(self._table.T)

    def encode(self, observations: Observations) -> Any:
        X = super().encode(observations)
        is_bad = lambda x: (x < 0) | (x > LARGEST)  # noqa: E731
        observations.with_values(X).refuse(is_bad, "a count (Negative values in data are none)")
        return X

    def statistics(self, X: Any, weights: Array) -> Array:
        check_cells(X.shape[1], weights.shape[1])
        return self._values(X)[0].T @ weights

    def update(self, statistics: Array) -> None:
        counts = pad_rows(statistics, self.n_values_) + max(self.alpha, LEAST_SHARE**0.5)
        self._table = np.log(counts / self._totals(counts))

    def log_prob(self, X: Any) -> Array:
        return self._values(X)[0] @ pad_rows(self._table, X.shape[1])

    def log_prior(self) -> float:
        return float(self.alpha * self._table.sum())

    def n_parameters(self) -> int:
        return self._table.size - self._table.shape[1]

    def mean(self) -> Array:
        return self.probabilities_

    def _totals(self, counts: Array) -> Array:
        return counts.sum(axis=0)


class Bernoulli(_Bag):
    """Presence: each column is above zero with its own probability.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to the counts of presence and of absence.

    Attributes
    ----------
    probabilities_ : ndarray of shape (n_components, n_values)
    """

    @property
    def probabilities_(self) -> Array:
        """P(present | component)."""
        return np.exp(self._present.T)

    def statistics(self, X: Any, weights: Array) -> tuple[Array, Array, Array]:
        # By the total and the missing, a column that comes later counts as absent until then.
        present, seen = self._sums(*self._presence(X), weights)
        return present, weights.sum(axis=0) - seen, weights.sum(axis=0)

    def update(self, statistics: tuple[Array, Array, Array]) -> None:
        present, missing = (pad_rows(sums, self.n_values_) for sums in statistics[:2])
        seen, alpha = np.maximum(statistics[2] - missing, present), max(self.alpha, 1e-150)
        totals = np.log(seen + 2 * alpha)
        self._present = np.log(present + alpha) - totals
        self._absent = np.log(seen - present + alpha) - totals

    def log_prob(self, X: Any) -> Array:
        present, missing = self._presence(X)
        absent = pad_rows(self._absent, X.shape[1])
        odds = pad_rows(self._present, X.shape[1]) - absent
        return present @ odds + self._over_seen(missing, absent)

    def log_prior(self) -> float:
        return float(self.alpha * (self._present.sum() + self._absent.sum()))

    def n_parameters(self) -> int:
        return self._present.size

    def mean(self) -> Array:
        return self.probabilities_

    def sample(self, components: Array, random: RandomState) -> Array:
        return random.binomial(1, self.probabilities_[components])

    def _presence(self, X: Any) -> tuple[Any, Any]:
        values, missing = self._values(X)
        present = ((values.data if issparse(X) else values) > 0).astype(np.float64)
        return _like(X, present) if issparse(X) else present, missing


class Poisson(_Counts):
    """Whole numbers from 0 up, each column with its own rate.

    Parameters
    ----------
    rates : array-like of shape (n_components, n_values) or (n_components,), optional
        Where to start.

    Attributes
    ----------
    rates_ : ndarray of shape (n_components, n_values)
    """

    def __init__(self, rates: Any = None) -> None:
        self.rates = rates

    def encode(self, observations: Observations) -> Any:
        X = super().encode(observations)
        is_bad = lambda x: (x < 0) | (x > np.floor(x)) | (x > LARGEST)  # noqa: E731
        observations.with_values(X).refuse(
            is_bad, "a whole count (Negative values in data are none)"
        )
        return X

    def statistics(self, X: Any, weights: Array) -> tuple[Array, Array]:
        return self._sums(*self._values(X), weights)

    def update(self, statistics: tuple[Array, Array]) -> None:
        sums, seen = statistics
        overall = sums.sum(axis=1, keepdims=True) / np.maximum(
            seen.sum(axis=1, keepdims=True), 1e-300
        )
        rates = np.where(seen > 0, sums / np.where(seen > 0, seen, 1), overall)
        self.rates_ = np.maximum(rates.T, LEAST_RATE)

    def log_prob(self, X: Any) -> Array:
        values, missing = self._values(X)
        orders = _like(X, gammaln(values.data + 1)) if issparse(X) else gammaln(values + 1)
        scores = values @ np.log(self.rates_.T) - self._over_seen(missing, self.rates_.T)
        return scores - orders.sum(axis=1)[:, None]

    def n_parameters(self) -> int:
        return self.rates_.size

    def mean(self) -> Array:
        return self.rates_

    def sample(self, components: Array, random: RandomState) -> Array:
        return random.poisson(self.rates_[components])

    @property
    def has_initial_values(self) -> bool:
        return self.rates is not None

    def use_initial_values(self, n_components: int) -> None:
        if self.has_initial_values:
            width = getattr(self, "n_values_", None)
            shapes = [(n_components, width), *[(n_components,)] * (width in (1, None))]
            rates = given_array("rates", self.rates, *shapes).reshape(n_components, -1)
            if (rates < 0).any():
                raise ValueError(f"rates must not be negative, got {rates.min()}")
            self.rates_, self.n_values_ = np.maximum(rates, LEAST_RATE), rates.shape[1]


def _like(matrix: csr_array, data: Array) -> csr_array:
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
