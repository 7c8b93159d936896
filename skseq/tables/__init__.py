"""The input of estimators that take a table: arrays, DataFrames, and lists of rows or dicts."""

from skseq.tables._rows import (
    RowFormat,
    check_column_names,
    holds_dicts,
    input_state,
    read_classes,
    read_later_rows,
    record_input,
    restore_input,
)
from skseq.tables._table import Table, is_missing, matrix_to_corpus, number_values

__all__ = [
    "RowFormat",
    "Table",
    "check_column_names",
    "holds_dicts",
    "input_state",
    "is_missing",
    "matrix_to_corpus",
    "number_values",
    "read_classes",
    "read_later_rows",
    "record_input",
    "restore_input",
]
