"""Stochastic gradient for a softmax over rows, with its noise taken out (Defazio and others 2014).

Each row remembers its last error, so a step needs only how that has changed, and the sum of all the
errors. The sum and the penalty are shared out among the rows that have a column. The rate is then
constant, and the weights converge to the optimum itself. A chain would have to remember every
token's marginals, which is why the taggers do without.
"""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, hstack

from skseq._jit import Array, as_input, kernel, padded
from skseq._jit.memory import prefetch
from skseq._jit.vector import cell, exp, fma, lanes, largest, load, maximum, splat, store, total
from skseq.chain import softmax
from skseq.learn import PERIOD, aside, stretches
from skseq.linear import Schedule, Trained


def saga(
    data: tuple[Any, Array, Array],
    table: Array,
    penalty: tuple[float, float, bool],
    schedule: Schedule,
    random: RandomState,
) -> Trained:
    """Minimise from a table, given (rows, codes, weights) and (c1, c2, fit_intercept)."""
    (rows, codes, weights), (c1, c2, fit_intercept), n_classes = data, penalty, table.shape[1]
    ones = csr_array(np.full((len(codes), 1), float(fit_intercept)))
    matrix = aside(
        16 * rows.size, lambda: hstack([csr_array(rows), ones], format="csr", dtype=np.float64)
    )
    used, is_penalised = np.flatnonzero(weights), np.arange(len(table)) < len(table) - 1
    matrix = matrix if len(used) == len(codes) else matrix[used]
    codes, weights = codes[used], weights[used]

    # Columns count as if their mean square were at most 1. No row's loss then bends beyond `bend`.
    counts = np.bincount(matrix.indices, minlength=len(table))
    with np.errstate(over="ignore"):
        squares = csr_array((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
    rates = 1 / np.maximum(squares.sum(axis=0) / np.maximum(counts, 1), 1)
    if not rates.all():
        raise ValueError("X has values so large that their squares overflow")
    rates /= 1.5 * max((weights * (squares @ rates)).max() / 2, 1e-300)
    shares = rates / np.maximum(counts, 1)
    columns = np.column_stack(
        [rates, shares, c1 * shares * is_penalised, 1 / (1 + 2 * c2 * shares * is_penalised)]
    )

    current = padded(table * (counts > 0)[:, None], np.float64, 0)
    sums, errors = (
        padded(0 * table, np.float64, 0),
        padded(np.zeros((len(used), n_classes)), np.float64, 0),
    )
    bars = padded(np.zeros((2, n_classes)), np.float64, -np.inf)
    entries = as_input(matrix.indptr, np.uint64), as_input(matrix.indices, np.uint32), matrix.data
    state = codes.astype(np.int64), weights, columns, current, sums, errors, bars

    def fine() -> float:
        flat = current[:-1].ravel()
        return (c1 * np.abs(flat).sum() if c1 else 0) + c2 * np.einsum("i,i", flat, flat)

    losses: list[float] = []
    converged = False
    while not converged and len(losses) < schedule.max_iter:
        parts = stretches(random.permutation(len(used)), matrix.nnz * current.shape[1])
        losses.append(float(sum(_train_on(order, *entries, *state) for order in parts) + fine()))
        recent = losses[-PERIOD // 2 :]  # these swing about the truth, and so bound what is left
        is_level = len(losses) > PERIOD and np.ptp(recent) <= schedule.tol / 2 * max(
            losses[-1], weights.mean()
        )
        converged = schedule.watch(losses[-1], current.copy) or bool(is_level)
    scores = matrix @ current[:, :n_classes]
    losses[-1] = float(
        (weights * (softmax(scores)[0] - scores[np.arange(len(used)), codes])).sum() + fine()
    )
    return Trained(current[:, :n_classes].copy(), losses, converged)


@kernel
def _train_on(
    order: Array,
    ends: Array,
    indices: Array,
    values: Array,
    codes: Array,
    weights: Array,
    columns: Array,
    table: Array,
    sums: Array,
    errors: Array,
    spare: Array,
) -> float:
    """Step once for each row, and sum their losses.

    `columns` holds each one's rate, its share of that, its L1 band and its L2 shrinkage. The first
    row of `spare` is -inf for the padding.
    """
    loss, width, step = 0.0, table.shape[1], lanes(table)
    for i in range(len(order)):
        t, later = order[i], order[(i + 2) % len(order)]
        for k in range(np.int64(ends[later]), np.int64(ends[later + 1]) + 8, 8):
            prefetch(indices, k)
            prefetch(values, k)
        prefetch(errors, later * width)
        top, mass = splat(table, -np.inf), splat(table, 0)
        for j in range(0, width, step):
            score = load(spare, 0, j)
            for k in range(ends[t], ends[t + 1]):
                prefetch(sums, indices[k] * width + j)
                prefetch(columns, indices[k] * 4)
                score = fma(load(table, indices[k], j), values[k], score)
            store(spare, 1, j, score)
            top = maximum(top, score)
        peak, right = largest(top), spare[1, codes[t]]
        for j in range(0, width, step):
            store(spare, 1, j, exp(load(spare, 1, j) - peak))
            mass = mass + load(spare, 1, j)
        loss += weights[t] * (peak + np.log(total(mass)) - right)
        spare[1, codes[t]] -= total(mass)
        for j in range(0, width, step):
            error = load(spare, 1, j) * (weights[t] / total(mass))
            change = error - load(errors, t, j)
            store(errors, t, j, error)
            for k in range(ends[t], ends[t + 1]):
                f, push = indices[k], change * values[k]
                moved = load(table, f, j) - fma(
                    push, cell(columns, f, 0), load(sums, f, j) * cell(columns, f, 1)
                )
                band = cell(columns, f, 2)
                moved = maximum(moved - band, 0) - maximum(moved * -1 - band, 0)
                store(table, f, j, moved * cell(columns, f, 3))
                store(sums, f, j, load(sums, f, j) + push)
    return loss
