"""Eisner's algorithm (1996): sums and maxima over the projective trees with one root.

`w` holds the arcs' weights, of shape (n + 1, n + 1), by dependent and then head, with the root at
index 0. ``complete[h, e]`` weighs the ways for word h to dominate all words from itself to e.
``incomplete[h, m]`` weighs the arc from h to m with all that lies between them.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.semiring import MAX, fill, inverse, log_of, one, plus, times, zero


@inline
def _inside(w: Array, complete: Array, incomplete: Array, ring: int) -> float:
    """Fill both charts, and give Z."""
    n = len(w) - 1
    for i in range(n, 0, -1):
        complete[i, i] = one(ring)
        for j in range(i + 1, n + 1):
            between = _between(complete, i, j, ring)
            for h, e, step in ((i, j, 1), (j, i, -1)):
                incomplete[h, e] = times(between, w[e, h], ring)
                total = zero(ring)
                for m in range(h + step, e + step, step):
                    total = plus(total, times(incomplete[h, m], complete[m, e], ring), ring)
                complete[h, e] = total
    z = zero(ring)
    for r in range(1, n + 1):
        z = plus(z, times(w[r, 0], times(complete[r, 1], complete[r, n], ring), ring), ring)
    return z


@inline
def _between(complete: Array, i: int, j: int, ring: int) -> float:
    """Sum over the ways to share the words between i and j among those two."""
    total = zero(ring)
    for k in range(i, j):
        total = plus(total, times(complete[i, k], complete[j, k + 1], ring), ring)
    return total


@inline
def _add_product(table: Array, i: int, j: int, a: float, b: float, ring: int) -> None:
    table[i, j] = plus(table[i, j], times(a, b, ring), ring)


@inline
def inside_outside(w: Array, gradient: Array, workspace: Array, ring: int) -> float:
    """Give log Z, and write its derivative with respect to each weight.

    ``workspace[:2]`` receives the two charts, and ``workspace[2:4]`` the derivatives by those.
    """
    complete, incomplete = workspace[0], workspace[1]
    d_complete, d_incomplete = workspace[2], workspace[3]
    n = len(w) - 1
    z = _inside(w, complete, incomplete, ring)
    for table in (gradient, d_complete, d_incomplete):
        fill(table, zero(ring))
    for r in range(1, n + 1):
        gradient[r, 0] = times(inverse(z, ring), times(complete[r, 1], complete[r, n], ring), ring)
        d_subtree = times(inverse(z, ring), w[r, 0], ring)
        _add_product(d_complete, r, 1, d_subtree, complete[r, n], ring)
        _add_product(d_complete, r, n, d_subtree, complete[r, 1], ring)
    for i in range(1, n + 1):
        for j in range(n, i, -1):
            between = _between(complete, i, j, ring)
            d_between = zero(ring)
            for h, e, step in ((i, j, 1), (j, i, -1)):
                for m in range(h + step, e + step, step):
                    _add_product(d_incomplete, h, m, d_complete[h, e], complete[m, e], ring)
                    _add_product(d_complete, m, e, d_complete[h, e], incomplete[h, m], ring)
                gradient[e, h] = times(d_incomplete[h, e], between, ring)
                d_between = plus(d_between, times(d_incomplete[h, e], w[e, h], ring), ring)
            if d_between != zero(ring):
                for k in range(i, j):
                    _add_product(d_complete, i, k, d_between, complete[j, k + 1], ring)
                    _add_product(d_complete, j, k + 1, d_between, complete[i, k], ring)
    return log_of(z, ring)


@kernel
def best_projective(scores: Array, heads: Array) -> None:
    """Write the best tree's heads to ``heads[1:]``. Some tree must be possible."""
    n = len(scores) - 1
    complete, incomplete = np.empty(scores.shape), np.empty(scores.shape)
    best = _inside(scores, complete, incomplete, MAX)

    # In place of back-pointers, search for the choice that gave each maximum.
    root = 1
    while root < n and scores[root, 0] + (complete[root, 1] + complete[root, n]) != best:
        root += 1
    heads[root] = 0
    stack = np.empty((2 * n + 2, 2), np.int64)  # of complete spans, as (head, end)
    stack[0, 0], stack[0, 1] = root, 1
    stack[1, 0], stack[1, 1] = root, n
    n_spans = 2
    while n_spans:
        n_spans -= 1
        h, e = stack[n_spans, 0], stack[n_spans, 1]
        if h == e:
            continue
        step = 1 if h < e else -1
        m = h + step
        while m != e and incomplete[h, m] + complete[m, e] != complete[h, e]:
            m += step
        heads[m] = h
        i, j = min(h, m), max(h, m)
        between = _between(complete, i, j, MAX)
        k = i
        while k + 1 < j and complete[i, k] + complete[j, k + 1] != between:
            k += 1
        for head, end in ((m, e), (i, k), (j, k + 1)):
            stack[n_spans, 0], stack[n_spans, 1] = head, end
            n_spans += 1
