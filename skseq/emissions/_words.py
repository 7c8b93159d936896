"""Emissions of words, whose spelling says what a rare or unknown one is likely to be."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq.corpus import Observations
from skseq.emissions._base import log
from skseq.emissions._categorical import Categorical, Tally

# Words with at most this count stand for the unknown ones.
RARE = 30

LONGEST_SUFFIX = 5

# How many words a wider guess counts for, against those that share a longer suffix, and how many
# occurrences it counts for against the same word in lower case. Chosen on development data.
SUFFIX_CAUTION, CASE_CAUTION = 3.0, 0.5

_RUNS = re.compile(r"(.)\1+")


class Words(Categorical):
    """Strings, smoothed toward what their shape and suffixes suggest (after Brants 2000).

    A word's counts gain `alpha` in all, shared out by that guess. An unknown word has only those.
    """

    def fit_spelling(self, labelled: Tally) -> None:
        """Fit the guesses to the counts of labelled words."""
        words, counts = list(self._index), labelled.dense(len(self._index))
        totals = counts.sum(axis=1)
        rare = np.flatnonzero(
            (totals > 0) & (totals <= max(RARE, totals[totals > 0].min(initial=0)))
        )
        shares = counts[rare] / totals[rare, None]
        self._overall = (shares.sum(axis=0) + 0.1) / (len(rare) + 0.1 * counts.shape[1])
        self._levels: list[tuple[dict[str, int], Array]] = []
        for keys in _contexts([words[i] for i in rare]):
            self._add_level(keys, shares)
        seen = np.flatnonzero(totals)
        self._add_level([words[i].lower() for i in seen], counts[seen])
        # A word that is only ever unlabelled needs a start, even without smoothing.
        strengths = np.where(totals > 0, self.alpha, self._least_alpha())
        self._pseudo_counts = strengths[:, None] * self._guess(words, own=counts)

    def encode(self, observations: Observations) -> Any:
        symbols, codes = self._symbols(observations)
        unknown = [s for s in symbols if isinstance(s, str) and s not in self._index]
        if not unknown:
            return super().encode(observations)
        places = dict(zip(unknown, range(len(unknown)), strict=True))
        rows = np.array([*(places.get(s, -1) for s in symbols), -1])[codes]
        scores = log(self._least_alpha() * self._guess(unknown) / self._totals)
        return _WithUnknown(super().encode(observations), rows, scores)

    def update(self, statistics: Tally) -> None:
        counts = statistics.dense(len(self._index)) + self._pseudo_counts
        self._totals = np.maximum(counts.sum(axis=0), self._least_alpha())
        self._set(counts, 0)

    def log_prob(self, X: Any) -> Array:
        if not isinstance(X, _WithUnknown):
            return super().log_prob(X)
        scores = super().log_prob(X.codes)
        scores[X.rows >= 0] = X.scores[X.rows[X.rows >= 0]]
        return scores

    def log_prior(self) -> float:
        used = self._pseudo_counts > 0
        return float((self._pseudo_counts[used] * self._table[: len(used)][used]).sum())

    def _least_alpha(self) -> float:
        return max(self.alpha, 1e-6)

    def _add_level(self, keys: Sequence[str], counts: Array) -> None:
        index: dict[str, int] = {}
        rows = [index.setdefault(key, len(index)) for key in keys]
        sums = np.zeros((len(index) + 1, counts.shape[1]))  # the last row is for any other key
        np.add.at(sums, rows, counts)
        self._levels.append((index, sums))

    def _guess(self, words: list[str], own: Array | float = 0.0) -> Array:
        """Give P(component | spelling), refining a wide guess by ever narrower evidence."""
        guess = np.tile(self._overall, (len(words), 1))
        contexts = [*_contexts(words), [word.lower() for word in words]]
        for level, ((index, sums), keys) in enumerate(zip(self._levels, contexts, strict=True)):
            counts, caution = sums[[index.get(key, -1) for key in keys]], SUFFIX_CAUTION
            if level + 1 == len(contexts):
                counts, caution = np.maximum(counts - own, 0), CASE_CAUTION
                counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
            guess = (counts + caution * guess) / (counts.sum(axis=1, keepdims=True) + caution)
        return guess


class _WithUnknown:
    """Codes of words, and for each unknown one a row of `scores`; -1 for the others."""

    def __init__(self, codes: Array, rows: Array, scores: Array) -> None:
        self.codes, self.rows, self.scores, self.shape = codes, rows, scores, codes.shape

    def __getitem__(self, tokens: Any) -> "_WithUnknown":
        return _WithUnknown(self.codes[tokens], self.rows[tokens], self.scores)


def _contexts(words: list[str]) -> list[list[str]]:
    """Describe each word at each level: by its shape, and then by its case and longer suffixes."""
    kinds = ("".join(map(_kind, word[:20])) for word in words)
    shapes = [_RUNS.sub(r"\1", kind)[:4] for kind in kinds]
    lengths = range(1, LONGEST_SUFFIX + 1)
    pairs = list(zip(shapes, map(str.lower, words), strict=True))
    suffixes = [[f"{shape} {word[-n:]:>{n}}" for shape, word in pairs] for n in lengths]
    return [[shape[:1] for shape in shapes], shapes, *suffixes]


def _kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "d" if character.isdigit() else character
