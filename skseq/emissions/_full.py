"""Gaussian arithmetic for correlated columns. The products are BLAS's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from skseq._jit import Array
from skseq.emissions._diagonal import DiagonalDensity, diagonal_moments
from skseq.emissions._moments import ColumnScale, Moments

# A row with less than this fraction of a component's largest weight changes no digit of its sums.
_NEGLIGIBLE = 1e-25


class FullDensity(NamedTuple):
    """Gaussians with full covariances.

    `means` has shape (n_components, n_values). The others hold a square matrix for each component,
    or a single one if they are tied. ``(x - mean) @ precision_cholesky`` is standard normal.
    """

    means: Array
    covariances: Array
    precisions_cholesky: Array

    @classmethod
    def of(cls, means: Array, covariances: Array) -> "FullDensity":
        """Factorise the covariances, which raises `LinAlgError` unless positive definite."""
        identity = np.eye(means.shape[1])
        factors = np.linalg.cholesky(covariances)
        inverses = [solve_triangular(factor, identity, lower=True).T for factor in factors]
        return cls(means, covariances, np.array(inverses))

    @property
    def is_tied(self) -> bool:
        """Whether several components share one covariance."""
        return len(self.covariances) < len(self.means)

    def covariance(self, component: int) -> Array:
        """Give one component's covariance matrix."""
        return self.covariances[0 if self.is_tied else component]

    def log_density(self, X: Array) -> Array:
        """Give the log densities of the values that each row has, of shape (n, n_components)."""
        scores = np.zeros((len(X), len(self.means)))
        for rows, observed in _missing_patterns(X):
            if observed.all():
                scores[rows] = self._complete_log_density(X[rows])
            elif observed.any():
                covariances = self.covariances[:, observed][:, :, observed]
                marginal = FullDensity.of(self.means[:, observed], covariances)
                scores[rows] = marginal._complete_log_density(X[rows][:, observed])
        return scores

    def _complete_log_density(self, X: Array) -> Array:
        log_dets = np.log(np.diagonal(self.precisions_cholesky, axis1=1, axis2=2)).sum(axis=1)
        if self.is_tied:  # whiten the rows once, for all components
            centre, factor = self.means.mean(axis=0), self.precisions_cholesky[0]
            standard = DiagonalDensity.of((self.means - centre) @ factor, np.ones(self.means.shape))
            return log_dets + standard.log_density((X - centre) @ factor)
        squared_distances = np.empty((len(self.means), len(X)))
        with np.errstate(over="ignore"):
            for k, factor in enumerate(self.precisions_cholesky):
                whitened = (X - self.means[k]) @ factor
                np.einsum("ij,ij->i", whitened, whitened, out=squared_distances[k])
        return log_dets - 0.5 * (squared_distances.T + X.shape[1] * np.log(2 * np.pi))

    def impute(
        self, X: Array, patterns: list[tuple[slice | Array, Array]], component: int, weights: Array
    ) -> tuple[Array, Array]:
        """Fill in missing values with their conditional means under one component.

        Also give the weighted sum of the rows' conditional covariances, which those means lack.
        """
        mean, covariance = self.means[component], self.covariance(component)
        filled, uncertainty = X.copy(), np.zeros(covariance.shape)
        for rows, observed in patterns:
            if observed.all():
                continue
            missing = ~observed
            cross = covariance[np.ix_(observed, missing)]
            coefficients = cross  # which is empty, if nothing is observed
            if observed.any():
                coefficients = cho_solve(cho_factor(covariance[np.ix_(observed, observed)]), cross)
            gaps = X[rows][:, observed] - mean[observed]
            filled[np.ix_(rows, missing)] = mean[missing] + gaps @ coefficients  # type: ignore[arg-type]
            conditional = covariance[np.ix_(missing, missing)] - cross.T @ coefficients
            uncertainty[np.ix_(missing, missing)] += weights[rows].sum() * conditional
        return filled, uncertainty


