"""Forward-backward on one sequence at a time, over only the transitions that are possible.

The mathematics and the test for underflow are those of `_scaled.py`. That file hides each step's
latency behind other sequences, and multiplies whole matrices. This one serves where that gains
nothing: long sequences with few labels, and matrices that are mostly zeros. It scales alpha one
step late, so that no step waits for a division.
"""

import math
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, as_input, inline, kernel, offsets_of, padded_width
from skseq._jit.vector import (
    cell,
    fma,
    lanes,
    largest,
    load,
    maximum,
    short_loop,
    splat,
    store,
    total,
    zero_below,
)
from skseq.chain._scaled import START, STOP, exponentiate

_BETA, _WEIGHTED_BETA = range(2)

# The tokens whose scores are exponentiated together.
_RUN = 16


class RowLists(NamedTuple):
    """For each vector v of a matrix's columns, the rows ``rows[ends[v]:ends[v + 1]]`` in use."""

    ends: Array
    rows: Array

    @classmethod
    def of(cls, is_used: Array) -> "RowLists":
        """List the rows of a square mask that have any entry in each vector of float64."""
        starts = np.arange(0, len(is_used), padded_width(1, np.float64))
        by_vector = np.logical_or.reduceat(is_used, starts, axis=1).T
        ends, rows = offsets_of(by_vector.sum(axis=1)), np.nonzero(by_vector)[1]
        return cls(as_input(ends, np.uint32), as_input(rows, np.uint32))


@kernel
def sequential_forward_backward(
    scores: Array,
    offsets: Array,
    weights: Array,
    exp_trans: Array,
    exp_trans_T: Array,
    boundaries: Array,
    limits: Array,
    workspace: Array,
    marginals: Array,
    log_z: Array,
    pair_sums: Array,
    sources: tuple[Array, Array],
    targets: tuple[Array, Array],
) -> None:
    """Do as `scaled_forward_backward`, in float64, given the `RowLists` of the two matrices."""
    n_rows, step = (len(workspace) - 2) // 2, lanes(scores)
    beta, factors, alpha = workspace[:2], workspace[2 : 2 + n_rows], workspace[2 + n_rows :]
    ends, rows = sources
    scale, pairs = np.empty(n_rows), np.empty((len(rows), step))
    for s in range(len(log_z)):
        low, n_tokens = offsets[s], offsets[s + 1] - offsets[s]
        log_z[s] = 0.0
        if n_tokens == 0:
            continue
        state = factors, alpha, scale[:n_tokens]
        logs = _forward(scores[low : low + n_tokens], exp_trans, sources, boundaries, state)
        pairs[:] = 0
        ending, max_beta = _backward(
            exp_trans_T, sources, targets, boundaries, limits, state, beta, pairs
        )
        log_z[s] = logs + math.log(ending)
        if not (max_beta <= limits[0] and math.isfinite(log_z[s])):
            log_z[s] = np.nan
            continue
        for t in range(n_tokens):
            for j in range(0, scores.shape[1], step):
                store(marginals, low + t, j, load(alpha, t, j) * weights[s])
        for j in range(len(pair_sums)):
            for k in range(ends[j // step], ends[j // step + 1]):
                pair_sums[rows[k], j] += weights[s] * pairs[k, j % step]


@inline
def _forward(
    scores: Array,
    exp_trans: Array,
    sources: tuple[Array, Array],
    boundaries: Array,
    state: tuple[Array, Array, Array],
) -> float:
    """Fill the state, so that ``alpha[t] * scale[t]`` sums to 1. Give log Z without the stop."""
    (factors, alpha, scale), (ends, rows), step = state, sources, lanes(scores)
    logs, product, inverse = 0.0, 1.0, 1.0
    for t in range(len(scores)):
        if t % _RUN == 0:  # apart from the steps, since exponentials need not wait for each other
            run = slice(t, t + _RUN)
            exponentiate(scores[run], boundaries, factors[run], scale[run])
        peak, mass = scale[t], splat(scores, 0)
        for v in range(len(ends) - 1):
            j = v * step
            if t == 0:
                arriving = load(boundaries, START, j)
            else:
                arriving = splat(scores, 0)
                for k in range(np.uint64(ends[v]), np.uint64(ends[v + 1])):
                    short_loop()
                    arriving = fma(
                        load(exp_trans, rows[k], j), cell(alpha, t - 1, rows[k]), arriving
                    )
            reached = arriving * (load(factors, t, j) * inverse)
            store(alpha, t, j, reached)
            mass = mass + reached
        scale[t] = inverse = 1 / total(mass)
        logs, product = logs + peak, product * inverse
        if not 1e-100 < product < 1e100:  # one logarithm for many tokens
            logs, product = logs - math.log(product), 1.0
    return logs - math.log(product)


@inline
def _backward(
    exp_trans_T: Array,
    sources: tuple[Array, Array],
    targets: tuple[Array, Array],
    boundaries: Array,
    limits: Array,
    state: tuple[Array, Array, Array],
    beta: Array,
    pairs: Array,
) -> tuple[float, float]:
    """Turn alpha into marginals, and sum `pairs`. Give the stop's mass, and the largest beta."""
    (factors, alpha, scale), step = state, lanes(beta)
    (source_ends, source_rows), (target_ends, target_rows) = sources, targets
    last, floor, negligible = len(scale) - 1, limits[1], limits[2]
    mass = splat(beta, 0)
    for j in range(0, beta.shape[1], step):
        mass = fma(load(alpha, last, j) * scale[last], load(boundaries, STOP, j), mass)
    ending = total(mass)
    for j in range(0, beta.shape[1], step):
        store(beta, _BETA, j, load(boundaries, STOP, j) * (1 / ending))
    top = splat(beta, 1 / ending)
    for t in range(last, -1, -1):
        earlier_scale = scale[t - 1] if t else 1.0
        for v in range(len(source_ends) - 1):
            j = v * step
            ahead = (load(beta, _BETA, j) + floor) * scale[t]
            # The forward step was not yet scaled when it may have underflowed.
            top = maximum(top, ahead * max(earlier_scale, 1.0))
            store(alpha, t, j, zero_below(load(alpha, t, j) * ahead, negligible))
            weighted = load(factors, t, j) * ahead
            store(beta, _WEIGHTED_BETA, j, weighted)
            for k in range(np.uint64(source_ends[v]), np.uint64(source_ends[v + 1] if t else 0)):
                short_loop()
                before = cell(alpha, t - 1, source_rows[k]) * earlier_scale
                store(pairs, k, 0, fma(weighted, before, load(pairs, k, 0)))
        for v in range(len(target_ends) - 1):
            leaving = splat(beta, 0)
            for k in range(np.uint64(target_ends[v]), np.uint64(target_ends[v + 1])):
                short_loop()
                row = target_rows[k]
                leaving = fma(
                    load(exp_trans_T, row, v * step), cell(beta, _WEIGHTED_BETA, row), leaving
                )
            store(beta, _BETA, v * step, leaving)
    return ending, largest(top)
