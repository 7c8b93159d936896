"""Minimising the softmax loss when some rows hold wild values, by continuation.

A row with a value of 1e9 is in effect a constraint on that column's weights: its loss is 0 on one
side, and enormous on the other. Every solver stalls at such a wall, and takes that for the optimum.
So those rows are first shrunk toward the centre, and then given back their size in stages, each of
which starts from the last one's optimum.

By Fenchel duality, a stage's optimum, less the entropy of its probabilities for the shrunk rows, is
nearly a lower bound on the true optimum. The fit ends when the true loss is within `tol` of that.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import entr

from skseq._jit import Array
from skseq._typing import Matrix
from skseq.chain import softmax
from skseq.flat._offsets import subtract_offsets
from skseq.flat._outliers import column_medians, column_spreads, largest_size, max_abs, multiply
from skseq.learn import OptimizeResult, Penalty

# A value is wild if it is this many times its column's spread away from the median.
WILD = 256.0

_GROWTH = 8.0
_N_STAGES = 12

# From rows, a table of weights to start from, `max_iter` and `tol`, it gives a better table.
Solver: TypeAlias = Callable[[Matrix, Array, int, float], OptimizeResult]


def row_extremes(rows: Matrix, is_used: Array, centred: bool, min_spread: float) -> Array:
    """Give each row's largest deviation in units of its column's spread, if any is `WILD`.

    Otherwise, and for the rows that are not used, it may give less.
    """
    extremes = np.zeros(rows.shape[0])
    if largest_size(rows) <= WILD * min_spread:
        return extremes
    rows = rows if is_used.all() else rows[is_used]
    rows = rows[:, np.flatnonzero(max_abs(rows, axis=0) > WILD * min_spread)]
    if rows.shape[1]:
        rows = subtract_offsets(rows, column_medians(rows)) if centred else rows
        spreads = np.maximum(column_spreads(rows), max(min_spread, 1e-100))
        extremes[is_used] = max_abs(multiply(rows, 1 / spreads), axis=1)
    return extremes


def minimise_in_stages(
    first_solver: Solver,
    later_solver: Solver,
    rows: Matrix,
    codes: Array,
    weights: Array,
    extremes: Array,
    penalty: Penalty,
    table: Array,
    *,
    max_iter: int,
    tol: float,
) -> OptimizeResult:
    """Go on from a table of shape (n_features + 1, n_classes), given the `row_extremes`."""
    losses: list[float] = []
    solve, limit, converged = first_solver, WILD, False
    for _ in range(_N_STAGES):
        is_shrunk = extremes > limit
        shrunk = multiply(rows, (limit / np.maximum(extremes, limit))[:, None])
        # Near a wall progress is slow, so a stage must be solved far better than the whole.
        table, stage_losses, is_solved = solve(shrunk, table, max_iter - len(losses), tol * 1e-3)
        losses += stage_losses

        stage_loss, probabilities = softmax_loss(shrunk, codes, weights, table)
        loss, _ = softmax_loss(rows, codes, weights, table)
        entropy = weights[is_shrunk] @ entr(probabilities[is_shrunk]).sum(axis=1)
        losses[-1] = loss + penalty.value(table)
        gap = loss - stage_loss + entropy
        converged = is_solved and gap <= max(tol, 1e-9) * max(losses[-1], weights.mean())
        if converged or len(losses) >= max_iter or not is_shrunk.any():
            break
        solve, limit = later_solver, limit * _GROWTH
    return OptimizeResult(table, losses, bool(converged))


def softmax_loss(rows: Matrix, codes: Array, weights: Array, table: Array) -> tuple[float, Array]:
    """Give the weighted negative log-likelihood, and the rows' probabilities."""
    scores = rows @ table[:-1] + table[-1]
    # Relative to the true class, so that the loss is no difference of huge numbers.
    log_z, probabilities = softmax(scores - scores[np.arange(len(codes)), codes, None])
    return float(weights @ log_z), probabilities
