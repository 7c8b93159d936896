"""The arcs and pairs of arcs that some sentences may have, and inference over them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq.corpus import take_runs
from skseq.nlp._parsing.beliefs import propagate
from skseq.nlp._parsing.hashing import add_gradient, add_scores, keys_of
from skseq.nlp._parsing.words import Sentences

# Propagation stops when a sweep changes no belief by this much.
TOLERANCE = 1e-3

# Tags rarer than the first so many count as one between the ends of an arc.
_MOST_TAGS = 64

_DISTANCES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 26])
_SHORT_DISTANCES = np.array([1, 2, 3, 6])


class Parts:
    """Candidate arcs, and their pairs if `templates` has those kinds too.

    Attributes
    ----------
    arcs : ndarray of shape (n_arcs, 2)
        The rows of the head and the dependent, in order of the dependent.
    pairs : ndarray of shape (n_pairs, 2)
        Arcs' numbers, by sentence. Scores and beliefs list the arcs, and then the pairs.
    """

    def __init__(self, sentences: Sentences, arcs: Array | None, templates: list[Array]) -> None:
        self.starts = starts = sentences.starts
        roots = np.repeat(starts[:-1], np.diff(starts))
        self.arcs = arcs = _all_arcs(starts, roots) if arcs is None else arcs
        self.arc_ends = np.searchsorted(arcs[:, 1], starts)
        heads, words = arcs.T
        ways = np.where(heads == roots[words], 2, heads < words)
        distances = np.searchsorted(_DISTANCES, abs(heads - words), "right")
        own = _stack(heads, words, words, ways, distances, np.arange(len(arcs)))
        parts = [own, _between(own, sentences.values[:, 0].copy())]

        self.pairs = np.empty((0, 2), np.int64)
        if len(templates) > 2:
            pairs, more = _pairs(arcs, ways, len(roots))
            order = np.argsort(pairs[:, 1], kind="stable")
            self.pairs, owners = pairs[order], len(arcs) + np.argsort(order)
            for part, numbers in zip(more, np.split(owners, [len(more[0][0])]), strict=True):
                parts.append(_stack(*part, numbers))
        self.pair_ends = np.searchsorted(self.pairs[:, 1], self.arc_ends)
        keys = (
            keys_of(*sentences, as_input(table, np.int32), salt)
            for salt, table in enumerate(templates)
        )
        self._kinds = list(zip(keys, parts, strict=True))

    def scores(self, weights: Array) -> Array:
        """Score the arcs and the pairs."""
        scores = np.zeros(len(self.arcs) + len(self.pairs))
        for keys, parts in self._kinds:
            add_scores(as_input(weights, np.float32), keys, parts, scores)
        return scores

    def add_gradient(self, gradient: Array, residuals: Array) -> None:
        """Add the gradient of the scores' sum, in which each is times its residual."""
        for keys, parts in self._kinds:
            add_gradient(gradient, keys, parts, residuals)

    def infer(self, scores: Array, projective: bool, n_sweeps: int) -> tuple[Array, Array]:
        """Give each sentence's log Z, and the beliefs."""
        log_z, beliefs, n = np.zeros(len(self.starts) - 1), np.empty(len(scores)), len(self.arcs)
        for s, (low, high) in enumerate(pairwise(self.arc_ends.tolist())):
            if low < high:
                first, last = self.pair_ends[s : s + 2]
                own = np.append(scores[low:high], scores[n + first : n + last])
                size, found = self.starts[s + 1] - self.starts[s], np.empty(len(own))
                graph = self.arcs[low:high] - self.starts[s], self.pairs[first:last] - low
                log_z[s] = propagate(size, *graph, own, projective, n_sweeps, TOLERANCE, found)
                beliefs[low:high], beliefs[n + first : n + last] = np.split(found, [high - low])
        return log_z, beliefs

    def tables(self, values: Array, default: float) -> Iterator[Array]:
        """Lay each sentence's arcs' values out by dependent and head, the root included."""
        for s, (low, high) in enumerate(pairwise(self.arc_ends.tolist())):
            table = np.full((self.starts[s + 1] - self.starts[s],) * 2, default)
            heads, words = (self.arcs[low:high] - self.starts[s]).T
            table[words, heads] = values[low:high]
            yield table

    def counts(self, heads: Array) -> Array:
        """Mark the arcs and pairs of a tree, given the row of each row's head."""
        is_right = heads[self.arcs[:, 1]] == self.arcs[:, 0]
        return np.append(is_right, is_right[self.pairs[:, 0]] & is_right[self.pairs[:, 1]])

    def spread(self, values: Array) -> Array:
        """Give each arc and pair its sentence's value."""
        return np.concatenate(
            [np.repeat(values, np.diff(e)) for e in (self.arc_ends, self.pair_ends)]
        )


def _stack(*columns: Array) -> Array:
    return np.stack(columns, axis=1, dtype=np.int32)


def _all_arcs(starts: Array, roots: Array) -> Array:
    words = np.flatnonzero(roots != np.arange(len(roots)))
    heads, ends = take_runs(starts, np.searchsorted(starts, roots[words]))
    words = np.repeat(words, np.diff(ends))
    return np.column_stack([heads, words])[heads != words]


def _pairs(arcs: Array, ways: Array, n_rows: int) -> tuple[Array, list[tuple[Array, ...]]]:
    """List siblings and then grandparents: their arcs, and their parts without the owners."""
    heads, words = arcs.T
    inner = np.flatnonzero(ways != 2)
    by_head = inner[np.argsort(heads[inner], kind="stable")]
    firsts = offsets_of(np.bincount(heads[inner], minlength=n_rows))[heads[by_head]]
    n_earlier = np.arange(len(by_head)) - firsts
    ends = offsets_of(n_earlier)
    a = by_head[np.arange(ends[-1]) + np.repeat(firsts - ends[:-1], n_earlier)]
    b = np.repeat(by_head, n_earlier)

    above, ends = take_runs(offsets_of(np.bincount(words, minlength=n_rows)), heads[inner])
    below = np.repeat(inner, np.diff(ends))
    above, below = (own[heads[above] != words[below]] for own in (above, below))

    def part(first: Array, second: Array) -> tuple[Array, ...]:
        ends = heads[first], words[first], words[second]
        shape = 4 * ways[first] + 2 * ways[second] + (ends[0] < ends[2])
        return *ends, shape, np.searchsorted(_SHORT_DISTANCES, abs(ends[1] - ends[2]), "right")

    return np.r_[np.c_[a, b], np.c_[above, below]], [part(a, b), part(above, below)]


@kernel
def _between(arcs: Array, tags: Array) -> Array:
    """Give a part for each tag between an arc's ends, with how often it occurs as the variant."""
    n_most = 0
    for arc in arcs:
        n_most += min(abs(arc[0] - arc[1]) - 1, _MOST_TAGS)
    parts, places, n = np.empty((n_most, 6), np.int32), np.full(_MOST_TAGS, -1), 0
    for arc in arcs:
        first, step = n, 1 if arc[0] > arc[1] else -1
        for row in range(arc[1] + step, arc[0], step):
            tag = min(int(tags[row]), _MOST_TAGS - 1)
            if places[tag] < first:
                for k in range(6):
                    parts[n, k] = arc[k]
                parts[n, 2], parts[n, 4], places[tag] = row, 0, n
                n += 1
            parts[places[tag], 4] = min(parts[places[tag], 4] + 1, 3)
    return parts[:n]
