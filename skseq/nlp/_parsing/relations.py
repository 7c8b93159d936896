"""Naming arcs. Each head's dependents are a sequence for a CRF (McDonald and others 2006)."""

from copy import copy
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus import Corpus, Labels, Trees, split
from skseq.features import Column, apply_templates
from skseq.nlp._parsing.templates import RELATIONS, expand, parts_of
from skseq.nlp._parsing.words import Lexicon
from skseq.tagging import CRF


class Families(NamedTuple):
    """The words that have one head as a sequence, and then each root as one of its own."""

    corpus: Corpus
    words: Array
    n_inner: int

    @classmethod
    def of(
        cls, parents: Array, offsets: Array, columns: dict[str, Column], lexicon: Lexicon
    ) -> "Families":
        """Describe each word by itself, its neighbours and its relatives."""
        n = len(parents)
        own, inner = np.arange(n), np.flatnonzero(parents >= 0)
        first, last = np.full(n, n), np.full(n, -1)
        np.minimum.at(first, parents[inner], inner)
        np.maximum.at(last, parents[inner], inner)
        relatives = {
            "": own,
            "head_": parents,
            "grand_": np.append(parents, -1)[parents],
            "first_": np.where(first < own, first, -1),
            "last_": np.where(last > own, last, -1),
            "before_": np.where(np.isin(own, offsets), -1, own - 1),
            "after_": np.where(np.isin(own + 1, offsets), -1, own + 1),
        }
        words = np.argsort(groups := np.where(parents < 0, n + own, parents), kind="stable")
        found = {
            prefix + name: Column([*strings, ""], np.append(codes, len(strings))[places[words]])
            for prefix, places in relatives.items()
            for name, (strings, codes) in columns.items()
        }
        steps = np.where(parents < 0, 0, np.clip(own - parents, -5, 5))[words]
        found["way"] = Column(["left", "root", "right"], np.sign(steps) + 1)
        found["steps"] = Column(list(map(str, range(-5, 6))), steps + 5)
        templates = list(map(parts_of, expand(RELATIONS, lexicon.further, lexicon.traits)))
        used = {name: found[name] for template in templates for name, _ in template}
        sizes = np.unique(groups, return_counts=True)[1]
        corpus = apply_templates(templates, used, offsets_of(sizes))
        return cls(corpus, words, len(sizes) - (n - len(inner)))

    def halves(self) -> tuple[slice, slice]:
        """Give the sequences of dependents, and those of roots."""
        return slice(self.n_inner), slice(self.n_inner, None)


class Labeller(NamedTuple):
    """One tagger for dependents and one for roots, so that neither gets the other's relations."""

    inner: CRF
    roots: CRF

    @classmethod
    def fit(cls, families: Families, trees: Trees, weights: Array, template: CRF) -> "Labeller":
        """Learn from the right trees, whose sentences have these `weights`."""
        offsets, codes = families.corpus.offsets, trees.relations.codes[families.words]
        y = split(codes.tolist(), offsets)
        weights = np.repeat(weights, np.diff(trees.offsets))[families.words[offsets[:-1]]]
        taggers = [
            CRF(**template.get_params()).fit(families.corpus[half], y[half], weights[half])
            for half in families.halves()
            if weights[half].any()
        ]
        return cls(taggers[0], taggers[-1])

    def predict(self, families: Families, n_jobs: int | None) -> Array:
        """Give the number of each word's relation."""
        codes = np.empty(len(families.words), np.int64)
        found = [
            Labels.encode(copy(tagger).set_params(n_jobs=n_jobs).predict(families.corpus[half]))
            for tagger, half in zip(self, families.halves(), strict=True)
        ]
        codes[families.words] = np.concatenate([own.classes[own.codes] for own in found])
        return codes
