"""Belief propagation over arcs (Smith and Eisner 2008).

Each arc is a variable that is off or on. The tree factor touches them all, and a pair's factor is
exp(score) when both its arcs are on. A message is one number, the ratio of on to off. This is the
computation of `FactorGraph.belief_propagation`, cut down to those two kinds of factor.
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.trees import tree_marginals

DAMPING = 0.3

# A pair's score counts up to this, so that no message overflows.
STRONGEST = 30.0


@inline
def _cavity(belief: float, message: float) -> float:
    """Give the probability of an arc, leaving one message out."""
    return belief / (belief + (1 - belief) * message)


@kernel
def propagate(
    size: int,
    arcs: Array,
    pairs: Array,
    scores: Array,
    projective: bool,
    n_sweeps: int,
    tol: float,
    beliefs: Array,
) -> float:
    """Write the belief in each arc and then each pair, and give Bethe's estimate of log Z.

    `arcs` has rows of (head, dependent), `pairs` has rows of two arcs' numbers, and `scores` are
    the arcs' and then the pairs'. Without pairs it is exact.
    """
    n_arcs, table = len(arcs), np.full((size, size), -np.inf)
    messages, gains = np.ones(pairs.shape), np.empty(len(pairs))
    for f in range(len(pairs)):
        gains[f] = math.exp(min(max(scores[n_arcs + f], -STRONGEST), STRONGEST))
    products = np.ones(n_arcs)
    for a in range(n_arcs):
        table[arcs[a, 1], arcs[a, 0]], beliefs[a] = scores[a], np.inf
    for sweep in range(n_sweeps):
        (log_z, marginals), change = tree_marginals(table, projective), 0.0
        for a in range(n_arcs):
            belief = marginals[arcs[a, 1], arcs[a, 0]]
            change, beliefs[a] = max(change, abs(belief - beliefs[a])), belief
        if change < tol or sweep == n_sweeps - 1 or not len(pairs):
            break
        for a in range(n_arcs):
            table[arcs[a, 1], arcs[a, 0]], products[a] = scores[a], 1
        for f in range(len(pairs)):
            first = _cavity(beliefs[pairs[f, 0]], messages[f, 0])
            second = _cavity(beliefs[pairs[f, 1]], messages[f, 1])
            for side, other in ((0, second), (1, first)):
                message, a = 1 - other + other * gains[f], pairs[f, side]
                if sweep:
                    message = (1 - DAMPING) * message + DAMPING * messages[f, side]
                messages[f, side], products[a] = message, products[a] * message
                if not 1e-200 < products[a] < 1e200:
                    table[arcs[a, 1], arcs[a, 0]] += math.log(products[a])
                    products[a] = 1
        for a in range(n_arcs):
            table[arcs[a, 1], arcs[a, 0]] += math.log(products[a])
    for f in range(len(pairs)):
        both = rest = 1.0
        for side in range(2):
            belief, message = beliefs[pairs[f, side]], messages[f, side]
            both, rest = both * _cavity(belief, message), rest * (1 - belief + belief / message)
        total = 1 - both + both * gains[f]
        beliefs[n_arcs + f], log_z = both * gains[f] / total, log_z + math.log(total * rest)
    return log_z
