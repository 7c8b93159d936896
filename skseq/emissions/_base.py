"""What an emission family is."""

import warnings
from abc import ABC, abstractmethod
from copy import deepcopy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.cluster import k_means
from sklearn.exceptions import ConvergenceWarning

from skseq._jit import Array, padded
from skseq._validation import describe
from skseq.corpus import Corpus, Observations, Symbols

# Given probabilities may miss a sum of 1 by this much, as those typed with three digits do.
SUM_TOLERANCE = 0.002


class Emission(BaseEstimator, ABC):
    """A distribution over observations for each component: a state, class or cluster.

    To add a family, write `statistics`, `update` and `log_prob`. Their `X` is a float array of
    shape (n, n_values) without NaN: a row that is all NaN is summed out beforehand. Set
    `takes_missing` to see such rows, and to accept those that are partly NaN. Parameters follow
    scikit-learn's rules, so that they can be cloned and searched. With `n_jobs`, `statistics` and
    `log_prob` run on several threads at once.

    Examples
    --------
    >>> class Exponential(Emission):
    ...     def statistics(self, X, weights):
    ...         return weights.sum(axis=0), X[:, 0] @ weights
    ...
    ...     def update(self, statistics):
    ...         counts, sums = statistics
    ...         self.rates_ = (counts + 1e-9) / (sums + 1e-9)
    ...
    ...     def log_prob(self, X):
    ...         return np.log(self.rates_) - X * self.rates_
    >>> from skseq import NaiveBayes
    >>> NaiveBayes(Exponential()).fit([[1], [3], [20]], ["a", "a", "b"]).rates_.round(2).tolist()
    [0.5, 0.05]
    """

    takes_missing = False
    takes_sparse = False
    is_iterative = False  # whether it needs EM even when the components are known

    @abstractmethod
    def statistics(self, X: Any, weights: Array) -> Any:
        """Sum what `update` needs over some observations.

        Parameters
        ----------
        X : ndarray of shape (n, n_values)
        weights : ndarray of shape (n, n_components)
            How much of each observation belongs to each component.

        Returns
        -------
        ndarray, or tuple of ndarray
            The results for separate blocks of observations are added up.
        """

    @abstractmethod
    def update(self, statistics: Any) -> None:
        """Set the parameters that make the summed statistics likeliest."""

    @abstractmethod
    def log_prob(self, X: Any) -> Array:
        """Give log P(observation | component), as a new array of shape (n, n_components)."""

    def log_prior(self) -> float:
        """Give the log prior of the parameters, if `update` smooths them."""
        return 0.0

    def n_parameters(self) -> int:
        """Count the free parameters, for AIC and BIC."""
        raise NotImplementedError(f"{type(self).__name__} does not count its parameters")

    def mean(self) -> Array:
        """Give the expected observation, of shape (n_components, n_values), for forecasts."""
        raise NotImplementedError(f"{type(self).__name__} has no mean to forecast")

    def sample(self, components: Array, random: RandomState) -> Any:
        """Draw an observation from each of the listed components, as a list or array."""
        raise NotImplementedError(f"{type(self).__name__} cannot draw samples")

    # The rest is how models use a family. A subclass rarely needs it.

    def check_fitted(self, n_components: int) -> None:
        """Raise ValueError unless it is fitted, with this many components."""
        if not any(name.endswith("_") for name in vars(self)):
            raise ValueError(f"{type(self).__name__} is not fitted")

    def copy(self) -> Self:
        """Copy it with all that it has learnt."""
        return deepcopy(self)

    def fit_encoding(self, observations: Observations) -> None:
        """Check the parameters, and note the symbols or columns of more training data."""
        if not hasattr(self, "n_values_"):
            self.n_values_: int = self._matrix(observations).shape[1]

    def encode(self, observations: Observations) -> Any:
        """Check observations, and give them in a form whose rows can be sliced and indexed."""
        X = self._matrix(observations)
        if X.shape[1] != getattr(self, "n_values_", X.shape[1]):
            if observations.n_tokens and (issparse(X) or not np.isnan(X).all()):
                raise ValueError(
                    f"X has {X.shape[1]} values in each observation, but the model has "
                    f"{self.n_values_}"
                )
            X = np.full((observations.n_tokens, self.n_values_), np.nan)
        if not self.takes_missing:
            partly = np.isnan(X) & ~np.isnan(X).all(axis=1, keepdims=True)
            expected = f"all values or none, for {type(self).__name__}"
            observations.with_values(X).refuse(lambda _: partly.ravel(), expected)
        return X

    def scores(self, X: Any, n_components: int) -> Array:
        """Call `log_prob` on what it can take."""
        if self.takes_missing:
            return self._checked(self.log_prob(X), X.shape[0], n_components)
        scores, seen = np.zeros((len(X), n_components)), ~np.isnan(X[:, 0])
        scores[seen] = self._checked(self.log_prob(X[seen]), seen.sum(), n_components)
        return scores

    def padded_scores(self, X: Any, n_components: int) -> Array:
        """Give `scores` in rows padded with zeros, as a chain takes them."""
        return padded(self.scores(X, n_components), np.float64, 0)

    def summarise(self, X: Any, weights: Array) -> Any:
        """Call `statistics` on what it can take."""
        seen = slice(None) if self.takes_missing else ~np.isnan(X[:, 0])
        return self.statistics(X if self.takes_missing else X[seen], weights[seen])

    def fit_scale(self, X: Any) -> None:
        """Note the scale of all the data, before copies are fitted to parts of it."""

    def known_fraction(self, observations: Observations) -> float:
        """Give the share of the observations' features that the model knows."""
        return 1.0

    @property
    def has_initial_values(self) -> bool:
        """Whether the parameters say where to start."""
        return False

    def use_initial_values(self, n_components: int) -> None:
        """Take those starting values as the fitted ones."""

    def initial_responsibilities(self, X: Any, n_components: int, random: RandomState) -> Array:
        """Share observations out among the components, to start from: by default, by k-means."""
        return cluster(X, n_components, random)

    def initialise(self, X: Any, weights: Array, random: RandomState) -> None:
        """Set first parameters from a sample of the data."""
        self.update(self.summarise(X, weights))
        self.use_initial_values(weights.shape[1])

    def _checked(self, scores: Array, n_rows: int, n_components: int) -> Array:
        if np.shape(scores) != (n_rows, n_components):
            raise ValueError(
                f"{type(self).__name__}.log_prob must give shape {(int(n_rows), n_components)}, "
                f"got {np.shape(scores)}"
            )
        return scores

    def _matrix(self, observations: Observations) -> Any:
        values, name = observations.values, type(self).__name__
        if isinstance(values, Symbols):
            for code, symbol in enumerate(values.symbols):
                if not isinstance(symbol, Real):
                    place = observations.place(int(np.argmax(values.codes == code)))
                    raise TypeError(
                        f"{place}: {name} emissions are numbers, got {describe(symbol)}"
                    )
            return np.array([*values.symbols, np.nan], np.float64)[values.codes, None]
        if isinstance(values, Corpus):
            if len(values.ids) or values.vectors:
                raise TypeError(f"X holds feature dicts, but these {name} emissions are of numbers")
            return np.full((values.n_tokens, 1), np.nan)
        if issparse(values) and not self.takes_sparse:
            raise TypeError(f"{name} emissions take no sparse matrix; pass dense data")
        return values


