"""Several classes by one SVM for each pair of them."""

from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from skseq._jit import Array, offsets_of
from skseq.flat._kernels import Gram, Kernel
from skseq.flat._smo import Dual
from skseq.learn import Workers

# Kernel values that prediction holds at a time.
_BLOCK_CELLS = 1 << 17


class Machines(NamedTuple):
    """The pairs' solutions, laid out as libsvm does.

    `support` lists training rows class by class, with `n_support` of each. For the pair i < j,
    class i's coefficients are in row j - 1, and class j's in row i. A margin above zero means i.
    """

    support: Array
    n_support: Array
    coefficients: Array
    intercepts: Array

    def margins(self, gram: Gram, rows: Any, workers: Workers) -> Array:
        """Give the decision of every pair, in shape (n_rows, n_pairs)."""
        bounds, (first, second) = (
            offsets_of(self.n_support),
            np.triu_indices(len(self.n_support), 1),
        )
        size = max(_BLOCK_CELLS // max(gram.width, 1), 64)

        def of_block(low: int) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                values = gram.against(rows[low : low + size])
                parts = [values[:, a:b] @ self.coefficients[:, a:b].T for a, b in pairwise(bounds)]
            by_class = np.stack(parts, axis=1)
            return by_class[:, first, second - 1] + by_class[:, second, first] + self.intercepts

        return np.concatenate(list(workers.map(of_block, range(0, rows.shape[0], size))))

    def weights(self, vectors: Any) -> Array:
        """Give the pairs' weights under a linear kernel, in shape (n_pairs, n_features)."""
        bounds, (first, second) = (
            offsets_of(self.n_support),
            np.triu_indices(len(self.n_support), 1),
        )
        by_class = np.stack([self.coefficients[:, a:b] @ vectors[a:b] for a, b in pairwise(bounds)])
        return by_class[first, second - 1] + by_class[second, first]


def class_scores(margins: Array, n_classes: int) -> Array:
    """Score each class by its margin over its strongest rival. One that beats all others wins."""
    table, (first, second) = (
        np.full((n_classes, len(margins)), np.inf),
        np.triu_indices(n_classes, 1),
    )
    for i, j, margin in zip(first, second, margins.T, strict=True):
        table[i], table[j] = np.minimum(table[i], margin), np.minimum(table[j], -margin)
    return table.T


class Training(NamedTuple):
    """The machines after each stage, and of the last the objective, steps and convergence."""

    stages: list[Machines]
    losses: Array
    n_iter: Array
    converged: bool


def train_pairs(
    function: Kernel,
    rows: Any,
    codes: Array,
    n_classes: int,
    stages: list[Array],
    limits: tuple[float, int, float],
    workers: Workers,
) -> Training:
    """Solve each pair under each stage's bounds on alpha, from the solution of the stage before.

    `limits` holds the tolerance, the most steps, and the bytes of a cache.
    """
    members = [np.flatnonzero((codes == c) & (stages[-1] > 0)) for c in range(n_classes)]
    pairs, (tol, max_iter, n_bytes) = list(combinations(range(n_classes), 2)), limits

    def solve(pair: tuple[int, int]) -> Any:
        own = np.concatenate([members[c] for c in pair])
        if not len(own):
            return own, [(np.zeros(0), 0.0)] * len(stages), ([0.0], 0, True)
        with np.errstate(over="ignore", invalid="ignore"):
            gram = Gram(function, own if function.name == "precomputed" else rows[own])
            signs, batch = np.where(codes[own] == pair[0], 1.0, -1.0), 32 if issparse(rows) else 128
            dual = Dual(
                signs, gram.diagonal(rows), lambda i: gram.against(rows[own[i]]), n_bytes, batch
            )
            solutions = []
            for costs in stages:
                course = dual.solve(costs[own], tol, max_iter, workers.check_cancelled)
                solutions.append(dual.solution())
        return own, solutions, course

    coefficients = np.zeros((len(stages), n_classes - 1, len(codes)))
    intercepts, courses = np.zeros((len(stages), len(pairs))), []
    for p, ((i, j), (own, solutions, course)) in enumerate(
        zip(pairs, workers.map(solve, pairs), strict=True)
    ):
        for stage, (beta, intercept) in enumerate(solutions):
            coefficients[stage, np.where(codes[own] == i, j - 1, i), own] = beta
            intercepts[stage, p] = intercept
        courses.append(course)

    def machines(table: Array, own_intercepts: Array) -> Machines:
        support = np.concatenate([own[table[:, own].any(axis=0)] for own in members]).astype(
            np.int32
        )
        n_support = np.bincount(codes[support], minlength=n_classes).astype(np.int32)
        return Machines(support, n_support, table[:, support], own_intercepts)

    curves, n_iter, converged = zip(*courses, strict=True)
    longest = max(map(len, curves))
    losses = np.sum([curve + curve[-1:] * (longest - len(curve)) for curve in curves], axis=0)
    return Training(
        list(map(machines, coefficients, intercepts)), losses, np.array(n_iter), all(converged)
    )
