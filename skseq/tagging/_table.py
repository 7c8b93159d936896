"""A table whose rows form sequences, as a `Corpus`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from skseq._jit import offsets_of
from skseq.corpus import NUMBER, TRUE, Corpus, Names, assemble, mark, merge_tokens
from skseq.tables import Table, is_missing, number_values


class Schema(NamedTuple):
    """How the training table was read, so that later ones get its features in any container."""

    sequence: int
    is_sparse: bool
    categories: dict[int, str]  # the feature key of each column of categories


class SequenceTable:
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
        if schema.is_sparse if schema else issparse(X):
            X = csr_array(check_array(X, accept_sparse="csr"))
            own = schema.sequence if schema else _position(sequence, list(range(X.shape[1])), False)
            self._rest = [j for j in range(X.shape[1]) if j != own]
            ids, self._sparse = X[:, [own]].toarray().ravel(), X[:, self._rest]
            self.schema = schema or Schema(own, True, {})
        else:
            self._table = table = Table(X)
            own = (
                schema.sequence
                if schema
                else _position(sequence, table.names, hasattr(X, "columns"))
            )
            ids = np.asarray(table.columns.pop(own))
            self.schema = schema or Schema(own, False, table.category_keys())

        if (missing := is_missing(ids)).any():
            raise ValueError(
                f"X, row {missing.argmax()}: the sequence column holds NaN, inf or None"
            )
        codes = number_values(ids, "X, the sequence column")[1]
        self.order, self.offsets = np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))

    def to_corpus(self) -> Corpus:
        """Give each row a bias, one feature for each category, and its numbers as a vector."""
        n_rows = len(self.order)
        entries = np.zeros(n_rows), np.empty(0), np.arange(n_rows + 1)
        bias = assemble(Names.pack([mark("bias", TRUE)]), *entries, self.offsets, {})
        if self.schema.is_sparse:
            matrix = self._sparse[self.order]
            matrix.check_format()
            names = Names.pack(mark(f"x{j}", NUMBER) for j in self._rest)
            rest = assemble(names, matrix.indices, matrix.data, matrix.indptr, self.offsets, {})
        else:
            rest = self._table.to_corpus(self.schema.categories, self.order, self.offsets)
        return merge_tokens([("", bias), ("", rest)])


def _position(sequence: Any, names: list[Any], by_name: bool) -> int:
    if by_name and sequence in names:
        return names.index(sequence)
    if isinstance(sequence, Integral) and -len(names) <= int(sequence) < len(names):
        return int(sequence) % len(names)
    raise ValueError(
        f"sequence={sequence!r} is not a column of X. An earlier step of a Pipeline must pass "
        "that column through; after one that gives an array, name it by its position"
    )