def cluster(X: Any, n_components: int, random: RandomState) -> Array:
    """Give rows one-hot weights by k-means, with a missing value at its column's mean."""
    if issparse(X):
        indices = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        X = type(X)((np.nan_to_num(X.data), *indices), shape=X.shape)
    elif (missing := np.isnan(X)).any():
        means = np.nansum(X, axis=0) / np.maximum((~missing).sum(axis=0), 1)
        X = np.where(missing, means, X)
    n_clusters = min(n_components, X.shape[0]) if X.shape[1] else 1
    labels = np.zeros(X.shape[0], np.int64)
    if n_clusters > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few points
            labels = k_means(X / max(abs(X).max(), 1e-300), n_clusters, random_state=random)[1]
    return one_hot(labels, n_components)


def one_hot(labels: Array, n_components: int, weights: Any = 1.0) -> Array:
    """Give each observation wholly to one component."""
    result = np.zeros((len(labels), n_components))
    result[np.arange(len(labels)), labels] = weights
    return result


def draw(probabilities: Array, rows: Array, random: RandomState) -> Array:
    """Draw a column for each of the listed rows, in proportion to their entries."""
    drawn, uniforms = np.empty(len(rows), np.int64), random.random_sample(len(rows))
    for row in np.unique(rows):
        sums = np.cumsum(probabilities[row])
        drawn[rows == row] = np.searchsorted(sums / sums[-1], uniforms[rows == row], "right")
    return drawn


def given_array(name: str, value: Any, *shapes: tuple[int | None, ...]) -> Array:
    """Check finite numbers that must have one of some shapes, in which None is any size."""
    try:
        array = np.array(value, np.float64)
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers, got {describe(value)}") from None

    def fits(shape: tuple[int | None, ...]) -> bool:
        sizes = zip(shape, array.shape, strict=False)
        return len(shape) == array.ndim and all(n == m or (n is None and m) for n, m in sizes)

    if not any(map(fits, shapes)):
        expected = str(shapes[0]).replace("None", "any")
        raise ValueError(f"{name} must have shape {expected}, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array


def as_distributions(name: str, table: Array) -> Array:
    """Check that rows are probabilities, and make them sum to exactly 1."""
    sums = table.sum(axis=-1, keepdims=True)
    bad = (np.abs(sums - 1) > SUM_TOLERANCE) | (table < 0).any(axis=-1, keepdims=True)
    if bad.any():
        row = np.argwhere(bad)[0, :-1]
        place = f", row {', '.join(map(str, row))}" if len(row) else ""
        raise ValueError(
            f"{name}{place}: expected probabilities that sum to 1, got a sum of "
            f"{sums[*row, 0]:.6g} and a least value of {table[*row].min():.6g}"
        )
    return table / sums


def log(probabilities: Any) -> Array:
    """Take logarithms, where that of zero is -inf without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
