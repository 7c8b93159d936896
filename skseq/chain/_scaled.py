"""Forward-backward on scaled probabilities (Rabiner 1989): fast, and it knows when it failed.

With ``factors[t] = exp(scores[t] - peak[t])``, and ``scale[t]`` such that ``alpha[t]`` sums to 1::

    alpha[t] = (alpha[t - 1] @ forth) * factors[t] * scale[t]
    beta[t - 1] = (factors[t] * beta[t] * scale[t]) @ back

Underflow drops a term only if it is below `tiny`, the dtype's least normal number, and that term
would have added at most ``tiny * beta * scale`` to a total of 1. So the result is right while
``beta * scale <= ceiling``. Underflow in beta could hide a breach, so every step adds
``floor >= tiny * ceiling`` to it, which makes it an upper bound. Marginals below `negligible`
may be the floor's doing, and become 0.

Each step waits for the one before it, so the sequences of a small group take their steps in turn.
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

_INSIDE, _START, _STOP = range(3)


def n_spare_rows(longest: int) -> int:
    """Count the rows of working space that `scaled_forward_backward` needs."""
    return 3 * (longest + GROUP_TOKENS) + GROUP_SEQUENCES + 4


@kernel
def scaled_forward_backward(
    scores: Array,
    offsets: Array,
    weights: Array,
    forth: Array,
    back: Array,
    edges: Array,
    limits: Array,
    spare: Array,
    marginals: Array,
    log_z: Array,
    pair_sums: Array,
) -> None:
    """Fill `marginals` and `log_z`, or for a sequence that fails only set `log_z` to NaN.

    `marginals` may be the same memory as `scores`. `forth` is exp(transitions), at most 1, and
    `back` its transpose. The rows of `edges` are 0 for labels and -inf for padding, exp(start),
    and exp(stop). `limits` holds the ceiling, the floor and the negligible marginal. Unless it is
    empty, `pair_sums` times `forth` becomes the weighted sum of the pair marginals.
    """
    n_rows = (len(spare) - GROUP_SEQUENCES - 4) // 3
    beta, highest = spare[:4], spare[4 : 4 + GROUP_SEQUENCES]
    factors, alpha = spare[-n_rows:], spare[-2 * n_rows : -n_rows]  # alpha[t + 1] is token t's
    ready = spare[-3 * n_rows : -2 * n_rows]
    scale, peaks = np.empty(n_rows, scores.dtype), np.empty(n_rows, scores.dtype)
    turns, bounds = np.empty((n_rows, 2), np.uint32), np.zeros(GROUP_SEQUENCES + 1, np.int64)
    first = 0
    while first < len(log_z):
        n, low = 0, offsets[first]
        while first + n < len(log_z) and n < GROUP_SEQUENCES and bounds[n] < GROUP_TOKENS:
            n += 1
            bounds[n] = offsets[first + n] - low
        group, own, out = bounds[: n + 1], weights[first:], log_z[first:]
        n_turns = _take_turns(group, turns)
        _exponentiate(scores[low : low + bounds[n]], edges, factors, peaks)
        _forward(group, turns[:n_turns], forth, edges, factors, alpha, scale)
        state = (factors, alpha, scale, beta, highest, ready, own, limits)
        _backward(group, turns[:n_turns], back, edges, state, out)
        _conclude(group, peaks, state, marginals[low:], out)
        add_outer_products(pair_sums, alpha, factors, bounds[n], beta)
        first += n


@inline
def _take_turns(bounds: Array, turns: Array) -> int:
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
def _are_apart(turns: Array, i: int) -> bool:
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
def _exponentiate(scores: Array, edges: Array, factors: Array, peaks: Array) -> None:
    for t in range(len(scores)):
        top = splat(scores, -np.inf)
        for j in range(0, scores.shape[1], lanes(scores)):
            top = maximum(top, load(scores, t, j) + load(edges, _INSIDE, j))
        peaks[t] = largest(top)
    for j in range(0, scores.shape[1], lanes(scores)):
        inside = load(edges, _INSIDE, j)
        for t in range(len(scores)):
            store(factors, t, j, exp(load(scores, t, j) + inside - peaks[t]))


@inline
def _arrive(t: int, source: Array, row: int, factors: Array, alpha: Array, scale: Array) -> None:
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
    forth: Array,
    edges: Array,
    factors: Array,
    alpha: Array,
    scale: Array,
) -> None:
    for s in range(len(bounds) - 1):
        if bounds[s] < bounds[s + 1]:
            _arrive(bounds[s], edges, np.int64(_START), factors, alpha, scale)
    i = 0
    while i < len(turns):
        if _are_apart(turns, i):
            n, rows = 4, _tokens(turns, i, 0)
            multiply_rows(alpha, rows, forth, alpha, _tokens(turns, i, 1))
        else:
            n, t = 1, np.int64(turns[i, 0])
            multiply_row(alpha, t, forth, alpha, t + 1)
        for k in range(i, i + n):
            t = np.int64(turns[k, 0])
            _arrive(t, alpha, t + 1, factors, alpha, scale)
        i += n


@inline
def _leave(t: int, s: int, row: int, state: tuple[Array, ...]) -> None:
    """Write token t's marginals from ``beta[row]``, and multiply its factors by that and scale."""
    factors, alpha, scale, beta, highest, ready, weights, limits = state
    floor, negligible, weight, inverse = limits[1], limits[2], weights[s], scale[t]
    top = load(highest, s, 0)
    for j in range(0, factors.shape[1], lanes(factors)):
        ahead = load(beta, row, j) + floor
        store(ready, t, j, zero_below(load(alpha, t + 1, j) * ahead, negligible) * weight)
        top = maximum(top, ahead * inverse)
        store(factors, t, j, load(factors, t, j) * (ahead * inverse))
    store(highest, s, 0, top)


