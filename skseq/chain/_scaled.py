"""Forward-backward on scaled probabilities (Rabiner 1989): fast, and it detects underflow.

With ``factors[t] = exp(scores[t] - peak[t])``, and ``scale[t]`` such that ``alpha[t]`` sums to 1::

    alpha[t] = (alpha[t - 1] @ exp_trans) * factors[t] * scale[t]
    beta[t - 1] = (factors[t] * beta[t] * scale[t]) @ exp_trans_T

Underflow drops a term only if it is below `tiny`, the dtype's least normal number, and that term
would have added at most ``tiny * beta * scale`` to a total of 1. So the result is right while
``beta * scale <= ceiling``. Underflow in beta could hide a breach, so every step adds
``floor >= tiny * ceiling`` to it, which makes it an upper bound. Marginals below `negligible`
may be the floor's doing, and become 0.

Each step waits for the one before it, so the sequences of a small group take their steps in turn.
A "turn" is one such step, as (token, sequence).
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq._jit.products import add_outer_products, multiply_row, multiply_rows
from skseq._jit.vector import (
    exp,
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

# A group takes sequences until it has this many tokens, or GROUP_SEQUENCES of them.
GROUP_TOKENS = 512
GROUP_SEQUENCES = 64

INSIDE, START, STOP = range(3)


def n_workspace_rows(longest: int) -> int:
    """Count the rows of working space that `scaled_forward_backward` needs."""
    return 3 * (longest + GROUP_TOKENS) + GROUP_SEQUENCES + 4


@kernel
def scaled_forward_backward(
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
) -> None:
    """Fill `marginals` and `log_z`, or for a sequence that fails only set `log_z` to NaN.

    `marginals` may be the same memory as `scores`. `exp_trans` is exp(transitions), at most 1, and
    `exp_trans_T` its transpose. The rows of `boundaries` are 0 for labels and -inf for padding,
    exp(start), and exp(stop). `limits` holds the ceiling, the floor and the negligible marginal.
    Unless it is empty, `pair_sums` times `exp_trans` becomes the weighted sum of pair marginals.
    """
    n_rows = (len(workspace) - GROUP_SEQUENCES - 4) // 3
    beta, max_beta = workspace[:4], workspace[4 : 4 + GROUP_SEQUENCES]
    factors, alpha = (
        workspace[-n_rows:],
        workspace[-2 * n_rows : -n_rows],
    )  # alpha[t + 1] is token t's
    pending = workspace[
        -3 * n_rows : -2 * n_rows
    ]  # marginals that are not yet known to be accurate
    scale, peaks = np.empty(n_rows, scores.dtype), np.empty(n_rows, scores.dtype)
    turns, bounds = np.empty((n_rows, 2), np.uint32), np.zeros(GROUP_SEQUENCES + 1, np.int64)
    first = 0
    while first < len(log_z):
        n, low = 0, offsets[first]
        while first + n < len(log_z) and n < GROUP_SEQUENCES and bounds[n] < GROUP_TOKENS:
            n += 1
            bounds[n] = offsets[first + n] - low
        group, group_weights, group_log_z = bounds[: n + 1], weights[first:], log_z[first:]
        n_turns = _schedule(group, turns)
        exponentiate(scores[low : low + bounds[n]], boundaries, factors, peaks)
        _forward(group, turns[:n_turns], exp_trans, boundaries, factors, alpha, scale)
        state = (factors, alpha, scale, beta, max_beta, pending, group_weights, limits)
        _backward(group, turns[:n_turns], exp_trans_T, boundaries, state, group_log_z)
        _write_results(group, peaks, state, marginals[low:], group_log_z)
        add_outer_products(pair_sums, alpha, factors, bounds[n], beta)
        first += n


@inline
def _schedule(bounds: Array, turns: Array) -> int:
    """List (token, sequence) for all second tokens, then all third ones, and so on."""
    n_turns = 0
    for s in range(len(bounds) - 1):
        turns[n_turns, 0], turns[n_turns, 1] = bounds[s] + 1, s
        n_turns += bounds[s] + 1 < bounds[s + 1]
    done = 0
    while done < n_turns:
        t, owner = turns[done, 0] + 1, turns[done, 1]
        turns[n_turns, 0], turns[n_turns, 1] = t, owner
        n_turns += t < bounds[owner + 1]
        done += 1
    return n_turns


@inline
def _are_independent(turns: Array, i: int) -> bool:
    """Say whether there are four turns from i on, of which none waits for another."""
    if not 0 <= i <= len(turns) - 4:
        return False
    a, b, c, d = turns[i, 1], turns[i + 1, 1], turns[i + 2, 1], turns[i + 3, 1]
    return (a != b) & (a != c) & (a != d) & (b != c) & (b != d) & (c != d)


@inline
def _tokens(turns: Array, i: int, shift: int) -> tuple[int, int, int, int]:
    a, b, c, d = turns[i, 0], turns[i + 1, 0], turns[i + 2, 0], turns[i + 3, 0]
    return a + shift, b + shift, c + shift, d + shift


@inline
def exponentiate(scores: Array, boundaries: Array, factors: Array, peaks: Array) -> None:
    """Set `peaks` to each row's largest score, and `factors` to ``exp(scores - peaks)``."""
    for t in range(len(scores)):
        top = splat(scores, -np.inf)
        for j in range(0, scores.shape[1], lanes(scores)):
            top = maximum(top, load(scores, t, j) + load(boundaries, INSIDE, j))
        peaks[t] = largest(top)
    for j in range(0, scores.shape[1], lanes(scores)):
        inside = load(boundaries, INSIDE, j)
        for t in range(len(scores)):
            store(factors, t, j, exp(load(scores, t, j) + inside - peaks[t]))


