"""Products with dense vectors. Unlike BLAS, these start no threads and ignore the batch.

The kernels read the vectors where they lie, a *chunk* of values at a time, so that few labels waste
no lanes. A vector's last chunk starts early enough to end with it. Each works on a small square of
results, and starts loading the next vectors while it multiplies.
"""

from typing import Any

import numpy as np

from skseq._jit import Array, aligned_empty, as_input, inline, kernel, padded, padded_width
from skseq._jit.memory import prefetch_stream
from skseq._jit.vector import cell, fma, lanes, load, load_like, splat, store, total
from skseq.corpus import Vectors

# Vectors are multiplied as they are while their squares' sums surely fit float32.
_MIN_SCALE = 2.0**-40

# Tokens whose vectors stay in the cache while all their values are summed.
_TILE = 32


class DenseBlock:
    """One key's vectors for the tokens ``low:high``, times `scales`, as a linear map."""

    def __init__(
        self, vectors: Vectors, low: int, high: int, scales: Array, dtype: np.dtype
    ) -> None:
        first, last = np.searchsorted(vectors.tokens, (low, high))
        self._tokens, rows = vectors.tokens[first:last] - low, vectors.rows[first:last]
        length, n_lanes = rows.shape[1], padded_width(1, dtype)
        if rows.itemsize > dtype.itemsize or scales.min() < _MIN_SCALE or length < n_lanes:
            rows, scales = rows * scales, np.ones(1)
            rows = as_input(padded(rows, dtype, 0) if length < n_lanes else rows, dtype)
        self._rows, self._scales, self._dtype = rows, scales[:, None], dtype
        self._width = padded_width(length, dtype)
        self._chunk_positions = np.arange(length)  # of each value
        self._chunk_positions[self._width - n_lanes :] += self._width - rows.shape[1]

    def add_dot(self, matrix: Array, scores: Array) -> None:
        """Add the product with `matrix` to the first columns of `scores`."""
        chunked = self._zeros(matrix.shape[1])
        chunked[: matrix.shape[1], self._chunk_positions] = (matrix * self._scales).T
        _add_dot(self._tokens, self._rows, chunked, matrix.shape[1], scores)

    def transpose_dot(self, rows: Array, n_columns: int, squared: bool) -> Array:
        """Multiply the first columns of `rows` by the transposed vectors, or by their squares."""
        chunked = self._zeros(n_columns)
        _add_transpose_dot(self._tokens, self._rows, squared, rows, n_columns, chunked)
        return chunked[:n_columns, self._chunk_positions].T * self._scales ** (2 if squared else 1)

    def _zeros(self, n_columns: int) -> Array:
        """Make a row of chunks for each column, with spare ones to fill the last square."""
        width = self._width + padded_width(1, self._dtype)
        chunked = aligned_empty(n_columns + 2, width, self._dtype)
        chunked[:] = 0
        return chunked


@inline
def _chunk(like: Array, vectors: Array, i: int, k: int) -> Any:
    return load_like(like, vectors, i, min(k, vectors.shape[1] - lanes(like)))


@kernel
def _add_dot(tokens: Array, vectors: Array, matrix: Array, n_columns: int, scores: Array) -> None:
    """Add ``vectors @ matrix.T`` to the scores. a to i sum three tokens by three columns."""
    last, length, n_lanes = len(tokens) - 1, vectors.shape[1], lanes(matrix)
    for low in range(0, len(tokens), 3):
        second, third, ahead = min(low + 1, last), min(low + 2, last), (low + 9) * length
        for j in range(0, n_columns, 3):
            a = b = c = d = e = f = g = h = i = splat(matrix, 0)
            for k in range(0, length, n_lanes):
                prefetch_stream(vectors, ahead + min(j, 6) // 3 * length + k)
                u, v, w = load(matrix, j, k), load(matrix, j + 1, k), load(matrix, j + 2, k)
                x = _chunk(matrix, vectors, low, k)
                a, b, c = fma(x, u, a), fma(x, v, b), fma(x, w, c)
                x = _chunk(matrix, vectors, second, k)
                d, e, f = fma(x, u, d), fma(x, v, e), fma(x, w, f)
                x = _chunk(matrix, vectors, third, k)
                g, h, i = fma(x, u, g), fma(x, v, h), fma(x, w, i)
            for row in range(low, min(low + 3, len(tokens))):
                t = np.uint64(tokens[row])
                scores[t, np.uint64(j)] += total(a)
                if j + 1 < n_columns:
                    scores[t, np.uint64(j + 1)] += total(b)
                if j + 2 < n_columns:
                    scores[t, np.uint64(j + 2)] += total(c)
                a, b, c, d, e, f = d, e, f, g, h, i


@kernel
def _add_transpose_dot(
    tokens: Array, vectors: Array, squared: bool, rows: Array, n_columns: int, sums: Array
) -> None:
    """Add ``rows[tokens].T @ vectors`` to `sums`. a to f sum three columns by two chunks."""
    last, length, n_lanes = n_columns - 1, vectors.shape[1], lanes(sums)
    for low in range(0, len(tokens), _TILE):
        ahead, end = (low + _TILE) * length, (low + 2 * _TILE) * length
        for k in range(0, length, 2 * n_lanes):
            for j in range(0, n_columns, 3):
                second, third = min(j + 1, last), min(j + 2, last)
                a, b, c = load(sums, j, k), load(sums, j + 1, k), load(sums, j + 2, k)
                d, e = load(sums, j, k + n_lanes), load(sums, j + 1, k + n_lanes)
                f = load(sums, j + 2, k + n_lanes)
                for i in range(np.uint64(low), np.uint64(min(low + _TILE, len(tokens)))):
                    prefetch_stream(vectors, ahead)
                    ahead = min(ahead + n_lanes, end)
                    x, y = _chunk(sums, vectors, i, k), _chunk(sums, vectors, i, k + n_lanes)
                    if squared:
                        x, y = x * x, y * y
                    t = tokens[i]
                    u, v, w = cell(rows, t, j), cell(rows, t, second), cell(rows, t, third)
                    a, b, c = fma(x, u, a), fma(x, v, b), fma(x, w, c)
                    d, e, f = fma(y, u, d), fma(y, v, e), fma(y, w, f)
                for column in range(j, j + 3):
                    store(sums, column, k, a)
                    store(sums, column, k + n_lanes, d)
                    a, b, d, e = b, c, e, f
