"""A query's cliques, the features that they give documents, and the search for their weights."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.nlp._index import Index

TERM, PHRASE, WINDOW = range(3)

# The most terms in a clique, and the most terms of the query that it may reach over.
REACHES = {"none": (1, 1), "sequential": (2, 2), "full": (4, 6)}

# Counting documents discounts a term that repeats in a few (Hiemstra 2001).
BACKGROUNDS = ("documents", "tokens")

_WEIGHTS = np.array([0, 0.01, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16, 0.2, 0.3, 0.45, 0.7, 1])
_SMOOTHINGS = 2.0 ** np.arange(-3, 7)  # in mean lengths of a document
_ROUNDS = 3


class Form(NamedTuple):
    """Which cliques a query has, and whether their usual rates count tokens or documents."""

    dependence: str
    window: int
    background: str


class Setting(NamedTuple):
    """For each kind of clique, its weight and the strength of its Dirichlet prior."""

    weights: Array
    smoothing: Array


class Matches(NamedTuple):
    """For each kind of clique: the documents that have one, and its count over its usual rate.

    `repeats` says how often the query has that clique. `shares` are the numbers of cliques that
    occur at all, and `units` what each one weighs.
    """

    documents: list[Array]
    ratios: list[Array]
    repeats: list[Array]
    shares: Array
    units: Array

    @classmethod
    def of(cls, terms: Array, index: Index, form: Form) -> "Matches":
        """Look a query's cliques up."""
        cliques = Counter(
            (kind, *terms[places].tolist())
            for kind, places in _cliques(len(terms), *REACHES[form.dependence])
        )
        parts = [[[np.empty(0, dtype)] for _ in range(3)] for dtype in (np.int32, float, np.int32)]
        (n_cliques, shares), n_tokens = np.zeros((2, 3)), index.lengths.sum()
        for (kind, *own), n in cliques.items():
            found, counts = index.matches(own, (kind == WINDOW) * form.window * len(own))
            n_cliques[kind] += n
            if len(found):
                by_token = form.background == "tokens"
                usual = counts.sum() / n_tokens if by_token else len(found) / index.n_postings
                for part, values in zip(
                    parts, (found, counts / usual, np.full_like(found, n)), strict=True
                ):
                    part[kind].append(values)
                shares[kind] += n
        joined: list[list[Array]] = [list(map(np.concatenate, own)) for own in parts]
        return cls(joined[0], joined[1], joined[2], shares, 1 / np.maximum(n_cliques, 1))

    def feature(self, kind: int, mu: float, lengths: Array) -> Array:
        """Give the mean over cliques of log(P(clique | document) / P(clique | collection)).

        The first is (count + mu * the second) / (length + mu).
        """
        logs = np.log1p(self.ratios[kind] / mu) * self.repeats[kind]
        gains = np.bincount(self.documents[kind], logs, len(lengths))
        return (gains - self.shares[kind] * np.log1p(lengths / mu)) * self.units[kind]

    def scores(self, setting: Setting, lengths: Array) -> Array:
        """Score the documents. Those without any term of the query come last."""
        scores, is_match = np.zeros(len(lengths)), self.mask(len(lengths))
        for kind in np.flatnonzero(setting.weights).tolist():
            scores += setting.weights[kind] * self.feature(kind, setting.smoothing[kind], lengths)
        return np.where(is_match, scores, scores.min() - 1e-6)

    def mask(self, n_documents: int) -> Array:
        """Mark the documents that have a term of the query."""
        return np.bincount(self.documents[TERM], minlength=n_documents) > 0

    def among(self, chosen: Array, n_documents: int) -> "Matches":
        """Keep some documents, numbered in that order."""
        numbers = np.full(n_documents, -1)
        numbers[chosen] = np.arange(len(chosen))
        kept = [numbers[own] >= 0 for own in self.documents]
        return self._replace(
            documents=[numbers[own[mask]] for own, mask in zip(self.documents, kept, strict=True)],
            repeats=[own[mask] for own, mask in zip(self.repeats, kept, strict=True)],
            ratios=[own[mask] for own, mask in zip(self.ratios, kept, strict=True)],
        )


def _cliques(n_terms: int, size: int, reach: int) -> Iterator[tuple[int, list[int]]]:
    for first in range(n_terms):
        yield TERM, [first]
        for n in range(1, size):
            for rest in combinations(range(first + 1, min(first + reach, n_terms)), n):
                yield WINDOW, [first, *rest]
                if rest[-1] == first + n:
                    yield PHRASE, [first, *rest]


def usual_setting(index: Index, dependence: str) -> Setting:
    """Give weights that are near the best on many collections (Metzler and Croft 2005)."""
    weights = [1.0, 0, 0] if dependence == "none" else [0.85, 0.1, 0.05]
    return Setting(np.array(weights), np.full(3, 4 * index.lengths.mean()))


class Judged(NamedTuple):
    """One query's candidates, and the query's weight over its number of relevant documents."""

    matches: Matches
    lengths: Array
    is_relevant: Array
    weight: float


def climb(queries: list[Judged], start: Setting, mean_length: float) -> tuple[float, Setting]:
    """Raise mean average precision one parameter at a time; give its sum, and the setting."""
    shape = len(queries), max(len(query.lengths) for query in queries)
    is_real = np.arange(shape[1]) < np.array([[len(query.lengths)] for query in queries])
    is_relevant, weights = np.zeros(shape, bool), np.array([query.weight for query in queries])
    is_relevant[is_real] = np.concatenate([query.is_relevant for query in queries])
    tables: dict[tuple[int, float], Array] = {}

    def table(kind: int, mu: float) -> Array:
        if (kind, mu) not in tables:
            own = [query.matches.feature(kind, mu, query.lengths) for query in queries]
            tables[kind, mu] = np.concatenate(own)
        return tables[kind, mu]

    def quality(setting: Setting) -> float:
        scores = np.full(shape, -np.inf)
        scores[is_real] = sum(setting.weights[k] * table(k, setting.smoothing[k]) for k in range(3))
        hits = np.take_along_axis(is_relevant, np.argsort(-scores, axis=1, kind="stable"), axis=1)
        return float(
            weights @ (hits * hits.cumsum(axis=1) / np.arange(1, shape[1] + 1)).sum(axis=1)
        )

    best, top = start, quality(start)
    moves = [(1, [TERM], _SMOOTHINGS * mean_length)]
    if start.weights[1:].any():
        moves += [(0, [PHRASE], _WEIGHTS), (0, [WINDOW], _WEIGHTS)]
        moves += [(1, [PHRASE, WINDOW], _SMOOTHINGS * mean_length)]
    for _ in range(_ROUNDS):
        before = top
        for field, kinds, values in moves:
            for value in values:
                trial = Setting(*map(np.copy, best))
                trial[field][kinds] = value
                if (own := quality(trial)) > top + 1e-12:
                    best, top = trial, own
        if top == before:
            break
    return top, best._replace(weights=best.weights / best.weights.sum())
