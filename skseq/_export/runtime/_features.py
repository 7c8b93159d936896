"""The features of words or characters, from the attributes and templates that skseq uses."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from skseq._export.runtime._basics import STRING, TRUE, Settings, describe
from skseq._export.runtime._batch import Batch
from skseq.corpus._lost_keys import is_key_lost
from skseq.features._characters import (
    REPEAT_DISTANCES,
    character_class,
    character_templates,
    normalize_character,
)
from skseq.features._conjunctions import Template, expand_conjunctions, word_templates
from skseq.features._spelling import is_spelling, spell

# Each attribute's value at each token, or None.
Columns = dict[str, list[Any]]


class Features:
    """Does the work of `TokenFeatures` or `CharacterFeatures`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._plain_templates = self._templates([])

    def read(self, X: Iterable[Any]) -> Batch:
        """Give the sequences with their features."""
        has_characters = self._settings["unit"] == "character"
        batch = Batch(X, split_strings=has_characters)
        if not batch.tokens:
            return batch
        words, fields = self._read_columns(batch)
        if has_characters:
            _apply_templates(self._plain_templates, _character_columns(words, batch), batch)
            return batch

        self._check_columns(fields, batch)
        columns, others = self._split_fields(fields, batch)
        templates = self._templates(list(columns)) if columns else self._plain_templates
        attributes = {name for template in templates.values() for name, _ in template}
        spellings = list(filter(is_spelling, attributes))
        if unknown := attributes.difference(spellings, fields):
            raise ValueError(f"conjunctions names {min(unknown)!r}, which no token of X has")
        if absent := attributes.difference(spellings, columns):
            templates = {k: t for k, t in templates.items() if absent.isdisjoint(dict(t))}
        columns.update(zip(spellings, spell(words, spellings), strict=True))
        _apply_templates(templates, columns, batch)
        for t, row in enumerate(zip(*others.values(), strict=True)):
            batch.add_token(t, dict(zip(others, row, strict=True)))
        return batch

    def _templates(self, columns: list[str]) -> dict[str, Template]:
        """Give the templates by their keys, without the bias."""
        settings = self._settings
        if settings["unit"] == "character":
            templates = character_templates(settings["window"], settings["max_ngram"])
        else:
            parameters = [settings[k] for k in ("window", "prefixes", "suffixes", "conjunctions")]
            window, prefixes, suffixes, conjunctions = parameters
            templates = word_templates(window, prefixes, suffixes, conjunctions, columns, columns)
        return {
            "|".join(f"{name}[{k}]" for name, k in parts): parts for parts in templates if parts
        }

    def _read_columns(self, batch: Batch) -> tuple[list[str], Columns]:
        word_key, wanted = self._settings["word_key"], self._settings["columns"]
        words, keys, dicts = batch.tokens, set[str](), []
        if set(map(type, words)) != {str}:
            dicts = [token if isinstance(token, Mapping) else {word_key: token} for token in words]
            words = [token.get(word_key) for token in dicts]
            keys = keys.union(*dicts) - {word_key}
            for t, word in enumerate(words):
                if not isinstance(word, str):
                    raise TypeError(
                        f"{batch.locate(t)}: expected a word, or a dict with a word under the key "
                        f"{word_key!r}, got {describe(batch.tokens[t])}"
                    )
        if wanted is not None:
            if absent := set(wanted) - keys - {word_key}:
                raise ValueError(f"columns names {min(absent)!r}, but no token of X has that key")
            keys = keys.intersection(wanted)
        if not all(isinstance(key, str) for key in keys):
            raise TypeError("X: the keys of tokens must be strings")
        if len(keys) > (limit := self._settings["max_columns"]):
            raise ValueError(f"the tokens of X have {len(keys)} further keys; the limit is {limit}")
        return words, {key: [token.get(key) for token in dicts] for key in sorted(keys)}

    def _check_columns(self, fields: Columns, batch: Batch) -> None:
        for key, counts in self._settings["expected_columns"].items():
            if any(value is not None for value in fields.get(key, ())):
                continue
            n_tokens, _, n_tokens_with, _ = counts
            is_required = key not in fields and n_tokens_with >= n_tokens - 1
            if is_required or (n_tokens and is_key_lost(np.array(batch.offsets), *counts)):
                raise ValueError(
                    f"the training tokens had the column {key!r}, but no token of X has it. "
                    "Give tokens in the same form as in fit"
                )

    def _split_fields(self, fields: Columns, batch: Batch) -> tuple[Columns, Columns]:
        """Separate the strings, which templates read, from the values that pass through."""
        columns: Columns = {}
        others: Columns = {}
        if not fields:
            return columns, others
        templates = expand_conjunctions(self._settings["conjunctions"], [], 0)
        in_conjunctions = {name for template in templates for name, _ in template}
        for name, values in fields.items():
            if name in in_conjunctions:
                values = [_as_text(value, name, t, batch) for t, value in enumerate(values)]
            if any(isinstance(value, str) for value in values):
                if is_spelling(name):
                    raise ValueError(f"{name!r} is one of TokenFeatures' own attributes")
                columns[name] = [value if isinstance(value, str) else None for value in values]
            others[name] = [None if isinstance(value, str) else value for value in values]
        return columns, others