@inline
def _finish_alpha(
    t: int, source: Array, row: int, factors: Array, alpha: Array, scale: Array
) -> None:
    """Finish token t's alpha, given what reaches it in ``source[row]``."""
    mass = splat(factors, 0)
    for j in range(0, factors.shape[1], lanes(factors)):
        mass = fma(load(source, row, j), load(factors, t, j), mass)
    scale[t] = inverse = scale.dtype.type(1) / total(mass)
    for j in range(0, factors.shape[1], lanes(factors)):
        store(alpha, t + 1, j, load(source, row, j) * load(factors, t, j) * inverse)


@inline
def _forward(
    bounds: Array,
    turns: Array,
    exp_trans: Array,
    boundaries: Array,
    factors: Array,
    alpha: Array,
    scale: Array,
) -> None:
    for s in range(len(bounds) - 1):
        if bounds[s] < bounds[s + 1]:
            _finish_alpha(bounds[s], boundaries, np.int64(START), factors, alpha, scale)
    i = 0
    while i < len(turns):
        if _are_independent(turns, i):
            n, rows = 4, _tokens(turns, i, 0)
            multiply_rows(alpha, rows, exp_trans, alpha, _tokens(turns, i, 1))
        else:
            n, t = 1, np.int64(turns[i, 0])
            multiply_row(alpha, t, exp_trans, alpha, t + 1)
        for k in range(i, i + n):
            t = np.int64(turns[k, 0])
            _finish_alpha(t, alpha, t + 1, factors, alpha, scale)
        i += n


@inline
def _finish_beta(t: int, s: int, row: int, state: tuple[Array, ...]) -> None:
    """Write token t's marginals from ``beta[row]``, and multiply its factors by that and scale."""
    factors, alpha, scale, beta, max_beta, pending, weights, limits = state
    floor, negligible, weight, inverse = limits[1], limits[2], weights[s], scale[t]
    top = load(max_beta, s, 0)
    for j in range(0, factors.shape[1], lanes(factors)):
        ahead = load(beta, row, j) + floor
        store(pending, t, j, zero_below(load(alpha, t + 1, j) * ahead, negligible) * weight)
        top = maximum(top, ahead * inverse)
        store(factors, t, j, load(factors, t, j) * (ahead * inverse))
    store(max_beta, s, 0, top)


@inline
def _backward(
    bounds: Array,
    turns: Array,
    exp_trans_T: Array,
    boundaries: Array,
    state: tuple[Array, ...],
    log_z: Array,
) -> None:
    factors, alpha, _, beta, max_beta, _, _, _ = state
    for s in range(len(bounds) - 1):
        log_z[s] = 0.0
        if bounds[s] < bounds[s + 1]:
            mass = splat(alpha, 0)
            for j in range(0, alpha.shape[1], lanes(alpha)):
                mass = fma(load(alpha, bounds[s + 1], j), load(boundaries, STOP, j), mass)
            ending = np.float64(total(mass))
            log_z[s] = math.log(ending)
            store(max_beta, s, 0, 1 / ending)
            for j in range(0, alpha.shape[1], lanes(alpha)):
                store(beta, 0, j, load(boundaries, STOP, j) * (1 / ending))
            _finish_beta(bounds[s + 1] - 1, s, np.int64(0), state)
    i = len(turns)
    while i > 0:
        if _are_independent(turns, i - 4):
            n = 4
            multiply_rows(factors, _tokens(turns, i - 4, 0), exp_trans_T, beta, (0, 1, 2, 3))
        else:
            n = 1
            multiply_row(factors, np.int64(turns[i - 1, 0]), exp_trans_T, beta, np.int64(0))
        i -= n
        for k in range(n):
            _finish_beta(np.int64(turns[i + k, 0]) - 1, np.int64(turns[i + k, 1]), k, state)


@inline
def _write_results(
    bounds: Array, peaks: Array, state: tuple[Array, ...], marginals: Array, log_z: Array
) -> None:
    """Write the accurate sequences' results, and make ``alpha.T @ factors`` their pair sums."""
    factors, alpha, scale, _, max_beta, pending, weights, limits = state
    for j in range(0, alpha.shape[1], lanes(alpha)):
        store(alpha, 0, j, 0)
    for s in range(len(bounds) - 1):
        low, high = bounds[s], bounds[s + 1]
        if low == high:
            continue
        logs, product = log_z[s], 1.0
        for t in range(np.uint64(low), np.uint64(high)):
            short_loop()
            logs, product = logs + peaks[t], product * scale[t]
            if not 1e-100 < product < 1e100:  # one logarithm for many tokens
                logs, product = logs - math.log(product), 1.0
        logs -= math.log(product)
        is_accurate = largest(load(max_beta, s, 0)) <= limits[0] and math.isfinite(logs)
        log_z[s] = logs if is_accurate else np.nan
        if is_accurate:
            for t in range(low, high):
                for j in range(0, alpha.shape[1], lanes(alpha)):
                    store(marginals, t, j, load(pending, t, j))
        for j in range(0, alpha.shape[1], lanes(alpha)):
            store(factors, low, j, 0)  # no pair ends at a first token
            if not is_accurate:
                for t in range(low, high):
                    store(factors, t, j, 0)
                    store(alpha, t + 1, j, 0)
            elif weights[s] != 1:
                for t in range(low, high):
                    store(factors, t, j, load(factors, t, j) * weights[s])
