"""Lloyd's algorithm, in space or on the unit sphere (Dhillon and Modha 2001)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.preprocessing import normalize

from skseq._jit import Array, as_input, kernel

_BLOCK_CELLS = 1 << 15


class Clusters(NamedTuple):
    """The end of a run. `losses` holds the inertia after each move of the centres."""

    centres: Array
    labels: Array
    losses: list[float]
    converged: bool


class Lloyd:
    """Weighted rows to cluster. `norms` are their squared lengths, or ones on the sphere."""

    def __init__(self, rows: Any, norms: Array, weights: Array, on_sphere: bool) -> None:
        self._rows, self._norms, self._on_sphere = rows, norms, on_sphere
        self._weights = as_input(weights, np.float64)

    def run(self, centres: Array, max_iter: int, least_move: float) -> Clusters:
        """Move the centres until no row changes its cluster, or their squared moves are small."""
        losses: list[float] = []
        labels, squares, sums = self._assign(centres)
        converged = False
        while not converged and len(losses) < max_iter:
            before, old = centres, labels
            centres = self._move(centres, labels, squares, sums)
            labels, squares, sums = self._assign(centres)
            losses.append(float((squares * self._weights).sum()))
            converged = (
                np.array_equal(old, labels) or np.square(centres - before).sum() <= least_move
            )
        return Clusters(centres, labels, losses, bool(converged))

    def _assign(self, centres: Array) -> tuple[Array, Array, Array]:
        """Give each row's nearest centre and squared distance, and each cluster's weighted sum."""
        rows, n_rows = self._rows, self._rows.shape[0]
        labels, squares, sums = (
            np.empty(n_rows, np.int32),
            np.empty(n_rows),
            np.zeros(centres.shape),
        )
        halves = (
            np.full(len(centres), 0.5) if self._on_sphere else np.square(centres).sum(axis=1) / 2
        )
        columns = np.ascontiguousarray(centres.T, rows.dtype)
        size = max(_BLOCK_CELLS // len(centres), 256) * (64 if issparse(rows) else 1)
        for own in (slice(low, low + size) for low in range(0, n_rows, size)):
            block = rows if size >= n_rows else rows[own]
            _nearest(block @ columns, halves, labels[own], squares[own])
            if issparse(block):
                entries = as_input(block.indptr, np.uint64), as_input(block.indices, np.uint32)
                values = as_input(block.data, rows.dtype)
                _add_sparse(*entries, values, labels[own], self._weights[own], sums)
            else:
                _add_dense(as_input(block, rows.dtype), labels[own], self._weights[own], sums)
        return labels, np.maximum(self._norms + squares, 0), sums

    def _move(self, centres: Array, labels: Array, squares: Array, sums: Array) -> Array:
        """Give the new centres. An empty cluster's goes to the row that is served worst."""
        sizes = np.bincount(labels, self._weights, len(centres))
        is_empty = ~sums.any(axis=1) if self._on_sphere else sizes == 0
        new = normalize(sums) if self._on_sphere else sums / np.where(is_empty, 1, sizes)[:, None]
        if is_empty.any():
            usable = (self._weights > 0) & (
                abs(self._rows).sum(axis=1) > 0 if self._on_sphere else True
            )
            worst = self._rows[
                np.argsort(np.where(usable, -squares, 1), kind="stable")[: is_empty.sum()]
            ]
            new[is_empty] = worst.toarray() if issparse(worst) else worst
        return new


@kernel
def _nearest(products: Array, halves: Array, labels: Array, squares: Array) -> None:
    """Find the nearest centres, and the squared distances to them less the rows' own squares."""
    for t in range(np.uint64(len(products))):
        best, top = np.uint64(0), -np.inf
        for k in range(np.uint64(len(halves))):
            nearness = products[t, k] - halves[k]
            best, top = (np.uint64(k), nearness) if nearness > top else (best, top)
        labels[t], squares[t] = best, -2 * top


@kernel
def _add_dense(rows: Array, labels: Array, weights: Array, sums: Array) -> None:
    for t in range(np.uint64(len(rows))):
        label, weight = np.uint32(labels[t]), weights[t]
        for j in range(np.uint64(rows.shape[1])):
            sums[label, j] += weight * rows[t, j]


@kernel
def _add_sparse(
    ends: Array, columns: Array, values: Array, labels: Array, weights: Array, sums: Array
) -> None:
    for t in range(len(labels)):
        label, weight = np.uint32(labels[t]), weights[t]
        for k in range(ends[t], ends[t + 1]):
            sums[label, columns[k]] += weight * values[k]