def _as_text(value: object, name: str, t: int, batch: Batch) -> str | None:
    if not isinstance(value, str | bool | np.bool_ | None):
        raise TypeError(
            f"{batch.locate(t)}, key {name!r}: a conjunction joins strings or bools, "
            f"got {describe(value)}"
        )
    return None if value is None else str(value)


def _character_columns(characters: list[str], batch: Batch) -> Columns:
    normal = list(map(normalize_character, characters))
    columns = {"char": normal, "class": list(map(character_class, normal))}
    for name, distance in REPEAT_DISTANCES.items():
        columns[name] = [
            "yes" if t - distance >= low and normal[t] == normal[t - distance] else "no"
            for low, high in pairwise(batch.offsets)
            for t in range(low, high)
        ]
    return columns


def _apply_templates(templates: dict[str, Template], columns: Columns, batch: Batch) -> None:
    """Give each token the bias, and ``a[-1]|b[0]:x|y`` for each template with no missing value."""
    every_token = np.arange(len(batch.tokens))
    batch.groups["bias", TRUE] = every_token.tolist(), ["bias"] * len(every_token), []
    with_gaps = {name for name, values in columns.items() if None in values}
    shifted = {
        (name, offset): _shift(columns[name], offset, batch.offsets, name in with_gaps)
        for name, offset in set().union(*templates.values())
    }
    for key, template in templates.items():
        tokens, prefix, parts = every_token, f"{key}:", [shifted[part] for part in template]
        if with_gaps and not with_gaps.isdisjoint(dict(template)):
            tokens = np.flatnonzero([None not in row for row in zip(*parts, strict=True)])
            parts = [[values[t] for t in tokens.tolist()] for values in parts]
        texts = parts[0] if len(parts) == 1 else map("|".join, zip(*parts, strict=True))
        if len(tokens):
            batch.groups[key, STRING] = tokens, [prefix + text for text in texts], []


def _shift(values: list[Any], offset: int, offsets: list[int], has_gaps: bool) -> list[Any]:
    """Give each token its neighbour's value. Beyond the ends it is a boundary, or a gap."""
    if offset == 0:
        return values
    boundary = "<S>" if offset < 0 else "</S>"
    shifted = []
    for low, high in pairwise(offsets):
        n_beyond = min(abs(offset), high - low)
        margin: list[str | None] = [boundary] * n_beyond
        if has_gaps:
            first = low if offset < 0 else high - n_beyond
            margin = [None if own is None else boundary for own in values[first : first + n_beyond]]
        if offset < 0:
            shifted += margin + values[low : high - n_beyond]
        else:
            shifted += values[low + n_beyond : high] + margin
    return shifted
