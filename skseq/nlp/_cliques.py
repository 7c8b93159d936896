"""A query's cliques, and the features and scores that they give documents."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.nlp._index import Index

# The kinds of clique: one term, an exact phrase, and terms in an unordered window.
TERM, PHRASE, WINDOW = KINDS = range(3)

# For each kind of dependence, the most terms in a clique and the most query terms that it may span.
CLIQUE_LIMITS = {"none": (1, 1), "sequential": (2, 2), "full": (4, 6)}

# What the collection model counts. Document frequencies discount a term that repeats in a few
# documents (Hiemstra 2001).
BACKGROUNDS = ("documents", "tokens")


class CliqueOptions(NamedTuple):
    """Which cliques a query has, and what the collection model counts."""

    dependence: str
    window: int
    background: str


class RankingParameters(NamedTuple):
    """For each kind of clique, its weight and the strength of its Dirichlet prior."""

    weights: Array
    smoothing: Array

    @classmethod
    def default(cls, index: Index, dependence: str) -> "RankingParameters":
        """Give values that are near the best on many collections (Metzler and Croft 2005)."""
        weights = [1.0, 0, 0] if dependence == "none" else [0.85, 0.1, 0.05]
        return cls(np.array(weights), np.full(len(KINDS), 4 * index.lengths.mean()))


class CliquePostings(NamedTuple):
    """The occurrences of a query's cliques of one kind, with an entry for each clique and document.

    Attributes
    ----------
    documents : ndarray of shape (n_entries,)
    ratios : ndarray of shape (n_entries,)
        The clique's count in the document, over its probability in the collection.
    query_counts : ndarray of shape (n_entries,)
        How often the query has the clique.
    n_cliques, n_occurring : int
        The query's cliques of this kind, and those of them that some document has.
    """

    documents: Array
    ratios: Array
    query_counts: Array
    n_cliques: int
    n_occurring: int

    @classmethod
    def look_up(
        cls, cliques: Counter[tuple[int, ...]], index: Index, window: int, background: str
    ) -> "CliquePostings":
        """Find cliques, given as terms. `window` is the width for each term, or 0 for phrases."""
        documents = [np.empty(0, np.int32)]
        ratios = [np.empty(0)]
        query_counts = [np.empty(0, np.int32)]
        n_occurring = 0
        for terms, query_count in cliques.items():
            matching, counts = index.matches(terms, window * len(terms))
            if not len(matching):
                continue
            if background == "tokens":
                probability = counts.sum() / index.n_tokens
            else:
                probability = len(matching) / index.n_postings
            documents.append(matching)
            ratios.append(counts / probability)
            query_counts.append(np.full_like(matching, query_count))
            n_occurring += query_count
        return cls(
            np.concatenate(documents),
            np.concatenate(ratios),
            np.concatenate(query_counts),
            cliques.total(),
            n_occurring,
        )

    def feature(self, mu: float, lengths: Array) -> Array:
        """Give each document the mean of log(P(clique | document) / P(clique | collection)).

        P(clique | document) = (count + mu * P(clique | collection)) / (length + mu)
        """
        log_ratios = np.log1p(self.ratios / mu) * self.query_counts
        sums = np.bincount(self.documents, log_ratios, len(lengths))
        return (sums - self.n_occurring * np.log1p(lengths / mu)) * (1 / max(self.n_cliques, 1))

    def renumber(self, new_indices: Array) -> "CliquePostings":
        """Give the documents new indices, and drop those whose new index is -1."""
        documents = new_indices[self.documents]
        is_kept = documents >= 0
        return self._replace(
            documents=documents[is_kept],
            ratios=self.ratios[is_kept],
            query_counts=self.query_counts[is_kept],
        )


class QueryMatches(NamedTuple):
    """One query's postings for each kind of clique, in documents that have these lengths."""

    postings: list[CliquePostings]
    lengths: Array

    @classmethod
    def look_up(cls, terms: Array, index: Index, options: CliqueOptions) -> "QueryMatches":
        """Find the cliques of a query that has these terms."""
        cliques: list[Counter[tuple[int, ...]]] = [Counter() for _ in KINDS]
        for kind, positions in _cliques(len(terms), *CLIQUE_LIMITS[options.dependence]):
            cliques[kind][tuple(terms[positions].tolist())] += 1
        postings = []
        for kind in KINDS:
            window = options.window if kind == WINDOW else 0
            postings.append(
                CliquePostings.look_up(cliques[kind], index, window, options.background)
            )
        return cls(postings, index.lengths)

    def feature(self, kind: int, mu: float) -> Array:
        """Give each document's feature for one kind of clique, with the smoothing `mu`."""
        return self.postings[kind].feature(mu, self.lengths)

    def scores(self, parameters: RankingParameters) -> Array:
        """Score the documents. Those without any term of the query come last."""
        scores = np.zeros(len(self.lengths))
        for kind in np.flatnonzero(parameters.weights).tolist():
            scores += parameters.weights[kind] * self.feature(kind, parameters.smoothing[kind])
        return np.where(self.has_term(), scores, scores.min() - 1e-6)

    def has_term(self) -> Array:
        """Mark the documents that have a term of the query."""
        return np.bincount(self.postings[TERM].documents, minlength=len(self.lengths)) > 0

    def take(self, documents: Array) -> "QueryMatches":
        """Keep some documents, numbered in that order."""
        new_indices = np.full(len(self.lengths), -1)
        new_indices[documents] = np.arange(len(documents))
        postings = [of_kind.renumber(new_indices) for of_kind in self.postings]
        return QueryMatches(postings, self.lengths[documents])


def _cliques(n_terms: int, max_size: int, max_span: int) -> Iterator[tuple[int, list[int]]]:
    """Yield each clique's kind, and the positions of its terms in the query."""
    for first in range(n_terms):
        yield TERM, [first]
        following = range(first + 1, min(first + max_span, n_terms))
        for n_others in range(1, max_size):
            for others in combinations(following, n_others):
                yield WINDOW, [first, *others]
                if others[-1] == first + n_others:
                    yield PHRASE, [first, *others]


def top_k(scores: Array, k: int | None) -> Array:
    """Give the first k documents of a stable ranking, or all of them."""
    threshold = np.partition(scores, -k)[-k] if k and k < len(scores) else -np.inf
    candidates = np.flatnonzero(scores >= threshold)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
