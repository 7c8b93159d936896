"""A table whose rows form sequences, as a `Corpus`."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from skseq._jit import Array, offsets_of
from skseq.corpus import NUMBER, STRING, TRUE, Corpus, Names, Vectors, assemble, mark, merge_tokens


class Schema(NamedTuple):
    """How the training table was read, so that later ones get its features in any container."""

    sequence: int
    is_sparse: bool
    categories: dict[int, str]  # the feature key of each column of categories


class Table:
    """An array, sparse matrix or DataFrame, with the column that names each row's sequence.

    Attributes
    ----------
    order : ndarray of shape (n_rows,)
        The rows, sequence by sequence.
    offsets : ndarray of shape (n_sequences + 1,)
        Where each sequence starts in `order`.
    schema : Schema
        The one given, or else this table's own.
    """

    def __init__(self, X: Any, sequence: Any, schema: Schema | None = None) -> None:
        names = list(X.columns) if hasattr(X, "columns") else None
        is_sparse = schema.is_sparse if schema else issparse(X)
        if is_sparse:
            X = csr_array(check_array(X, accept_sparse="csr"))
        elif names is None:
            X = np.array(X, dtype=object) if isinstance(X, list) else X
            X = check_array(X.toarray() if issparse(X) else X, dtype=None, ensure_all_finite=False)
        elif len(set(names)) < len(names) or not len(X):
            raise ValueError("X must have rows, and no two columns of one name")
        self._names = names or list(range(X.shape[1]))
        own = schema.sequence if schema else self._position(sequence, by_name=names is not None)
        self._rest = [j for j in range(len(self._names)) if j != own]
        if is_sparse:
            ids, self._sparse, self._columns = X[:, [own]].toarray().ravel(), X[:, self._rest], {}
        else:
            self._columns = {
                j: X[:, j] if names is None else X[names[j]] for j in [own, *self._rest]
            }
            ids = np.asarray(self._columns.pop(own))
        self.schema = schema or Schema(own, is_sparse, self._category_keys())

        if (missing := is_missing(ids)).any():
            raise ValueError(
                f"X, row {missing.argmax()}: the sequence column holds NaN, inf or None"
            )
        index: dict[Any, int] = {}
        codes = np.array([index.setdefault(name, len(index)) for name in ids.tolist()])
        self.order, self.offsets = np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))

    def _position(self, sequence: Any, by_name: bool) -> int:
        if by_name and sequence in self._names:
            return self._names.index(sequence)
        if isinstance(sequence, Integral) and -len(self._names) <= int(sequence) < len(self._names):
            return int(sequence) % len(self._names)
        raise ValueError(
            f"sequence={sequence!r} is not a column of X. An earlier step of a Pipeline must pass "
            "that column through; after one that gives an array, name it by its position"
        )

    def _category_keys(self) -> dict[int, str]:
        names = {j: self._names[j] for j in self._columns if self._holds_categories(j)}
        return {j: name if isinstance(name, str) else f"x{j}" for j, name in names.items()}

    def _holds_categories(self, j: int) -> bool:
        column, place = self._columns[j], f"column {self._names[j]!r}"
        if str(column.dtype).lower().startswith(("categor", "enum", "str")):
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
        is_text = np.array([isinstance(value, str) for value in values[present]], bool)
        if is_text.any() and not is_text.all():
            row = present[is_text.argmin() if is_text.mean() > 0.5 else is_text.argmax()]
            raise TypeError(f"X, row {row}, {place}: {values[row]!r} mixes strings with numbers")
        return bool(is_text.all())

    def to_corpus(self) -> Corpus:
        """Give each row a bias, one feature for each category, and its numbers as a vector."""
        n_rows = len(self.order)
        numeric = [j for j in self._columns if j not in self.schema.categories]
        vectors = {}
        if numeric:
            rows = np.column_stack([self._numbers(j) for j in numeric])
            vectors["x"] = Vectors(np.arange(n_rows), rows[self.order])
        bias = (
            Names.pack([mark("bias", TRUE)]),
            np.zeros(n_rows),
            np.empty(0),
            np.arange(n_rows + 1),
        )
        parts = [
            assemble(*bias, self.offsets, vectors),
            *map(self._categories, self.schema.categories),
        ]
        if self.schema.is_sparse:
            matrix = self._sparse[self.order]
            matrix.check_format()
            names = Names.pack(mark(f"x{j}", NUMBER) for j in self._rest)
            parts.append(
                assemble(names, matrix.indices, matrix.data, matrix.indptr, self.offsets, {})
            )
        return merge_tokens([("", part) for part in parts]) if len(parts) > 1 else parts[0]

    def _numbers(self, j: int) -> Array:
        place, values = f"column {self._names[j]!r}", np.asarray(self._columns[j])
        if values.dtype.kind in "mM":
            raise TypeError(f"X, {place}: dates and times must first be turned into numbers")
        try:
            values = values if values.dtype == np.float32 else values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"X, {place}: expected numbers, but {error}") from None
        if not (finite := np.isfinite(values)).all():
            raise ValueError(
                f"X, row {finite.argmin()}, {place}: expected a number, got NaN or inf"
            )
        return values

    def _categories(self, j: int) -> Corpus:
        values = np.asarray(self._columns[j])[self.order]
        present = ~is_missing(values)
        index: dict[Any, int] = {}
        ids = np.array([index.setdefault(value, len(index)) for value in values[present].tolist()])
        # A categorical column of integers turns to floats when one is missing.
        texts = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in index)
        names = Names.pack(mark(self.schema.categories[j], STRING, text) for text in texts)
        return assemble(names, ids, np.empty(0), offsets_of(present), self.offsets, {})


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def is_missing(values: Array) -> Array:
    """Mark None, NaN, infinity, and pandas' NA and NaT."""

    def is_absent(value: Any) -> bool:
        if isinstance(value, Real):
            return not np.isfinite(float(value))
        return not isinstance(value, str) and str(value) in ("None", "<NA>", "NaT")

    if values.dtype == object:
        return np.array(list(map(is_absent, values)), dtype=bool)
    return ~np.isfinite(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)
