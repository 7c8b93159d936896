"""A log-linear model of unlabelled trees."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.nlp._parsing.parts import Parts
from skseq.nlp._parsing.trees import best_tree
from skseq.nlp._parsing.words import Sentences

# A word keeps only heads that are at least this share as probable as its best one.
LEAST_SHARE = 1e-4

# The most possible arcs in a piece, unless it is one sentence.
_PIECE_ARCS = 30_000


class Piece(NamedTuple):
    """Some sentences, with their candidate arcs if those are not all, and for training the rest."""

    sentences: Sentences
    arcs: Array | None = None
    heads: Array = np.empty(0, np.int64)
    weights: Array = np.empty(0)


class HeadModel(NamedTuple):
    """Templates for each kind of part, and their weights."""

    templates: list[Array]
    weights: Array
    projective: bool
    n_sweeps: int
    n_heads: int

    def beliefs(self, piece: Piece) -> tuple[Parts, Array]:
        """Give the parts, and the probability of each."""
        parts = Parts(piece.sentences, piece.arcs, self.templates)
        scores = parts.scores(self.weights)
        return parts, parts.infer(scores, self.projective, self.n_sweeps)[1]

    def trees(self, parts: Parts, beliefs: Array) -> Iterator[Array]:
        """Give each sentence the tree with the most right heads, in expectation."""
        for table in parts.tables(beliefs, -np.inf):
            yield best_tree(table, self.projective) if len(table) > 1 else np.empty(0, np.int64)

    def prune(self, piece: Piece) -> Piece:
        """Keep each word's likeliest heads, the best tree so that one is left, and the right."""
        parts, beliefs = self.beliefs(piece)
        words, starts = parts.arcs[:, 1], piece.sentences.starts
        order, firsts = np.lexsort((-beliefs, words)), np.searchsorted(words, words)
        is_kept = np.empty(len(words), bool)
        is_kept[order] = np.arange(len(words)) - firsts < self.n_heads
        is_kept &= beliefs >= LEAST_SHARE * beliefs[order][firsts]
        is_kept |= parts.counts(head_rows(np.concatenate(list(self.trees(parts, beliefs))), starts))
        if len(piece.heads):
            is_kept |= parts.counts(piece.heads)
        return piece._replace(arcs=parts.arcs[is_kept])


def head_rows(heads: Array, starts: Array) -> Array:
    """Give the row of each row's head, from the words' heads. A root's own is itself."""
    with_roots = np.insert(heads, starts[:-1] - np.arange(len(starts) - 1), 0)
    return with_roots + np.repeat(starts[:-1], np.diff(starts))


def cut_pieces(sizes: Array, least: int = 1) -> list[slice]:
    """Cut sentences of these sizes into runs with about as many possible arcs each."""
    costs = offsets_of(np.square(sizes))
    marks = np.linspace(0, costs[-1], max(least, 1 + costs[-1] // _PIECE_ARCS) + 1)
    return [slice(*run) for run in pairwise(np.unique(np.searchsorted(costs, marks)).tolist())]
