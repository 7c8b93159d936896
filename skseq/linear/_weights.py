"""The fitted weights of a linear model, and the scores that they give."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from skseq._jit import Array, aligned_empty, as_input, kernel, padded, padded_width
from skseq._jit.vector import cell, fma, lanes, load, short_loop, splat, store
from skseq.corpus import Corpus, locate, to_text
from skseq.linear._dense import DenseBlock
from skseq.linear._pattern import Pattern


class Weights:
    """A matrix of features by columns: the `values` of the weights in a pattern."""

    def __init__(self, pattern: Pattern, values: Array, n_columns: int) -> None:
        indptr, labels = as_input(pattern.indptr, np.uint32), as_input(pattern.labels, np.uint16)
        self.pattern = pattern._replace(indptr=indptr, labels=labels)
        self.values, self.n_columns = as_input(values, np.float64), n_columns
        self.dense = self.pattern.dense_parts(self.values)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Weights, (self.pattern, self.values, self.n_columns)

    @cached_property
    def shortcuts(self) -> tuple[Array, Array]:
        """Padded rows for the features with many labels, and the place of every feature.

        A place is the first weight and their number, or a row and -1. Two more are empty.
        """
        indptr = self.pattern.indptr
        width, counts = padded_width(self.n_columns, np.float64), np.diff(indptr)
        wide = np.flatnonzero(counts >= min(max(3, width // 8), self.n_columns))
        places = np.zeros((len(counts) + 2, 2), np.int32)
        places[:-2, 0], places[:-2, 1] = indptr[:-1], counts
        places[wide, 0], places[wide, 1] = np.arange(len(wide)), -1
        return padded(self._sparse()[wide].toarray(), np.float64, 0), places

    def feature_names(self) -> list[str]:
        """Name the sparse rows, then the dense ones."""
        dense = [f"{key}[{i}]" for key, matrix in self.dense.items() for i in range(len(matrix))]
        return [*map(to_text, self.pattern.vocabulary.names), *dense]

    def to_matrix(self) -> csr_array:
        """Copy all weights into one matrix of shape (n_features, n_columns)."""
        dense = [np.pad(m, [(0, 0), (0, self.n_columns - m.shape[1])]) for m in self.dense.values()]
        return vstack([self._sparse().copy(), *map(csr_array, dense)], format="csr")

    def _sparse(self) -> csr_array:
        vocabulary, indptr, labels, _ = self.pattern
        arrays = (self.values[: len(labels)], labels.astype(np.int32), indptr.astype(np.int32))
        return csr_array(arrays, shape=(len(vocabulary), self.n_columns))

    def match(self, corpus: Corpus) -> "Matched":
        """Check a corpus against these weights, and look its names up."""
        self.pattern.check(corpus)
        features = self.pattern.features_of(corpus)
        return Matched(self, corpus, features, self.shortcuts[1].take(features, axis=0))


class Matched(NamedTuple):
    """A corpus with the model's feature for each of its names: negative if there is none."""

    weights: Weights
    corpus: Corpus
    features: Array
    places: Array

    def scores(self, low: int, high: int) -> Array:
        """Score the tokens ``low:high``, in rows padded with zeros."""
        weights, corpus, table = self.weights, self.corpus, self.weights.shortcuts[0]
        scores = aligned_empty(high - low, table.shape[1], np.float64)
        entries = (corpus.token_offsets[low : high + 1], corpus.ids, corpus.values)
        sparse_scores(*entries, self.places, table, weights.pattern.labels, weights.values, scores)
        for key, matrix in weights.dense.items():
            if key in corpus.vectors:
                vectors = DenseBlock(corpus.vectors[key], low, high, np.ones(1), scores.dtype)
                vectors.add_scores(matrix, scores)
        if (len(corpus.values) or corpus.vectors) and not np.isfinite(scores).all():
            token = low + int(np.isfinite(scores).all(axis=1).argmin())
            raise ValueError(
                f"X, {locate(corpus.offsets, token)}: values are so large that a score overflows"
            )
        return scores

    def terms(self, token: int) -> Iterator[tuple[str, Array]]:
        """Yield each known feature of a token, with what it adds to every column."""
        weights, corpus = self.weights, self.corpus
        vocabulary, indptr, labels, _ = weights.pattern
        names = vocabulary.names
        for k in range(*corpus.token_offsets[token : token + 2]):
            if (feature := self.features[corpus.ids[k]]) >= 0:
                own, row = slice(*indptr[feature : feature + 2]), np.zeros(weights.n_columns)
                row[labels[own]] = weights.values[own]
                yield to_text(names[feature]), row * (corpus.values[k] if len(corpus.values) else 1)
        for key, (tokens, rows) in corpus.vectors.items():
            for vector in rows[tokens == token] if key in weights.dense else ():
                for i, row in enumerate(vector[:, None] * weights.dense[key]):
                    yield f"{key}[{i}]", np.pad(row, (0, weights.n_columns - len(row)))

    def share_known(self) -> float:
        """Give the share of the non-zero entries and vectors that have weights, from a sample."""
        return self.weights.pattern.share_known(self.corpus, self.features)


@kernel
def sparse_scores(
    token_offsets: Array,
    ids: Array,
    values: Array,
    places: Array,
    table: Array,
    labels: Array,
    weights: Array,
    scores: Array,
) -> None:
    """Fill `scores`, given each name's place as in `Weights.shortcuts`."""
    width, step = scores.shape[1], lanes(scores)
    for t in range(len(scores)):
        low, high, n_cells = np.uint64(token_offsets[t]), np.uint64(token_offsets[t + 1]), 0
        # Whole rows come first: reading a vector just after writing one of its cells stalls.
        for j in range(0, width, 3 * step):  # up to three vectors share one loop over the entries
            second, third = j + step < width, j + 2 * step < width
            a = b = c = splat(scores, 0)
            for k in range(low, high):
                name, value = np.uint32(ids[k]), values[k] if len(values) else 1.0
                row = cell(places, name, 0)
                if cell(places, name, 1) >= 0:
                    n_cells += 1
                    continue
                a = fma(load(table, row, j), value, a)
                if second:
                    b = fma(load(table, row, j + step), value, b)
                if third:
                    c = fma(load(table, row, j + 2 * step), value, c)
            store(scores, t, j, a)
            if second:
                store(scores, t, j + step, b)
            if third:
                store(scores, t, j + 2 * step, c)
        for k in range(low, high if n_cells else low):
            name, value = np.uint32(ids[k]), values[k] if len(values) else 1.0
            for w in range(places[name, 0], places[name, 0] + places[name, 1]):
                short_loop()
                scores[t, labels[np.uint32(w)]] += value * weights[np.uint32(w)]
