"""The arcs and pairs of arcs that some sentences may have, and inference over them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq.corpus import take_runs
from skseq.nlp._parsing.belief_propagation import propagate
from skseq.nlp._parsing.hashing import VARIANT, add_gradient, add_scores, hash_words
from skseq.nlp._parsing.lexicon import Sentences

# Belief propagation stops when a sweep changes no belief by this much.
TOLERANCE = 1e-3

# Between the ends of an arc, all tags but this many of the commonest count as one.
_MAX_TAGS = 64

# The lower edges of the bins of distance, for an arc and for the dependents of a pair.
_ARC_DISTANCES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 26])
_PAIR_DISTANCES = np.array([1, 2, 3, 6])

# The direction of an arc is 0 to the left, 1 to the right, or this.
_FROM_ROOT = 2


class Parts:
    """Candidate arcs and, if `templates` has those kinds too, sibling and grandparent pairs.

    Attributes
    ----------
    arcs : ndarray of shape (n_arcs, 2)
        The rows of the head and the dependent, sorted by dependent.
    pairs : ndarray of shape (n_pairs, 2)
        Indices into `arcs`, sorted by sentence. Scores and beliefs list the arcs, then the pairs.
    """

    def __init__(self, sentences: Sentences, arcs: Array | None, templates: list[Array]) -> None:
        self._starts = starts = sentences.starts
        roots = np.repeat(starts[:-1], np.diff(starts))
        if arcs is None:
            arcs = _all_arcs(starts, roots)
        heads, dependents = arcs.T
        directions = np.where(heads == roots[dependents], _FROM_ROOT, heads < dependents)
        distances = np.searchsorted(_ARC_DISTANCES, abs(heads - dependents), "right")
        indices = np.arange(len(arcs))
        arc_parts = _stack(heads, dependents, dependents, directions, distances, indices)
        tags = sentences.values[:, 0].copy()
        self._parts_by_kind = [arc_parts, _between_parts(arc_parts, tags)]

        pairs = np.empty((0, 2), np.int64)
        if len(templates) > len(self._parts_by_kind):
            inner = np.flatnonzero(directions != _FROM_ROOT)
            siblings = _sibling_pairs(arcs, inner, len(roots))
            grandparents = _grandparent_pairs(arcs, inner, len(roots))
            pairs = np.concatenate([siblings, grandparents])
            by_sentence = np.argsort(pairs[:, 1], kind="stable")
            pairs = pairs[by_sentence]
            indices = len(arcs) + np.argsort(by_sentence)
            self._parts_by_kind += [
                _pair_parts(arcs, directions, siblings, indices[: len(siblings)]),
                _pair_parts(arcs, directions, grandparents, indices[len(siblings) :]),
            ]

        self.arcs, self.pairs = arcs, pairs
        self._arc_offsets = np.searchsorted(dependents, starts)
        self._pair_offsets = np.searchsorted(pairs[:, 1], self._arc_offsets)
        self._hashes_by_kind = [
            hash_words(sentences.values, starts, as_input(table, np.int32), kind)
            for kind, table in enumerate(templates)
        ]

    def scores(self, weights: Array) -> Array:
        """Score the arcs and the pairs."""
        scores = np.zeros(len(self.arcs) + len(self.pairs))
        for hashes, parts in zip(self._hashes_by_kind, self._parts_by_kind, strict=True):
            add_scores(as_input(weights, np.float32), hashes, parts, scores)
        return scores

    def add_gradient(self, gradient: Array, residuals: Array) -> None:
        """Add the gradient of ``residuals @ scores`` with respect to the weights."""
        for hashes, parts in zip(self._hashes_by_kind, self._parts_by_kind, strict=True):
            add_gradient(gradient, hashes, parts, residuals)

    def infer(self, scores: Array, projective: bool, max_sweeps: int) -> tuple[Array, Array]:
        """Give each sentence's log Z, and the belief in each arc and pair."""
        log_z, beliefs = np.zeros(len(self._starts) - 1), np.empty(len(scores))
        n_arcs = len(self.arcs)
        for s, (low, high) in enumerate(pairwise(self._arc_offsets.tolist())):
            if low == high:
                continue
            first, last = self._pair_offsets[s : s + 2]
            pair_slice = slice(n_arcs + first, n_arcs + last)
            sentence_scores = np.append(scores[low:high], scores[pair_slice])
            sentence_beliefs = np.empty(len(sentence_scores))
            log_z[s] = propagate(
                self._starts[s + 1] - self._starts[s],
                self.arcs[low:high] - self._starts[s],
                self.pairs[first:last] - low,
                sentence_scores,
                projective,
                max_sweeps,
                TOLERANCE,
                sentence_beliefs,
            )
            beliefs[low:high] = sentence_beliefs[: high - low]
            beliefs[pair_slice] = sentence_beliefs[high - low :]
        return log_z, beliefs

    def arc_tables(self, values: Array, fill_value: float) -> Iterator[Array]:
        """Yield the values of each sentence's arcs by dependent and head, the root included."""
        for s, (low, high) in enumerate(pairwise(self._arc_offsets.tolist())):
            size = self._starts[s + 1] - self._starts[s]
            table = np.full((size, size), fill_value)
            heads, dependents = (self.arcs[low:high] - self._starts[s]).T
            table[dependents, heads] = values[low:high]
            yield table

    def in_tree(self, heads: Array) -> Array:
        """Mark the arcs and pairs of a tree, given the row of each row's head."""
        has_arc = heads[self.arcs[:, 1]] == self.arcs[:, 0]
        return np.append(has_arc, has_arc[self.pairs[:, 0]] & has_arc[self.pairs[:, 1]])

    def repeat_by_sentence(self, values: Array) -> Array:
        """Give each arc and pair its sentence's value."""
        n_arcs, n_pairs = np.diff(self._arc_offsets), np.diff(self._pair_offsets)
        return np.append(np.repeat(values, n_arcs), np.repeat(values, n_pairs))


