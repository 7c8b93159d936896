"""A `Corpus` as a sparse matrix with a row for each token."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, hstack

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.corpus._corpus import Corpus
from skseq.corpus._names import FALSE, Vocabulary, to_text


class Vectoriser:
    """Columns for the features of a linear model, with each key's vectors after the `n_first`."""

    def __init__(
        self, vocabulary: Vocabulary, widths: Mapping[str, int], n_first: int | None = None
    ) -> None:
        self.vocabulary, self.widths = vocabulary, dict(widths)
        self.n_first = len(vocabulary) if n_first is None else n_first

    @classmethod
    def from_corpus(cls, corpus: Corpus, earlier: "Vectoriser | None" = None) -> "Vectoriser":
        """Give a corpus's features columns, sorted, after those of an earlier one."""
        is_used = np.zeros(len(corpus.names), bool)
        is_used[corpus.ids] = True
        names, marks = corpus.names.take(np.flatnonzero(is_used)).plain()
        vocabulary = Vocabulary(earlier.vocabulary.names if earlier else None)
        vocabulary.add(names.take(np.flatnonzero(marks != FALSE)).sorted_unique())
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
        corpus.check_widths(self.widths)
        return corpus.find_features(self.vocabulary)

    def matrix(self, corpus: Corpus) -> csr_array:
        """Give all the tokens' rows."""
        return self.rows(corpus, self.features_of(corpus), 0, corpus.n_tokens)

    def rows(self, corpus: Corpus, features: Array, low: int, high: int) -> csr_array:
        """Give the rows of the tokens ``low:high``, from the result of `features_of`."""
        corpus.check_widths(self.widths)
        matrix = corpus.entries_matrix(features, len(self.vocabulary), low, high)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        dense = [
            corpus.vector_rows(key, width, low, high, 0)
            if key in corpus.vectors
            else csr_array((high - low, width))
            for key, width in self.widths.items()
        ]
        if not dense:
            return matrix
        parts = [matrix[:, : self.n_first], *map(csr_array, dense), matrix[:, self.n_first :]]
        return hstack(parts, format="csr")
