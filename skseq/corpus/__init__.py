"""The encoded forms of `X` and `y`, and every check on input."""

from skseq.corpus._candidates import Candidates, restrict_scores
from skseq.corpus._checks import (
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
from skseq.corpus._labels import Labels, split, take_runs
from skseq.corpus._names import FALSE, NUMBER, STRING, TRUE, Names, Vocabulary, to_bytes, to_text
from skseq.corpus._tokens import mark

__all__ = [
    "FALSE",
    "NUMBER",
    "STRING",
    "TRUE",
    "Candidates",
    "Corpus",
    "Labels",
    "Names",
    "Vectors",
    "Vocabulary",
    "assemble",
    "check_number",
    "check_option",
    "check_same_lengths",
    "check_sample_weight",
    "check_seed",
    "describe",
    "flatten_sequences",
    "iter_sequences",
    "locate",
    "mark",
    "merge_tokens",
    "refuse_nan",
    "restrict_scores",
    "split",
    "take_runs",
    "take_tokens",
    "to_bytes",
    "to_text",
]
