"""Reading words, or dicts with a word and extra fields, as columns."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._typing import SequencesLike
from skseq._validation import check_key, describe, flatten_sequences, locate
from skseq.features._templates import Column

MAX_COLUMNS = 100


def read_columns(
    X: SequencesLike, word_key: str, wanted: Collection[str] | None
) -> tuple[list[str], dict[str, list[Any]], Array]:
    """Give the words, the `wanted` extra columns (None is all), and the sequences' offsets."""
    check_key("word_key", word_key)
    tokens, offsets = flatten_sequences(X, "X", "words")
    words = tokens
    columns: dict[str, list[Any]] = {}
    if not _all_strings(tokens):
        dicts = tokens
        if set(map(type, tokens)) != {dict}:
            dicts = [token if isinstance(token, Mapping) else {word_key: token} for token in tokens]
        words = [token.get(word_key) for token in dicts]
        if not _all_strings(words):
            t = next(t for t, word in enumerate(words) if not isinstance(word, str))
            raise TypeError(
                f"X, {locate(offsets, t)}: expected a word, or a dict with a word under the key "
                f"{word_key!r}, got {describe(tokens[t])}"
            )
        keys = set().union(*dicts) - {word_key}
        if wanted is not None:
            keys = keys.intersection(wanted)
        _check_keys(keys)
        columns = {key: [token.get(key) for token in dicts] for key in sorted(keys)}
    absent = set(wanted or ()) - {word_key, *columns}
    if words and absent:
        raise ValueError(f"columns names {min(absent)!r}, but no token of X has that key")
    return words, columns, offsets


def _check_keys(keys: Collection[object]) -> None:
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(f"X: the keys of tokens must be strings, got {describe(key)}")
    if len(keys) > MAX_COLUMNS:
        raise ValueError(
            f"the tokens of X have {len(keys)} further keys, and the limit is {MAX_COLUMNS}. "
            "Name those that you want in `columns`"
        )


def _all_strings(values: Iterable[object]) -> bool:
    return all(issubclass(kind, str) for kind in set(map(type, values)))


def to_column(values: list[Any]) -> tuple[Column, list[Any] | None]:
    """Encode the strings among the values.

    Also give the values with None in place of the strings, or just None if that leaves nothing.
    """
    rest = None
    if not _all_strings(values):
        rest = [None if isinstance(value, str) else value for value in values]
        if all(value is None for value in rest):
            rest = None
        values = [value if isinstance(value, str) else None for value in values]
    strings = [value for value in dict.fromkeys(values) if value is not None]
    index: dict[str | None, int] = dict(zip(strings, range(len(strings)), strict=True))
    index[None] = -1
    codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
    return Column(strings, codes), rest
