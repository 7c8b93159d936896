"""A `Corpus` as a sparse matrix, with a row for each token."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array, hstack

from skseq._jit import Array, offsets_of
from skseq.corpus._checks import locate
from skseq.corpus._corpus import Corpus
from skseq.corpus._names import FALSE, Names, Vocabulary, to_text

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
