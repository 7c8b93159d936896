"""Forward-backward kernels: a fast one on scaled probabilities, and a safe one on logarithms.

Both take scores of shape (n_tokens, width), in which sequence ``s`` owns the rows
``offsets[s]:offsets[s + 1]`` and the columns past the last label hold anything finite.
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq._jit.products import TILE, add_outer_products, multiply_row
from skseq._jit.vector import (
    exp,
    fma,
    lanes,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    zero_below,
)

# Rows of the `edges` argument.
INSIDE, START, STOP = range(3)

# Logarithms are held times this power of two, so that no sum of finite scores overflows.
SHRINK = 2.0**-40


@inline
def _exponentiate(
    scores: Array, low: int, high: int, edges: Array, factors: Array, at: int
) -> float:
    """Set ``factors[at + t] = exp(scores[low + t] - peak[t])`` and sum the peaks."""
    peaks = 0.0
    for t in range(low, high):
        row = at + t - low
        top = splat(scores, -np.inf)
        for j in range(0, scores.shape[1], lanes(scores)):
            top = maximum(top, load(scores, t, j) + load(edges, INSIDE, j))
        peak = largest(top)
        peaks += peak
        for j in range(0, scores.shape[1], lanes(scores)):
            store(factors, row, j, exp(load(scores, t, j) + load(edges, INSIDE, j) - peak))
    return peaks


@inline
def _forward(
    factors: Array, first: int, last: int, forth: Array, edges: Array, alpha: Array, scale: Array
) -> float:
    """Set ``alpha[t + 1] = (alpha[t] @ forth) * factors[t] * scale[t]``, which sums to 1.

    Gives the log of the product of the sums that were divided out.
    """
    width, step = factors.shape[1], lanes(factors)
    log_sum, product = 0.0, 1.0
    for t in range(first, last + 1):
        if t > first:
            multiply_row(alpha, t, forth, alpha, t + 1)
        mass = splat(factors, 0)
        for j in range(0, width, step):
            reached = load(edges, START, j) if t == first else load(alpha, t + 1, j)
            reached = reached * load(factors, t, j)
            store(alpha, t + 1, j, reached)
            mass = mass + reached
        scale[t] = inverse = scale.dtype.type(1) / total(mass)
        for j in range(0, width, step):
            store(alpha, t + 1, j, load(alpha, t + 1, j) * inverse)
        product *= inverse
        if not 1e-100 < product < 1e100:  # one logarithm for many tokens
            log_sum, product = log_sum - math.log(product), 1.0
    return log_sum - math.log(product)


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
    """Run Rabiner's scaled recursions, leaving NaN in `log_z` where they cannot be trusted.

    `forth` is exp(transitions), at most 1, and `back` its transpose. `edges` holds 0 for real
    labels and -inf for padding, then exp(start) and exp(stop). `spare` has at least
    ``2 * (longest sequence + TILE + 3)`` rows. Unless it is empty, `pair_sums` times
    `forth` becomes the weighted sum of the pair marginals.

    Underflow drops a term only if it is below `tiny`, the dtype's least normal number, and that
    term would have added at most ``tiny * beta * scale`` to a total of 1. So the result is
    right while ``beta * scale <= ceiling``. Underflow in beta could hide a breach, so every step
    adds ``floor >= tiny * ceiling`` to it, which makes it an upper bound. Marginals below
    `negligible` may be the floor's doing, and become 0.
    """
    width, step = scores.shape[1], lanes(scores)
    ceiling, floor, negligible = limits[0], limits[1], limits[2]
    n_rows = len(spare) // 2 - 2
    alpha, factors, beta = spare[:n_rows], spare[n_rows:-4], spare[-4:]
    scale = np.empty(n_rows, scores.dtype)
    first = 0  # short sequences queue up in the spare rows, to share one matrix product
    for s in range(len(offsets) - 1):
        low, high = offsets[s], offsets[s + 1]
        if low == high:
            log_z[s] = 0.0
            continue
        last = first + high - low - 1
        log_z[s] = _exponentiate(scores, low, high, edges, factors, first)
        log_z[s] += _forward(factors, first, last, forth, edges, alpha, scale)

        mass = splat(scores, 0)
        for j in range(0, width, step):
            mass = fma(load(alpha, last + 1, j), load(edges, STOP, j), mass)
        ending = total(mass)
        log_z[s] += math.log(np.float64(ending))

        # Going back, factors[t] becomes factors[t] * beta[t] * scale[t].
        highest = splat(scores, 1 / ending)
        for t in range(last, first - 1, -1):
            if t < last:
                multiply_row(factors, t + 1, back, beta, 0)
            for j in range(0, width, step):
                if t == last:
                    ahead = load(edges, STOP, j) * (1 / ending) + floor
                else:
                    ahead = load(beta, 0, j) + floor
                marginal = zero_below(load(alpha, t + 1, j) * ahead, negligible)
                store(marginals, low + t - first, j, marginal * weights[s])
                ahead = ahead * scale[t]
                highest = maximum(highest, ahead)
                store(factors, t, j, load(factors, t, j) * ahead)

        if not (largest(highest) <= ceiling and math.isfinite(log_z[s])):
            log_z[s] = np.nan
        elif len(pair_sums):
            for j in range(0, width, step):
                store(factors, first, j, 0)  # no pair ends at the first token
                store(alpha, first, j, 0)
                if weights[s] != 1:
                    for t in range(first + 1, last + 1):
                        store(alpha, t, j, load(alpha, t, j) * weights[s])
            first = last + 1
            if first >= TILE:
                add_outer_products(pair_sums, alpha, factors, first, beta)
                first = 0
    add_outer_products(pair_sums, alpha, factors, first, beta)


@inline
def _normalise(logs: Array) -> float:
    """Subtract the log of the sum from shrunken logarithms, and give it."""
    peak = -np.inf
    for value in logs:
        peak = max(peak, value)
    if peak == -np.inf:
        return peak
    mass = 0.0
    for value in logs:
        mass += math.exp((value - peak) / SHRINK)
    rest = math.log(mass) * SHRINK
    for i in range(len(logs)):
        logs[i] = (logs[i] - peak) - rest  # in two steps, as a huge peak would absorb the rest
    return peak + rest


@kernel
def log_forward_backward(
    scores: Array, transitions: Array, start: Array, stop: Array, marginals: Array, pairs: Array
) -> float:
    """Give log Z of one sequence that is not empty, and fill `marginals` unless Z is 0.

    `pairs` has shape (n, n_labels, n_labels): with n = n_tokens - 1 it gains each pair's
    marginals, with n = 1 their sum, and with n = 0 they are skipped.
    """
    n_tokens, n_labels = len(scores), len(transitions)
    unary = np.empty((n_tokens, n_labels))
    alpha = np.empty((n_tokens, n_labels))
    beta = np.empty((n_tokens, n_labels))
    terms = np.empty(n_labels)
    joint = np.empty(n_labels * n_labels)

    log_z = 0.0
    for t in range(n_tokens):
        for j in range(n_labels):
            unary[t, j] = scores[t, j] * SHRINK
        log_z += _normalise(unary[t])
        for j in range(n_labels):
            for i in range(n_labels if t else 0):
                terms[i] = alpha[t - 1, i] + transitions[i, j] * SHRINK
            alpha[t, j] = unary[t, j] + (_normalise(terms) if t else start[j] * SHRINK)
        log_z += _normalise(alpha[t])
    for j in range(n_labels):
        beta[-1, j] = stop[j] * SHRINK
        terms[j] = alpha[-1, j] + beta[-1, j]
    log_z += _normalise(terms)
    if log_z == -np.inf:
        return log_z

    for t in range(n_tokens - 1, -1, -1):
        _normalise(beta[t])
        for j in range(n_labels):
            terms[j] = alpha[t, j] + beta[t, j]
        _normalise(terms)
        for j in range(n_labels):
            marginals[t, j] = math.exp(terms[j] / SHRINK)
        if t == 0:
            break
        for i in range(n_labels):
            for j in range(n_labels):
                terms[j] = transitions[i, j] * SHRINK + (unary[t, j] + beta[t, j])
                joint[i * n_labels + j] = alpha[t - 1, i] + terms[j]
            beta[t - 1, i] = _normalise(terms)
        if len(pairs):
            _normalise(joint)
            for k in range(len(joint)):
                i, j = divmod(k, n_labels)
                pairs[min(t, len(pairs)) - 1, i, j] += math.exp(joint[k] / SHRINK)
    return log_z / SHRINK
