"""A run of training tokens, arranged so that products with the weights are fast.

A feature that recurs in the block, with several labels, gets a padded row in a small table, and
each of its entries costs one vector addition. The rest, the long tail, touch single cells. One
buffer holds the tokens' rows and then the table, so filling the table and scoring the tail are
one loop over *items*: a row of the buffer, and a feature's run of weights. Items are sorted by
the length of that run, which makes the inner loop's end predictable.
"""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, aligned_empty, inline, kernel, padded_width
from skseq._jit.memory import prefetch
from skseq._jit.vector import fma, lanes, load, short_loop, splat, store
from skseq.corpus import Corpus
from skseq.linear._dense import DenseBlock
from skseq.linear._layout import Layout

# So that the rows that tokens read, which are most of the memory, take 16 bits each.
_MOST_ROWS = 1 << 16


class Sums(NamedTuple):
    """One block's share of a vector like the weights: item by item, and for each vector key."""

    sparse: Array
    dense: dict[str, Array]


class _Items(NamedTuple):
    """Item i ties buffer row ``rows[i]`` to weights from ``firsts[i]`` on, with ``values[i]``.

    The items ``runs[n]:runs[n + 1]`` have n weights each. Empty `values` stand for ones.
    """

    runs: Array
    rows: Array
    firsts: Array
    values: Array


class _Reads(NamedTuple):
    """Token t adds the table's rows ``rows[ends[t]:ends[t + 1]]``, times `values` if any."""

    ends: Array
    rows: Array
    values: Array


class Block:
    """The tokens ``low:high`` of a corpus, as a linear map from weights to padded scores."""

    def __init__(
        self, corpus: Corpus, features: Array, layout: Layout, low: int, high: int, dtype: np.dtype
    ) -> None:
        self._layout, self._dtype = layout, dtype
        self._vectors = {
            key: DenseBlock(corpus.vectors[key], low, high, shrink, dtype)
            for key, shrink in layout.dense_shrink.items()
            if key in corpus.vectors
        }
        self._n_tokens = high - low
        self._width = padded_width(layout.n_columns, dtype)
        n_vectors = padded_width(layout.n_columns, np.float32) // 16
        entries = (corpus.token_offsets[low : high + 1], corpus.ids, corpus.values)
        weights = (features, layout.shrink, layout.pattern.indptr)
        self._n_rows, items, reads = _arrange(*entries, *weights, layout.n_columns, n_vectors)

        def compact(values: Array) -> Array:
            return (values if (values != 1).any() else values[:0]).astype(dtype)

        self._items = _Items._make((*items[:-1], compact(items[-1])))
        self._reads = _Reads._make((*reads[:-1], compact(reads[-1])))
        self._n_sums = int(np.diff(self._items.runs) @ np.arange(layout.n_columns + 1))

    def scores(self, vector: Array) -> Array:
        """Give scores of shape (n_tokens, width), from a vector of weights in the block's dtype."""
        buffer = aligned_empty(self._n_rows, self._width, self._dtype)
        _spread(*self._items, self._layout.pattern.labels, vector, *self._reads, buffer)
        scores = buffer[: self._n_tokens]
        for key, vectors in self._vectors.items():
            vectors.add_scores(self._layout.pattern.dense_parts(vector)[key], scores)
        return scores

    def sums(self, rows: Array, squared: bool = False) -> Sums:
        """Multiply `rows`, shaped like the scores, by the transposed values or their squares."""
        items, reads = self._items, self._reads
        if squared:
            items, reads = (
                items._replace(values=items.values**2),
                reads._replace(values=reads.values**2),
            )
        table = aligned_empty(self._n_rows - self._n_tokens, self._width, self._dtype)
        sparse = np.empty(self._n_sums, self._dtype)
        _collect(*items, self._layout.pattern.labels, rows, *reads, table, sparse)
        dense = {
            key: vectors.sums(rows, self._layout.pattern.shapes[key][1], squared)
            for key, vectors in self._vectors.items()
        }
        return Sums(sparse, dense)

    def add(self, sums: Sums, vector: Array) -> None:
        """Add the result of `sums` to a vector like the weights."""
        _add(self._items.runs, self._items.firsts, sums.sparse, vector)
        for key, matrix in sums.dense.items():
            self._layout.pattern.dense_parts(vector)[key] += matrix


