"""Inference on any graph of states, exact for any scores.

Step t of a sequence takes one arc into a state and reads row t of the scores; one more step takes
an arc into the end state. ``alpha[t]`` describes the states before step t. Once it is known,
`_incoming_arcs` gives P(arc | the state that it enters), and all else is a walk back along those.

A graph is the tuple (into, source, extra, log_weight, weight, label). State j is entered by the
arcs ``into[j]:into[j + 1]`` and scores column ``label[j]``. Arc a also scores column ``extra[a]``,
unless that is -1. The last two states are the start and the end, and their label is n_labels.
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq._jit.vector import short_loop

Graph = tuple[Array, ...]

# What alpha holds: probabilities, logarithms of sums, or the scores of best paths.
LINEAR, LOG, MAX = range(3)

# Logarithms are held times this power of two, so that no sum of finite scores overflows.
OVERFLOW_SCALE = 2.0**-40

# A product of four numbers that are 0 or at least this cannot underflow.
SMALLEST = 1e-70


@inline
def _incoming_arcs(
    graph: Graph, alpha: Array, factors: Array, t: int, j: int, mode: int, terms: Array
) -> tuple[float, float]:
    """Set `terms` in proportion to the arcs' probabilities; give their sum and its log unit.

    With MAX the terms are the best scores through the arcs, and the unit is the best of those.
    """
    into, source, extra, log_weight, weight, _ = graph
    mass, top = 0.0, -np.inf
    if mode == LINEAR:
        for a in range(into[j], into[j + 1]):
            short_loop()
            term = alpha[t, source[a]] * weight[a]
            terms[a] = term = term * factors[t, extra[a]] if extra[a] >= 0 else term
            mass += term
        return mass, 0.0
    for a in range(into[j], into[j + 1]):
        term = log_weight[a] + factors[t, extra[a]] if extra[a] >= 0 else log_weight[a]
        terms[a] = alpha[t, source[a]] + term
        top = max(top, terms[a])
    if mode == MAX or top == -np.inf:
        return 1.0, top
    for a in range(into[j], into[j + 1]):
        terms[a] = (
            math.exp((terms[a] - top) / OVERFLOW_SCALE)
            if terms[a] - top > -750 * OVERFLOW_SCALE
            else 0.0
        )
        mass += terms[a]
    return mass, top


@inline
def _set_factors(scores: Array, t: int, low: int, high: int, mode: int, factors: Array) -> float:
    """Take the peak out of some columns. Give it times SHRINK, or NaN if LINEAR underflows."""
    peak = -np.inf
    for c in range(low, high):
        peak = max(peak, scores[t, c] * OVERFLOW_SCALE)
    peak = peak if peak > -np.inf else 0.0
    for c in range(low, high):
        factors[t, c] = scores[t, c] * OVERFLOW_SCALE - peak
        if mode == LINEAR:
            factors[t, c] = math.exp(factors[t, c] / OVERFLOW_SCALE)
            if factors[t, c] < SMALLEST and scores[t, c] > -np.inf:
                return np.nan
    return peak


@inline
def _forward(
    graph: Graph, scores: Array, mode: int, alpha: Array, factors: Array, terms: Array
) -> float:
    """Fill `alpha`, and give log Z or the best score times SHRINK, or NaN if LINEAR underflows."""
    label, n_tokens = graph[5], len(scores)
    start, end, n_labels = len(label) - 2, len(label) - 1, label[-1]
    nothing = 0.0 if mode == LINEAR else -np.inf
    for j in range(len(label)):
        alpha[0, j] = nothing
    alpha[0, start] = 1.0 if mode == LINEAR else 0.0
    log_z = 0.0
    for t in range(n_tokens):
        log_z += _set_factors(scores, t, 0, n_labels, mode, factors)
        log_z += _set_factors(scores, t, n_labels, factors.shape[1], mode, factors)
        if math.isnan(log_z):
            return log_z
        alpha[t + 1, start] = alpha[t + 1, end] = peak = nothing
        for j in range(start):
            value = factors[t, label[j]]
            if value != nothing:
                mass, top = _incoming_arcs(graph, alpha, factors, t, j, mode, terms)
                value = (
                    value * mass
                    if mode == LINEAR
                    else value + top + math.log(mass) * OVERFLOW_SCALE
                )
            alpha[t + 1, j], peak = value, max(peak, value)
        if peak == nothing:
            return -np.inf
        log_z += math.log(peak) * OVERFLOW_SCALE if mode == LINEAR else peak
        for j in range(start):
            alpha[t + 1, j] = alpha[t + 1, j] / peak if mode == LINEAR else alpha[t + 1, j] - peak
            if mode == LINEAR and 0 < alpha[t + 1, j] < SMALLEST:
                return np.nan
    mass, top = _incoming_arcs(graph, alpha, factors, n_tokens, end, mode, terms)
    return log_z + top + math.log(mass) * OVERFLOW_SCALE


@kernel
def forward(
    graph: Graph, scores: Array, n_columns: int, mode: int
) -> tuple[float, int, Array, Array]:
    """Give log Z or the best score times SHRINK, the mode used, alpha and the factors."""
    alpha = np.empty((len(scores) + 1, len(graph[5])))
    factors, terms = np.empty((len(scores), n_columns)), np.empty(len(graph[1]))
    while True:
        log_z = _forward(graph, scores, mode, alpha, factors, terms)
        if not (mode == LINEAR and math.isnan(log_z)):
            return log_z, mode, alpha, factors
        mode = LOG


@kernel
def posterior(
    graph: Graph,
    scores: Array,
    n_columns: int,
    first_mode: int,
    offsets: Array,
    weights: Array,
    marginals: Array,
    log_z: Array,
    counts: Array,
    pairs: Array,
    entropy: Array,
) -> None:
    """Add to the weighted `marginals` of columns, and to each other result that is not empty.

    `log_z` is multiplied by SHRINK, and `counts` is by arc. ``pairs[t]`` is by the labels at t
    and t + 1.
    """
    into, source, extra, _, _, label = graph
    terms = np.empty(len(source))
    for s in range(len(log_z)):
        low, n_tokens = offsets[s], offsets[s + 1] - offsets[s]
        if n_tokens == 0:
            continue
        log_z[s], mode, alpha, factors = forward(
            graph, scores[low : low + n_tokens], n_columns, first_mode
        )
        if not log_z[s] > -np.inf:
            continue
        # The weighted marginals of the states after step t, and of those before it.
        after, before = np.zeros(len(label)), np.zeros(len(label))
        after[-1] = weights[s]
        for t in range(n_tokens, -1, -1):
            for j in range(len(label)):
                if after[j] == 0:
                    continue
                mass, _ = _incoming_arcs(graph, alpha, factors, t, j, mode, terms)
                if t < n_tokens:
                    marginals[low + t, label[j]] += after[j]
                scale = after[j] / mass
                for a in range(into[j], into[j + 1]):
                    share = terms[a] * scale
                    before[source[a]] += share
                    if len(counts):
                        counts[a] += share
                    if extra[a] >= 0:
                        marginals[low + t, extra[a]] += share
                    if len(pairs) and 0 < t < n_tokens and share > 0:
                        pairs[low + t - 1, label[source[a]], label[j]] += share
                    if len(entropy) and share > 0:
                        entropy[s] -= share * math.log(terms[a] / mass)
            for j in range(len(label)):
                after[j], before[j] = before[j], 0.0


@kernel
def sample(graph: Graph, mode: int, alpha: Array, factors: Array, uniforms: Array) -> Array:
    """Draw a path for each row of `uniforms`, from the last token back."""
    into, source, _, _, _, label = graph
    terms, paths = np.empty(len(source)), np.empty(uniforms.shape, np.int32)
    for k in range(len(uniforms)):
        j = np.int64(len(label) - 1)
        for t in range(len(factors), 0, -1):
            left = uniforms[k, t - 1] * _incoming_arcs(graph, alpha, factors, t, j, mode, terms)[0]
            chosen = np.int64(0)
            for a in range(into[j], into[j + 1]):
                if terms[a] > 0 and left >= 0:
                    chosen, left = np.int64(a), left - terms[a]
            j = np.int64(source[chosen])
            paths[k, t - 1] = label[j]
    return paths


@kernel
def best_paths(graph: Graph, alpha: Array, factors: Array, n: int) -> tuple[Array, Array]:
    """Give up to n best paths, and how far each scores below the first, from a MAX forward pass.

    Each path is an earlier one up to a step, then another arc, then the best way back to the
    start. `queue` holds the best n of those known, in order, as (earlier path, step, arc).
    """
    into, source, _, _, _, label = graph
    n_tokens, terms = len(factors), np.empty(len(source))
    states = np.empty((n, n_tokens + 1), np.int32)  # the state that each step enters
    score_gaps, queue = np.full(n, np.inf), np.empty((n, 3), np.int64)
    score_gaps[0], states[0, n_tokens] = 0.0, len(label) - 1
    k, n_known = 0, 1
    while k < n_known:
        free = n_tokens
        if k:
            earlier, step, arc = queue[k, 0], queue[k, 1], queue[k, 2]
            for t in range(step, n_tokens + 1):
                states[k, t] = states[earlier, t]
            free = step - 1
            states[k, free] = source[arc]
        for t in range(free, 0, -1):
            j, is_taken = np.int64(states[k, t]), False
            top = _incoming_arcs(graph, alpha, factors, t, j, np.int64(MAX), terms)[1]
            for a in range(into[j], into[j + 1]):
                score_gap = score_gaps[k] + (top - terms[a])
                if terms[a] == top and not is_taken:
                    states[k, t - 1], is_taken = source[a], True
                elif score_gap < score_gaps[n - 1]:
                    at, n_known = min(n_known, n - 1), min(n_known + 1, n)
                    while score_gaps[at - 1] > score_gap:
                        score_gaps[at] = score_gaps[at - 1]
                        for field in range(3):
                            queue[at, field] = queue[at - 1, field]
                        at -= 1
                    score_gaps[at], queue[at, 0], queue[at, 1], queue[at, 2] = score_gap, k, t, a
        k += 1
    return states[:n_known, :n_tokens], score_gaps[:n_known] / OVERFLOW_SCALE


@kernel
def likely_spans(
    graph: Graph,
    mode: int,
    alpha: Array,
    factors: Array,
    types: Array,
    continues: Array,
    wanted: Array,
    threshold: float,
) -> list[tuple[int, int, int, float]]:
    """List (start, end, type, probability), for each span at least as likely as `threshold`.

    With threshold 0 it lists instead the spans given as ``wanted[end] = start, type``. `types`
    is by label, -1 outside spans, and ``continues[i, j]`` says that label j continues i's span.
    """
    label, terms = graph[5], np.empty(len(graph[1]))
    n_states = len(label)
    after, before, ends = np.zeros(n_states), np.zeros(n_states), np.zeros(n_states)
    inside, further = np.zeros(n_states), np.zeros(n_states)
    after[-1] = 1.0
    spans = [(0, 0, 0, 0.0)][:0]  # empty, with a type that numba can infer
    for end in range(len(factors), 0, -1):
        _step_back(graph, mode, alpha, factors, end, continues, after, before, ends, terms)
        for j in range(n_states):
            after[j] = before[j] + ends[j]  # ends: the token before is in state j, and ends a span
        for kind in range(types.max() + 1):
            if threshold == 0 and wanted[end, 1] != kind:
                continue
            for j in range(n_states):
                inside[j] = ends[j] if types[label[j]] == kind else 0.0
            earliest = wanted[end, 0] if threshold == 0 else 0
            for start in range(end - 1, earliest - 1, -1):
                if inside.sum() < threshold:
                    break
                _step_back(
                    graph, mode, alpha, factors, start, continues, inside, further, before, terms
                )
                inside, further, probability = further, inside, before.sum()
                if probability >= threshold and (threshold > 0 or start == wanted[end, 0]):
                    spans.append((start, end, kind, min(probability, 1.0)))
    return spans


@inline
def _step_back(
    graph: Graph,
    mode: int,
    alpha: Array,
    factors: Array,
    t: int,
    continues: Array,
    after: Array,
    joined: Array,
    parted: Array,
    terms: Array,
) -> None:
    """Move probability from the states after step t to those before it.

    What crosses the step inside a span goes to `joined`, and the rest to `parted`.
    """
    into, source, _, _, _, label = graph
    for j in range(len(label)):
        joined[j] = parted[j] = 0.0
    for j in range(len(label)):
        if after[j] > 0:
            scale = after[j] / _incoming_arcs(graph, alpha, factors, t, j, mode, terms)[0]
            for a in range(into[j], into[j + 1]):
                if continues[label[source[a]], label[j]]:
                    joined[source[a]] += terms[a] * scale
                else:
                    parted[source[a]] += terms[a] * scale
