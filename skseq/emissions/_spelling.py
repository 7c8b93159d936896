"""P(component | spelling), by backing off from a word's suffixes to its shape (Brants 2000)."""

import re
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader

# Words with at most this count stand for the unknown ones. If there are none, the rarest do.
MAX_RARE_COUNT = 30

MAX_SUFFIX = 5

# The weight of the estimate so far: against the rare words that share a longer suffix, and against
# the same word in another case. Chosen on development data.
SUFFIX_SMOOTHING, CASE_SMOOTHING = 3.0, 0.5

_REPEATS = re.compile(r"(.)\1+")


class _ContextCounts(NamedTuple):
    """The components' counts in each context. The last row, of zeros, is for any other context."""

    row_of: dict[str, int]
    counts: Array

    @classmethod
    def of(cls, contexts: list[str], counts: Array) -> "_ContextCounts":
        row_of: dict[str, int] = {}
        rows = [row_of.setdefault(context, len(row_of)) for context in contexts]
        sums = np.zeros((len(row_of) + 1, counts.shape[1]))
        np.add.at(sums, rows, counts)
        return cls(row_of, sums)

    @classmethod
    def from_state(cls, saved: StateReader, n_components: int) -> "_ContextCounts":
        contexts = saved.list_of("contexts", str)
        return cls.of(contexts, saved.floats("counts", (len(contexts), n_components), 0))

    def to_state(self) -> State:
        contexts = sorted(self.row_of)
        return {"contexts": contexts, "counts": self.look_up(contexts)}

    def look_up(self, contexts: list[str]) -> Array:
        return self.counts[[self.row_of.get(context, -1) for context in contexts]]


class SpellingModel(NamedTuple):
    """A prior over components, and the counts that refine it, from general to specific."""

    prior: Array
    levels: list[_ContextCounts]  # of rare words, for each level of `_contexts`
    lower_case: _ContextCounts  # of all words, by their lower-case form

    @classmethod
    def fit(cls, words: list[str], counts: Array) -> "SpellingModel":
        """Learn from the words' counts, of shape (n_words, n_components)."""
        totals = counts.sum(axis=1)
        max_count = max(MAX_RARE_COUNT, totals.min(where=totals > 0, initial=np.inf))
        rare = np.flatnonzero((totals > 0) & (totals <= max_count))
        proportions = counts[rare] / totals[rare, None]
        prior = (proportions.sum(axis=0) + 0.1) / (len(rare) + 0.1 * counts.shape[1])
        rare_contexts = _contexts([words[i] for i in rare])
        levels = [_ContextCounts.of(contexts, proportions) for contexts in rare_contexts]
        seen = np.flatnonzero(totals)
        return cls(prior, levels, _ContextCounts.of([words[i].lower() for i in seen], counts[seen]))

    @classmethod
    def from_state(cls, saved: StateReader, n_components: int) -> "SpellingModel":
        """Undo `to_state`."""
        prior = saved.floats("prior", (n_components,), 0, 1)
        sections = saved.sections("levels")
        saved.require("levels", len(sections) == 2 + MAX_SUFFIX, "one for each shape and suffix")
        levels = [_ContextCounts.from_state(section, n_components) for section in sections]
        lower_case = _ContextCounts.from_state(saved.section("lower_case"), n_components)
        return cls(prior, levels, lower_case)

    def to_state(self) -> State:
        """Give the counts for a model file."""
        levels = [level.to_state() for level in self.levels]
        return {"prior": self.prior, "levels": levels, "lower_case": self.lower_case.to_state()}

    def predict_proba(self, words: list[str], word_counts: Array | float = 0.0) -> Array:
        """Give P(component | spelling), of shape (n_words, n_components).

        `word_counts` are those of the words themselves, which are no evidence for their own prior.
        """
        estimate = np.tile(self.prior, (len(words), 1))
        for level, contexts in zip(self.levels, _contexts(words), strict=True):
            estimate = _smooth(level.look_up(contexts), estimate, SUFFIX_SMOOTHING)
        any_case = self.lower_case.look_up([word.lower() for word in words])
        other_cases = np.maximum(any_case - word_counts, 0)
        other_cases /= np.maximum(other_cases.sum(axis=1, keepdims=True), 1)
        return _smooth(other_cases, estimate, CASE_SMOOTHING)


def _smooth(counts: Array, prior: Array, strength: float) -> Array:
    return (counts + strength * prior) / (counts.sum(axis=1, keepdims=True) + strength)


def _contexts(words: list[str]) -> list[list[str]]:
    """Describe the words at each level: initial, shape, and shape with ever longer suffixes."""
    shapes = list(map(_shape, words))
    levels = [[shape[:1] for shape in shapes], shapes]
    pairs = list(zip(shapes, map(str.lower, words), strict=True))
    for length in range(1, MAX_SUFFIX + 1):
        levels.append([f"{shape} {word[-length:]:>{length}}" for shape, word in pairs])
    return levels


def _shape(word: str) -> str:
    """Give the first four runs of kinds of character, such as "Xx-d" for "Covid-19"."""
    kinds = "".join(map(_character_kind, word[:20]))
    return _REPEATS.sub(r"\1", kinds)[:4]


def _character_kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return "d" if character.isdigit() else character
