"""The input of estimators that take a table. Only `Table` knows the containers that it comes in."""

from skseq.corpus import TableColumn
from skseq.tables._format import (
    RowFormat,
    input_state,
    read_later_rows,
    record_input,
    restore_input,
)
from skseq.tables._sequences import RowOrder, SequenceFormat
from skseq.tables._table import DTypes, Table
from skseq.tables._targets import read_classes, read_partial_classes
from skseq.tables._tokens import matrix_to_corpus

__all__ = [
    "DTypes",
    "RowFormat",
    "RowOrder",
    "SequenceFormat",
    "Table",
    "TableColumn",
    "input_state",
    "matrix_to_corpus",
    "read_classes",
    "read_later_rows",
    "read_partial_classes",
    "record_input",
    "restore_input",
]
