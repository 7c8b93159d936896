"""Words, features and vectors as the numbers that a network reads."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, offsets_of
from skseq.corpus import (
    Corpus,
    Names,
    Observations,
    Symbols,
    Vectoriser,
    Vocabulary,
    entries_matrix,
    iter_sequences,
    keep_runs,
    refuse_nan,
    take_tokens,
)
from skseq.features import WordVectors, read_columns, to_column

# A longer word is spelt by so many of its first and last characters together.
SPELT = 20

# The rows of the characters' table before the characters' own.
PADDING, _UNKNOWN, _FIRST, _LAST = range(4)

# A value further than this from the training values' scale counts as this far.
_FURTHEST = 1e6


def read_tokens(X: Any) -> Corpus | Observations:
    """Read words as symbols, and anything else as features."""
    if isinstance(X, Corpus):
        corpus = X
    else:
        sequences: Iterator[Any] = iter_sequences(X)
        leading = []
        for sequence in sequences:
            leading.append(sequence)
            if len(sequence):
                break
        if leading and len(leading[-1]) and isinstance(leading[-1][0], str):
            words, _, offsets = read_columns(chain(leading, sequences), "word", ())
            return Observations(Symbols(*to_column(words)[0]), offsets)
        corpus = Corpus.from_dicts(chain(leading, sequences))
    refuse_nan(corpus)
    return corpus


def only(tokens: Corpus | Observations, kept: Array) -> Corpus | Observations:
    """Empty the sequences outside a mask."""
    if isinstance(tokens, Corpus):
        return take_tokens(tokens, *keep_runs(tokens.offsets, kept))
    return tokens.only(kept)


class Encoded(NamedTuple):
    """Each token's rows of the table of embeddings, and either its spelling or its vectors."""

    bags: csr_array
    share_known: float
    types: Array | None = None
    spellings: Array = np.empty((0, 0), np.int32)
    corpus: Corpus | None = None


