"""One-vs-one classification: a two-class SVM for each pair of classes."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from skseq._jit import Array, offsets_of
from skseq._typing import Matrix
from skseq.flat._kernels import Gram, Kernel
from skseq.flat._smo import DualSolution, SMOOptions, SMOSolver
from skseq.learn import Workers

# How many kernel values prediction holds at a time.
_BLOCK_CELLS = 1 << 17


class OneVsOneModel(NamedTuple):
    """The solutions for all pairs of classes i < j, laid out as in libsvm.

    Attributes
    ----------
    support : ndarray of shape (n_support_vectors,)
        Indices of training rows, class by class.
    n_support : ndarray of shape (n_classes,)
    coefficients : ndarray of shape (n_classes - 1, n_support_vectors)
        For the pair (i, j), those of class i are in row j - 1, and those of class j in row i.
    intercepts : ndarray of shape (n_pairs,)
    """

    support: Array
    n_support: Array
    coefficients: Array
    intercepts: Array

    def margins(self, gram: Gram, rows: Matrix, workers: Workers) -> Array:
        """Give each pair's decision value, in shape (n_rows, n_pairs). Above zero means class i."""
        classes = self._class_slices()
        i, j = np.triu_indices(len(classes), 1)
        block_size = max(_BLOCK_CELLS // max(gram.width, 1), 64)

        def block_margins(start: int) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                kernel_values = gram.against(rows[start : start + block_size])
                sums = [kernel_values[:, c] @ self.coefficients[:, c].T for c in classes]
            by_class = np.stack(sums, axis=1)
            return by_class[:, i, j - 1] + by_class[:, j, i] + self.intercepts

        return np.concatenate(list(workers.map(block_margins, range(0, rows.shape[0], block_size))))

    def primal_weights(self, support_vectors: Matrix) -> Array:
        """Give the pairs' weights under a linear kernel, in shape (n_pairs, n_features)."""
        classes = self._class_slices()
        i, j = np.triu_indices(len(classes), 1)
        by_class = np.stack([self.coefficients[:, c] @ support_vectors[c] for c in classes])
        return by_class[i, j - 1] + by_class[j, i]

    def _class_slices(self) -> list[slice]:
        """Say where each class's support vectors are."""
        return [slice(start, stop) for start, stop in pairwise(offsets_of(self.n_support))]


def class_scores(margins: Array, n_classes: int) -> Array:
    """Score each class by its margin over its strongest rival. Of two, score only the second."""
    if n_classes == 2:
        return -margins
    scores = np.full((n_classes, len(margins)), np.inf)
    for (i, j), margin in zip(combinations(range(n_classes), 2), margins.T, strict=True):
        scores[i] = np.minimum(scores[i], margin)
        scores[j] = np.minimum(scores[j], -margin)
    return scores.T


class OneVsOneResult(NamedTuple):
    """The model after each stage, and how the last stage went."""

    models: list[OneVsOneModel]
    loss_curve: Array
    n_iter: Array
    converged: bool


def fit_one_vs_one(
    kernel: Kernel,
    rows: Matrix,
    codes: Array,
    n_classes: int,
    stage_costs: list[Array],
    options: SMOOptions,
    workers: Workers,
) -> OneVsOneResult:
    """Solve each pair's dual problem in stages, each warm-started from the one before.

    `stage_costs` holds, for each stage, every row's upper bound on alpha. These may only rise.
    """
    class_rows = [np.flatnonzero((codes == c) & (stage_costs[-1] > 0)) for c in range(n_classes)]
    pairs = list(combinations(range(n_classes), 2))

    def solve_pair(pair: tuple[int, int]) -> tuple[Array, list[DualSolution]]:
        i, j = pair
        members = np.concatenate([class_rows[i], class_rows[j]])
        if not len(members):
            empty = DualSolution(np.zeros(0), 0.0, loss_curve=[0.0], n_iter=0, converged=True)
            return members, [empty for _ in stage_costs]
        with np.errstate(over="ignore", invalid="ignore"):
            gram = Gram(kernel, members if kernel.is_precomputed else rows[members])
            solver = SMOSolver(
                signs=np.where(codes[members] == i, 1.0, -1.0),
                diagonal=gram.diagonal(rows),
                kernel_rows=lambda indices: gram.against(rows[members[indices]]),
                batch_size=32 if issparse(rows) else 128,
                options=options,
            )
            return members, [
                solver.solve(costs[members], workers.check_cancelled) for costs in stage_costs
            ]

    coefficients = np.zeros((len(stage_costs), n_classes - 1, len(codes)))
    intercepts = np.zeros((len(stage_costs), len(pairs)))
    curves, n_iter, converged = [], [], True
    for p, (members, solutions) in enumerate(workers.map(solve_pair, pairs)):
        i, j = pairs[p]
        for stage, solution in enumerate(solutions):
            coefficients[stage, np.where(codes[members] == i, j - 1, i), members] = solution.beta
            intercepts[stage, p] = solution.intercept
        curves.append(solutions[-1].loss_curve)
        n_iter.append(solutions[-1].n_iter)
        converged = converged and solutions[-1].converged

    models = [
        _keep_support_vectors(coefficients[stage], intercepts[stage], class_rows)
        for stage in range(len(stage_costs))
    ]
    return OneVsOneResult(models, _sum_curves(curves), np.array(n_iter), converged)


def _keep_support_vectors(
    coefficients: Array, intercepts: Array, class_rows: list[Array]
) -> OneVsOneModel:
    """Drop the training rows whose coefficients are all zero."""
    by_class = [rows[coefficients[:, rows].any(axis=0)] for rows in class_rows]
    support = np.concatenate(by_class).astype(np.int32)
    n_support = np.array([len(rows) for rows in by_class], np.int32)
    return OneVsOneModel(support, n_support, coefficients[:, support], intercepts)


def _sum_curves(curves: list[list[float]]) -> Array:
    """Add up loss curves. One that has ended stays at its last value."""
    longest = max(map(len, curves))
    return np.sum([curve + [curve[-1]] * (longest - len(curve)) for curve in curves], axis=0)