def _stack(*columns: Array) -> Array:
    return np.stack(columns, axis=1, dtype=np.int32)


def _all_arcs(starts: Array, roots: Array) -> Array:
    words = np.flatnonzero(roots != np.arange(len(roots)))
    heads, offsets = take_runs(starts, np.searchsorted(starts, roots[words]))
    dependents = np.repeat(words, np.diff(offsets))
    return np.column_stack([heads, dependents])[heads != dependents]


def _sibling_pairs(arcs: Array, inner: Array, n_rows: int) -> Array:
    """Pair each of the arcs `inner` with every earlier one from the same head."""
    heads = arcs[:, 0]
    by_head = inner[np.argsort(heads[inner], kind="stable")]
    group_starts = offsets_of(np.bincount(heads[inner], minlength=n_rows))[heads[by_head]]
    n_earlier = np.arange(len(by_head)) - group_starts
    offsets = offsets_of(n_earlier)
    earlier = by_head[np.arange(offsets[-1]) + np.repeat(group_starts - offsets[:-1], n_earlier)]
    return np.column_stack([earlier, np.repeat(by_head, n_earlier)])


def _grandparent_pairs(arcs: Array, inner: Array, n_rows: int) -> Array:
    """Pair each of the arcs `inner` with every arc into its head, unless the two form a cycle."""
    heads, dependents = arcs.T
    upper, offsets = take_runs(offsets_of(np.bincount(dependents, minlength=n_rows)), heads[inner])
    lower = np.repeat(inner, np.diff(offsets))
    is_acyclic = heads[upper] != dependents[lower]
    return np.column_stack([upper[is_acyclic], lower[is_acyclic]])


def _pair_parts(arcs: Array, directions: Array, pairs: Array, score_indices: Array) -> Array:
    """Give each pair's part, whose words are the first arc's head and the two dependents."""
    heads, dependents = arcs.T
    first, second = pairs.T
    top, middle, last = heads[first], dependents[first], dependents[second]
    all_directions = 4 * directions[first] + 2 * directions[second] + (top < last)
    distances = np.searchsorted(_PAIR_DISTANCES, abs(middle - last), "right")
    return _stack(top, middle, last, all_directions, distances, score_indices)


@kernel
def _between_parts(arc_parts: Array, tags: Array) -> Array:
    """Give a part for each tag between an arc's ends. Its variant is the tag's count, up to 3."""
    max_parts = 0
    for arc in arc_parts:
        max_parts += min(abs(arc[0] - arc[1]) - 1, _MAX_TAGS)
    parts = np.empty((max_parts, 6), np.int32)
    latest_part = np.full(_MAX_TAGS, -1)  # of each tag
    n_parts = 0
    for arc in arc_parts:
        head, dependent = arc[0], arc[1]
        first_part = n_parts
        step = 1 if head > dependent else -1
        for row in range(dependent + step, head, step):
            tag = min(int(tags[row]), _MAX_TAGS - 1)
            if latest_part[tag] < first_part:
                for k in range(6):
                    parts[n_parts, k] = arc[k]
                parts[n_parts, 2] = row
                parts[n_parts, VARIANT] = 0
                latest_part[tag] = n_parts
                n_parts += 1
            parts[latest_part[tag], VARIANT] = min(parts[latest_part[tag], VARIANT] + 1, 3)
    return parts[:n_parts]
