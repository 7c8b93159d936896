"""Sentences as columns of numbered strings."""

from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of
from skseq._validation import check_key, describe, flatten_sequences, locate
from skseq.corpus import Names, Vocabulary, category_text, is_null, split, take_runs
from skseq.features import Column, read_columns, spell, to_column

MAX_WORDS = 1_000

TAG_KEYS = ("upos", "pos", "tag", "cpos", "xpos")

# CoNLL-U columns that hold the tree itself, which a parser must not learn from.
_ANSWERS = ("head", "deprel", "deps")

# Only so many parts of values such as Case=Nom|Number=Sing get columns of their own.
_MOST_TRAITS = 8

# The numbers of values that are no training string. The first of those strings comes after them.
ROOT, OUTSIDE, UNKNOWN, ABSENT = range(4)


class Sentences(NamedTuple):
    """A row of numbers for each word, and one for the root before each sentence's words."""

    values: Array
    starts: Array

    def take(self, chosen: Array) -> "Sentences":
        """Select sentences."""
        rows, starts = take_runs(self.starts, chosen)
        return Sentences(self.values[rows], starts)


class Lexicon:
    """What training showed of the tokens: their columns, and the strings in each.

    Attributes
    ----------
    further : list of str
        The names of the columns beside "word", "suffix", "shape" and "tag".
    traits : list of str
        The names of parts of those columns.
    """

    @classmethod
    def learn(
        cls, X: Any, word_key: str, tag_key: str | None, wanted: Any
    ) -> tuple["Lexicon", dict[str, Column], Array]:
        """Read training sentences, and give their columns and offsets too."""
        check_key("tag_key", tag_key)
        given, offsets = flatten_sequences(X, "X", "words")
        if wanted is not None:
            present = set().union(*(token for token in given if isinstance(token, Mapping)))
            tag_key = tag_key or next((key for key in TAG_KEYS if key in present), None)
            wanted = [*wanted, *present.intersection([tag_key])]
        words, fields, _ = _read(
            split(given, offsets), word_key, wanted, lambda key: bool(wanted) or key not in _ANSWERS
        )
        fields = {key: own for key, own in fields.items() if any(v is not None for v in own)}
        if tag_key is not None and words and tag_key not in fields:
            raise ValueError(f"tag_key is {tag_key!r}, but no token of X has it")
        lexicon = cls(fields, word_key, tag_key)
        columns = lexicon._columns(words, fields)
        for name, (strings, codes) in columns.items():
            counted = np.bincount(codes + 1, minlength=len(strings) + 1)[1:]
            common = [strings[k] for k in np.argsort(-counted, kind="stable")]
            lexicon._vocabularies[name] = Vocabulary(Names.from_strings(common))
        return lexicon, columns, offsets

    def __init__(self, fields: dict[str, list[Any]], word_key: str, tag_key: str | None) -> None:
        self._word_key, self._keys = word_key, list(fields)
        self._tag_key = tag_key or next((key for key in TAG_KEYS if key in fields), None)
        counts = Counter(
            (key, part.partition("=")[0])
            for key, own in fields.items()
            if all(v is None or v == "_" or "=" in v for v in own)
            for value in filter(None, own)
            for part in value.split("|")
            if "=" in part
        )
        self._traits = [trait for trait, _ in counts.most_common(_MOST_TRAITS)]
        self.further = [f"c{k}" for k, key in enumerate(self._keys) if key != self._tag_key]
        self.traits = [f"t{k}" for k in range(len(self._traits))]
        self._vocabularies: dict[str, Vocabulary] = {}

    def is_like(self, other: "Lexicon") -> bool:
        """Say whether the two give the same columns and strings the same numbers."""
        ours, theirs = (
            (
                own._keys,
                own._traits,
                own._tag_key,
                [list(v.names) for v in own._vocabularies.values()],
            )
            for own in (self, other)
        )
        return ours == theirs

    def read(self, X: Any) -> tuple[dict[str, Column], Array]:
        """Give the columns of other sentences, and their offsets."""
        words, fields, offsets = _read(X, self._word_key, None, self._keys.__contains__)
        missing = [key for key in self._keys if key not in fields]
        is_blank = set(fields.get(self._tag_key or "", [""])) <= {None, "_"}
        if is_blank and self._tag_key and list(self._vocabularies["tag"].names) != [b"_"]:
            missing.append(self._tag_key)
        if words and missing:
            raise ValueError(
                f"the training tokens had the column {missing[0]!r}, but no token of X has it. "
                "Give tokens in the same form as in fit, with a tagger's tags if need be"
            )
        return self._columns(words, fields), offsets

    def number(self, columns: dict[str, Column], offsets: Array) -> Sentences:
        """Give the numbers of the columns' values, the commonest in training first."""
        starts = offsets_of(np.diff(offsets) + 1)
        values = np.full((starts[-1], len(columns)), ROOT, np.uint32)
        rows = np.delete(np.arange(starts[-1]), starts[:-1])
        for k, (name, (strings, codes)) in enumerate(columns.items()):
            found = self._vocabularies[name].find(Names.from_strings(strings))
            values[rows, k] = np.append(np.where(found < 0, UNKNOWN, found + 4), ABSENT)[codes]
        return Sentences(values, starts)

    @property
    def names(self) -> list[str]:
        """All columns, in order."""
        return list(self._vocabularies)

    def _columns(self, words: list[str], fields: dict[str, list[Any]]) -> dict[str, Column]:
        types = to_column(words)[0]
        spelt = spell(types.strings, ["suffix2", "lower", "suffix3", "shape"])
        names = ("tag", "word", "suffix", "shape")
        found = {name: Column(own, types.codes) for name, own in zip(names, spelt, strict=True)}
        given = {key: to_column(fields.get(key, []))[0] for key in self._keys}
        for k, (key, column) in enumerate(given.items()):
            found["tag" if key == self._tag_key else f"c{k}"] = column
        for name, (key, trait) in zip(self.traits, self._traits, strict=True):
            parts = (dict(p.partition("=")[::2] for p in v.split("|")) for v in given[key].strings)
            found[name] = Column([own.get(trait, "") for own in parts], given[key].codes)
        return found


def _read(
    X: Any, word_key: str, wanted: Any, is_used: Callable[[str], bool]
) -> tuple[list[str], dict[str, list[Any]], Array]:
    words, fields, offsets = read_columns(X, word_key, wanted)
    if (lengths := np.diff(offsets)).max(initial=0) > MAX_WORDS:
        raise ValueError(
            f"X, sequence {lengths.argmax()}: a sentence may have {MAX_WORDS:,} words, "
            f"got {lengths.max():,}"
        )
    fields = {key: own for key, own in fields.items() if is_used(key)}
    for key, values in fields.items():
        for t, value in enumerate(values if set(map(type, values)) != {str} else ()):
            if not (isinstance(value, str | Real | np.bool_) or is_null(value)):
                raise TypeError(
                    f"X, {locate(offsets, t)}, key {key!r}: expected a string, a number or None, "
                    f"got {describe(value)}"
                )
            values[t] = None if is_null(value) else category_text(value)
    return words, fields, offsets
