"""The encoded forms of `X` and `y`."""

from skseq.corpus._categories import as_categories, category_text
from skseq.corpus._corpus import Corpus, assemble, refuse_nan, take_tokens
from skseq.corpus._encode import Vectors
from skseq.corpus._joining import concatenate, merge_tokens
from skseq.corpus._labels import Labels, PartialLabels, keep_runs, restrict_scores, split, take_runs
from skseq.corpus._matrix import (
    IS_FALSE,
    Vectoriser,
    check_widths,
    column_names,
    entries_matrix,
    find_features,
    matrix_to_corpus,
    sorted_names,
    vector_rows,
)
from skseq.corpus._names import (
    FALSE,
    MEMBER,
    NUMBER,
    SLACK,
    STRING,
    TRUE,
    Names,
    Vocabulary,
    to_bytes,
    to_text,
)
from skseq.corpus._observations import Observations, Symbols, unwrapped
from skseq.corpus._rows import (
    RowFormat,
    check_column_names,
    holds_dicts,
    input_state,
    read_classes,
    read_later_rows,
    remember_rows,
    restore_input,
)
from skseq.corpus._table import Table, is_missing, is_null, number_values
from skseq.corpus._tokens import ROW_KEY, mark, unmark
from skseq.corpus._trees import Trees

__all__ = [
    "FALSE",
    "IS_FALSE",
    "MEMBER",
    "NUMBER",
    "ROW_KEY",
    "SLACK",
    "STRING",
    "TRUE",
    "Corpus",
    "Labels",
    "Names",
    "Observations",
    "PartialLabels",
    "RowFormat",
    "Symbols",
    "Table",
    "Trees",
    "Vectoriser",
    "Vectors",
    "Vocabulary",
    "as_categories",
    "assemble",
    "category_text",
    "check_column_names",
    "check_widths",
    "column_names",
    "concatenate",
    "entries_matrix",
    "find_features",
    "holds_dicts",
    "input_state",
    "is_missing",
    "is_null",
    "keep_runs",
    "mark",
    "matrix_to_corpus",
    "merge_tokens",
    "number_values",
    "read_classes",
    "read_later_rows",
    "refuse_nan",
    "remember_rows",
    "restore_input",
    "restrict_scores",
    "sorted_names",
    "split",
    "take_runs",
    "take_tokens",
    "to_bytes",
    "to_text",
    "unmark",
    "unwrapped",
    "vector_rows",
]
