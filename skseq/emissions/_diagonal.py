"""Gaussian arithmetic for independent columns, on dense or sparse rows.

The kernels work on differences from the means, so they lose no digits. For many columns and
components, expanding the squares into BLAS's products is faster, and is done where it loses few.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array, aligned_empty, as_input, kernel, padded
from skseq._jit.vector import fma, lanes, largest, load, splat, store
from skseq.learn import pad_rows

_LEAST_FOR_BLAS = 512  # columns times components


class Entries:
    """A sparse matrix in which what is not stored is missing, rather than zero."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def __getitem__(self, rows: Any) -> "Entries":
        return Entries(self.matrix[rows])


class Moments:
    """Weighted counts, means, and sums of products about those means.

    The first two have shape (n_values, n_components). So has `scatter`, or for full covariances
    (n_components, n_values, n_values). Sums about the means lose no digits to a large offset.
    """

    def __init__(self, counts: Array, means: Array, scatter: Array) -> None:
        self.counts, self.means, self.scatter = counts, means, scatter

    def __iadd__(self, other: "Moments") -> Self:
        """Merge as Chan, Golub and LeVeque (1979) do."""
        width = max(len(self.counts), len(other.counts))
        ours, theirs = (
            [pad_rows(a, width) if a.ndim == 2 else a for a in (m.counts, m.means, m.scatter)]
            for m in (self, other)
        )
        counts = ours[0] + theirs[0]
        share, gap = theirs[0] / np.where(counts > 0, counts, 1), theirs[1] - ours[1]
        root = gap * np.sqrt(ours[0] * share)
        between = root * root if self.scatter.ndim == 2 else np.einsum("ik,jk->kij", root, root)
        self.means = np.where(ours[0] > 0, ours[1] + gap * share, theirs[1])
        self.counts, self.scatter = counts, ours[2] + theirs[2] + between
        return self


class Diagonal(NamedTuple):
    """Padded tables of shape (n_values, n_components), for the terms of a log density."""

    means: Array
    sharpness: Array
    heights: Array
    n_components: int

    @classmethod
    def of(cls, means: Array, variances: Array) -> "Diagonal":
        """Prepare from arrays of shape (n_components, n_values)."""
        tables = means, -0.5 / variances, -0.5 * np.log(2 * np.pi * variances)
        return cls._make([*(padded(table.T, np.float64, 0) for table in tables), len(means)])

    def log_density(self, X: Any) -> Array:
        """Give rows' log densities, of shape (n, n_components)."""
        if _suits_blas(X, self.n_components):
            means, sharpness, heights = (table[:, : self.n_components] for table in self[:3])
            centre = means.mean(axis=1)
            gaps, means = X - centre, means - centre[:, None]
            at_centre = (sharpness * means**2).sum(axis=0)
            if at_centre.min() > -1e9:
                scores = gaps @ (-2 * sharpness * means) + np.square(gaps, out=gaps) @ sharpness
                return scores + (at_centre + heights.sum(axis=0))
        tables = [as_input(pad_rows(table, X.shape[1]), np.float64) for table in self[:3]]
        scores = aligned_empty(X.shape[0], self.means.shape[1], np.float64)
        _log_density(*_entries(X), *tables, scores)
        if issparse(X):  # add the zeros: all columns' terms at zero, less those that are stored
            at_zero = self.heights + self.sharpness * self.means**2
            scores += at_zero.sum(axis=0) - _stored(X) @ at_zero
        return scores[:, : self.n_components]