@kernel
def _arrange(
    token_offsets: Array,
    ids: Array,
    values: Array,
    features: Array,
    shrink: Array,
    indptr: Array,
    n_labels: int,
    n_vectors: int,
) -> tuple[int, tuple[Array, ...], tuple[Array, ...]]:
    """Give the number of rows in the buffer, and the fields of `_Items` and of `_Reads`."""
    n_tokens = len(token_offsets) - 1
    state = np.zeros(len(shrink), np.int32)  # a feature's count, and later ~(its table row)
    present = np.empty(token_offsets[-1] - token_offsets[0], np.int32)
    n_present = 0
    for k in range(token_offsets[0], token_offsets[-1]):
        f = features[ids[k]]
        if f >= 0 and (len(values) == 0 or values[k] != 0):
            present[n_present] = f
            n_present += state[f] == 0
            state[f] += 1

    runs = np.zeros(n_labels + 3, np.int64)
    n_table = n_reads = 0
    for f in present[:n_present]:
        count, n = state[f], np.int64(indptr[f + 1]) - np.int64(indptr[f])
        is_worth = count * (n + 2) > count * n_vectors + n + 2 + 4 * n_vectors  # rough cycles
        if is_worth and n_table < _MOST_ROWS:
            state[f], present[n_table] = ~n_table, f
            n_table, n_reads, count = n_table + 1, n_reads + count, 1
        runs[n + 2] += count
    for size in range(n_labels + 1):
        runs[size + 2] += runs[size + 1]

    rows, firsts = np.empty(runs[-1], np.uint32), np.empty(runs[-1], np.uint32)
    item_values, table_values = np.empty(runs[-1]), np.empty(n_reads)
    ends, table_rows = np.empty(n_tokens + 1, np.uint32), np.empty(n_reads, np.uint16)
    for row in range(n_table):
        f = present[row]
        n = np.int64(indptr[f + 1]) - np.int64(indptr[f])
        item, runs[n + 1] = runs[n + 1], runs[n + 1] + 1
        rows[item], firsts[item], item_values[item] = n_tokens + row, indptr[f], 1.0
    ends[0] = read = 0
    for t in range(n_tokens):
        for k in range(token_offsets[t], token_offsets[t + 1]):
            f = features[ids[k]]
            if f < 0 or (len(values) and values[k] == 0):
                continue
            value = values[k] * shrink[f] if len(values) else 1.0
            if state[f] < 0:
                table_rows[read], table_values[read] = ~state[f], value
                read += 1
            else:
                n = np.int64(indptr[f + 1]) - np.int64(indptr[f])
                item, runs[n + 1] = runs[n + 1], runs[n + 1] + 1
                rows[item], firsts[item], item_values[item] = t, indptr[f], value
        ends[t + 1] = read
    return (
        n_tokens + n_table,
        (runs[:-1], rows, firsts, item_values),
        (ends, table_rows, table_values),
    )


@inline
def _soon(firsts: Array, i: int) -> np.int64:
    """Give the first weight of an item that is as far ahead as a miss of the cache is long."""
    return np.int64(firsts[min(i + np.uint64(24), np.uint64(len(firsts) - 1))])


@kernel
def _spread(
    runs: Array,
    rows: Array,
    firsts: Array,
    values: Array,
    labels: Array,
    weights: Array,
    ends: Array,
    table_rows: Array,
    table_values: Array,
    buffer: Array,
) -> None:
    """Add each item's weights to its row of the buffer, then the table's rows to their tokens."""
    n_tokens, width, step = len(ends) - 1, buffer.shape[1], lanes(buffer)
    one = buffer.dtype.type(1)
    for row in range(len(buffer)):
        for j in range(0, width, step):
            store(buffer, row, j, 0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            value = values[i] if len(values) else one
            prefetch(weights, _soon(firsts, i))
            prefetch(labels, _soon(firsts, i))
            row, first = rows[i], np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                buffer[row, labels[w]] += value * weights[w]

    table = buffer[n_tokens:]
    for j in range(0, width, 3 * step):  # up to three vectors share one loop over the entries
        second, third = j + step < width, j + 2 * step < width
        for t in range(n_tokens):
            a, b, c = load(buffer, t, j), splat(buffer, 0), splat(buffer, 0)
            for k in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                value = table_values[k] if len(table_values) else one
                a = fma(load(table, table_rows[k], j), value, a)
                if second:
                    b = fma(load(table, table_rows[k], j + step), value, b)
                if third:
                    c = fma(load(table, table_rows[k], j + 2 * step), value, c)
            store(buffer, t, j, a)
            if second:
                store(buffer, t, j + step, b + load(buffer, t, j + step))
            if third:
                store(buffer, t, j + 2 * step, c + load(buffer, t, j + 2 * step))


@kernel
def _collect(
    runs: Array,
    rows: Array,
    firsts: Array,
    values: Array,
    labels: Array,
    tokens: Array,
    ends: Array,
    table_rows: Array,
    table_values: Array,
    table: Array,
    sums: Array,
) -> None:
    """Transpose `_spread`: add the tokens' rows to the table, then read each item's cells."""
    n_tokens, width, step = len(tokens), table.shape[1], lanes(table)
    one = table.dtype.type(1)
    for row in range(len(table)):
        for j in range(0, width, step):
            store(table, row, j, 0)
    for j in range(0, width, 3 * step):
        second, third = j + step < width, j + 2 * step < width
        for t in range(n_tokens):
            a = load(tokens, t, j)
            b = load(tokens, t, j + step) if second else a
            c = load(tokens, t, j + 2 * step) if third else a
            for k in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                row, value = table_rows[k], table_values[k] if len(table_values) else one
                store(table, row, j, fma(a, value, load(table, row, j)))
                if second:
                    store(table, row, j + step, fma(b, value, load(table, row, j + step)))
                if third:
                    store(table, row, j + 2 * step, fma(c, value, load(table, row, j + 2 * step)))

    at = np.uint64(0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            value = values[i] if len(values) else one
            row, first = rows[i], np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                cell = (
                    tokens[row, labels[w]] if row < n_tokens else table[row - n_tokens, labels[w]]
                )
                sums[at] = value * cell
                at += np.uint64(1)


@kernel
def _add(runs: Array, firsts: Array, sums: Array, vector: Array) -> None:
    at = np.uint64(0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            prefetch(vector, _soon(firsts, i))
            first = np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                vector[w] += sums[at]
                at += np.uint64(1)
