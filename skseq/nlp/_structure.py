"""What a sentence's place in its document says about it."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, filled_bounds, offsets_of
from skseq._validation import describe, flatten_sequences, locate
from skseq.corpus import Symbols, is_null

WRITTEN = (
    "position",
    "relative position",
    "length",
    "relative length",
    "length before",
    "length after",
    "similarity",
    "similarity rank",
    "frequency rank",
)
SPOKEN = ("new speaker", "speaker's last", "speaker's share", "position in turn", "duration")

_WORD = re.compile(r"\w+")


class Documents(NamedTuple):
    """Sentences laid end to end, with their features: NaN where the input does not tell."""

    texts: list[str]
    offsets: Array
    features: dict[str, Array]

    @classmethod
    def read(cls, X: Any) -> "Documents":
        """Check documents, and describe their sentences."""
        given, offsets = flatten_sequences(X, "X", "sentences")
        rows = [own if isinstance(own, Mapping) else {"text": own} for own in given]
        for t, row in enumerate(rows):
            _check(row, given[t], offsets, t)
        texts = [row["text"] for row in rows]
        if not texts:
            return cls(texts, offsets, {})
        bounds = filled_bounds(offsets)
        values = *_written(texts, bounds), *_spoken(rows, bounds)
        return cls(texts, offsets, dict(zip(WRITTEN + SPOKEN, values, strict=True)))


def _check(row: Mapping[str, Any], given: Any, offsets: Array, t: int) -> None:
    if not isinstance(row.get("text"), str):
        raise TypeError(
            f"X, {locate(offsets, t)}: expected a sentence, or a dict with one under the key "
            f"'text', got {describe(given)}"
        )
    for key, kinds in (("speaker", str | Real), ("turn", str | Real), ("duration", Real)):
        value: Any = row.get(key)
        is_of_kind = isinstance(value, kinds)
        if not (is_null(value) or (is_of_kind and (key != "duration" or 0 <= value < np.inf))):
            expected = "a number from 0 up" if key == "duration" else "a string or a number"
            raise ValueError(
                f"X, {locate(offsets, t)}, key {key!r}: expected {expected}, got {describe(value)}"
            )


def _owners(bounds: Array) -> Array:
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def _shifted(values: Array, bounds: Array, step: int, default: float) -> Array:
    """Give each sentence the value of the next or the previous one."""
    moved = np.roll(values.astype(np.float64), -step)
    moved[bounds[1:] - 1 if step > 0 else bounds[:-1]] = default
    return moved


def _ranks(values: Array, bounds: Array) -> Array:
    """Give the share of its document that comes before each sentence, from the highest value."""
    owners, ranks = _owners(bounds), np.empty(len(values))
    order = np.lexsort((-values.round(9), owners))
    ranks[order] = (np.arange(len(values)) - bounds[owners] + 0.5) / np.diff(bounds)[owners]
    return ranks


def _written(texts: list[str], bounds: Array) -> tuple[Array, ...]:
    owners, sizes = _owners(bounds), np.diff(bounds)
    words = [_WORD.findall(text.lower()) for text in texts]
    ends = offsets_of(lengths := np.array(list(map(len, words))))
    # A word has a column in each document, so that no document's features depend on another's.
    pairs = ((d, word) for d, own in zip(owners.tolist(), words, strict=True) for word in own)
    found = Symbols.encode(pairs, int(ends[-1]))
    counts = csr_array((np.ones(ends[-1]), found.codes, ends), (len(texts), len(found.symbols)))
    counts.sum_duplicates()
    homes = np.array([d for d, _ in found.symbols], np.int64)
    rarity = np.log((sizes[homes] + 1) / np.bincount(counts.indices, minlength=len(homes)))
    weighted = csr_array(counts * rarity)
    whole = weighted.sum(axis=0)
    norms = weighted.power(2).sum(axis=1) * np.bincount(homes, whole**2, len(sizes))[owners]
    similarity = weighted @ whole / np.sqrt(np.maximum(norms, 1e-300))
    repeated = weighted @ (counts.sum(axis=0) - 1) / np.maximum(lengths, 1)

    position = np.arange(len(texts)) - bounds[owners]
    usual = np.maximum(np.bincount(owners, lengths) / sizes, 1)[owners]
    return (
        position,
        (position + 0.5) / sizes[owners],
        lengths,
        lengths / usual,
        _shifted(lengths, bounds, -1, 0),
        _shifted(lengths, bounds, 1, 0),
        similarity.round(9),
        _ranks(similarity, bounds),
        _ranks(repeated, bounds),
    )


def _spoken(rows: list[Mapping[str, Any]], bounds: Array) -> tuple[Array, ...]:
    owners, n = _owners(bounds), len(rows)
    speakers, turns = (
        Symbols.encode((row.get(key) for row in rows), n).codes for key in ("speaker", "turn")
    )
    _, voices, counts = np.unique(
        owners * (n + 1) + speakers, return_inverse=True, return_counts=True
    )
    is_new, is_last = (_shifted(speakers, bounds, step, -2) != speakers for step in (-1, 1))
    starts = np.where(turns >= 0, _shifted(turns, bounds, -1, -2) != turns, is_new)
    in_turn = np.arange(n) - np.maximum.accumulate(np.arange(n) * starts)
    durations = [np.nan if is_null(row.get("duration")) else row["duration"] for row in rows]
    of_speaker = is_new, is_last, counts[voices] / np.diff(bounds)[owners]
    return (
        *(np.where(speakers >= 0, own, np.nan) for own in of_speaker),
        np.where((speakers >= 0) | (turns >= 0), in_turn, np.nan),
        np.array(durations, np.float64),
    )
