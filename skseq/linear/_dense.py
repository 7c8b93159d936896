"""Products with dense vectors. Unlike BLAS, these start no threads and ignore the batch."""

import numpy as np

from skseq._jit import Array, aligned_empty, as_input, kernel
from skseq._jit.products import TILE, add_outer_products, multiply_row
from skseq._jit.vector import lanes, load, store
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


@kernel
def _add_scores(tokens: Array, vectors: Array, shrink: Array, matrix: Array, scores: Array) -> None:
    shrunk = np.empty((1, len(matrix)), scores.dtype)
    product = np.empty((1, scores.shape[1]), scores.dtype)
    for i in range(len(tokens)):
        for k in range(len(matrix)):
            shrunk[0, k] = vectors[i, k] * shrink[k]
        multiply_row(shrunk, 0, matrix, product, 0)
        for j in range(0, scores.shape[1], lanes(scores)):
            store(scores, tokens[i], j, load(scores, tokens[i], j) + load(product, 0, j))


@kernel
def _add_sums(
    tokens: Array, vectors: Array, shrink: Array, squared: bool, rows: Array, sums: Array
) -> None:
    left = np.empty((TILE, len(sums)), rows.dtype)
    right = np.empty((TILE, rows.shape[1]), rows.dtype)
    spare = np.empty((4, rows.shape[1]), rows.dtype)
    for low in range(0, len(tokens), TILE):
        count = min(TILE, len(tokens) - low)
        for i in range(count):
            for k in range(len(sums)):
                value = vectors[low + i, k] * shrink[k]
                left[i, k] = value * value if squared else value
            for j in range(0, rows.shape[1], lanes(rows)):
                store(right, i, j, load(rows, tokens[low + i], j))
        add_outer_products(sums, left, right, count, spare)
