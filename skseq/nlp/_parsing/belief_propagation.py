"""Loopy belief propagation over arcs (Smith and Eisner 2008).

Each arc is a variable that is off or on. The tree factor touches them all, and a pair's factor is
exp(score) when both its arcs are on. A message is one number, the ratio of on to off. This is the
computation of `FactorGraph.belief_propagation`, specialised to those two kinds of factor.
"""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.trees import tree_marginals

DAMPING = 0.3

# A pair's score is clipped to this size, so that no message overflows.
MAX_PAIR_SCORE = 30.0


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
    max_sweeps: int,
    tol: float,
    beliefs: Array,
) -> float:
    """Write the belief in each arc and then each pair, and give the Bethe estimate of log Z.

    `size` counts the words and the root. `arcs` has rows of (head, dependent), `pairs` has rows of
    two indices into `arcs`, and `scores` are the arcs' and then the pairs'. Without pairs the
    result is exact.
    """
    n_arcs = len(arcs)
    potentials = np.empty(len(pairs))
    for f in range(len(pairs)):
        potentials[f] = math.exp(min(max(scores[n_arcs + f], -MAX_PAIR_SCORE), MAX_PAIR_SCORE))
    messages = np.ones(pairs.shape)  # from each pair's factor to its two arcs
    products = np.ones(n_arcs)  # of the messages to each arc
    to_tree = np.full((size, size), -np.inf)  # the log of each arc's message to the tree factor
    for a in range(n_arcs):
        to_tree[arcs[a, 1], arcs[a, 0]] = scores[a]
        beliefs[a] = np.inf  # so that the first sweep counts as a change

    for sweep in range(max_sweeps):
        log_z, marginals = tree_marginals(to_tree, projective)
        change = 0.0
        for a in range(n_arcs):
            belief = marginals[arcs[a, 1], arcs[a, 0]]
            change = max(change, abs(belief - beliefs[a]))
            beliefs[a] = belief
        if change < tol or sweep == max_sweeps - 1 or not len(pairs):
            break
        for a in range(n_arcs):
            to_tree[arcs[a, 1], arcs[a, 0]] = scores[a]
            products[a] = 1
        for f in range(len(pairs)):
            first = _cavity(beliefs[pairs[f, 0]], messages[f, 0])
            second = _cavity(beliefs[pairs[f, 1]], messages[f, 1])
            for side, other in ((0, second), (1, first)):
                a = pairs[f, side]
                message = 1 - other + other * potentials[f]
                if sweep:
                    message = (1 - DAMPING) * message + DAMPING * messages[f, side]
                messages[f, side] = message
                products[a] *= message
                if not 1e-200 < products[a] < 1e200:
                    to_tree[arcs[a, 1], arcs[a, 0]] += math.log(products[a])
                    products[a] = 1
        for a in range(n_arcs):
            to_tree[arcs[a, 1], arcs[a, 0]] += math.log(products[a])

    for f in range(len(pairs)):
        both_on = correction = 1.0  # for the messages that the tree factor's log Z has counted
        for side in range(2):
            belief, message = beliefs[pairs[f, side]], messages[f, side]
            both_on *= _cavity(belief, message)
            correction *= 1 - belief + belief / message
        normaliser = 1 - both_on + both_on * potentials[f]
        beliefs[n_arcs + f] = both_on * potentials[f] / normaliser
        log_z += math.log(normaliser * correction)
    return log_z
