"""Values that are only equal or different: symbols and categories."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress, count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array


def is_null(value: object) -> bool:
    """Say whether a value is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, str | Real):
        return bool(value != value)
    return str(value) in ("None", "<NA>", "NaT")


class Symbols(NamedTuple):
    """Token t is ``symbols[codes[t]]``, or missing where its code is -1."""

    symbols: list[Any]
    codes: Array

    @classmethod
    def encode(cls, tokens: Iterable[object], n_tokens: int) -> "Symbols":
        """Number the distinct tokens. None and NaN are missing."""
        index: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(index.__getitem__, tokens), np.int32, n_tokens)
        if set(map(type, index)) <= {str, int}:
            return cls(list(index), codes)
        symbols = [symbol.item() if isinstance(symbol, np.generic) else symbol for symbol in index]
        is_present = np.array([not is_null(symbol) for symbol in symbols])
        numbers = np.where(is_present, np.cumsum(is_present) - 1, -1).astype(np.int32)
        return cls(list(compress(symbols, is_present)), numbers[codes])

    @classmethod
    def from_numbers(cls, numbers: Array) -> "Symbols":
        """Encode numbers, in sorted order. Whole floats become integers; NaN is missing."""
        if numbers.dtype.kind in "iu" and 0 <= numbers.min() <= numbers.max() < 4 * len(numbers):
            is_used = np.bincount(numbers.astype(np.intp, copy=False)) > 0
            codes = np.cumsum(is_used, dtype=np.int32) - 1
            return cls(np.flatnonzero(is_used).tolist(), codes[numbers])
        distinct = np.unique(numbers)
        distinct = distinct[~np.isnan(distinct)]
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(distinct, numbers))
        symbols = [int(x) if type(x) is float and x.is_integer() else x for x in distinct.tolist()]
        return cls(symbols, codes.astype(np.int32))


def category_text(value: object) -> str:
    """Name a category. 1.0 and True are "1", as a column turns to floats when a cell is missing."""
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(value)
