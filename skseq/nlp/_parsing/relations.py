"""Labelling arcs. Each head's dependents are a sequence for a CRF (McDonald and others 2006)."""

from copy import copy
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus import Corpus, Labels, Trees, split
from skseq.features import Column, apply_templates
from skseq.nlp._parsing.lexicon import Lexicon
from skseq.nlp._parsing.templates import RELATIONS, expand, parse_slot
from skseq.tagging import CRF

_MAX_DISTANCE = 5


class SiblingSequences(NamedTuple):
    """A sequence for the dependents of each word, and then one for each sentence's root word.

    Attributes
    ----------
    corpus : Corpus
    words : ndarray of shape (n_words,)
        The position in the sentences of each token of `corpus`.
    n_heads : int
        The number of sequences of dependents.
    """

    corpus: Corpus
    words: Array
    n_heads: int

    @classmethod
    def from_parents(
        cls, parents: Array, offsets: Array, columns: dict[str, Column], lexicon: Lexicon
    ) -> "SiblingSequences":
        """Give each word features of itself, its neighbours and its relatives in the tree."""
        n_words, is_root = len(parents), parents < 0
        positions = np.arange(n_words)
        groups = np.where(is_root, n_words + positions, parents)
        words = np.argsort(groups, kind="stable")

        attributes = {
            prefix + name: Column([*strings, ""], np.append(codes, len(strings))[relative[words]])
            for prefix, relative in _relatives(parents, offsets).items()
            for name, (strings, codes) in columns.items()
        }
        distances = np.clip(positions - parents, -_MAX_DISTANCE, _MAX_DISTANCE)
        distances = np.where(is_root, 0, distances)[words]
        distance_names = list(map(str, range(-_MAX_DISTANCE, _MAX_DISTANCE + 1)))
        attributes["way"] = Column(["left", "root", "right"], np.sign(distances) + 1)
        attributes["steps"] = Column(distance_names, distances + _MAX_DISTANCE)

        texts = expand(RELATIONS, lexicon.extra_names, lexicon.morphology_names)
        templates = list(map(parse_slot, texts))
        used = {name: attributes[name] for template in templates for name, _ in template}
        _, sizes = np.unique(groups, return_counts=True)
        corpus = apply_templates(templates, used, offsets_of(sizes))
        return cls(corpus, words, len(sizes) - int(is_root.sum()))

    def dependents_and_roots(self) -> tuple[slice, slice]:
        """Select the sequences of dependents, and those of root words."""
        return slice(self.n_heads), slice(self.n_heads, None)


def _relatives(parents: Array, offsets: Array) -> dict[str, Array]:
    """Give the position of each word's relatives, or -1, by their prefix in the templates."""
    n_words = len(parents)
    positions, dependents = np.arange(n_words), np.flatnonzero(parents >= 0)
    leftmost, rightmost = np.full(n_words, n_words), np.full(n_words, -1)
    np.minimum.at(leftmost, parents[dependents], dependents)
    np.maximum.at(rightmost, parents[dependents], dependents)
    return {
        "": positions,
        "head_": parents,
        "grand_": np.append(parents, -1)[parents],
        "first_": np.where(leftmost < positions, leftmost, -1),
        "last_": np.where(rightmost > positions, rightmost, -1),
        "before_": np.where(np.isin(positions, offsets), -1, positions - 1),
        "after_": np.where(np.isin(positions + 1, offsets), -1, positions + 1),
    }


class RelationLabeller(NamedTuple):
    """A tagger for dependents and one for root words, so neither gets the other's relations.

    Their labels are indices into the parser's `relations_`.
    """

    dependent_tagger: CRF
    root_tagger: CRF

    @classmethod
    def fit(
        cls, sequences: SiblingSequences, trees: Trees, sample_weight: Array, prototype: CRF
    ) -> "RelationLabeller":
        """Fit two clones of `prototype` to the gold trees, which have these weights."""
        corpus = sequences.corpus
        y = split(trees.relations.codes[sequences.words].tolist(), corpus.offsets)
        first_words = sequences.words[corpus.offsets[:-1]]
        weights = np.repeat(sample_weight, np.diff(trees.offsets))[first_words]
        taggers = [
            CRF(**prototype.get_params()).fit(corpus[part], y[part], weights[part])
            for part in sequences.dependents_and_roots()
            if weights[part].any()
        ]
        for tagger in taggers:
            tagger._schema = None  # these features are our own, and vary with the trees
        # If every sentence has one word, the roots' tagger serves for both.
        return cls(dependent_tagger=taggers[0], root_tagger=taggers[-1])

    def predict(self, sequences: SiblingSequences, n_jobs: int | None) -> Array:
        """Give the index of each word's relation."""
        dependents, roots = sequences.dependents_and_roots()
        predicted = []
        for tagger, part in ((self.dependent_tagger, dependents), (self.root_tagger, roots)):
            threaded = copy(tagger).set_params(n_jobs=n_jobs)
            labels = Labels.encode(threaded.predict(sequences.corpus[part]))
            predicted.append(labels.classes[labels.codes])
        relations = np.empty(len(sequences.words), np.int64)
        relations[sequences.words] = np.concatenate(predicted)
        return relations
