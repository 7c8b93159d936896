"""Words, features and vectors as the numbers that a network reads."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, offsets_of
from skseq._validation import iter_sequences
from skseq.corpus import (
    Corpus,
    Names,
    Observations,
    Symbols,
    Vectoriser,
    Vocabulary,
    keep_runs,
)
from skseq.features import WordVectors, read_columns, to_column
from skseq.learn import run_interruptibly
from skseq.neural._scales import column_scales, feature_scales, kept, squashed

# A longer word is spelt by so many of its first and last characters together.
SPELT = 20

_ENTRIES = 1 << 20  # scaled at a time

# The rows of the characters' table before the characters' own.
PADDING, _UNKNOWN, _FIRST, _LAST = range(4)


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
    corpus.refuse_nan()
    return corpus


def only(tokens: Corpus | Observations, mask: Array) -> Corpus | Observations:
    """Empty the sequences outside a mask."""
    if isinstance(tokens, Corpus):
        return tokens.take_tokens(*keep_runs(tokens.offsets, mask))
    return tokens.only(mask)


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
    """The features that have embeddings, and the centres and scales of theirs and vectors' values.

    Those are set when a value is first seen, so that the units of the input do not matter.
    """

    vectoriser: Vectoriser | None
    scales: Array
    vector_scales: dict[str, Array]

    @classmethod
    def starting(cls) -> "Features":
        """Know nothing."""
        return cls(None, np.empty((2, 0)), {})

    @property
    def shape(self) -> tuple[int, int, int]:
        """As in `Words`."""
        return self.scales.shape[1], 0, sum(own.shape[1] for own in self.vector_scales.values())

    def extended(self, corpus: Corpus) -> "Features":
        """Know these tokens too."""
        vectoriser, dense = (
            Vectoriser.from_corpus(corpus, self.vectoriser),
            dict(self.vector_scales),
        )
        scales = kept(self.scales, feature_scales(_bags(corpus, vectoriser)[0]))
        for key, (_, rows) in sorted(corpus.vectors.items()):
            dense[key] = kept(dense.get(key, np.empty((2, 0))), column_scales(rows))
        return Features(vectoriser, scales, dense)

    def encode(self, corpus: Corpus) -> Encoded:
        """Look the tokens up."""
        assert self.vectoriser is not None
        bags, features = run_interruptibly(
            16 * len(corpus.ids), partial(_bags, corpus, self.vectoriser)
        )
        values = np.empty(bags.nnz, np.float32)
        for own in (slice(low, low + _ENTRIES) for low in range(0, bags.nnz, _ENTRIES)):
            values[own] = squashed(bags.data[own], *self.scales[:, bags.indices[own]])
        bags.data = values
        is_known = [
            features[corpus.ids] != -1,
            [key in self.vector_scales for key in corpus.vectors],
        ]
        shares = [float(np.mean(own)) for own in is_known if len(own)]
        return Encoded(bags, max(shares, default=1.0), corpus=corpus)

    def vectors(self, corpus: Corpus, tokens: Array) -> Array:
        """Give some tokens' vectors side by side, standardised; zeros where there are none."""
        parts = []
        for key, scales in self.vector_scales.items():
            parts.append(part := np.zeros((len(tokens), scales.shape[1]), np.float32))
            if key in corpus.vectors:
                owners, rows = corpus.vectors[key]
                nearest = np.minimum(np.searchsorted(owners, tokens), len(owners) - 1)
                found = owners[nearest] == tokens
                part[found] = squashed(rows[nearest[found]], *scales)
        return np.hstack(parts)


def _bags(corpus: Corpus, vectoriser: Vectoriser) -> tuple[csr_array, Array]:
    features = vectoriser.features_of(corpus)
    bags = corpus.entries_matrix(features, len(vectoriser.vocabulary), 0, corpus.n_tokens)
    bags.sum_duplicates()
    bags.eliminate_zeros()
    return bags, features
