"""The fitted weights of a linear model, and the scores that they give."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from skseq._jit import Array, aligned_empty, as_input, kernel, padded_width
from skseq._jit.vector import fma, lanes, load, short_loop, store
from skseq.corpus import FALSE, Corpus, Vocabulary, locate, refuse_nan, to_text
from skseq.linear._dense import add_vector_scores

_IS_FALSE = -2


def find_features(vocabulary: Vocabulary, corpus: Corpus) -> Array:
    """Give the feature for each of the corpus's names; negative where there is none."""
    names, marks = corpus.names.plain()
    features = vocabulary.find(names)
    features[marks == FALSE] = _IS_FALSE
    return features


class Weights:
    """A sparse matrix of features by columns with named rows, and a dense one for each vector key.

    Feature ``f`` has the weights ``values[indptr[f]:indptr[f + 1]]``, for the columns at the same
    places in `labels`. ``dense[key]`` has a row for each value, and covers the first columns.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        indptr: Array,
        labels: Array,
        values: Array,
        dense: Mapping[str, Array],
        n_columns: int,
    ) -> None:
        self.vocabulary = vocabulary
        self.indptr = as_input(indptr, np.uint32)
        self.labels = as_input(labels, np.uint16)
        self.values = as_input(values, np.float64)
        self.dense = dict(dense)
        self.n_columns = n_columns
        # Features with many labels are the frequent ones. For speed they get padded rows too.
        width, counts = padded_width(n_columns, np.float64), np.diff(self.indptr)
        wide = np.flatnonzero(counts >= max(3, width // 8))
        self.table = aligned_empty(len(wide), width, np.float64)
        self.table[:, :n_columns], self.table[:, n_columns:] = self._sparse()[wide].toarray(), 0
        # Each feature's first weight and their number, or its row and -1. Two more are empty.
        self._places = np.zeros((len(counts) + 2, 2), np.int32)
        self._places[:-2, 0], self._places[:-2, 1] = self.indptr[:-1], counts
        self._places[wide, 0], self._places[wide, 1] = np.arange(len(wide)), -1

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        sparse = (self.vocabulary, self.indptr, self.labels, self.values)
        return Weights, (*sparse, self.dense, self.n_columns)

    def feature_names(self) -> list[str]:
        """Name the sparse rows, then the dense ones."""
        dense = [f"{key}[{i}]" for key, matrix in self.dense.items() for i in range(len(matrix))]
        return [*map(to_text, self.vocabulary.names), *dense]

    def to_matrix(self) -> csr_array:
        """Copy all weights into one matrix of shape (n_features, n_columns)."""
        dense = [np.pad(m, [(0, 0), (0, self.n_columns - m.shape[1])]) for m in self.dense.values()]
        return vstack([self._sparse().copy(), *map(csr_array, dense)], format="csr")

    def _sparse(self) -> csr_array:
        arrays = (self.values, self.labels.astype(np.int32), self.indptr.astype(np.int32))
        return csr_array(arrays, shape=(len(self.vocabulary), self.n_columns))

    def match(self, corpus: Corpus) -> "Matched":
        """Check a corpus against these weights, and look its names up."""
        refuse_nan(corpus)
        for key, (tokens, rows) in corpus.vectors.items():
            if key in self.dense and rows.shape[1] != len(self.dense[key]):
                raise ValueError(
                    f"X, {locate(corpus.offsets, tokens[0])}, key {key!r}: expected a vector of "
                    f"{len(self.dense[key])} values, as in training, got {rows.shape[1]}"
                )
        features = find_features(self.vocabulary, corpus)
        return Matched(self, corpus, features, self._places.take(features, axis=0))


class Matched(NamedTuple):
    """A corpus with the model's feature for each of its names: negative if there is none."""

    weights: Weights
    corpus: Corpus
    features: Array
    places: Array

    def scores(self, low: int, high: int) -> Array:
        """Score the tokens ``low:high``, in rows padded with zeros."""
        weights, corpus = self.weights, self.corpus
        scores = aligned_empty(high - low, weights.table.shape[1], np.float64)
        entries = (corpus.token_offsets[low : high + 1], corpus.ids, corpus.values)
        _sparse_scores(*entries, self.places, weights.table, weights.labels, weights.values, scores)
        for key, matrix in weights.dense.items():
            if key in corpus.vectors:
                add_vector_scores(corpus.vectors[key], low, matrix, scores)
        if (len(corpus.values) or corpus.vectors) and not np.isfinite(scores).all():
            token = low + int(np.isfinite(scores).all(axis=1).argmin())
            raise ValueError(
                f"X, {locate(corpus.offsets, token)}: values are so large that a score overflows"
            )
        return scores

    def terms(self, token: int) -> Iterator[tuple[str, Array]]:
        """Yield each known feature of a token, with what it adds to every column."""
        weights, corpus = self.weights, self.corpus
        names = weights.vocabulary.names
        for k in range(*corpus.token_offsets[token : token + 2]):
            if (feature := self.features[corpus.ids[k]]) >= 0:
                own, row = (
                    slice(*weights.indptr[feature : feature + 2]),
                    np.zeros(weights.n_columns),
                )
                row[weights.labels[own]] = weights.values[own]
                yield to_text(names[feature]), row * (corpus.values[k] if len(corpus.values) else 1)
        for key, (tokens, rows) in corpus.vectors.items():
            for vector in rows[tokens == token] if key in weights.dense else ():
                for i, row in enumerate(vector[:, None] * weights.dense[key]):
                    yield f"{key}[{i}]", np.pad(row, (0, weights.n_columns - len(row)))

    def share_known(self) -> float:
        """Give the share of the non-zero entries and vectors that have weights, from a sample."""
        corpus, weights = self.corpus, self.weights
        stride = len(corpus.ids) // 5000 * 2 + 1
        sample = self.features[corpus.ids[::stride]]
        if len(corpus.values):
            sample = sample[corpus.values[::stride] != 0]
        known, total = stride * (sample >= 0).sum(), stride * (sample != _IS_FALSE).sum()
        for key, (tokens, _) in corpus.vectors.items():
            known += len(tokens) * (key in weights.dense)
            total += len(tokens)
        return known / total if total and (len(weights.values) or weights.dense) else 1.0


@kernel
def _sparse_scores(
    token_offsets: Array,
    ids: Array,
    values: Array,
    places: Array,
    table: Array,
    labels: Array,
    weights: Array,
    scores: Array,
) -> None:
    width, step = scores.shape[1], lanes(scores)
    for t in range(len(scores)):
        for j in range(0, width, step):
            store(scores, t, j, 0)
        # Whole rows come first: reading a vector just after writing one of its cells stalls.
        for k in range(np.uint64(token_offsets[t]), np.uint64(token_offsets[t + 1])):
            name, value = np.uint32(ids[k]), values[k] if len(values) else 1.0
            if places[name, 1] < 0:
                for j in range(0, width, step):
                    store(
                        scores,
                        t,
                        j,
                        fma(load(table, places[name, 0], j), value, load(scores, t, j)),
                    )
        for k in range(np.uint64(token_offsets[t]), np.uint64(token_offsets[t + 1])):
            name, value = np.uint32(ids[k]), values[k] if len(values) else 1.0
            for w in range(places[name, 0], places[name, 0] + places[name, 1]):
                short_loop()
                scores[t, labels[np.uint32(w)]] += value * weights[np.uint32(w)]