class Words(NamedTuple):
    """The words and characters that have embeddings. A word is tried as it is, then lower-cased."""

    vocabulary: Vocabulary
    characters: Vocabulary

    @classmethod
    def starting(cls, vectors: Any) -> tuple["Words", Array | None]:
        """Know only the words of some vectors, and give those too."""
        if vectors is None:
            return cls(Vocabulary(), Vocabulary()), None
        table = WordVectors(vectors).fit(None)
        return cls(table._vocabulary, Vocabulary()), table.vectors_

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of embeddings, of characters' rows, and of values in a token's vectors."""
        return len(self.vocabulary), len(self.characters) + _LAST + 1, 0

    def extended(self, tokens: Observations) -> "Words":
        """Know these tokens too."""
        words, grown = tokens.values.symbols, Words(*(Vocabulary(own.names) for own in self))
        new = {word.lower() for word, row in zip(words, self._rows(words), strict=True) if row < 0}
        grown.vocabulary.add(Names.from_strings(sorted(new)))
        grown.characters.add(Names.from_strings(sorted(set("".join(map(_cut, words))))))
        return grown

    def encode(self, tokens: Observations) -> Encoded:
        """Look the tokens up."""
        words, types = tokens.values
        rows, cut = self._rows(words)[types], list(map(_cut, words))
        entries = np.ones((rows >= 0).sum(), np.float32), rows[rows >= 0], offsets_of(rows >= 0)
        lengths, places = np.array(list(map(len, cut)))[:, None], np.arange(SPELT + 2)
        spellings = np.select([places == 0, places == lengths + 1], [_FIRST, _LAST], PADDING)
        found = self.characters.find(Names.from_strings("".join(cut)))
        spellings[(places > 0) & (places <= lengths)] = np.where(
            found < 0, _UNKNOWN, found + _LAST + 1
        )
        bags = csr_array(entries, (len(rows), len(self.vocabulary)))
        return Encoded(bags, float(np.append(found >= 0, True).mean()), types, spellings)

    def _rows(self, words: list[str]) -> Array:
        exact, lower = (
            self.vocabulary.find(Names.from_strings(own))
            for own in (words, [word.lower() for word in words])
        )
        return np.where(exact >= 0, exact, lower)


def _cut(word: str) -> str:
    return word if len(word) <= SPELT else word[: SPELT // 2] + word[-SPELT // 2 :]


class Features(NamedTuple):
    """The features that have embeddings, and the scales of their values and of the vectors'.

    Scales are set when a feature is first seen, so that the units of the input do not matter.
    """

    vectoriser: Vectoriser | None = None
    peaks: Array = np.empty(0)
    moments: dict[str, Array] = {}  # noqa: RUF012

    @property
    def shape(self) -> tuple[int, int, int]:
        """As in `Words`."""
        return len(self.peaks), 0, sum(own.shape[1] for own in self.moments.values())

    def extended(self, corpus: Corpus) -> "Features":
        """Know these tokens too."""
        vectoriser = Vectoriser.of(corpus, self.vectoriser)
        bags = _bags(corpus, vectoriser)[0]
        peaks = np.zeros(bags.shape[1])
        np.maximum.at(peaks, bags.indices, np.abs(bags.data))
        peaks[: len(self.peaks)][self.peaks > 0] = self.peaks[self.peaks > 0]
        moments = self.moments or {
            key: _moments(corpus.vectors[key].rows) for key in vectoriser.widths
        }
        return Features(vectoriser, peaks, moments)

    def encode(self, corpus: Corpus) -> Encoded:
        """Look the tokens up."""
        assert self.vectoriser is not None
        bags, features = _bags(corpus, self.vectoriser)
        with np.errstate(over="ignore"):
            bags.data = _bounded(bags.data / np.where(self.peaks, self.peaks, 1)[bags.indices])
        is_known = [features[corpus.ids] != -1, [key in self.moments for key in corpus.vectors]]
        shares = [float(np.mean(own)) for own in is_known if len(own)]
        return Encoded(bags, max(shares, default=1.0), corpus=corpus)

    def vectors(self, corpus: Corpus, tokens: Array) -> Array:
        """Give some tokens' vectors side by side, standardised; zeros where there are none."""
        parts = [np.zeros((len(tokens), own.shape[1]), np.float32) for own in self.moments.values()]
        for part, (key, (mean, scale)) in zip(parts, self.moments.items(), strict=True):
            if key in corpus.vectors:
                owners, rows = corpus.vectors[key]
                nearest = np.minimum(np.searchsorted(owners, tokens), len(owners) - 1)
                found = owners[nearest] == tokens
                with np.errstate(over="ignore"):
                    part[found] = _bounded((rows[nearest[found]] - mean) / scale)
        return np.hstack(parts)


def _bags(corpus: Corpus, vectoriser: Vectoriser) -> tuple[csr_array, Array]:
    features = vectoriser.features_of(corpus)
    bags = entries_matrix(corpus, features, len(vectoriser.vocabulary), 0, corpus.n_tokens)
    bags.sum_duplicates()
    bags.eliminate_zeros()
    return bags, features


def _bounded(values: Array) -> Array:
    return np.clip(values, -_FURTHEST, _FURTHEST).astype(np.float32)


def _moments(rows: Array) -> Array:
    """Give the columns' means and spreads. A constant column keeps its sign, as 1 or -1."""
    peaks = np.maximum(rows.max(axis=0), -rows.min(axis=0)).astype(np.float64)
    peaks[peaks == 0] = 1
    blocks = np.array_split(rows, 1 + rows.size // 2**22)
    mean = sum((block / peaks).sum(axis=0) for block in blocks) / len(rows)
    spread = np.sqrt(
        sum(np.square(block / peaks - mean).sum(axis=0) for block in blocks) / len(rows)
    )
    return np.where(spread > 1e-12, [mean, spread], [[0], [1]]) * peaks
