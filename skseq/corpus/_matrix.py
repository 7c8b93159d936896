"""A `Corpus` as a sparse matrix with a row for each token, and the reverse."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader
from skseq._validation import locate
from skseq.corpus._corpus import Corpus, assemble
from skseq.corpus._encode import Vectors
from skseq.corpus._names import FALSE, NUMBER, SLACK, Names, Vocabulary, to_text
from skseq.corpus._tokens import ROW_KEY

IS_FALSE = -2


def find_features(vocabulary: Vocabulary, corpus: Corpus) -> Array:
    """Give the number of each of the corpus's plain names: -1 if it has none, -2 for False."""
    names, marks = corpus.names.plain()
    features = vocabulary.find(names)
    features[marks == FALSE] = IS_FALSE
    return features


def check_widths(corpus: Corpus, widths: Mapping[str, int]) -> None:
    """Refuse vectors of another length than in training."""
    for key, (tokens, rows) in corpus.vectors.items():
        if rows.shape[1] != widths.get(key, rows.shape[1]):
            raise ValueError(
                f"X, {locate(corpus.offsets, tokens[0])}, key {key!r}: expected a vector of "
                f"{widths[key]} values, as in training, got {rows.shape[1]}"
            )


def entries_matrix(
    corpus: Corpus, columns: Array, n_columns: int, low: int, high: int
) -> csr_array:
    """Put the entries of the tokens ``low:high`` in their names' `columns`, unless negative."""
    bounds = corpus.token_offsets[low : high + 1]
    own = columns[corpus.ids[bounds[0] : bounds[-1]]]
    values = corpus.values[bounds[0] : bounds[-1]] if len(corpus.values) else np.ones(len(own))
    indptr = offsets_of(own >= 0)[bounds - bounds[0]].astype(np.int32 if len(own) < 2**31 else int)
    return csr_array((values[own >= 0], own[own >= 0], indptr), shape=(high - low, n_columns))


def vector_rows(corpus: Corpus, key: str, width: int, low: int, high: int, fill: float) -> Array:
    """Give one key's vectors for the tokens ``low:high``, with `fill` where there is none."""
    block = np.full((high - low, width), fill, np.float64)
    if key in corpus.vectors:
        owners, rows = corpus.vectors[key]
        inside = slice(*np.searchsorted(owners, (low, high)))
        block[owners[inside] - low] = rows[inside]
    return block


def column_names(columns: Array) -> Names:
    """Name numeric features ``x0``, ``x1``, ... after these columns, without a Python loop."""
    powers = 10 ** np.arange(len(str(columns.max(initial=0))))[::-1]
    text = np.empty((len(columns), len(powers) + 2), np.uint8)
    text[:, 0], text[:, -1] = ord("x"), NUMBER
    text[:, 1:-1] = columns[:, None] // powers % 10 + ord("0")
    is_used = np.ones(text.shape, bool)
    is_used[:, 1:-2] = columns[:, None] >= powers[:-1]  # no leading zeros
    data = np.append(text[is_used], np.zeros(SLACK, np.uint8))
    return Names(data, offsets_of(is_used.sum(axis=1)))


def matrix_to_corpus(rows: Array | csr_array, offsets: Array) -> Corpus:
    """Make each row of a checked matrix a token: a vector, or if sparse a feature a column."""
    n_rows, width = rows.shape
    if issparse(rows):
        matrix = csr_array(rows)
        names = column_names(np.arange(width))
        return assemble(names, matrix.indices, matrix.data, matrix.indptr, offsets, {})
    no_entries = Names.pack([]), np.empty(0), np.empty(0), np.zeros(n_rows + 1)
    return assemble(*no_entries, offsets, {ROW_KEY: Vectors(np.arange(n_rows), rows)})


def sorted_names(names: Names) -> Names:
    """Sort names, so that columns do not depend on the order of the rows."""
    return Names.pack(sorted(set(names)))


class Vectoriser:
    """Columns for the features of a linear model, with each key's vectors after the `n_first`."""

    def __init__(
        self, vocabulary: Vocabulary, widths: Mapping[str, int], n_first: int | None = None
    ) -> None:
        self.vocabulary, self.widths = vocabulary, dict(widths)
        self.n_first = len(vocabulary) if n_first is None else n_first

    @classmethod
    def of(cls, corpus: Corpus, earlier: "Vectoriser | None" = None) -> "Vectoriser":
        """Give a corpus's features columns, sorted, after those of an earlier one."""
        is_used = np.zeros(len(corpus.names), bool)
        is_used[corpus.ids] = True
        names, marks = corpus.names.take(np.flatnonzero(is_used)).plain()
        vocabulary = Vocabulary(earlier.vocabulary.names if earlier else None)
        vocabulary.add(sorted_names(names.take(np.flatnonzero(marks != FALSE))))
        if earlier is None:
            return cls(
                vocabulary, {k: corpus.vectors[k].rows.shape[1] for k in sorted(corpus.vectors)}
            )
        if new := corpus.vectors.keys() - earlier.widths.keys():
            raise ValueError(
                f"X has vectors under the key {min(new)!r}, which the first call lacked"
            )
        return cls(vocabulary, earlier.widths, earlier.n_first)

    @classmethod
    def from_state(cls, state: StateReader) -> "Vectoriser":
        """Undo `to_state`."""
        vocabulary = Vocabulary.from_state(state.section("feature_names"), is_text=True)
        saved = state.section("vector_widths")
        widths = {key: saved.integer(key, 1, 2**31) for key in saved.field_names()}
        return cls(vocabulary, widths, state.integer("first_vector_column", 0, len(vocabulary)))

    def to_state(self) -> State:
        """Give the columns for a model file."""
        return {
            "feature_names": self.vocabulary.to_state(),
            "vector_widths": self.widths,
            "first_vector_column": self.n_first,
        }

    @property
    def n_columns(self) -> int:
        """The width of the matrix."""
        return len(self.vocabulary) + sum(self.widths.values())

    def feature_names(self, dense: list[str] | None = None) -> list[str]:
        """Name the columns, if asked with other names for the vectors' values."""
        names = list(map(to_text, self.vocabulary.names))
        dense = dense or [f"{key}[{i}]" for key, width in self.widths.items() for i in range(width)]
        return [*names[: self.n_first], *dense, *names[self.n_first :]]

    def features_of(self, corpus: Corpus) -> Array:
        """Check a corpus's vectors, and look its names up."""
        check_widths(corpus, self.widths)
        return find_features(self.vocabulary, corpus)

    def matrix(self, corpus: Corpus) -> csr_array:
        """Give all the tokens' rows."""
        return self.rows(corpus, self.features_of(corpus), 0, corpus.n_tokens)

    def rows(self, corpus: Corpus, features: Array, low: int, high: int) -> csr_array:
        """Give the rows of the tokens ``low:high``, from the result of `features_of`."""
        check_widths(corpus, self.widths)
        matrix = entries_matrix(corpus, features, len(self.vocabulary), low, high)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        dense = [
            vector_rows(corpus, key, width, low, high, 0)
            if key in corpus.vectors
            else csr_array((high - low, width))
            for key, width in self.widths.items()
        ]
        if not dense:
            return matrix
        parts = [matrix[:, : self.n_first], *map(csr_array, dense), matrix[:, self.n_first :]]
        return hstack(parts, format="csr")
