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
_LEAST_SHRINK = 2.0**-40

# Tokens whose vectors stay in the cache while all their values are summed.
_TILE = 32


class DenseBlock:
    """One key's vectors for the tokens ``low:high``, times `shrink`, as a linear map."""

    def __init__(
        self, vectors: Vectors, low: int, high: int, shrink: Array, dtype: np.dtype
    ) -> None:
        first, last = np.searchsorted(vectors.tokens, (low, high))
        self._tokens, rows = vectors.tokens[first:last] - low, vectors.rows[first:last]
        length, step = rows.shape[1], padded_width(1, dtype)
        if rows.itemsize > dtype.itemsize or shrink.min() < _LEAST_SHRINK or length < step:
            rows, shrink = rows * shrink, np.ones(1)
            rows = as_input(padded(rows, dtype, 0) if length < step else rows, dtype)
        self._rows, self._shrink, self._dtype = rows, shrink[:, None], dtype
        self._width = padded_width(length, dtype)
        self._places = np.arange(length)  # of the values among the chunks
        self._places[self._width - step :] += self._width - rows.shape[1]

    def add_scores(self, matrix: Array, scores: Array) -> None:
        """Add the product with `matrix` to the first columns of `scores`."""
        chunked = self._zeros(matrix.shape[1])
        chunked[: matrix.shape[1], self._places] = (matrix * self._shrink).T
        _add_scores(self._tokens, self._rows, chunked, matrix.shape[1], scores)

    def sums(self, rows: Array, n_columns: int, squared: bool) -> Array:
        """Multiply the first columns of `rows` by the transposed vectors, or by their squares."""
        chunked = self._zeros(n_columns)
        _add_sums(self._tokens, self._rows, squared, rows, n_columns, chunked)
        return chunked[:n_columns, self._places].T * self._shrink ** (1 + squared)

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
def _add_scores(
    tokens: Array, vectors: Array, matrix: Array, n_columns: int, scores: Array
) -> None:
    last, length, step = len(tokens) - 1, vectors.shape[1], lanes(matrix)
    for low in range(0, len(tokens), 3):
        second, third, ahead = min(low + 1, last), min(low + 2, last), (low + 9) * length
        for j in range(0, n_columns, 3):
            a = b = c = d = e = f = g = h = i = splat(matrix, 0)
            for k in range(0, length, step):
                prefetch_stream(vectors, ahead + min(j, 6) // 3 * length + k)
                u, v, w = load(matrix, j, k), load(matrix, j + 1, k), load(matrix, j + 2, k)
                x = _chunk(matrix, vectors, low, k)
                a, b, c = fma(x, u, a), fma(x, v, b), fma(x, w, c)
                x = _chunk(matrix, vectors, second, k)
                d, e, f = fma(x, u, d), fma(x, v, e), fma(x, w, f)
                x = _chunk(matrix, vectors, third, k)
                g, h, i = fma(x, u, g), fma(x, v, h), fma(x, w, i)
            for own in range(low, min(low + 3, len(tokens))):
                t = np.uint64(tokens[own])
                scores[t, np.uint64(j)] += total(a)
                if j + 1 < n_columns:
                    scores[t, np.uint64(j + 1)] += total(b)
                if j + 2 < n_columns:
                    scores[t, np.uint64(j + 2)] += total(c)
                a, b, c, d, e, f = d, e, f, g, h, i


@kernel
def _add_sums(
    tokens: Array, vectors: Array, squared: bool, rows: Array, n_columns: int, sums: Array
) -> None:
    last, length, step = n_columns - 1, vectors.shape[1], lanes(sums)
    for low in range(0, len(tokens), _TILE):
        ahead, end = (low + _TILE) * length, (low + 2 * _TILE) * length
        for k in range(0, length, 2 * step):
            for j in range(0, n_columns, 3):
                second, third = min(j + 1, last), min(j + 2, last)
                a, b, c = load(sums, j, k), load(sums, j + 1, k), load(sums, j + 2, k)
                d, e = load(sums, j, k + step), load(sums, j + 1, k + step)
                f = load(sums, j + 2, k + step)
                for i in range(np.uint64(low), np.uint64(min(low + _TILE, len(tokens)))):
                    prefetch_stream(vectors, ahead)
                    ahead = min(ahead + step, end)
                    x, y = _chunk(sums, vectors, i, k), _chunk(sums, vectors, i, k + step)
                    if squared:
                        x, y = x * x, y * y
                    t = tokens[i]
                    u, v, w = cell(rows, t, j), cell(rows, t, second), cell(rows, t, third)
                    a, b, c = fma(x, u, a), fma(x, v, b), fma(x, w, c)
                    d, e, f = fma(y, u, d), fma(y, v, e), fma(y, w, f)
                for own in range(j, j + 3):
                    store(sums, own, k, a)
                    store(sums, own, k + step, d)
                    a, b, d, e = b, c, e, f
