"""The rows of a DataFrame as tokens, read a column at a time."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from skseq._jit import Array, offsets_of
from skseq._validation import describe
from skseq.corpus._column import TableColumn
from skseq.corpus._names import FALSE, NUMBER, STRING, TRUE, Names
from skseq.corpus._symbols import category_text
from skseq.corpus._tokens import mark

# Names, each entry's index into them, each entry's value, and the tokens' offsets into the entries.
Entries = tuple[Names, Array, Array, Array]


def unnamed_numbers(frame: Any, place: str) -> Array | None:
    """Give the array in a DataFrame whose columns are numbered from 0; None for any other."""
    header = list(frame.columns)
    if not header or header != list(range(len(header))):
        return None
    return np.column_stack([TableColumn(j, frame[j], place).to_numbers(True) for j in header])


def frame_entries(frame: Any, place: str) -> Entries:
    """Give each row the features of a dict from the columns' names to its cells."""
    header = list(frame.columns)
    if not all(isinstance(name, str) for name in header) or len(set(header)) < len(header):
        raise TypeError(f"{place}: column names must be distinct strings, got {describe(header)}")
    columns = {name: TableColumn(name, frame[name], place) for name in header}
    categories = [name for name in header if columns[name].holds_categories(with_bools=True)]
    return named_entries(columns, categories, np.arange(len(frame)), allow_nan=True)


def named_entries(
    columns: Mapping[str, TableColumn], categories: Collection[str], rows: Array, allow_nan: bool
) -> Entries:
    """Give the chosen rows a feature for each column. A missing category is left out."""
    names: list[bytes] = []
    ids = np.empty((len(rows), len(columns)), np.int32)
    values = np.ones(ids.shape)
    for j, (key, column) in enumerate(columns.items()):
        if key in categories:
            symbols, codes = column.to_categories(rows)
            ids[:, j] = np.where(codes < 0, -1, len(names) + codes)
            names += [_category_name(key, symbol) for symbol in symbols]
        else:
            ids[:, j], values[:, j] = len(names), column.to_numbers(allow_nan)[rows]
            names.append(mark(key, NUMBER))
    is_present = ids >= 0
    token_offsets = offsets_of(is_present.sum(axis=1))
    return Names.pack(names), ids[is_present], values[is_present], token_offsets


def _category_name(key: str, value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return mark(key, TRUE if value else FALSE)
    return mark(key, STRING, category_text(value))
