"""Gaussian arithmetic for correlated columns. The products are BLAS's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from skseq._jit import Array
from skseq.emissions._diagonal import Diagonal, Moments, diagonal_moments

# A row with less than this share of a component's largest weight changes no digit of its sums.
_NEGLIGIBLE = 1e-25


class Full(NamedTuple):
    """Means (n_components, n_values), covariances, and matrices that whiten rows.

    Tied components share one of the last two.
    """

    means: Array
    covariances: Array
    whiteners: Array

    @classmethod
    def of(cls, means: Array, covariances: Array) -> "Full":
        """Factorise the covariances, which raises `LinAlgError` unless positive definite."""
        identity = np.eye(means.shape[1])
        roots = np.linalg.cholesky(covariances)
        whiteners = [solve_triangular(root, identity, lower=True).T for root in roots]
        return cls(means, covariances, np.array(whiteners))

    def log_density(self, X: Array) -> Array:
        """Give the log densities of the values that each row has, of shape (n, n_components)."""
        scores = np.zeros((len(X), len(self.means)))
        for rows, seen in _patterns(X):
            if seen.all():
                scores[rows] = self._complete(X[rows])
            elif seen.any():
                part = Full.of(self.means[:, seen], self.covariances[:, seen][:, :, seen])
                scores[rows] = part._complete(X[rows][:, seen])
        return scores

    def _complete(self, X: Array) -> Array:
        heights = np.log(np.diagonal(self.whiteners, axis1=1, axis2=2)).sum(axis=1)
        if len(self.whiteners) < len(self.means):
            centre, whitener = self.means.mean(axis=0), self.whiteners[0]
            white = Diagonal.of((self.means - centre) @ whitener, np.ones(self.means.shape))
            return heights + white.log_density((X - centre) @ whitener)
        squares = np.empty((len(self.means), len(X)))
        with np.errstate(over="ignore"):
            for k, whitener in enumerate(self.whiteners):
                white = (X - self.means[k]) @ whitener
                np.einsum("ij,ij->i", white, white, out=squares[k])
        return heights - 0.5 * (squares.T + X.shape[1] * np.log(2 * np.pi))


def full_moments(
    X: Array, weights: Array, current: Full | None, fallback: tuple[Any, Any]
) -> Moments:
    """Sum the moments. A missing value counts as `current` expects it from its row."""
    if (missing := np.isnan(X)).any():
        weights = weights * ~missing.all(axis=1, keepdims=True)
        current = current or _independent(X, weights, fallback)
    n_components, width = weights.shape[1], X.shape[1]
    means, scatter = np.zeros((width, n_components)), np.zeros((n_components, width, width))
    patterns = [(rows, seen) for rows, seen in _patterns(X) if not seen.all()]
    for k, own in enumerate(weights.T):
        filled = X.copy() if patterns else X
        for rows, seen in patterns:
            assert current is not None
            covariance = current.covariances[k % len(current.covariances)]
            guess, doubt = _conditional(X[rows], seen, current.means[k], covariance)
            filled[np.ix_(rows, ~seen)] = guess
            scatter[k][np.ix_(~seen, ~seen)] += own[rows].sum() * doubt
        if len(used := np.flatnonzero(own > _NEGLIGIBLE * own.max(initial=0))):
            gaps, own = filled.take(used, axis=0), own[used]
            gaps -= (origin := gaps[0].copy())  # which leaves a constant column exactly zero
            gaps -= (shift := own @ gaps / own.sum())
            means[:, k] = origin + shift
            gaps *= np.sqrt(own)[:, None]
            scatter[k] += gaps.T @ gaps
    return Moments(np.tile(weights.sum(axis=0), (width, 1)), means, scatter)


def tied_moments(X: Array, weights: Array) -> Moments:
    """Sum the moments of complete rows, with the scatter of all components in the first.

    That is the rows' scatter about their expected means, and the means' scatter about each other.
    """
    counts, totals = weights.sum(axis=0), weights.sum(axis=1, keepdims=True)
    shares, origin = weights / np.where(totals > 0, totals, 1), X[:1].sum(axis=0)
    gaps = X - origin
    means = weights.T @ gaps / np.where(counts > 0, counts, 1)[:, None]
    gaps -= shares @ means
    gaps *= np.sqrt(totals)
    first, second = np.triu_indices(len(counts), 1)
    apart = (means[first] - means[second]) * np.sqrt((weights.T @ shares)[first, second, None])
    scatter = np.zeros((len(counts), X.shape[1], X.shape[1]))
    scatter[0] = gaps.T @ gaps + apart.T @ apart
    return Moments(np.tile(counts, (X.shape[1], 1)), (means + origin).T, scatter)


def floored(covariance: Array, floor: Array) -> Array:
    """Give the likeliest covariance that in no direction is below the diagonal `floor`."""
    if not floor.all():
        return covariance
    roots = np.sqrt(np.maximum(floor, 1e-100 * np.diag(covariance)))  # or ratios may overflow
    scales = np.outer(roots, roots)
    values, vectors = np.linalg.eigh(covariance / scales)
    low = vectors[:, values < 1]
    return covariance + (low * (1 - values[values < 1])) @ low.T * scales


def _patterns(X: Array) -> Iterator[tuple[Any, Array]]:
    """Yield the rows that have the same columns, with the mask of those."""
    seen = ~np.isnan(X)
    if seen.all():
        yield slice(None), np.ones(X.shape[1], bool)
        return
    groups = np.unique(np.packbits(seen, axis=1), axis=0, return_inverse=True)[1].ravel()
    for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        yield rows, seen[rows[0]]


def _conditional(X: Array, seen: Array, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Give the means and the covariance of the columns that are not `seen`."""
    cross, own = covariance[np.ix_(seen, ~seen)], covariance[np.ix_(~seen, ~seen)]
    slopes = cho_solve(cho_factor(covariance[np.ix_(seen, seen)]), cross) if seen.any() else cross
    return mean[~seen] + (X[:, seen] - mean[seen]) @ slopes, own - cross.T @ slopes


def _independent(X: Array, weights: Array, fallback: tuple[Any, Any]) -> Full:
    """Make a first guess with independent columns, and the `fallback` for those never seen."""
    found = diagonal_moments(X, weights + 1e-9 * weights.max(initial=0))
    variances = np.maximum(found.scatter / np.maximum(found.counts, 1e-300), 1e-300).T
    is_seen = found.counts.T > 0
    means, variances = (
        np.where(is_seen, found.means.T, fallback[0]),
        np.where(is_seen, variances, fallback[1]),
    )
    return Full(means, variances[:, None] * np.eye(X.shape[1]), np.empty(0))
