"""Sums and maxima over all trees with one root, in which arcs may cross.

Tables have shape (n + 1, n + 1), by dependent and then head. Place 0 is the root.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.semiring import fill, inverse, log_of, minus, one, plus, times, zero


@inline
def matrix_tree(w: Array, slopes: Array, space: Array, mode: int) -> float:
    """Give log Z, and write its derivative by each weight. `w` and `space` are overwritten.

    Z is a determinant (Koo and others 2007). Gaussian elimination would cancel digits without
    limit when some arcs nearly form a cycle. Here a pivot is instead the sum of its word's
    remaining arcs (Grassmann, Taksar and Heyman 1985), so nothing is subtracted. Leaving the root
    out of those sums keeps only the trees in which it has one child.
    """
    n, log_z = len(w) - 1, 0.0
    pivots, swapped, into = space[0, 0], space[1, 0], space[2, 0]
    for k in range(n, 1, -1):
        pivot = _heads_of(w, k, mode)
        swapped[k] = pivot == zero(mode)
        if swapped[k]:  # only the root can head it, so it goes last
            _swap(w, k)
            pivot = _heads_of(w, k, mode)
            if pivot == zero(mode):
                return -np.inf
        log_z, pivots[k] = log_z + log_of(pivot, mode), inverse(pivot, mode)
        for h in range(k):
            w[k, h] = times(w[k, h], pivots[k], mode)
        for m in range(1, k):  # the word's dependents inherit its heads
            arc = w[m, k]
            if arc != zero(mode):
                for h in range(k):
                    w[m, h] = plus(w[m, h], times(arc, w[k, h], mode), mode)
    log_z += log_of(w[1, 0], mode)

    fill(slopes, zero(mode))
    slopes[1, 0] = inverse(w[1, 0], mode)
    for k in range(2, n + 1):
        n_children = zero(mode)
        for h in range(k):
            into[h] = zero(mode)
        for m in range(1, k):
            slope = zero(mode)
            for h in range(k):
                slope = plus(slope, times(slopes[m, h], w[k, h], mode), mode)
            slopes[m, k] = slope
            arc = w[m, k]
            if arc != zero(mode):
                n_children = plus(n_children, times(slope, arc, mode), mode)
                for h in range(k):
                    into[h] = plus(into[h], times(slopes[m, h], arc, mode), mode)
        slopes[k, 0] = times(into[0], pivots[k], mode)
        for h in range(1, k):
            own = minus(plus(into[h], one(mode), mode), n_children, mode)
            slopes[k, h] = times(own, pivots[k], mode)
        if swapped[k]:
            _swap(w, k)
            _swap(slopes, k)
    return log_z


@inline
def _heads_of(w: Array, k: int, mode: int) -> float:
    total = zero(mode)
    for h in range(1, k):
        total = plus(total, w[k, h], mode)
    return total


@inline
def _swap(table: Array, k: int) -> None:
    for i in range(len(table)):
        table[1, i], table[k, i] = table[k, i], table[1, i]
    for i in range(len(table)):
        table[i, 1], table[i, k] = table[i, k], table[i, 1]


@kernel
def best_spanning(scores: Array, heads: Array) -> None:
    """Write the best tree's heads from place 1 on; there must be one (Chu, Liu and Edmonds).

    Each group of words takes its best arc from outside, and a cycle becomes a new group. A group
    takes the root only when nothing else can head it, which leaves the root one child.
    """
    size = len(scores)
    gains = np.empty((2 * size, size))  # of entering a group from each head
    entries = np.empty((2 * size, size), np.int64)  # the word at which that happens
    source, parent = np.zeros(2 * size, np.int64), np.zeros(2 * size, np.int64)
    group = np.arange(size)
    for m in range(size):
        for h in range(size):
            gains[m, h], entries[m, h] = scores[m, h], m
    v, n_groups = 1, size
    while v < n_groups:
        best = -np.inf
        for h in range(1, size):
            if group[h] != v and gains[v, h] > best:
                source[v], best = h, gains[v, h]
        above = group[source[v]]
        while 0 < above < v:
            above = group[source[above]]
        if above == v:
            for h in range(size):
                gains[n_groups, h] = -np.inf
            while not parent[above]:
                parent[above] = n_groups
                for h in range(size):
                    gain = gains[above, h] - gains[above, source[above]]
                    if gain >= gains[n_groups, h]:
                        gains[n_groups, h], entries[n_groups, h] = gain, entries[above, h]
                above = group[source[above]]
            for h in range(1, size):
                group[h] = parent[group[h]] or group[h]
            n_groups += 1
        v += 1
    for v in range(n_groups - 1, 0, -1):
        if source[v] >= 0:  # its arc replaces those of the groups that it passes into
            inner = entries[v, source[v]]
            heads[inner] = source[v]
            while inner != v:
                source[inner], inner = -1, parent[inner]
