"""A table whose rows form sequences, by a column that holds each row's sequence id."""

from collections.abc import Hashable
from numbers import Integral
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq.corpus import Corpus, TableColumn
from skseq.tables._table import Table
from skseq.tables._tokens import matrix_to_corpus, table_to_corpus


class SequenceFormat(NamedTuple):
    """How the training table was read, so that later ones get its features in any container.

    Attributes
    ----------
    sequence_column : int
        The position of the sequence ids, which are no feature.
    is_sparse : bool
        Whether each column is a feature of its own, rather than one value of a vector.
    categories : dict
        The feature key of each column of categories, by position.
    """

    sequence_column: int
    is_sparse: bool
    categories: dict[int, str]

    @classmethod
    def infer(cls, table: Table, sequence: Hashable) -> "SequenceFormat":
        """Find the sequence column by its name or position, and the columns of categories."""
        table.check_is_2d()
        position = _find_column(table, sequence)
        categories = {} if table.is_sparse else table.find_categories(skip=position)
        table.check_header()
        return cls(position, table.is_sparse, categories)

    def read(self, table: Table) -> tuple[Corpus, Array]:
        """Give the sequences in order of first appearance, and each token's row in the table."""
        position = self.sequence_column
        if not self.is_sparse:
            order, offsets = _group_rows(table.columns[position])
            return table_to_corpus(table, self.categories, order, offsets, skip=position), order
        matrix = table.to_sparse()
        order, offsets = _group_rows(TableColumn(position, matrix[:, [position]].toarray().ravel()))
        features = np.delete(np.arange(matrix.shape[1]), position)
        return matrix_to_corpus(matrix[:, features][order], offsets, features), order


def _find_column(table: Table, sequence: Hashable) -> int:
    if table.header is not None and sequence in table.header:
        return table.header.index(sequence)
    if isinstance(sequence, Integral) and -table.n_columns <= int(sequence) < table.n_columns:
        return int(sequence) % table.n_columns
    raise ValueError(
        f"sequence={sequence!r} is not a column of X. An earlier step of a Pipeline must pass "
        "that column through; after one that gives an array, name it by its position"
    )


def _group_rows(sequence_ids: TableColumn) -> tuple[Array, Array]:
    """Give the rows sequence by sequence, and where each sequence starts among those."""
    codes = sequence_ids.to_categories().codes
    if codes.min() < 0:
        raise ValueError(f"X, row {codes.argmin()}: the sequence column holds NaN, inf or None")
    return np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))
