"""Gaussian arithmetic for independent columns, on dense or sparse rows.

The kernels work on differences from the means, so they lose no digits. For many columns and
components, expanding the squares into BLAS's products is faster, and is done where it loses few.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array, aligned_empty, as_input, kernel, padded
from skseq._jit.vector import fma, lanes, largest, load, splat, store
from skseq.emissions._base import Matrix
from skseq.emissions._moments import Moments
from skseq.learn import pad_rows

_MIN_CELLS_FOR_BLAS = 512  # columns times components


class ObservedEntries:
    """A sparse matrix in which what is not stored is missing, rather than zero."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def __getitem__(self, rows: slice | Array) -> "ObservedEntries":
        return ObservedEntries(self.matrix[rows])


class DiagonalDensity(NamedTuple):
    """Gaussians with diagonal covariances, as padded tables of shape (n_values, n_components).

    log p(x | k) = sum_d log_norms[d, k] + neg_half_precisions[d, k] * (x[d] - means[d, k])**2
    """

    means: Array
    neg_half_precisions: Array
    log_norms: Array
    n_components: int

    @classmethod
    def of(cls, means: Array, variances: Array) -> "DiagonalDensity":
        """Prepare from arrays of shape (n_components, n_values)."""
        return cls(
            means=padded(means.T, np.float64, 0),
            neg_half_precisions=padded(-0.5 / variances.T, np.float64, 0),
            log_norms=padded(-0.5 * np.log(2 * np.pi * variances).T, np.float64, 0),
            n_components=len(means),
        )

    def log_density(self, X: Matrix | ObservedEntries) -> Array:
        """Give the rows' log densities, of shape (n, n_components)."""
        if isinstance(X, np.ndarray) and suits_blas(X, self.n_components):
            scores = self._log_density_by_blas(X)
            if scores is not None:
                return scores
        return self.padded_log_density(X)[:, : self.n_components]

    def padded_log_density(self, X: Matrix | ObservedEntries) -> Array:
        """Give the same in rows padded with zeros, without BLAS."""
        # A column that came after the last update gets zeros, and so adds nothing.
        tables = [
            as_input(pad_rows(table, X.shape[1]), np.float64)
            for table in (self.means, self.neg_half_precisions, self.log_norms)
        ]
        scores = aligned_empty(X.shape[0], self.means.shape[1], np.float64)
        _log_density(*_csr_arrays(X), *tables, scores)
        if issparse(X):  # add the zeros: all columns' terms at zero, less those that are stored
            at_zero = self.log_norms + self.neg_half_precisions * self.means**2
            scores += at_zero.sum(axis=0) - _is_stored(X) @ at_zero
        return scores

    def _log_density_by_blas(self, X: Array) -> Array | None:
        """Expand the squares about the mean of the means, unless that would lose many digits."""
        n_components = self.n_components
        means = self.means[:, :n_components]
        neg_half_precisions = self.neg_half_precisions[:, :n_components]
        centre = means.mean(axis=1)
        means = means - centre[:, None]
        at_centre = (neg_half_precisions * means**2).sum(axis=0)
        if not at_centre.min() > -1e9:
            return None
        gaps = X - centre
        linear = gaps @ (-2 * neg_half_precisions * means)
        quadratic = np.square(gaps, out=gaps) @ neg_half_precisions
        linear += quadratic
        return linear + (at_centre + self.log_norms[:, :n_components].sum(axis=0))


def diagonal_moments(X: Matrix | ObservedEntries, weights: Array) -> Moments:
    """Sum each column's moments over the rows that have it."""
    if isinstance(X, np.ndarray) and suits_blas(X, weights.shape[1]):
        moments = _moments_by_blas(X, weights)
        if moments is not None:
            return moments
    moments = _moments_of_entries(X, weights)
    if issparse(X):
        moments += _moments_of_zeros(X, weights)
    return moments


def _moments_by_blas(X: Array, weights: Array) -> Moments | None:
    """Take sums of squares about the first row, unless that would lose many digits."""
    counts = np.tile(weights.sum(axis=0), (X.shape[1], 1))
    gaps = X - X[0]  # which leaves a constant column exactly zero
    means = (weights.T @ gaps).T / np.where(counts > 0, counts, 1)
    squares = (weights.T @ np.square(gaps, out=gaps)).T
    scatter = np.maximum(squares - counts * means**2, 0)
    is_precise = (squares.sum(axis=1) <= 1e4 * scatter.sum(axis=1)).all()
    return Moments(counts, means + X[0, :, None], scatter) if is_precise else None


