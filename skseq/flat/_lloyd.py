"""Lloyd's algorithm, in space or on the unit sphere (Dhillon and Modha 2001)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.preprocessing import normalize

from skseq._jit import Array, as_input, kernel
from skseq.emissions import Matrix

_BLOCK_CELLS = 1 << 15


class Clustering(NamedTuple):
    """The result of a run. `losses` holds the inertia after each iteration."""

    centres: Array
    labels: Array
    losses: list[float]
    converged: bool


class _Assignment(NamedTuple):
    """Each row's nearest centre and squared distance to it, and each cluster's weighted sum."""

    labels: Array
    squared_distances: Array
    sums: Array


class Lloyd:
    """Weighted rows to cluster. `on_sphere`, the centres have length 1, and the rows 1 or 0."""

    def __init__(self, rows: Matrix, squared_norms: Array, weights: Array, on_sphere: bool) -> None:
        self._rows = rows
        self._squared_norms = np.ones(len(squared_norms)) if on_sphere else squared_norms
        self._weights = as_input(weights, np.float64)
        self._on_sphere = on_sphere

    def run(self, centres: Array, max_iter: int, min_shift: float) -> Clustering:
        """Iterate until no label changes, or the centres' squared shifts sum to `min_shift`."""
        losses: list[float] = []
        assignment = self._assign(centres)
        converged = False
        while not converged and len(losses) < max_iter:
            old_centres, old_labels = centres, assignment.labels
            centres = self._update_centres(assignment)
            assignment = self._assign(centres)
            losses.append(float((assignment.squared_distances * self._weights).sum()))
            shift = np.square(centres - old_centres).sum()
            converged = np.array_equal(old_labels, assignment.labels) or bool(shift <= min_shift)
        return Clustering(centres, assignment.labels, losses, converged)

    def _assign(self, centres: Array) -> _Assignment:
        n_rows, dtype = self._rows.shape[0], self._rows.dtype
        labels = np.empty(n_rows, np.int32)
        partial_distances = np.empty(n_rows)
        sums = np.zeros(centres.shape)
        if self._on_sphere:
            half_norms = np.full(len(centres), 0.5)
        else:
            half_norms = np.square(centres).sum(axis=1) / 2
        transposed = np.ascontiguousarray(centres.T, dtype)
        block_size = max(_BLOCK_CELLS // len(centres), 256)
        if issparse(self._rows):  # for which each slice is a copy
            block_size *= 64
        for start in range(0, n_rows, block_size):
            rows = slice(start, start + block_size)
            block = self._rows if block_size >= n_rows else self._rows[rows]
            _find_nearest(block @ transposed, half_norms, labels[rows], partial_distances[rows])
            if issparse(block):
                indptr = as_input(block.indptr, np.uint64)
                columns = as_input(block.indices, np.uint32)
                values = as_input(block.data, dtype)
                _add_sparse(indptr, columns, values, labels[rows], self._weights[rows], sums)
            else:
                _add_dense(as_input(block, dtype), labels[rows], self._weights[rows], sums)
        return _Assignment(labels, np.maximum(self._squared_norms + partial_distances, 0), sums)

    def _update_centres(self, assignment: _Assignment) -> Array:
        """Give the clusters' means. An empty cluster moves to a row far from its own centre."""
        sums = assignment.sums
        if self._on_sphere:
            is_empty = ~sums.any(axis=1)
            centres = normalize(sums)
        else:
            sizes = np.bincount(assignment.labels, self._weights, len(sums))
            is_empty = sizes == 0
            centres = sums / np.where(is_empty, 1, sizes)[:, None]
        if is_empty.any():
            centres[is_empty] = self._farthest_rows(assignment.squared_distances, is_empty.sum())
        return centres

    def _farthest_rows(self, squared_distances: Array, n_rows: int) -> Array:
        is_eligible = self._weights > 0
        if self._on_sphere:  # a row of zeros has no direction
            is_eligible &= abs(self._rows).sum(axis=1) > 0
        order = np.argsort(np.where(is_eligible, -squared_distances, 1), kind="stable")
        farthest = self._rows[order[:n_rows]]
        return farthest.toarray() if issparse(farthest) else farthest


@kernel
def _find_nearest(
    products: Array, half_norms: Array, labels: Array, partial_distances: Array
) -> None:
    """Find each row x's nearest centre c, which has the largest x.c - |c|^2 / 2.

    `partial_distances` gets |x - c|^2 - |x|^2.
    """
    for t in range(np.uint64(len(products))):
        best, best_score = np.uint64(0), -np.inf
        for k in range(np.uint64(len(half_norms))):
            score = products[t, k] - half_norms[k]
            best, best_score = (np.uint64(k), score) if score > best_score else (best, best_score)
        labels[t] = best
        partial_distances[t] = -2 * best_score


@kernel
def _add_dense(rows: Array, labels: Array, weights: Array, sums: Array) -> None:
    """Add each weighted row to its cluster's sum."""
    for t in range(np.uint64(len(rows))):
        label, weight = np.uint32(labels[t]), weights[t]
        for j in range(np.uint64(rows.shape[1])):
            sums[label, j] += weight * rows[t, j]


@kernel
def _add_sparse(
    indptr: Array, columns: Array, values: Array, labels: Array, weights: Array, sums: Array
) -> None:
    """Add each weighted row of a CSR matrix to its cluster's sum."""
    for t in range(len(labels)):
        label, weight = np.uint32(labels[t]), weights[t]
        for k in range(indptr[t], indptr[t + 1]):
            sums[label, columns[k]] += weight * values[k]
