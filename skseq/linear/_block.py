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
from skseq.linear._index import WeightIndex

# So that the rows that tokens read, which are most of the memory, take 16 bits each.
_MAX_TABLE_ROWS = 1 << 16


class _Items(NamedTuple):
    """Item i ties buffer row ``rows[i]`` to weights from ``firsts[i]`` on, with ``values[i]``.

    The items ``runs[n]:runs[n + 1]`` have n weights each. Empty `values` stand for ones.
    """

    runs: Array
    rows: Array
    firsts: Array
    values: Array


class _TableReads(NamedTuple):
    """Token t adds the table's rows ``rows[ends[t]:ends[t + 1]]``, times `values` if any."""

    ends: Array
    rows: Array
    values: Array


class Block:
    """The scaled features of the tokens ``low:high``, as a sparse matrix X of tokens by features.

    With the weights W as a matrix of features by columns, `dot` gives the scores ``X @ W``, and
    `transpose_dot` takes a gradient in the scores to the one in W. ``features[i]`` is the feature
    for the corpus's name i.
    """

    def __init__(
        self,
        corpus: Corpus,
        features: Array,
        index: WeightIndex,
        low: int,
        high: int,
        dtype: np.dtype,
    ) -> None:
        self._pattern, self._dtype, self._n_tokens = index.pattern, dtype, high - low
        n_columns = index.structure.n_columns
        self._width = padded_width(n_columns, dtype)
        self._vectors = {
            key: DenseBlock(corpus.vectors[key], low, high, scales, dtype)
            for key, scales in index.scaler.vector_scales.items()
            if key in corpus.vectors
        }
        self._n_rows, (runs, rows, firsts, values), (ends, table_rows, table_values) = _arrange(
            corpus.token_offsets[low : high + 1],
            corpus.ids,
            corpus.values,
            features,
            index.scaler.sparse_scales,
            index.pattern.indptr,
            n_columns,
            padded_width(n_columns, np.float32) // 16,
        )
        self._items = _Items(runs, rows, firsts, _unless_all_ones(values, dtype))
        self._reads = _TableReads(ends, table_rows, _unless_all_ones(table_values, dtype))
        self._n_item_weights = int(np.diff(runs) @ np.arange(n_columns + 1))

    def dot(self, weights: Array) -> Array:
        """Give the scores in padded rows, from a vector of weights in the block's dtype."""
        buffer = aligned_empty(self._n_rows, self._width, self._dtype)
        _dot(*self._items, self._pattern.columns, weights, *self._reads, buffer)
        scores = buffer[: self._n_tokens]
        for key, vectors in self._vectors.items():
            vectors.add_dot(self._pattern.vector_matrices(weights)[key], scores)
        return scores

    def transpose_dot(self, rows: Array, squared: bool = False) -> Array:
        """Give ``X.T @ rows``, or that of X's squares, for `rows` shaped like the scores.

        The result covers only the weights that this block touches. Pass it to `scatter_add`.
        """
        items, reads = self._items, self._reads
        if squared:
            items = items._replace(values=items.values**2)
            reads = reads._replace(values=reads.values**2)
        table = aligned_empty(self._n_rows - self._n_tokens, self._width, self._dtype)
        sums = np.empty(self._n_item_weights, self._dtype)
        _transpose_dot(*items, self._pattern.columns, rows, *reads, table, sums)
        if not self._vectors:
            return sums
        matrices = [
            vectors.transpose_dot(rows, self._pattern.shapes[key][1], squared).ravel()
            for key, vectors in self._vectors.items()
        ]
        return np.concatenate([sums, *matrices], dtype=np.float64)

    def scatter_add(self, sums: Array, total: Array) -> None:
        """Add a result of `transpose_dot` to a vector that has a place for every weight."""
        start = self._n_item_weights
        item_sums = sums[:start].astype(self._dtype, copy=False)
        _scatter_add(self._items.runs, self._items.firsts, item_sums, total)
        for key in self._vectors:
            matrix = self._pattern.vector_matrices(total)[key]
            matrix += sums[start : start + matrix.size].reshape(matrix.shape)
            start += matrix.size


def _unless_all_ones(values: Array, dtype: np.dtype) -> Array:
    return values.astype(dtype) if (values != 1).any() else np.empty(0, dtype)


