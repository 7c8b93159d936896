"""Passes over a training corpus that find its features, and the columns that each occurs with."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, kernel
from skseq.corpus import Corpus
from skseq.learn import extended


class Sizes(NamedTuple):
    """How large the values are, in all the data so far.

    Each table has a row for each feature, or value of a vector: its largest size, the sum of the
    logarithms of its sizes above 1, and how often it is not zero. `squares` sums the squares of
    all values, counting each as at most 1.
    """

    tables: dict[str | None, Array]  # None is the key of the sparse features
    squares: float
    n_tokens: int

    @classmethod
    def of(cls, corpus: Corpus, features: Array, sparse: Array) -> "Sizes":
        """Complete the sparse features' table, from samples of the corpus."""
        tables: dict[str | None, Array] = {None: sparse}
        squares, stride = sparse[:, 2].sum(), len(corpus.values) // 50_000 * 2 + 1
        if len(corpus.values):
            sample = corpus.values[::stride][features[corpus.ids[::stride]] >= 0]
            squares = stride * np.square(np.clip(sample, -1, 1)).sum()
        for key, (_, rows) in corpus.vectors.items():
            sample = np.abs(rows[:: len(rows) // 2000 + 1], dtype=np.float64)
            sums = np.log2(np.maximum(sample, 1)).sum(axis=0), (sample > 0).sum(axis=0)
            tables[key] = np.column_stack([np.maximum(rows.max(axis=0), -rows.min(axis=0)), *sums])
            squares += len(rows) * np.square(np.minimum(sample, 1)).sum(axis=1).mean()
        return cls(tables, float(squares), corpus.n_tokens)

    def after(self, earlier: "Sizes") -> "Sizes":
        """Include a stream's earlier data, whose features have the same numbers."""
        tables = dict(earlier.tables)
        for key, new in self.tables.items():
            old = extended(tables.get(key, new[:0]), len(new))
            tables[key] = np.column_stack([np.maximum(old, new)[:, 0], (old + new)[:, 1:]])
        return Sizes(tables, self.squares + earlier.squares, self.n_tokens + earlier.n_tokens)


@kernel
def survey(ids: Array, values: Array, n_names: int) -> tuple[Array, Array, Array, Array]:
    """List the names with a non-zero value as they first occur, with counts, peaks and log sums."""
    used = np.empty(n_names, np.int32)
    counts = np.zeros(n_names, np.int64)
    peaks, logs = np.zeros(n_names), np.zeros(n_names)
    n_used = 0
    for k in range(len(ids)):
        if len(values):
            if values[k] == 0:
                continue
            if abs(values[k]) > 1:
                peaks[ids[k]] = max(peaks[ids[k]], abs(values[k]))
                logs[ids[k]] += np.log2(abs(values[k]))
        if counts[ids[k]] == 0:
            used[n_used] = ids[k]
            n_used += 1
        counts[ids[k]] += 1
    return used[:n_used], counts, peaks, logs


@kernel
def seen_pairs(
    token_offsets: Array,
    ids: Array,
    values: Array,
    features: Array,
    tokens: Array,
    columns: Array,
    reach: Array,
) -> tuple[Array, Array]:
    """List each feature's columns below its `reach`. As `columns` rise, a new one is a new pair."""
    n_features, most = len(reach), 0
    for t in tokens:
        most += token_offsets[t + 1] - token_offsets[t]
    latest = np.full(n_features, -1, np.int32)
    found = np.empty((most, 2), np.int32)  # mostly never touched
    indptr = np.zeros(n_features + 2, np.int64)
    n_found = 0
    for i in range(len(tokens)):
        t, column = tokens[i], columns[i]
        for k in range(token_offsets[t], token_offsets[t + 1]):
            f = features[ids[k]]
            if f < 0 or latest[f] == column or column >= reach[f]:
                continue
            if len(values) == 0 or values[k] != 0:
                latest[f] = found[n_found, 1] = column
                found[n_found, 0] = f
                indptr[f + 2] += 1
                n_found += 1
    for f in range(n_features):
        indptr[f + 2] += indptr[f + 1]
    labels = np.empty(n_found, np.uint16)
    for i in range(n_found):
        labels[indptr[found[i, 0] + 1]] = found[i, 1]
        indptr[found[i, 0] + 1] += 1
    return indptr[:-1], labels
