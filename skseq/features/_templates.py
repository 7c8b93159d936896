"""Applying feature templates to columns of strings, on integers rather than on dicts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, as_input, kernel
from skseq.corpus import STRING, TRUE, Corpus, Names, Vocabulary, mark

# Attributes, each at an offset from the token, whose values together make one feature.
Template = tuple[tuple[str, int], ...]

# The first strings of every table. Capitals keep the margins apart from lower-cased words.
_FIXED = ["<S>", "</S>", "|"]
_BEFORE, _AFTER, _JOINER = range(3)


class Column(NamedTuple):
    """Token ``t`` has the value ``strings[codes[t]]``, or none where its code is -1."""

    strings: list[str]
    codes: Array


def apply_templates(
    templates: Sequence[Template], columns: dict[str, Column], offsets: Array
) -> Corpus:
    """Give each token the feature ``a[-1]|b[0]:x|y`` for each template; the empty one is a bias."""
    keys, parts = _compiled(tuple(templates), tuple(columns))
    vocabulary = Vocabulary()
    strings = sum((column.strings for column in columns.values()), _FIXED)
    numbers = np.append(vocabulary.add(Names.from_strings(strings)), -1)
    values = np.empty((len(columns), offsets[-1]), np.int32)
    first = len(_FIXED)
    for row, column in zip(values, columns.values(), strict=True):
        row[:] = numbers[np.where(column.codes < 0, -1, column.codes + first)]
        first += len(column.strings)

    ids, token_offsets, pieces = _number(values, as_input(offsets, np.int64), parts, len(vocabulary))
    names = Names.concatenate([vocabulary.names, keys]).join(pieces)
    return Corpus(names, ids, np.empty(0), token_offsets, offsets, {})


@lru_cache(maxsize=16)
def _compiled(templates: tuple[Template, ...], attributes: tuple[str, ...]) -> tuple[Names, Array]:
    """Give the templates' marked keys, and their (column, offset) pairs padded with column -1."""
    keys = ["|".join(f"{name}[{offset}]" for name, offset in template) for template in templates]
    parts = np.full((len(templates), max(1, *map(len, templates)), 2), -1)
    for rows, template in zip(parts, templates, strict=True):
        for row, (name, offset) in zip(rows, template, strict=False):
            row[:] = attributes.index(name), offset
    return Names.pack(mark(key, STRING) if key else mark("bias", TRUE) for key in keys), parts


@kernel
def _number(values: Array, offsets: Array, parts: Array, n_strings: int) -> tuple[Array, Array, Array]:
    """Number the distinct features, and give the pieces of each one's name: key, value, |, ...

    A part beyond the sequence's ends reads as a margin, if the token itself has that column.
    """
    n_tokens, n_templates = values.shape[1], len(parts)
    ids = np.empty((n_tokens, n_templates), np.int32)
    pieces = np.empty((2 * n_tokens, 2 * parts.shape[1]), np.int32)
    key = np.empty(parts.shape[1], np.int32)
    n_slots = 2
    while n_slots <= 2 * n_tokens:
        n_slots *= 2
    slots = np.full(n_slots, -1, np.int32)
    n_names = 0
    for k in range(n_templates):
        if n_names + n_tokens > len(pieces):
            grown = np.empty((2 * len(pieces), pieces.shape[1]), np.int32)
            for i in range(n_names):
                for p in range(pieces.shape[1]):
                    grown[i, p] = pieces[i, p]
            pieces = grown
        first, n_parts = n_names, 0  # slots that hold earlier names count as empty
        while n_parts < len(key) and parts[k, n_parts, 0] >= 0:
            n_parts += 1
        for s in range(len(offsets) - 1):
            for t in range(offsets[s], offsets[s + 1]):
                code, missing = 0, False
                for p in range(n_parts):
                    column, near = parts[k, p, 0], t + parts[k, p, 1]
                    if offsets[s] <= near < offsets[s + 1]:
                        key[p] = values[column, near]
                    else:
                        key[p] = -1 if values[column, t] < 0 else _BEFORE if near < t else _AFTER
                    missing |= key[p] < 0
                    code = (code + key[p]) * 0x9E3779B1 & 0x7FFFFFFF
                if missing:
                    ids[t, k] = -1
                    continue
                at = code * n_slots >> 31
                while slots[at] >= first:
                    same = True
                    for p in range(n_parts):
                        same &= pieces[slots[at], 2 * p + 1] == key[p]
                    if same:
                        break
                    at = (at + 1) & (n_slots - 1)
                if slots[at] < first:
                    for p in range(len(key)):
                        pieces[n_names, 2 * p] = _JOINER if p < n_parts else -1
                        pieces[n_names, 2 * p + 1] = key[p] if p < n_parts else -1
                    pieces[n_names, 0] = n_strings + k
                    slots[at] = n_names
                    n_names += 1
                ids[t, k] = slots[at]

    flat, token_offsets = ids.ravel(), np.zeros(n_tokens + 1, np.int64)
    n_entries = 0
    for t in range(n_tokens):
        for k in range(n_templates):
            flat[n_entries] = number = ids[t, k]
            n_entries += number >= 0
        token_offsets[t + 1] = n_entries
    return flat[:n_entries], token_offsets, pieces[:n_names]