@kernel
def _arrange(
    token_offsets: Array,
    ids: Array,
    values: Array,
    features: Array,
    scales: Array,
    indptr: Array,
    n_columns: int,
    n_vectors: int,
) -> tuple[int, tuple[Array, ...], tuple[Array, ...]]:
    """Give the number of rows in the buffer, and the fields of `_Items` and of `_TableReads`."""
    n_tokens = len(token_offsets) - 1
    counts = np.zeros(len(scales), np.int32)  # a feature's count, and later ~(its table row)
    present = np.empty(token_offsets[-1] - token_offsets[0], np.int32)
    n_present = 0
    for k in range(token_offsets[0], token_offsets[-1]):
        f = features[ids[k]]
        if f >= 0 and (len(values) == 0 or values[k] != 0):
            present[n_present] = f
            n_present += counts[f] == 0
            counts[f] += 1

    # Choose the table's features, and count the items of each length for a counting sort.
    runs = np.zeros(n_columns + 3, np.int64)
    n_table = n_reads = 0
    for f in present[:n_present]:
        count, n = counts[f], np.int64(indptr[f + 1]) - np.int64(indptr[f])
        cost_of_cells = count * (n + 2)  # roughly, in cycles
        table_is_cheaper = cost_of_cells > count * n_vectors + n + 2 + 4 * n_vectors
        if table_is_cheaper and n_table < _MAX_TABLE_ROWS:
            counts[f], present[n_table] = ~n_table, f
            n_table, n_reads, count = n_table + 1, n_reads + count, 1
        runs[n + 2] += count
    for size in range(n_columns + 1):
        runs[size + 2] += runs[size + 1]

    # Write the table's items, and then each entry as a read of the table or an item of its own.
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
            value = values[k] * scales[f] if len(values) else 1.0
            if counts[f] < 0:
                table_rows[read], table_values[read] = ~counts[f], value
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
def _upcoming_weight(firsts: Array, i: int) -> np.int64:
    """Give the first weight of an item that is far enough ahead to hide a cache miss."""
    return np.int64(firsts[min(i + np.uint64(24), np.uint64(len(firsts) - 1))])


@kernel
def _dot(
    runs: Array,
    rows: Array,
    firsts: Array,
    values: Array,
    columns: Array,
    weights: Array,
    ends: Array,
    table_rows: Array,
    table_values: Array,
    buffer: Array,
) -> None:
    """Add each item's weights to its row of the buffer, then the table's rows to their tokens."""
    n_tokens, width, n_lanes = len(ends) - 1, buffer.shape[1], lanes(buffer)
    one = buffer.dtype.type(1)
    for row in range(len(buffer)):
        for j in range(0, width, n_lanes):
            store(buffer, row, j, 0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            value = values[i] if len(values) else one
            prefetch(weights, _upcoming_weight(firsts, i))
            prefetch(columns, _upcoming_weight(firsts, i))
            row, first = rows[i], np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                buffer[row, columns[w]] += value * weights[w]

    table = buffer[n_tokens:]
    for j in range(0, width, 3 * n_lanes):  # up to three vectors share one loop over the entries
        has_second, has_third = j + n_lanes < width, j + 2 * n_lanes < width
        for t in range(n_tokens):
            a, b, c = load(buffer, t, j), splat(buffer, 0), splat(buffer, 0)
            for k in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                value = table_values[k] if len(table_values) else one
                a = fma(load(table, table_rows[k], j), value, a)
                if has_second:
                    b = fma(load(table, table_rows[k], j + n_lanes), value, b)
                if has_third:
                    c = fma(load(table, table_rows[k], j + 2 * n_lanes), value, c)
            store(buffer, t, j, a)
            if has_second:
                store(buffer, t, j + n_lanes, b + load(buffer, t, j + n_lanes))
            if has_third:
                store(buffer, t, j + 2 * n_lanes, c + load(buffer, t, j + 2 * n_lanes))


@kernel
def _transpose_dot(
    runs: Array,
    rows: Array,
    firsts: Array,
    values: Array,
    columns: Array,
    token_rows: Array,
    ends: Array,
    table_rows: Array,
    table_values: Array,
    table: Array,
    sums: Array,
) -> None:
    """Transpose `_dot`: add the tokens' rows to the table, then read each item's cells."""
    n_tokens, width, n_lanes = len(token_rows), table.shape[1], lanes(table)
    one = table.dtype.type(1)
    for row in range(len(table)):
        for j in range(0, width, n_lanes):
            store(table, row, j, 0)
    for j in range(0, width, 3 * n_lanes):
        has_second, has_third = j + n_lanes < width, j + 2 * n_lanes < width
        for t in range(n_tokens):
            a = load(token_rows, t, j)
            b = load(token_rows, t, j + n_lanes) if has_second else a
            c = load(token_rows, t, j + 2 * n_lanes) if has_third else a
            for k in range(np.uint64(ends[t]), np.uint64(ends[t + 1])):
                row, value = table_rows[k], table_values[k] if len(table_values) else one
                store(table, row, j, fma(a, value, load(table, row, j)))
                if has_second:
                    store(table, row, j + n_lanes, fma(b, value, load(table, row, j + n_lanes)))
                if has_third:
                    store(
                        table,
                        row,
                        j + 2 * n_lanes,
                        fma(c, value, load(table, row, j + 2 * n_lanes)),
                    )

    position = np.uint64(0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            value = values[i] if len(values) else one
            row, first = rows[i], np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                cell = (
                    token_rows[row, columns[w]]
                    if row < n_tokens
                    else table[row - n_tokens, columns[w]]
                )
                sums[position] = value * cell
                position += np.uint64(1)


@kernel
def _scatter_add(runs: Array, firsts: Array, sums: Array, vector: Array) -> None:
    """Add the items' sums, in the order of `_transpose_dot`, to their weights' places."""
    position = np.uint64(0)
    for n in range(1, len(runs) - 1):
        for i in range(np.uint64(runs[n]), np.uint64(runs[n + 1])):
            prefetch(vector, _upcoming_weight(firsts, i))
            first = np.uint64(firsts[i])
            for w in range(first, first + np.uint64(n)):
                short_loop()
                vector[w] += sums[position]
                position += np.uint64(1)
