"""The tree factor: the distribution over trees that arcs' scores define.

Scores have shape (n + 1, n + 1), by dependent and then head, with the root at place 0. An arc that
is ruled out has -inf. Row 0 and the diagonal must be ruled out.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.projective import best_projective, inside_outside
from skseq.nlp._parsing.semiring import LOGS, PLAIN, STEEPEST, steepest_of
from skseq.nlp._parsing.spanning import best_spanning, matrix_tree


@inline
def _sum_trees(scores: Array, marginals: Array, space: Array, projective: bool, mode: int) -> float:
    """Give log Z and write the marginals; NaN if plain weights may have lost something."""
    size, w, slopes, log_z = len(scores), space[4], space[5], 0.0
    for m in range(1, size):
        peak = -1e300
        for h in range(size):
            peak = max(peak, scores[m, h])
        for h in range(size):
            rest = scores[m, h] - peak
            marginals[m, h] = w[m, h] = (
                rest if mode == LOGS else math.exp(rest) if rest > -745 else 0
            )
        log_z += peak
    if projective:
        log_z += inside_outside(w, slopes, space, mode)
    else:
        log_z += matrix_tree(w, slopes, space, mode)
    if mode == PLAIN:
        inner = steepest_of(space[2]) + steepest_of(space[3]) if projective else 0.0
        if not (math.isfinite(log_z) and steepest_of(slopes) + inner < STEEPEST):
            return np.nan
    for m in range(1, size):
        total = 0.0
        for h in range(size):
            own = marginals[m, h]
            own = own * slopes[m, h] if mode == PLAIN else math.exp(own + slopes[m, h])
            marginals[m, h], total = own, total + own
        for h in range(size):
            marginals[m, h] /= total
    return log_z


@kernel
def tree_marginals(scores: Array, projective: bool) -> tuple[float, Array]:
    """Give log Z, and each arc's probability. If no tree is possible, those are -inf and junk."""
    marginals, space = np.zeros(scores.shape), np.zeros((6, len(scores), len(scores)))
    log_z = _sum_trees(scores, marginals, space, projective, PLAIN)
    if math.isnan(log_z):
        log_z = _sum_trees(scores, marginals, space, projective, LOGS)
    return log_z, marginals


def best_tree(scores: Array, projective: bool) -> Array:
    """Give the head of each word in the best tree, which must exist."""
    heads = np.zeros(len(scores), np.int64)
    search: Callable[[Array, Array], None] = best_projective if projective else best_spanning
    search(scores, heads)
    return heads[1:]


class TreeFactor:
    """The factor of a `FactorGraph` that is 1 if the arcs that are on form a tree, and else 0.

    Its variables are (head, dependent) pairs, whose states are off and on.
    """

    def __init__(self, arcs: Sequence[tuple[int, int]], n_words: int, projective: bool) -> None:
        self.variables, self._size, self._projective = tuple(arcs), n_words + 1, projective

    def messages(self, incoming: list[Array], maximise: bool) -> list[Array]:
        """Give each arc's belief, less what came from that arc."""
        if maximise:
            raise ValueError("the tree factor gives sums, and no maxima")
        (heads, words), (off, on) = np.transpose(self.variables), np.transpose(incoming)
        is_forced, scores = off == -np.inf, np.full((self._size,) * 2, -np.inf)
        is_free = ~np.isin(words, words[is_forced])
        scores[words[is_free], heads[is_free]] = on[is_free] - off[is_free]
        scores[words[is_forced], heads[is_forced]] = on[is_forced]
        log_z, marginals = tree_marginals(scores, self._projective)
        if log_z == -np.inf or len(set(words[is_forced])) < is_forced.sum():
            return list(np.full((len(heads), 2), -np.inf))
        share = marginals[words, heads]
        beliefs = np.log(np.maximum(np.column_stack([1 - share, share]), 1e-300))
        return list(beliefs - np.nan_to_num(np.array(incoming), neginf=0))
