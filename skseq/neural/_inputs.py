"""Words, features and vectors as the numbers that a network reads."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from skseq._files import FilePath
from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader
from skseq._typing import SequencesLike
from skseq._validation import as_words, is_matrix_or_frame, iter_sequences
from skseq.corpus import Corpus, Names, Observations, Symbols, Vectoriser, Vocabulary, keep_runs
from skseq.features import WordVectors, read_columns, to_column
from skseq.learn import run_interruptibly
from skseq.neural._scales import RobustScaling

WordVectorsLike: TypeAlias = Mapping[str, ArrayLike] | FilePath

# Of a longer word, the network sees this many characters: half from each end.
MAX_CHARACTERS = 20

# Reserved character codes. Those of the training characters follow.
PADDING, _UNKNOWN, _WORD_START, _WORD_END = range(4)
_N_RESERVED = 4

_BLOCK_ENTRIES = 1 << 20  # standardised at a time


def read_tokens(X: SequencesLike) -> Corpus | Observations:
    """Read words as symbols, and anything else as features."""
    if isinstance(X, Corpus):
        X.refuse_nan()
        return X
    remaining: Iterator[Any] = map(as_words, iter_sequences(X, keep=is_matrix_or_frame))
    leading, has_words = [], False
    for sequence in remaining:  # up to the first token, which decides
        leading.append(sequence)
        if len(sequence):
            has_words = type(sequence) is list and isinstance(sequence[0], str)
            break
    if has_words:
        words, _, offsets = read_columns(chain(leading, remaining), "word", ())
        return Observations(Symbols(*to_column(words)[0]), offsets)
    corpus = Corpus.from_dicts(chain(leading, remaining))
    corpus.refuse_nan()
    return corpus


def keep_sequences(tokens: Corpus | Observations, mask: Array) -> Corpus | Observations:
    """Empty the sequences outside a mask."""
    if isinstance(tokens, Corpus):
        return tokens.take_tokens(*keep_runs(tokens.offsets, mask))
    return tokens.only(mask)


class NetworkInput(NamedTuple):
    """Tokens as a network reads them.

    Attributes
    ----------
    bags : csr_array of shape (n_tokens, n_embeddings)
        A token's embedding is its row times the table of embeddings.
    share_known : float
        The share of the features, or of the words' characters, that training showed.
    word_types : ndarray of shape (n_tokens,), or None
        For words, each token's row of `spellings`.
    spellings : ndarray of shape (n_word_types, MAX_CHARACTERS + 2)
        Character codes.
    corpus : Corpus or None
        For features, the source of the tokens' dense vectors.
    """

    bags: csr_array
    share_known: float
    word_types: Array | None = None
    spellings: Array = np.empty((0, 0), np.int32)
    corpus: Corpus | None = None


class WordIndexer(NamedTuple):
    """The words and characters that have embeddings. A word is tried as it is, then lower-cased."""

    words: Vocabulary
    characters: Vocabulary

    @classmethod
    def from_vectors(cls, vectors: WordVectorsLike | None) -> tuple["WordIndexer", Array | None]:
        """Index only the words of some pretrained vectors, and give those as a matrix too."""
        if vectors is None:
            return cls(Vocabulary(), Vocabulary()), None
        table = WordVectors(vectors).fit([])
        return cls(table._vocabulary, Vocabulary()), table.vectors_

    @classmethod
    def from_state(cls, state: StateReader) -> "WordIndexer":
        """Undo `to_state`."""
        words = Vocabulary.from_state(state.section("words"))
        return cls(words, Vocabulary.from_state(state.section("characters")))

    def to_state(self) -> State:
        """Give the words and characters for a model file."""
        return {"words": self.words.to_state(), "characters": self.characters.to_state()}

    @property
    def n_embeddings(self) -> int:
        """The number of words."""
        return len(self.words)

    @property
    def n_characters(self) -> int:
        """The number of character codes."""
        return _N_RESERVED + len(self.characters)

    def extended(self, tokens: Observations) -> "WordIndexer":
        """Give a copy that also indexes these tokens."""
        types = tokens.values.symbols
        rows = self._embedding_rows(types)
        new_words = {word.lower() for word, row in zip(types, rows, strict=True) if row < 0}
        words, characters = Vocabulary(self.words.names), Vocabulary(self.characters.names)
        words.add(Names.from_strings(sorted(new_words)))
        characters.add(Names.from_strings(sorted(set("".join(map(_shorten, types))))))
        return WordIndexer(words, characters)

    def sorted(self) -> tuple["WordIndexer", Array]:
        """Give a copy with sorted words and characters, and the old row of each word."""
        words, order = self.words.sorted()
        return WordIndexer(words, self.characters.sorted()[0]), order

    def character_order(self) -> Array:
        """Give the old code of each character code of `sorted`."""
        return np.append(np.arange(_N_RESERVED), self.characters.names.argsort() + _N_RESERVED)

    def encode(self, tokens: Observations) -> NetworkInput:
        """Look the tokens up."""
        types, codes = tokens.values.symbols, tokens.values.codes
        rows = self._embedding_rows(types)[codes]
        is_known = rows >= 0
        bags = csr_array(
            (np.ones(is_known.sum(), np.float32), rows[is_known], offsets_of(is_known)),
            shape=(len(rows), self.n_embeddings),
        )

        shortened = list(map(_shorten, types))
        lengths = np.array(list(map(len, shortened)))[:, None]
        positions = np.arange(MAX_CHARACTERS + 2)
        is_start, is_end = positions == 0, positions == lengths + 1
        spellings = np.select([is_start, is_end], [_WORD_START, _WORD_END], PADDING)
        characters = self.characters.find(Names.from_strings("".join(shortened)))
        is_inside = (positions > 0) & (positions <= lengths)
        spellings[is_inside] = np.where(characters < 0, _UNKNOWN, characters + _N_RESERVED)
        share_known = float(np.mean(characters >= 0)) if len(characters) else 1.0
        return NetworkInput(bags, share_known, word_types=codes, spellings=spellings)

    def _embedding_rows(self, words: list[str]) -> Array:
        exact = self.words.find(Names.from_strings(words))
        lower = self.words.find(Names.from_strings([word.lower() for word in words]))
        return np.where(exact >= 0, exact, lower)


def _shorten(word: str) -> str:
    half = MAX_CHARACTERS // 2
    return word if len(word) <= MAX_CHARACTERS else word[:half] + word[-half:]


class FeatureIndexer(NamedTuple):
    """The features that have embeddings, and how to standardise their values and dense vectors."""

    vectoriser: Vectoriser | None
    scaling: RobustScaling
    vector_scalings: dict[str, RobustScaling]

    @classmethod
    def empty(cls) -> "FeatureIndexer":
        """Index nothing."""
        return cls(None, RobustScaling.empty(), {})

    @classmethod
    def from_state(cls, state: StateReader) -> "FeatureIndexer":
        """Undo `to_state`."""
        vectoriser = Vectoriser.from_state(state)
        scaling = RobustScaling.from_state(state.section("scaling"), len(vectoriser.vocabulary))
        by_key = state.section("vector_scaling")
        vector_scalings = {
            key: RobustScaling.from_state(by_key.section(key), width)
            for key, width in vectoriser.widths.items()
        }
        return cls(vectoriser, scaling, vector_scalings)

    def to_state(self) -> State:
        """Give the features for a model file."""
        assert self.vectoriser is not None
        by_key = {key: scaling.to_state() for key, scaling in self.vector_scalings.items()}
        return {
            **self.vectoriser.to_state(),
            "scaling": self.scaling.to_state(),
            "vector_scaling": by_key,
        }

    @property
    def n_embeddings(self) -> int:
        """The number of features."""
        return len(self.scaling.scales)

    @property
    def vector_width(self) -> int:
        """The number of values in all of a token's dense vectors."""
        return sum(len(scaling.scales) for scaling in self.vector_scalings.values())

    def extended(self, corpus: Corpus) -> "FeatureIndexer":
        """Give a copy that also indexes these tokens."""
        vectoriser = Vectoriser.from_corpus(corpus, self.vectoriser)
        bags, _ = _feature_bags(corpus, vectoriser)
        scaling = self.scaling.including_sparse(bags)
        vector_scalings = dict(self.vector_scalings)
        for key in sorted(corpus.vectors):
            earlier = vector_scalings.get(key, RobustScaling.empty())
            vector_scalings[key] = earlier.including_dense(corpus.vectors[key].rows)
        return FeatureIndexer(vectoriser, scaling, vector_scalings)

    def sorted(self) -> tuple["FeatureIndexer", Array]:
        """Give a copy with sorted features, and the old row of each."""
        assert self.vectoriser is not None
        vocabulary, order = self.vectoriser.vocabulary.sorted()
        vectoriser = Vectoriser(vocabulary, self.vectoriser.widths)
        return FeatureIndexer(vectoriser, self.scaling.take(order), self.vector_scalings), order

    def encode(self, corpus: Corpus) -> NetworkInput:
        """Look the tokens up."""
        assert self.vectoriser is not None
        look_up = partial(_feature_bags, corpus, self.vectoriser)
        bags, features = run_interruptibly(16 * len(corpus.ids), look_up)
        values = np.empty(bags.nnz, np.float32)
        for low in range(0, bags.nnz, _BLOCK_ENTRIES):
            block = slice(low, low + _BLOCK_ENTRIES)
            values[block] = self.scaling.transform(bags.data[block], bags.indices[block])
        bags.data = values

        shares = []
        if len(corpus.ids):
            shares.append(float(np.mean(features[corpus.ids] != -1)))
        if corpus.vectors:
            shares.append(float(np.mean([key in self.vector_scalings for key in corpus.vectors])))
        return NetworkInput(bags, max(shares, default=1.0), corpus=corpus)

    def vectors(self, corpus: Corpus, tokens: Array) -> Array:
        """Give some tokens' vectors side by side, standardised; zeros where there are none."""
        blocks = []
        for key, scaling in self.vector_scalings.items():
            block = np.zeros((len(tokens), len(scaling.scales)), np.float32)
            if key in corpus.vectors:
                with_vector, rows = corpus.vectors[key]
                nearest = np.minimum(np.searchsorted(with_vector, tokens), len(with_vector) - 1)
                has_vector = with_vector[nearest] == tokens
                block[has_vector] = scaling.transform(rows[nearest[has_vector]])
            blocks.append(block)
        return np.hstack(blocks)


def _feature_bags(corpus: Corpus, vectoriser: Vectoriser) -> tuple[csr_array, Array]:
    """Give the tokens' feature values as a matrix, and the column of each of the corpus's names."""
    features = vectoriser.features_of(corpus)
    bags = corpus.entries_matrix(features, len(vectoriser.vocabulary), 0, corpus.n_tokens)
    bags.sum_duplicates()
    bags.eliminate_zeros()
    return bags, features


Indexer: TypeAlias = WordIndexer | FeatureIndexer
