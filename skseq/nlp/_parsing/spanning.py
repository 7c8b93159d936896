"""Sums and maxima over all spanning trees with one root, in which arcs may cross.

Tables have shape (n + 1, n + 1), by dependent and then head. Index 0 is the root.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.semiring import fill, inverse, log_of, minus, one, plus, times, zero


@inline
def matrix_tree(w: Array, gradient: Array, workspace: Array, ring: int) -> float:
    """Give log Z, and write its derivative with respect to each weight. `w` is overwritten.

    Z is a determinant (Koo and others 2007). Gaussian elimination would cancel digits without
    limit when some arcs nearly form a cycle. Here a pivot is instead the sum of its word's
    remaining arcs (Grassmann, Taksar and Heyman 1985), so nothing is subtracted. Leaving the root
    out of those sums keeps only the trees in which it has one child.
    """
    n = len(w) - 1
    inverse_pivots, is_swapped, d_row = workspace[0, 0], workspace[1, 0], workspace[2, 0]
    log_z = 0.0
    for k in range(n, 1, -1):
        pivot = _pivot(w, k, ring)
        is_swapped[k] = pivot == zero(ring)
        if is_swapped[k]:  # only the root can head it, so it is eliminated last
            _swap_with_first(w, k)
            pivot = _pivot(w, k, ring)
            if pivot == zero(ring):
                return -np.inf
        log_z += log_of(pivot, ring)
        inverse_pivots[k] = inverse(pivot, ring)
        for h in range(k):
            w[k, h] = times(w[k, h], inverse_pivots[k], ring)
        for m in range(1, k):  # the word's dependents inherit its heads
            arc = w[m, k]
            if arc != zero(ring):
                for h in range(k):
                    w[m, h] = plus(w[m, h], times(arc, w[k, h], ring), ring)
    log_z += log_of(w[1, 0], ring)

    # Back-propagate through the eliminations, in reverse order.
    fill(gradient, zero(ring))
    gradient[1, 0] = inverse(w[1, 0], ring)
    for k in range(2, n + 1):
        expected_children = zero(ring)
        for h in range(k):
            d_row[h] = zero(ring)
        for m in range(1, k):
            d_arc = zero(ring)
            for h in range(k):
                d_arc = plus(d_arc, times(gradient[m, h], w[k, h], ring), ring)
            gradient[m, k] = d_arc
            arc = w[m, k]
            if arc != zero(ring):
                expected_children = plus(expected_children, times(d_arc, arc, ring), ring)
                for h in range(k):
                    d_row[h] = plus(d_row[h], times(gradient[m, h], arc, ring), ring)
        gradient[k, 0] = times(d_row[0], inverse_pivots[k], ring)
        for h in range(1, k):  # these arcs also act through the pivot
            d_normalised = minus(plus(d_row[h], one(ring), ring), expected_children, ring)
            gradient[k, h] = times(d_normalised, inverse_pivots[k], ring)
        if is_swapped[k]:
            _swap_with_first(w, k)
            _swap_with_first(gradient, k)
    return log_z


@inline
def _pivot(w: Array, k: int, ring: int) -> float:
    """Sum the arcs into word k from the words that are not yet eliminated."""
    total = zero(ring)
    for h in range(1, k):
        total = plus(total, w[k, h], ring)
    return total


@inline
def _swap_with_first(table: Array, k: int) -> None:
    for i in range(len(table)):
        table[1, i], table[k, i] = table[k, i], table[1, i]
    for i in range(len(table)):
        table[i, 1], table[i, k] = table[i, k], table[i, 1]


@kernel
def best_spanning(scores: Array, heads: Array) -> None:
    """Write the best tree's heads to ``heads[1:]`` (Chu-Liu-Edmonds). Some tree must be possible.

    Each node takes its best arc from outside, and a cycle is contracted to a new node. A node
    takes the root only when nothing else can head it, which leaves the root one child.
    """
    size = len(scores)
    arc_scores = np.empty((2 * size, size))  # of the best arc into each node from each word
    arc_dependents = np.empty((2 * size, size), np.int64)  # the word at which that arc ends
    best_head = np.zeros(2 * size, np.int64)
    contracted_into = np.zeros(2 * size, np.int64)  # or 0
    outermost = np.arange(size)  # the node that now holds each word
    for m in range(size):
        for h in range(size):
            arc_scores[m, h] = scores[m, h]
            arc_dependents[m, h] = m

    node, n_nodes = 1, size
    while node < n_nodes:
        best = -np.inf
        for h in range(1, size):
            if outermost[h] != node and arc_scores[node, h] > best:
                best_head[node] = h
                best = arc_scores[node, h]
        ancestor = outermost[best_head[node]]
        while 0 < ancestor < node:
            ancestor = outermost[best_head[ancestor]]
        if ancestor == node:  # a cycle
            for h in range(size):
                arc_scores[n_nodes, h] = -np.inf
            member = node
            while not contracted_into[member]:
                contracted_into[member] = n_nodes
                for h in range(size):
                    gain = arc_scores[member, h] - arc_scores[member, best_head[member]]
                    if gain >= arc_scores[n_nodes, h]:
                        arc_scores[n_nodes, h] = gain
                        arc_dependents[n_nodes, h] = arc_dependents[member, h]
                member = outermost[best_head[member]]
            for h in range(1, size):
                if contracted_into[outermost[h]]:
                    outermost[h] = n_nodes
            n_nodes += 1
        node += 1

    # Expand the contractions. A node's arc replaces those of the inner nodes that it enters.
    for node in range(n_nodes - 1, 0, -1):
        if best_head[node] >= 0:
            inner = arc_dependents[node, best_head[node]]
            heads[inner] = best_head[node]
            while inner != node:
                best_head[inner] = -1
                inner = contracted_into[inner]
