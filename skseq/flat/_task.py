"""Rows as sequences of one token, so that the taggers' learners serve for classifiers."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from skseq._jit import Array
from skseq.corpus import NUMBER, ROW_KEY, Candidates, Corpus, Names, Vectors, assemble
from skseq.learn import Workers
from skseq.linear import Edges, Examples, Layout, Ledger, Task

MAX_CLASSES = 5_000


class RowTask:
    """The task of giving every column a weight for every class. The edges hold the intercepts.

    A *table* has those weights in shape (n_features + 1, n_classes), with the intercepts last.

    Attributes
    ----------
    task : Task
    """

    def __init__(
        self,
        rows: Any,
        codes: Array,
        weights: Array,
        edges: Edges,
        workers: Workers,
        earlier: Ledger | None = None,
    ) -> None:
        if not weights.all():
            rows, codes, weights = rows[weights > 0], codes[weights > 0], weights[weights > 0]
        corpus, n_classes = _as_corpus(rows), edges.n_labels
        y = Candidates(np.arange(n_classes), codes.astype(np.int32), corpus.offsets, corpus.offsets)
        layout = Layout(corpus, y, edges, all_pairs=True, min_count=1, earlier=earlier)
        self.task = Task(Examples(corpus, y, weights), layout, edges, np.zeros(n_classes), workers)
        # Each run of n_classes weights belongs to one row of a table.
        self._places = np.arange(rows.shape[1])
        if issparse(rows):
            features = layout.features_of(corpus)
            self._places = np.empty(len(layout.pattern.vocabulary), np.int64)
            self._places[features[features >= 0]] = np.flatnonzero(features >= 0)
            if earlier:
                digits = layout.pattern.vocabulary.names.data[: 5 * len(self._places)]
                self._places = digits.reshape(-1, 5) @ _PLACE_VALUES
        self._shape = rows.shape[1] + 1, n_classes
        self._places = np.append(self._places, np.full(min(edges.size, 1), rows.shape[1]))

    def table(self, vector: Array) -> Array:
        """Lay a learner's weights out as a table."""
        table = np.zeros(self._shape)
        table[self._places] = vector.reshape(-1, self._shape[1])
        return table

    def vector(self, table: Array) -> Array:
        """Do the reverse."""
        return table[self._places].ravel()


def any_class(n_classes: int) -> Array:
    """Give the steps of a chain of one token: from the boundary to any class, and back."""
    if n_classes > MAX_CLASSES:
        raise ValueError(f"y has {n_classes:,} classes; the limit is {MAX_CLASSES:,}")
    allowed = np.zeros((n_classes + 1,) * 2, bool)
    allowed[-1, :-1] = allowed[:-1, -1] = True
    return allowed


_PLACE_VALUES = 128 ** np.arange(5)


def _as_corpus(rows: Any) -> Corpus:
    n_rows, width = rows.shape
    offsets = np.arange(n_rows + 1)
    if not issparse(rows):
        nothing = Names.pack([]), np.empty(0), np.empty(0), 0 * offsets
        return assemble(*nothing, offsets, {ROW_KEY: Vectors(offsets[:-1], rows)})
    # A column is named by its number, in five digits of seven bits.
    data = np.full((width + 2, 6), NUMBER, np.uint8)
    data[:width, :5] = np.arange(width)[:, None] // _PLACE_VALUES % 128
    names = Names(data.ravel(), np.arange(width + 1) * 6)
    return assemble(names, rows.indices, rows.data, rows.indptr, offsets, {})
