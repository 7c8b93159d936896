"""Reading words, or dicts with a word and further fields, as columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._validation import check_key, describe, flatten_sequences, locate
from skseq.features._templates import Column

MAX_COLUMNS = 100


def read_columns(
    X: Any, word_key: str, wanted: Any
) -> tuple[list[str], dict[str, list[Any]], Array]:
    """Give the words, the `wanted` further fields (None is all), and the sequences' offsets."""
    check_key("word_key", word_key)
    given, offsets = flatten_sequences(X, "X", "words")
    words = tokens = given
    fields: dict[str, list[Any]] = {}
    if not _all_strings(tokens):
        if set(map(type, tokens)) != {dict}:
            tokens = [
                token if isinstance(token, Mapping) else {word_key: token} for token in tokens
            ]
        words = [token.get(word_key) for token in tokens]
        if not _all_strings(words):
            t = next(t for t, word in enumerate(words) if not isinstance(word, str))
            raise TypeError(
                f"X, {locate(offsets, t)}: expected a word, or a dict with a word under the key "
                f"{word_key!r}, got {describe(given[t])}"
            )
        keys = set().union(*tokens) - {word_key}
        keys = keys if wanted is None else keys.intersection(wanted)
        _check_keys(keys)
        fields = {key: [token.get(key) for token in tokens] for key in sorted(keys)}
    if words and (absent := set(wanted or ()) - {word_key, *fields}):
        raise ValueError(f"columns names {min(absent)!r}, but no token of X has that key")
    return words, fields, offsets


def _check_keys(keys: set[Any]) -> None:
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(f"X: the keys of tokens must be strings, got {describe(key)}")
    if len(keys) > MAX_COLUMNS:
        raise ValueError(
            f"the tokens of X have {len(keys)} further keys, and the limit is {MAX_COLUMNS}. "
            "Name those that you want in `columns`"
        )


def _all_strings(values: list[Any]) -> bool:
    return all(issubclass(kind, str) for kind in set(map(type, values)))


def to_column(values: list[Any]) -> tuple[Column, list[Any] | None]:
    """Number the strings among the values. Also give the rest, if any is not None."""
    rest = None
    if not _all_strings(values):
        rest = [None if isinstance(value, str) else value for value in values]
        rest = rest if any(value is not None for value in rest) else None
        values = [value if isinstance(value, str) else None for value in values]
    strings = [value for value in dict.fromkeys(values) if value is not None]
    index: dict[str | None, int] = dict(zip(strings, range(len(strings)), strict=True))
    index[None] = -1
    return Column(strings, np.fromiter(map(index.__getitem__, values), np.int32, len(values))), rest
