"""A log-linear model of unlabelled trees."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.nlp._parsing.lexicon import Sentences
from skseq.nlp._parsing.parts import Parts
from skseq.nlp._parsing.trees import best_tree

# Pruning drops the heads that are less probable than this fraction of the word's best head.
PRUNING_THRESHOLD = 1e-4

# The most possible arcs in a block, unless it is one sentence.
_BLOCK_ARCS = 30_000


class SentenceBlock(NamedTuple):
    """Sentences that one thread handles at once.

    Attributes
    ----------
    sentences : Sentences
    arcs : ndarray of shape (n_arcs, 2), or None
        The candidates that pruning left. None is all arcs.
    gold_heads : ndarray of shape (n_rows,)
        In training, the row of each row's head.
    sample_weight : ndarray of shape (n_sentences,)
        In training.
    """

    sentences: Sentences
    arcs: Array | None = None
    gold_heads: Array = np.empty(0, np.int64)
    sample_weight: Array = np.empty(0)


class InferenceOptions(NamedTuple):
    """The parameters of `DependencyParser` that prediction depends on."""

    projective: bool
    max_sweeps: int
    max_heads: int


class HeadModel(NamedTuple):
    """Feature templates for each kind of part, and one table of weights for them all."""

    templates: list[Array]
    weights: Array
    options: InferenceOptions

    def beliefs(self, block: SentenceBlock) -> tuple[Parts, Array]:
        """Give the parts, and the probability of each."""
        parts = Parts(block.sentences, block.arcs, self.templates)
        scores = parts.scores(self.weights)
        _, beliefs = parts.infer(scores, self.options.projective, self.options.max_sweeps)
        return parts, beliefs

    def decode(self, parts: Parts, beliefs: Array) -> Iterator[Array]:
        """Yield the heads of each sentence's minimum-Bayes-risk tree."""
        for table in parts.arc_tables(beliefs, -np.inf):
            has_words = len(table) > 1
            yield best_tree(table, self.options.projective) if has_words else np.empty(0, np.int64)

    def prune(self, block: SentenceBlock) -> SentenceBlock:
        """Keep each word's likeliest heads, any gold tree, and the best tree so that one exists."""
        parts, beliefs = self.beliefs(block)
        dependents = parts.arcs[:, 1]
        best_first = np.lexsort((-beliefs, dependents))
        first_arcs = np.searchsorted(dependents, dependents)
        is_kept = np.empty(len(dependents), bool)
        is_kept[best_first] = np.arange(len(dependents)) - first_arcs < self.options.max_heads
        is_kept &= beliefs >= PRUNING_THRESHOLD * beliefs[best_first][first_arcs]

        best_heads = np.concatenate(list(self.decode(parts, beliefs)))
        is_kept |= parts.in_tree(head_rows(best_heads, block.sentences.starts))
        if len(block.gold_heads):
            is_kept |= parts.in_tree(block.gold_heads)
        return block._replace(arcs=parts.arcs[is_kept])


def head_rows(heads: Array, starts: Array) -> Array:
    """Give the row of each row's head, from the words' heads. A root is its own head."""
    with_roots = np.insert(heads, starts[:-1] - np.arange(len(starts) - 1), 0)
    return with_roots + np.repeat(starts[:-1], np.diff(starts))


def block_slices(sizes: Array, min_blocks: int = 1) -> list[slice]:
    """Cut sentences of these sizes into blocks with about as many possible arcs each."""
    cumulative_arcs = offsets_of(np.square(sizes))
    n_blocks = max(min_blocks, 1 + cumulative_arcs[-1] // _BLOCK_ARCS)
    cuts = np.searchsorted(cumulative_arcs, np.linspace(0, cumulative_arcs[-1], n_blocks + 1))
    return [slice(first, last) for first, last in pairwise(np.unique(cuts).tolist())]
