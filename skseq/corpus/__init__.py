"""The encoded forms of `X` and `y`, and every check on input."""

from skseq.corpus._candidates import Candidates, restrict_scores
from skseq.corpus._categories import as_categories, category_text
from skseq.corpus._checks import (
    check_names,
    check_number,
    check_option,
    check_same_lengths,
    check_sample_weight,
    check_seed,
    describe,
    flatten_sequences,
    iter_sequences,
    locate,
)
from skseq.corpus._corpus import Corpus, assemble, merge_tokens, refuse_nan, take_tokens
from skseq.corpus._encode import Vectors
from skseq.corpus._labels import Labels, keep_runs, split, take_runs
from skseq.corpus._matrix import (
    IS_FALSE,
    Vectoriser,
    check_widths,
    entries_matrix,
    find_features,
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
    read_classes,
    read_later_rows,
    remember_rows,
)
from skseq.corpus._table import Table, is_missing, is_null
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
    "Candidates",
    "Corpus",
    "Labels",
    "Names",
    "Observations",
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
    "check_names",
    "check_number",
    "check_option",
    "check_same_lengths",
    "check_sample_weight",
    "check_seed",
    "check_widths",
    "describe",
    "entries_matrix",
    "find_features",
    "flatten_sequences",
    "holds_dicts",
    "is_missing",
    "is_null",
    "iter_sequences",
    "keep_runs",
    "locate",
    "mark",
    "merge_tokens",
    "read_classes",
    "read_later_rows",
    "refuse_nan",
    "remember_rows",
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
