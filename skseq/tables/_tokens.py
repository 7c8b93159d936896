"""The rows of a table or a matrix as the tokens of a `Corpus`."""

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array, offsets_of
from skseq._typing import Matrix
from skseq.corpus import (
    ROW_KEY,
    STRING,
    Corpus,
    Names,
    Vectors,
    assemble,
    category_text,
    mark,
    merge_tokens,
)
from skseq.tables._table import Table


def table_to_corpus(
    table: Table,
    categories: dict[int, str],
    order: Array,
    offsets: Array,
    allow_nan: bool = False,
    features: list[int] | None = None,
) -> Corpus:
    """Give each row, in `order`, its numbers as one vector and a feature for each category.

    `categories` maps the positions of columns to feature keys. Only the columns `features` are
    read, if that is given.
    """
    positions = range(len(table.columns)) if features is None else features
    numeric = [j for j in positions if j not in categories]
    numbers = table.stack_numbers(numeric, allow_nan)[order] if numeric else None
    parts = [_vectors_to_corpus(numbers, offsets)]
    for j, key in categories.items():
        values, codes = table.columns[j].to_categories(order)
        names = Names.pack(mark(key, STRING, category_text(value)) for value in values)
        is_present = codes >= 0
        parts.append(
            assemble(names, codes[is_present], np.empty(0), offsets_of(is_present), offsets, {})
        )
    return merge_tokens([("", part) for part in parts])


def matrix_to_corpus(rows: Matrix, offsets: Array, columns: Array | None = None) -> Corpus:
    """Make each row of a checked matrix a token, and cut them into sequences at `offsets`.

    A dense row is one vector. A sparse row has the features ``x0``, ``x1``, ..., which are
    numbered by `columns` if that is given.
    """
    if not issparse(rows):
        return _vectors_to_corpus(rows, offsets)
    matrix = csr_array(rows)
    names = Names.for_columns(np.arange(rows.shape[1]) if columns is None else columns)
    return assemble(names, matrix.indices, matrix.data, matrix.indptr, offsets, {})


def _vectors_to_corpus(rows: Array | None, offsets: Array) -> Corpus:
    """Make tokens that have no sparse features, and each its row as a vector if there are any."""
    n_tokens = offsets[-1]
    return assemble(
        names=Names.pack([]),
        ids=np.empty(0),
        values=np.empty(0),
        token_offsets=np.zeros(n_tokens + 1),
        offsets=offsets,
        vectors={} if rows is None else {ROW_KEY: Vectors(np.arange(n_tokens), rows)},
    )
