"""The kernels that read tokens and names, for kernels elsewhere to call."""

from skseq.corpus._keys import find_absent_keys
from skseq.corpus._names import SLACK, look_up, unmark_names
from skseq.corpus._schema import MIN_TOKENS_TO_JUDGE
from skseq.corpus._walk import TOKEN_TYPES, walk_tokens

__all__ = [
    "MIN_TOKENS_TO_JUDGE",
    "SLACK",
    "TOKEN_TYPES",
    "find_absent_keys",
    "look_up",
    "unmark_names",
    "walk_tokens",
]