def _moments_of_entries(X: Matrix | ObservedEntries, weights: Array) -> Moments:
    """Sum the stored values in two passes: first for the means, then for the scatter."""
    n_values, n_components = X.shape[1], weights.shape[1]
    indptr, columns, values = _csr_arrays(X)
    # Measuring from one of a column's values leaves a constant column exactly zero.
    origins = np.zeros(n_values)
    if len(columns):
        origins[columns] = np.nan_to_num(values)
    elif isinstance(X, np.ndarray) and len(values):
        origins[:] = np.nan_to_num(np.fmax.reduce(X[:256]))

    weights = padded(weights, np.float64, 0)
    zeros = np.zeros((n_values, n_components))
    counts, means, scatter = (padded(zeros.copy(), np.float64, 0) for _ in range(3))
    _add_moments(indptr, columns, values, origins, weights, counts, means, scatter, False)
    means /= np.where(counts > 0, counts, 1)
    _add_moments(indptr, columns, values, origins, weights, counts, means, scatter, True)
    means += origins[:, None]
    return Moments(counts[:, :n_components], means[:, :n_components], scatter[:, :n_components])


def _moments_of_zeros(X: csr_array, weights: Array) -> Moments:
    """Count the zeros that a sparse matrix does not store."""
    counts = np.maximum(weights.sum(axis=0) - _is_stored(X).T @ weights, 0)
    is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    counts[is_full] = 0  # exactly, whatever the rounding
    return Moments(counts, np.zeros_like(counts), np.zeros_like(counts))


def suits_blas(X: Array, n_components: int) -> bool:
    is_large = len(X) > 0 and X.shape[1] * n_components >= _MIN_CELLS_FOR_BLAS
    return is_large and bool(-1e100 < X.min() <= X.max() < 1e100)  # which NaN fails


def _is_stored(X: csr_array) -> csr_array:
    return csr_array((np.ones(len(X.data)), X.indices, X.indptr), shape=X.shape)


def _csr_arrays(X: Matrix | ObservedEntries) -> tuple[Array, Array, Array]:
    """Give the rows' offsets, the columns and the values. A dense matrix lists no columns."""
    matrix: Matrix = X.matrix if isinstance(X, ObservedEntries) else X
    if issparse(matrix):
        indptr, columns, values = matrix.indptr, matrix.indices, matrix.data
    else:
        indptr = np.arange(len(matrix) + 1) * matrix.shape[1]
        columns, values = np.empty(0), matrix.ravel()
    return as_input(indptr, np.int64), as_input(columns, np.int32), as_input(values, np.float64)


@kernel
def _log_density(
    indptr: Array,
    columns: Array,
    values: Array,
    means: Array,
    neg_half_precisions: Array,
    log_norms: Array,
    scores: Array,
) -> None:
    """Fill `scores` by the formula of `DiagonalDensity`, over the stored values but for NaN."""
    for t in range(len(scores)):
        first = np.uint64(indptr[t])
        for k in range(0, scores.shape[1], lanes(scores)):
            squares = constants = splat(scores, 0)
            for entry in range(first, np.uint64(indptr[t + 1])):
                x = values[entry]
                d = np.uint64(columns[entry]) if len(columns) else entry - first
                if x == x:  # not NaN
                    gap = load(means, d, k) - x
                    squares = fma(gap * load(neg_half_precisions, d, k), gap, squares)
                    constants = constants + load(log_norms, d, k)
            store(scores, t, k, squares + constants)


@kernel
def _add_moments(
    indptr: Array,
    columns: Array,
    values: Array,
    origins: Array,
    weights: Array,
    counts: Array,
    means: Array,
    scatter: Array,
    is_second_pass: bool,
) -> None:
    """Add to `counts` and to the sums in `means`, or in the second pass to `scatter`."""
    for t in range(len(weights)):
        first = np.uint64(indptr[t])
        for k in range(0, weights.shape[1], lanes(weights)):
            weight = load(weights, t, k)
            if not largest(weight) > 0:
                continue
            for entry in range(first, np.uint64(indptr[t + 1])):
                x = values[entry]
                d = np.uint64(columns[entry]) if len(columns) else entry - first
                if x != x:  # NaN
                    continue
                x -= origins[d]
                if is_second_pass:
                    gap = load(means, d, k) - x
                    store(scatter, d, k, fma(gap * weight, gap, load(scatter, d, k)))
                else:
                    store(counts, d, k, load(counts, d, k) + weight)
                    store(means, d, k, fma(weight, x, load(means, d, k)))
