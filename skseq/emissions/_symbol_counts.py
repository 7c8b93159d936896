"""The sufficient statistics of categorical emissions: weighted counts of symbols."""

from typing import Self

import numpy as np

from skseq._jit import Array, as_input, kernel
from skseq.learn import pad_rows


class SymbolCounts:
    """Counts with a row for each symbol and a column for each component.

    A block holds few of a large vocabulary's symbols, so it keeps rows only for those, whose
    codes are `symbols`. In a sum of blocks `symbols` is None, and row i is that of code i.
    """

    def __init__(self, counts: Array, symbols: Array | None = None) -> None:
        self._counts, self._symbols = counts, symbols

    @classmethod
    def of(cls, codes: Array, weights: Array, n_symbols: int) -> "SymbolCounts":
        """Sum the rows of `weights` by their codes. A negative code is left out."""
        symbols, counts = _count_symbols(as_input(codes, np.int32), weights, n_symbols)
        return cls(counts, symbols)

    def __iadd__(self, other: "SymbolCounts") -> Self:
        symbols = np.arange(len(other._counts)) if other._symbols is None else other._symbols
        self._counts = self.dense(symbols.max(initial=-1) + 1)
        self._symbols = None
        _add_rows(symbols.astype(np.int64), other._counts, self._counts)
        return self

    def dense(self, n_symbols: int) -> Array:
        """Give the counts with a row for each code, and at least `n_symbols` rows."""
        if self._symbols is None:
            return pad_rows(self._counts, n_symbols)
        n_rows = max(n_symbols, self._symbols.max(initial=-1) + 1)
        counts = np.zeros((n_rows, self._counts.shape[1]))
        counts[self._symbols] = self._counts
        return counts


@kernel
def _count_symbols(codes: Array, weights: Array, n_symbols: int) -> tuple[Array, Array]:
    """List the symbols that occur, and sum the rows of `weights` for each."""
    row_of = np.full(n_symbols, -1, np.int32)
    symbols = np.empty(len(codes), np.int64)
    n_distinct = 0
    for code in codes:
        if code >= 0 and row_of[code] < 0:
            row_of[code] = n_distinct
            symbols[n_distinct] = code
            n_distinct += 1
    counts = np.zeros((n_distinct, weights.shape[1]))
    for t in range(np.uint64(len(codes))):
        if codes[t] >= 0:
            row = np.uint32(row_of[np.uint32(codes[t])])
            for k in range(np.uint64(weights.shape[1])):
                counts[row, k] += weights[t, k]
    return symbols[:n_distinct].copy(), counts


@kernel
def _add_rows(rows: Array, values: Array, total: Array) -> None:
    """Compute ``total[rows] += values``."""
    for i in range(np.uint64(len(rows))):
        row = np.uint64(rows[i])
        for k in range(np.uint64(values.shape[1])):
            total[row, k] += values[i, k]
