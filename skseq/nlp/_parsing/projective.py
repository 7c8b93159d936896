"""Sums and maxima over the trees with one root in which no arcs cross (Eisner 1996).

Tables are as in `spanning`. ``whole[h, e]`` weighs the ways for word h to dominate all words from
itself to e. ``joined[h, m]`` weighs the arc from h to m with all that lies between them.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.semiring import MAXIMA, fill, inverse, log_of, one, plus, times, zero


@inline
def _inside(w: Array, whole: Array, joined: Array, mode: int) -> float:
    n, z = len(w) - 1, zero(mode)
    for i in range(n, 0, -1):
        whole[i, i] = one(mode)
        for j in range(i + 1, n + 1):
            between = _between(whole, i, j, mode)
            for h, e, step in ((i, j, 1), (j, i, -1)):
                joined[h, e], total = times(between, w[e, h], mode), zero(mode)
                for m in range(h + step, e + step, step):
                    total = plus(total, times(joined[h, m], whole[m, e], mode), mode)
                whole[h, e] = total
    for r in range(1, n + 1):
        z = plus(z, times(w[r, 0], times(whole[r, 1], whole[r, n], mode), mode), mode)
    return z


@inline
def _between(whole: Array, i: int, j: int, mode: int) -> float:
    total = zero(mode)
    for k in range(i, j):
        total = plus(total, times(whole[i, k], whole[j, k + 1], mode), mode)
    return total


@inline
def _spread(slopes: Array, i: int, j: int, slope: float, other: float, mode: int) -> None:
    slopes[i, j] = plus(slopes[i, j], times(slope, other, mode), mode)


@inline
def inside_outside(w: Array, slopes: Array, space: Array, mode: int) -> float:
    """Give log Z, and write its derivative by each weight. The last two of `space` get the rest."""
    whole, joined, of_whole, of_joined = space[0], space[1], space[2], space[3]
    n, z = len(w) - 1, _inside(w, whole, joined, mode)
    for table in (slopes, of_whole, of_joined):
        fill(table, zero(mode))
    for r in range(1, n + 1):
        slopes[r, 0] = times(inverse(z, mode), times(whole[r, 1], whole[r, n], mode), mode)
        slope = times(inverse(z, mode), w[r, 0], mode)
        _spread(of_whole, r, 1, slope, whole[r, n], mode)
        _spread(of_whole, r, n, slope, whole[r, 1], mode)
    for i in range(1, n + 1):
        for j in range(n, i, -1):
            between, slope = _between(whole, i, j, mode), zero(mode)
            for h, e, step in ((i, j, 1), (j, i, -1)):
                for m in range(h + step, e + step, step):
                    _spread(of_joined, h, m, of_whole[h, e], whole[m, e], mode)
                    _spread(of_whole, m, e, of_whole[h, e], joined[h, m], mode)
                slopes[e, h] = times(of_joined[h, e], between, mode)
                slope = plus(slope, times(of_joined[h, e], w[e, h], mode), mode)
            for k in range(i, j if slope != zero(mode) else i):
                _spread(of_whole, i, k, slope, whole[j, k + 1], mode)
                _spread(of_whole, j, k + 1, slope, whole[i, k], mode)
    return log_of(z, mode)


@kernel
def best_projective(scores: Array, heads: Array) -> None:
    """Write the best tree's heads from place 1 on; there must be one."""
    n = len(scores) - 1
    whole, joined = np.empty(scores.shape), np.empty(scores.shape)
    best, root = _inside(scores, whole, joined, MAXIMA), 1
    while root < n and scores[root, 0] + (whole[root, 1] + whole[root, n]) != best:
        root += 1
    heads[root] = 0
    spans, n_spans = np.empty((2 * n + 2, 2), np.int64), 2
    spans[0, 0], spans[0, 1], spans[1, 0], spans[1, 1] = root, 1, root, n
    while n_spans:
        n_spans -= 1
        h, e = spans[n_spans, 0], spans[n_spans, 1]
        if h == e:
            continue
        step = 1 if h < e else -1
        m = h + step
        while m != e and joined[h, m] + whole[m, e] != whole[h, e]:
            m += step
        heads[m], i, j = h, min(h, m), max(h, m)
        between, k = _between(whole, i, j, MAXIMA), i
        while k + 1 < j and whole[i, k] + whole[j, k + 1] != between:
            k += 1
        for first, last in ((m, e), (i, k), (j, k + 1)):
            spans[n_spans, 0], spans[n_spans, 1] = first, last
            n_spans += 1
