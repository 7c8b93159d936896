"""Products with dense vectors. Unlike BLAS, these start no threads and ignore the batch."""

import numpy as np

from skseq._jit import Array, aligned_empty, as_input, inline, kernel
from skseq._jit.products import TILE, add_outer_products
from skseq._jit.vector import cell, fma, lanes, load, splat, store
from skseq.corpus import Vectors


def _between(vectors: Vectors, low: int, n_tokens: int) -> tuple[Array, Array]:
    first, last = np.searchsorted(vectors.tokens, (low, low + n_tokens))
    return vectors.tokens[first:last] - low, vectors.rows[first:last]


def add_vector_scores(
    vectors: Vectors, low: int, matrix: Array, scores: Array, shrink: Array | None = None
) -> None:
    """Add ``(vector * shrink) @ matrix`` to the padded `scores` of the tokens from `low` on."""
    padded = aligned_empty(len(matrix), scores.shape[1], scores.dtype)
    padded[:, : matrix.shape[1]] = matrix
    padded[:, matrix.shape[1] :] = 0
    shrink = as_input(np.ones(len(matrix)) if shrink is None else shrink, np.float64)
    _add_scores(*_between(vectors, low, len(scores)), shrink, padded, scores)


def sum_by_vector(vectors: Vectors, low: int, rows: Array, shrink: Array, squared: bool) -> Array:
    """Give ``(vectors * shrink).T @ rows`` over the tokens from `low` on, or with squares."""
    sums = np.zeros((len(shrink), rows.shape[1]))
    _add_sums(*_between(vectors, low, len(rows)), shrink, squared, rows, sums)
    return sums


@inline
def _shrink_tile(vectors: Array, low: int, shrink: Array, squared: bool, tile: Array) -> int:
    """Copy vectors from row `low` on into the tile, in its dtype; give how many there were."""
    count = min(len(tile), len(vectors) - low)
    for i in range(count):
        source, target = vectors[low + i], tile[i]
        for k in range(len(shrink)):
            value = source[k] * shrink[k]
            target[k] = value * value if squared else value
    return count


@kernel
def _add_scores(tokens: Array, vectors: Array, shrink: Array, matrix: Array, scores: Array) -> None:
    tile = np.zeros((4, len(matrix)), scores.dtype)  # four tokens share each load of the matrix
    for low in range(0, len(tokens), 4):
        count = _shrink_tile(vectors, low, shrink, np.bool_(False), tile)
        for j in range(0, scores.shape[1], lanes(scores)):
            a = b = c = d = splat(scores, 0)
            for k in range(len(matrix)):
                row = load(matrix, k, j)
                a, b = fma(row, cell(tile, 0, k), a), fma(row, cell(tile, 1, k), b)
                c, d = fma(row, cell(tile, 2, k), c), fma(row, cell(tile, 3, k), d)
            for i in range(count):
                t, product = tokens[low + i], a if i == 0 else b if i == 1 else c if i == 2 else d
                store(scores, t, j, load(scores, t, j) + product)


@kernel
def _add_sums(
    tokens: Array, vectors: Array, shrink: Array, squared: bool, rows: Array, sums: Array
) -> None:
    left = np.empty((TILE, len(sums)), rows.dtype)
    right = np.empty((TILE, rows.shape[1]), rows.dtype)
    spare = np.empty((4, rows.shape[1]), rows.dtype)
    for low in range(0, len(tokens), TILE):
        count = _shrink_tile(vectors, low, shrink, squared, left)
        for i in range(count):
            for j in range(0, rows.shape[1], lanes(rows)):
                store(right, i, j, load(rows, tokens[low + i], j))
        add_outer_products(sums, left, right, count, spare)
