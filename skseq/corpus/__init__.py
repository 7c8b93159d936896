"""The encoded forms of `X` and `y`."""

from skseq.corpus._categories import as_categories
from skseq.corpus._column import SeriesLike, TableColumn, is_missing
from skseq.corpus._corpus import IS_FALSE, Corpus, assemble
from skseq.corpus._edge_keys import EDGE_SUFFIX, refuse_edge_keys
from skseq.corpus._encode import Vectors
from skseq.corpus._frames import named_entries
from skseq.corpus._frequencies import NEARLY_ALL
from skseq.corpus._joining import concatenate, merge_tokens
from skseq.corpus._labels import (
    IGNORE_INDEX,
    Labels,
    PartialLabels,
    keep_runs,
    restrict_scores,
    split,
    take_runs,
)
from skseq.corpus._lost_keys import is_key_lost
from skseq.corpus._matrix import Vectoriser
from skseq.corpus._names import FALSE, MEMBER, NUMBER, STRING, TRUE, Names, Vocabulary, to_text
from skseq.corpus._observations import Observations
from skseq.corpus._schema import (
    Schema,
    ShareKnown,
    extend_schema,
    read_schema,
    schema_state,
)
from skseq.corpus._symbol_checks import check_observations, check_symbols
from skseq.corpus._symbols import Symbols, category_text, is_null
from skseq.corpus._tokens import ROW_KEY, mark, unmark
from skseq.corpus._trees import Trees

__all__ = [
    "EDGE_SUFFIX",
    "FALSE",
    "IGNORE_INDEX",
    "IS_FALSE",
    "MEMBER",
    "NEARLY_ALL",
    "NUMBER",
    "ROW_KEY",
    "STRING",
    "TRUE",
    "Corpus",
    "Labels",
    "Names",
    "Observations",
    "PartialLabels",
    "Schema",
    "SeriesLike",
    "ShareKnown",
    "Symbols",
    "TableColumn",
    "Trees",
    "Vectoriser",
    "Vectors",
    "Vocabulary",
    "as_categories",
    "assemble",
    "category_text",
    "check_observations",
    "check_symbols",
    "concatenate",
    "extend_schema",
    "is_key_lost",
    "is_missing",
    "is_null",
    "keep_runs",
    "mark",
    "merge_tokens",
    "named_entries",
    "read_schema",
    "refuse_edge_keys",
    "restrict_scores",
    "schema_state",
    "split",
    "take_runs",
    "to_text",
    "unmark",
]
