"""Which weights a linear model has, and how to find them again in another model."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus import IS_FALSE, Corpus, Vocabulary, check_widths, find_features, refuse_nan
from skseq.linear._edges import Edges
from skseq.linear._survey import Sizes


class Pattern(NamedTuple):
    """The features' weights, in the order in which a vector holds them.

    First feature ``f`` has weights for the rising columns ``labels[indptr[f]:indptr[f + 1]]``.
    Then each key with dense vectors has a matrix, of values by the first so many columns.
    """

    vocabulary: Vocabulary
    indptr: Array
    labels: Array
    shapes: dict[str, tuple[int, int]]

    @property
    def size(self) -> int:
        """The number of weights."""
        return len(self.labels) + sum(width * n for width, n in self.shapes.values())

    @property
    def widths(self) -> dict[str, int]:
        """The length of each key's vectors."""
        return {key: width for key, (width, _) in self.shapes.items()}

    def dense_parts(self, vector: Array) -> dict[str, Array]:
        """View the matrices in a vector."""
        lows = len(self.labels) + offsets_of([width * n for width, n in self.shapes.values()])
        return {
            key: vector[low : low + width * n].reshape(width, n)
            for (key, (width, n)), low in zip(self.shapes.items(), lows, strict=False)
        }

    def rows(self) -> Array:
        """Give the feature of each sparse weight."""
        return np.repeat(np.arange(len(self.vocabulary)), np.diff(self.indptr))

    def check(self, corpus: Corpus) -> None:
        """Refuse missing values, and vectors of another length than in training."""
        refuse_nan(corpus)
        check_widths(corpus, self.widths)

    def features_of(self, corpus: Corpus) -> Array:
        """Give the feature for each of the corpus's names; negative where there is none."""
        return find_features(self.vocabulary, corpus)

    def share_known(self, corpus: Corpus, features: Array) -> float:
        """Give the share of the non-zero entries and vectors that have weights, from a sample."""
        stride = len(corpus.ids) // 5000 * 2 + 1
        sample = features[corpus.ids[::stride]]
        if len(corpus.values):
            sample = sample[corpus.values[::stride] != 0]
        known, total = stride * (sample >= 0).sum(), stride * (sample != IS_FALSE).sum()
        for key, (tokens, _) in corpus.vectors.items():
            known += len(tokens) * (key in self.shapes)
            total += len(tokens)
        return known / total if total and (len(self.vocabulary) or self.shapes) else 1.0

    def places_in(self, other: "Pattern", columns: Array) -> Array:
        """Find each weight in another pattern, where our column c is ``columns[c]``; else -1."""
        places = np.full(self.size, -1)
        if len(other.labels):
            rows, theirs = other.vocabulary.find(self.vocabulary.names), columns[self.labels]
            wanted = rows[self.rows()].astype(np.int64) << 16 | theirs  # negative if either is
            known = other.rows() << 16 | other.labels
            nearest = np.searchsorted(known, wanted) % len(known)
            places[: len(wanted)] = np.where(known[nearest] == wanted, nearest, -1)
        matrices = other.dense_parts(np.arange(other.size)) if other.shapes else {}
        for key, ours in self.dense_parts(places).items():
            if key in matrices and len(matrices[key]) == len(ours):
                theirs = columns[: ours.shape[1]]
                shared = np.flatnonzero((theirs >= 0) & (theirs < matrices[key].shape[1]))
                ours[:, shared] = matrices[key][:, theirs[shared]]
        return places


class Ledger(NamedTuple):
    """What training needs to go on later, even with other features and labels.

    Each of the `rows` has a number for every weight of the pattern and then of the edges. The
    first holds the weights themselves, and any others a learner's own notes.
    """

    classes: Array
    pattern: Pattern
    edges: Edges
    rows: Array
    sizes: Sizes | None = None
    unit: float | None = None  # the sample weight that the learner took for 1
    n_steps: int = 0

    def columns_for(self, classes: Array, edges: Edges) -> Array:
        """Give our column for each column of another model, or -1."""
        return _find(column_names(classes, edges), column_names(self.classes, self.edges))

    def steps_for(self, classes: Array, edges: Edges) -> Array:
        """Give our edge weight for each of another model's, or -1."""
        return _find(named(classes, edges.steps()), named(self.classes, self.edges.steps()))

    def rows_for(self, classes: Array, pattern: Pattern, edges: Edges, n_rows: int) -> Array:
        """Lay the rows out for another model, with zeros for whatever is new."""
        steps = self.steps_for(classes, edges)
        places = np.append(
            pattern.places_in(self.pattern, self.columns_for(classes, edges)),
            np.where(steps >= 0, steps + self.pattern.size, -1),
        )
        rows = np.zeros((n_rows, len(places)))
        for new, old in zip(rows, self.rows, strict=False):
            new[:] = np.append(old, 0)[places]
        return rows


def _find(wanted: list[tuple[Any, ...]], known: Collection[tuple[Any, ...]]) -> Array:
    index = {name: i for i, name in enumerate(known)}
    return np.array([index.get(name, -1) for name in wanted], np.int64)


def named(classes: Array, steps: Any, boundary: str | None = None) -> list[tuple[Any, ...]]:
    """Turn tuples of codes into tuples of labels."""
    labels = [*classes.tolist(), boundary]
    return [tuple(labels[i] for i in step) for step in steps]


def column_names(classes: Array, edges: Edges) -> list[tuple[Any, ...]]:
    """Name each column of the scores by its label, or its pair of labels."""
    return named(classes, [*np.arange(len(classes))[:, None], *edges.column_pairs])