@inline
def _backward(
    bounds: Array, turns: Array, back: Array, edges: Array, state: tuple[Array, ...], log_z: Array
) -> None:
    factors, alpha, _, beta, highest = state[:5]
    for s in range(len(bounds) - 1):
        log_z[s] = 0.0
        if bounds[s] < bounds[s + 1]:
            mass = splat(alpha, 0)
            for j in range(0, alpha.shape[1], lanes(alpha)):
                mass = fma(load(alpha, bounds[s + 1], j), load(edges, _STOP, j), mass)
            ending = np.float64(total(mass))
            log_z[s] = math.log(ending)
            store(highest, s, 0, 1 / ending)
            for j in range(0, alpha.shape[1], lanes(alpha)):
                store(beta, 0, j, load(edges, _STOP, j) * (1 / ending))
            _leave(bounds[s + 1] - 1, s, np.int64(0), state)
    i = len(turns)
    while i > 0:
        if _are_apart(turns, i - 4):
            n = 4
            multiply_rows(factors, _tokens(turns, i - 4, 0), back, beta, (0, 1, 2, 3))
        else:
            n = 1
            multiply_row(factors, np.int64(turns[i - 1, 0]), back, beta, np.int64(0))
        i -= n
        for k in range(n):
            _leave(np.int64(turns[i + k, 0]) - 1, np.int64(turns[i + k, 1]), k, state)


@inline
def _conclude(
    bounds: Array, peaks: Array, state: tuple[Array, ...], marginals: Array, log_z: Array
) -> None:
    """Give out the sound sequences' results, and leave ``alpha.T @ factors`` as their pair sums."""
    factors, alpha, scale, _, highest, ready, weights, limits = state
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
        sound = largest(load(highest, s, 0)) <= limits[0] and math.isfinite(logs)
        log_z[s] = logs if sound else np.nan
        for t in range(low, high if sound else low):
            for j in range(0, alpha.shape[1], lanes(alpha)):
                store(marginals, t, j, load(ready, t, j))
        for j in range(0, alpha.shape[1], lanes(alpha)):
            store(factors, low, j, 0)  # no pair ends at a first token
            for t in range(low, high if not sound or weights[s] != 1 else low):
                store(factors, t, j, load(factors, t, j) * weights[s] if sound else splat(alpha, 0))
                store(alpha, t + 1, j, load(alpha, t + 1, j) if sound else splat(alpha, 0))