def diagonal_moments(X: Any, weights: Array) -> Moments:
    """Sum each column's moments over the rows that have it."""
    if _suits_blas(X, weights.shape[1]):
        counts = np.tile(weights.sum(axis=0), (X.shape[1], 1))
        gaps = X - X[0]  # which leaves a constant column exactly zero
        means = (weights.T @ gaps).T / np.where(counts > 0, counts, 1)
        squares = (weights.T @ np.square(gaps, out=gaps)).T
        scatter = np.maximum(squares - counts * means**2, 0)
        if (squares.sum(axis=1) <= 1e4 * scatter.sum(axis=1)).all():
            return Moments(counts, means + X[0, :, None], scatter)
    rows, n = padded(weights, np.float64, 0), weights.shape[1]
    counts, means, scatter = (padded(np.zeros((X.shape[1], n)), np.float64, 0) for _ in range(3))
    entries, origins = _entries(X), np.zeros(X.shape[1])
    # Sums from one of a column's own values leave a constant one exactly zero.
    if len(entries[1]):
        origins[entries[1]] = np.nan_to_num(entries[2])
    elif len(entries[2]):
        origins[:] = np.nan_to_num(np.fmax.reduce(X[:256]))
    _add_moments(*entries, origins, rows, counts, means, scatter, False)
    means /= np.where(counts > 0, counts, 1)
    _add_moments(*entries, origins, rows, counts, means, scatter, True)
    means += origins[:, None]
    moments = Moments(counts[:, :n], means[:, :n], scatter[:, :n])
    if issparse(X):
        zeros = np.maximum(weights.sum(axis=0) - _stored(X).T @ weights, 0)
        zeros[np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]] = 0  # not by rounding
        moments += Moments(zeros, 0 * zeros, 0 * zeros)
    return moments


def _suits_blas(X: Any, n_components: int) -> bool:
    is_large = isinstance(X, np.ndarray) and X.shape[1] * n_components >= _LEAST_FOR_BLAS
    return is_large and len(X) > 0 and bool(-1e100 < X.min() <= X.max() < 1e100)  # and no NaN


def _stored(X: csr_array) -> csr_array:
    return csr_array((np.ones(len(X.data)), X.indices, X.indptr), shape=X.shape)


def _entries(X: Any) -> tuple[Array, Array, Array]:
    """Give the ends of the rows, the columns (none if every row has all), and the values."""
    X = X.matrix if isinstance(X, Entries) else X
    if issparse(X):
        arrays = X.indptr, X.indices, X.data
    else:
        arrays = np.arange(len(X) + 1) * X.shape[1], np.empty(0), X.ravel()
    return as_input(arrays[0], np.int64), as_input(arrays[1], np.int32), as_input(arrays[2], float)


@kernel
def _log_density(
    ends: Array,
    columns: Array,
    values: Array,
    means: Array,
    sharpness: Array,
    heights: Array,
    scores: Array,
) -> None:
    for t in range(len(scores)):
        low = np.uint64(ends[t])
        for j in range(0, scores.shape[1], lanes(scores)):
            squares = constants = splat(scores, 0)
            for k in range(low, np.uint64(ends[t + 1])):
                x, d = values[k], np.uint64(columns[k]) if len(columns) else k - low
                if x == x:
                    gap = load(means, d, j) - x
                    squares = fma(gap * load(sharpness, d, j), gap, squares)
                    constants = constants + load(heights, d, j)
            store(scores, t, j, squares + constants)


@kernel
def _add_moments(
    ends: Array,
    columns: Array,
    values: Array,
    origins: Array,
    weights: Array,
    counts: Array,
    means: Array,
    scatter: Array,
    about_means: bool,
) -> None:
    """Add to `scatter` if `about_means`, and otherwise to `counts` and to the sums in `means`."""
    for t in range(len(weights)):
        low = np.uint64(ends[t])
        for j in range(0, weights.shape[1], lanes(weights)):
            weight = load(weights, t, j)
            for k in range(low, np.uint64(ends[t + 1]) if largest(weight) > 0 else low):
                x, d = values[k], np.uint64(columns[k]) if len(columns) else k - low
                if x != x:
                    continue
                x -= origins[d]
                if about_means:
                    gap = load(means, d, j) - x
                    store(scatter, d, j, fma(gap * weight, gap, load(scatter, d, j)))
                else:
                    store(counts, d, j, load(counts, d, j) + weight)
                    store(means, d, j, fma(weight, x, load(means, d, j)))