def full_moments(X: Array, weights: Array, density: FullDensity | None = None) -> Moments:
    """Sum the moments. If `X` has missing values, take their expectations under `density`."""
    n_values, n_components = X.shape[1], weights.shape[1]
    means = np.zeros((n_values, n_components))
    scatter = np.zeros((n_components, n_values, n_values))
    patterns = [] if density is None else list(_missing_patterns(X))
    for k, row_weights in enumerate(weights.T):
        filled = X
        if density is not None:
            filled, scatter[k] = density.impute(X, patterns, k, row_weights)
        rows = np.flatnonzero(row_weights > _NEGLIGIBLE * row_weights.max(initial=0))
        if len(rows):
            means[:, k], component_scatter = _mean_and_scatter(filled, rows, row_weights[rows])
            scatter[k] += component_scatter
    return Moments(np.tile(weights.sum(axis=0), (n_values, 1)), means, scatter)


def _mean_and_scatter(X: Array, rows: Array, weights: Array) -> tuple[Array, Array]:
    gaps = X.take(rows, axis=0)
    origin = gaps[0].copy()
    gaps -= origin  # which leaves a constant column exactly zero
    mean_gap = weights @ gaps / weights.sum()
    gaps -= mean_gap
    gaps *= np.sqrt(weights)[:, None]
    return origin + mean_gap, gaps.T @ gaps


def tied_moments(X: Array, weights: Array) -> Moments:
    """Sum the moments of complete rows, with the scatter of all components in the first.

    That is the rows' scatter about their expected means, and the means' scatter about each other.
    So it takes one product with `X`, rather than one for each component.
    """
    n_values, n_components = X.shape[1], weights.shape[1]
    counts = weights.sum(axis=0)
    row_weights = weights.sum(axis=1, keepdims=True)
    posteriors = weights / np.where(row_weights > 0, row_weights, 1)
    origin = X[0] if len(X) else np.zeros(n_values)
    gaps = X - origin
    means = weights.T @ gaps / np.where(counts > 0, counts, 1)[:, None]
    gaps -= posteriors @ means
    gaps *= np.sqrt(row_weights)
    first, second = np.triu_indices(n_components, 1)
    overlaps = (weights.T @ posteriors)[first, second, None]
    mean_gaps = (means[first] - means[second]) * np.sqrt(overlaps)
    scatter = np.zeros((n_components, n_values, n_values))
    scatter[0] = gaps.T @ gaps + mean_gaps.T @ mean_gaps
    return Moments(np.tile(counts, (n_values, 1)), (means + origin).T, scatter)


def floor_covariance(covariance: Array, floor: Array) -> Array:
    """Give the likeliest covariance that in no direction is below the diagonal `floor`."""
    if not floor.all():
        return covariance
    deviations = np.sqrt(np.maximum(floor, 1e-100 * np.diag(covariance)))  # or ratios may overflow
    scales = np.outer(deviations, deviations)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / scales)
    is_too_small = eigenvalues < 1
    directions = eigenvectors[:, is_too_small]
    return covariance + (directions * (1 - eigenvalues[is_too_small])) @ directions.T * scales


def initial_density(X: Array, weights: Array, fallback: ColumnScale) -> FullDensity:
    """Fit independent columns, with `fallback` for those never observed. It can only `impute`."""
    moments = diagonal_moments(X, weights + 1e-9 * weights.max(initial=0))
    variances = np.maximum(moments.scatter / np.maximum(moments.counts, 1e-300), 1e-300).T
    is_observed = moments.counts.T > 0
    means = np.where(is_observed, moments.means.T, fallback.mean)
    variances = np.where(is_observed, variances, fallback.variance)
    covariances = variances[:, None] * np.eye(X.shape[1])
    return FullDensity(means, covariances, precisions_cholesky=np.empty(0))


def _missing_patterns(X: Array) -> Iterator[tuple[slice | Array, Array]]:
    """Yield each group of rows that have the same columns, with the mask of those columns."""
    is_observed = ~np.isnan(X)
    if is_observed.all():
        yield slice(None), np.ones(X.shape[1], bool)
        return
    _, groups = np.unique(np.packbits(is_observed, axis=1), axis=0, return_inverse=True)
    groups = groups.ravel()
    boundaries = np.cumsum(np.bincount(groups))[:-1]
    for rows in np.split(np.argsort(groups, kind="stable"), boundaries):
        yield rows, is_observed[rows[0]]
