"""An array or DataFrame whose columns hold numbers or categories, as a `Corpus`."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from skseq._jit import Array, offsets_of
from skseq.corpus import (
    ROW_KEY,
    STRING,
    Corpus,
    Names,
    Vectors,
    assemble,
    category_text,
    is_null,
    mark,
    merge_tokens,
)


class Table:
    """The columns of a table.

    Attributes
    ----------
    names : list
        The columns' names, or else their positions.
    columns : dict
        Each column by its position. One that is removed is no feature.
    """

    def __init__(self, X: Any) -> None:
        if hasattr(X, "columns"):
            self.names = list(X.columns)
            if len(set(self.names)) < len(self.names) or not len(X):
                raise ValueError("X must have rows, and no two columns of one name")
            self.columns = {j: X[name] for j, name in enumerate(self.names)}
        else:
            X = as_table(X)
            self.names, self.columns = list(range(X.shape[1])), dict(enumerate(X.T))
        self.n_rows = len(X)

    def category_keys(self, with_bools: bool = False) -> dict[int, str]:
        """Find the columns of strings or categories, and give each its feature key."""
        names = {j: self.names[j] for j in self.columns if self._holds_categories(j, with_bools)}
        return {j: name if isinstance(name, str) else f"x{j}" for j, name in names.items()}

    def to_corpus(
        self, categories: dict[int, str], order: Array, offsets: Array, allow_nan: bool = False
    ) -> Corpus:
        """Give each row, in `order`, a feature for each category and its numbers as a vector."""
        numeric, vectors = [j for j in self.columns if j not in categories], {}
        if numeric:
            rows = np.column_stack([self._numbers(j, allow_nan) for j in numeric])
            vectors[ROW_KEY] = Vectors(np.arange(len(order)), rows[order])
        nothing = Names.pack([]), np.empty(0), np.empty(0), np.zeros(len(order) + 1)
        parts = [self._categories(j, key, order, offsets) for j, key in categories.items()]
        parts.insert(0, assemble(*nothing, offsets, vectors))
        return merge_tokens([("", part) for part in parts])

    def _holds_categories(self, j: int, with_bools: bool) -> bool:
        column, place = self.columns[j], f"column {self.names[j]!r}"
        if str(column.dtype).lower().startswith(("categor", "enum", "str", *["bool"] * with_bools)):
            return True
        values = np.asarray(column)
        if values.dtype.kind == "U" and all(map(_reads_as_number, values)):
            raise TypeError(
                f"X, {place}: its numbers have become strings, as they do in an array beside "
                "strings. Use a DataFrame, or an array of dtype object"
            )
        if values.dtype.kind not in "OU":
            return False
        present = np.flatnonzero(~is_missing(values))
        kinds = (str, bool, np.bool_) if with_bools else str
        is_text = np.array([isinstance(value, kinds) for value in values[present]], bool)
        if is_text.any() and not is_text.all():
            row = present[is_text.argmin() if is_text.mean() > 0.5 else is_text.argmax()]
            raise TypeError(f"X, row {row}, {place}: {values[row]!r} mixes strings with numbers")
        return bool(is_text.any())

    def _numbers(self, j: int, allow_nan: bool) -> Array:
        place, values = f"column {self.names[j]!r}", np.asarray(self.columns[j])
        if values.dtype.kind in "mM":
            raise TypeError(f"X, {place}: dates and times must first be turned into numbers")
        if values.dtype.kind == "c":
            raise ValueError(f"X, {place}: Complex data not supported")
        if values.dtype == object:
            values = np.where([is_null(value) for value in values], np.nan, values)
        try:
            values = values if values.dtype == np.float32 else values.astype(np.float64)
        except (OverflowError, TypeError, ValueError) as error:
            raise TypeError(f"X, {place}: expected numbers, but {error}") from None
        if (bad := np.isinf(values) if allow_nan else ~np.isfinite(values)).any():
            raise ValueError(f"X, row {bad.argmax()}, {place}: expected a number, got NaN or inf")
        return values

    def _categories(self, j: int, key: str, order: Array, offsets: Array) -> Corpus:
        values = np.asarray(self.columns[j])[order]
        present = ~is_missing(values)
        distinct, ids = number_values(values[present], f"X, column {self.names[j]!r}")
        names = Names.pack(mark(key, STRING, category_text(value)) for value in distinct)
        return assemble(names, ids, np.empty(0), offsets_of(present), offsets, {})


def as_table(X: Any) -> Array:
    """Give rows as a 2-D array whose cells keep their types."""
    X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    return check_array(X.toarray() if issparse(X) else X, dtype=None, ensure_all_finite=False)


def matrix_to_corpus(rows: Array | csr_array, offsets: Array) -> Corpus:
    """Make each row of a checked matrix a token: a vector, or if sparse a feature a column."""
    n_rows, width = rows.shape
    if issparse(rows):
        matrix = csr_array(rows)
        names = Names.for_columns(np.arange(width))
        return assemble(names, matrix.indices, matrix.data, matrix.indptr, offsets, {})
    no_entries = Names.pack([]), np.empty(0), np.empty(0), np.zeros(n_rows + 1)
    return assemble(*no_entries, offsets, {ROW_KEY: Vectors(np.arange(n_rows), rows)})


def number_values(values: Array, place: str) -> tuple[list[Any], Array]:
    """List a column's values as they first occur, and give each cell's index into those."""
    index: dict[Any, int] = {}
    try:
        codes = np.array([index.setdefault(value, len(index)) for value in values.tolist()], int)
    except TypeError as error:
        raise TypeError(f"{place}: each cell must hold one string or number ({error})") from None
    return list(index), codes


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def is_missing(values: Array) -> Array:
    """Mark those, and infinity."""
    if values.dtype == object:
        is_infinite = [isinstance(value, float) and abs(value) == np.inf for value in values]
        return np.array(list(map(is_null, values)), bool) | np.array(is_infinite, bool)
    return ~np.isfinite(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)
