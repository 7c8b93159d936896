"""A table whose rows form sequences, as a `Corpus`."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from skseq._jit import Array, offsets_of
from skseq.corpus import NUMBER, STRING, TRUE, Corpus, Names, Vectors, assemble, mark, merge_tokens


class Table:
    """An array, sparse matrix or DataFrame, with the column that names each row's sequence.

    Attributes
    ----------
    order : ndarray of shape (n_rows,)
        The rows, sequence by sequence.
    offsets : ndarray of shape (n_sequences + 1,)
        Where each sequence starts in `order`.
    """

    def __init__(self, X: Any, sequence: Any) -> None:
        names = list(X.columns) if hasattr(X, "columns") else None
        self._sparse = None
        if names is None:
            X = np.array(X, dtype=object) if isinstance(X, list) else X
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        elif len(set(names)) < len(names) or not len(X):
            raise ValueError("X must have rows, and no two columns of one name")
        self._names = names or list(range(X.shape[1]))
        own = self._position(sequence, by_name=names is not None)
        rest = [j for j in range(len(self._names)) if j != own]
        if issparse(X):
            X = csr_array(X)
            ids, self._sparse, self._columns = X[:, [own]].toarray().ravel(), X[:, rest], {}
        else:
            self._columns = {j: X[:, j] if names is None else X[names[j]] for j in [own, *rest]}
            ids = np.asarray(self._columns.pop(own))
        self._rest = rest

        if (missing := _is_missing(ids)).any():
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

    def categorical(self) -> list[int]:
        """List the columns that hold anything but numbers, or have a categorical dtype."""

        def is_numeric(column: Any) -> bool:
            values = np.asarray(column)
            if str(column.dtype).lower().startswith("categor"):
                return False
            if values.dtype != object:
                return values.dtype.kind not in "US"
            return not any(isinstance(value, str) for value in values)

        return [j for j, column in self._columns.items() if not is_numeric(column)]

    def to_corpus(self, categorical: list[int]) -> Corpus:
        """Give each row a bias, one feature for each category, and its numbers as a vector."""
        n_rows = len(self.order)
        numeric = [j for j in self._columns if j not in categorical]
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
        parts = [assemble(*bias, self.offsets, vectors), *map(self._categories, categorical)]
        if self._sparse is not None:
            matrix = csr_array(
                check_array(self._sparse, accept_sparse=True, ensure_min_features=0)[self.order]
            )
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
        if j not in self._columns:
            raise TypeError(
                f"X is sparse, but column {self._names[j]!r} held categories in training"
            )
        values = np.asarray(self._columns[j])[self.order]
        present = ~_is_missing(values)
        index: dict[Any, int] = {}
        ids = np.array([index.setdefault(value, len(index)) for value in values[present].tolist()])
        key = self._names[j] if isinstance(self._names[j], str) else f"x{j}"
        # A categorical column of integers turns to floats when one is missing.
        texts = (str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in index)
        names = Names.pack(mark(key, STRING, text) for text in texts)
        return assemble(names, ids, np.empty(0), offsets_of(present), self.offsets, {})


def _is_missing(values: Array) -> Array:
    if values.dtype != object:
        return ~np.isfinite(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)
    return np.array(
        [
            not np.isfinite(float(v))
            if isinstance(v, Real)
            else v is None or (str(v) in ("<NA>", "NaT") and not isinstance(v, str))
            for v in values
        ],
        dtype=bool,
    )
