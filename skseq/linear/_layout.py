"""Which weights a linear model has, and where each lies in the optimiser's vector."""

from collections.abc import Sequence

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq.corpus import FALSE, Candidates, Corpus, Vocabulary, to_text
from skseq.linear._edges import Edges
from skseq.linear._weights import Weights, find_features

MAX_WEIGHTS = 250_000_000


class Layout:
    """The features of a training corpus, and the columns of the scores that each has a weight for.

    The vector holds the sparse weights, feature by feature, and then one (width, columns) matrix
    for each key with dense vectors. Features are numbered as they first occur, so that the model
    does not depend on how the corpus was made.

    A feature with values beyond 1 is multiplied by its `shrink`, a power of two that brings them
    within 1. The optimiser then sees a timestamp as it sees any other feature.

    Parameters
    ----------
    corpus : Corpus
        Without NaN.
    y : Candidates
    edges : Edges
    all_pairs : bool
        Whether a feature has a weight for every column, or only for those it occurs with.
    min_count : int
        Features that are non-zero fewer times are left out.
    edge_keys : sequence of str, optional
        The keys whose features also have the columns of label pairs; by default all.
    """

    def __init__(
        self,
        corpus: Corpus,
        y: Candidates,
        edges: Edges,
        all_pairs: bool,
        min_count: int,
        edge_keys: Sequence[str] | None = None,
    ) -> None:
        self.n_columns = edges.n_columns
        self._number_features(corpus, min_count)
        self.dense_keys = sorted(corpus.vectors)
        reach = np.full(len(self.vocabulary) + len(self.dense_keys), edges.n_columns, np.int32)
        if edge_keys is not None:
            names = [*map(to_text, self.vocabulary.names), *self.dense_keys]
            reach[~_under_keys(names, edge_keys)] = edges.n_labels
        reach, dense_reach = np.split(reach, [len(self.vocabulary)])
        shapes = [
            (corpus.vectors[k].rows.shape[1], int(n))
            for k, n in zip(self.dense_keys, dense_reach, strict=True)
        ]
        dense_bounds = offsets_of([width * n for width, n in shapes])

        if all_pairs:
            indptr = offsets_of(reach)
            _check_size(indptr[-1] + dense_bounds[-1])
            labels = np.arange(indptr[-1]) - np.repeat(indptr[:-1], reach)
        else:
            tokens, columns = edges.targets(y)
            order = np.argsort(columns.astype(np.uint16), kind="stable")
            entries = (corpus.token_offsets, corpus.ids, corpus.values, self._features)
            indptr, labels = _seen_pairs(
                *entries, tokens[order], columns[order].astype(np.int32), reach
            )
            _check_size(len(labels) + dense_bounds[-1])
        self.indptr, self.labels = as_input(indptr, np.uint32), as_input(labels, np.uint16)
        self.size = len(labels) + int(dense_bounds[-1])

        self.dense_shrink, self._dense_typical, self._dense_places = {}, {}, {}
        for key, shape, low in zip(
            self.dense_keys, shapes, dense_bounds + len(labels), strict=False
        ):
            rows = corpus.vectors[key].rows
            self._dense_places[key] = int(low), shape
            self.dense_shrink[key] = _shrink(np.maximum(rows.max(axis=0), -rows.min(axis=0)))
            sample = np.abs(rows[:: len(rows) // 2000 + 1])
            logs = np.log2(np.maximum(sample, 1)).sum(axis=0, dtype=np.float64)
            self._dense_typical[key] = np.exp2(logs / np.maximum((sample > 0).sum(axis=0), 1))

    def features_of(self, corpus: Corpus) -> Array:
        """Give the feature for each of a corpus's names; negative where there is none."""
        return self._features if corpus is self._corpus else find_features(self.vocabulary, corpus)

    def _number_features(self, corpus: Corpus, min_count: int) -> None:
        used, counts, peaks, logs = _survey(corpus.ids, corpus.values, len(corpus.names))
        names, marks = corpus.names.take(used).plain()
        if (marks == FALSE).any():
            used, names = used[marks != FALSE], names.take(np.flatnonzero(marks != FALSE))
        self.vocabulary = Vocabulary()
        numbers = self.vocabulary.add(names)
        if min_count > 1:
            kept = np.bincount(numbers, counts[used])[numbers] >= min_count
            self.vocabulary = Vocabulary()
            used, numbers = used[kept], self.vocabulary.add(names.take(np.flatnonzero(kept)))
        self._corpus, self._features = corpus, np.full(len(corpus.names), -1, np.int32)
        self._features[used] = numbers
        largest = np.zeros(len(self.vocabulary))
        np.maximum.at(largest, numbers, peaks[used])
        self.shrink = _shrink(largest)
        self.n_entries = int(counts[used].sum())
        self._typical = np.exp2(
            np.bincount(numbers, logs[used]) / np.bincount(numbers, counts[used])
        )

    def dense_part(self, vector: Array, key: str) -> Array:
        """View the matrix for one key of dense vectors."""
        low, (width, n_columns) = self._dense_places[key]
        return vector[low : low + width * n_columns].reshape(width, n_columns)

    def units(self) -> Array:
        """Give the factor from each place in the vector to the weight on the unshrunk feature."""
        return self._for_each_weight(self.shrink, self.dense_shrink)

    def usual_values(self) -> Array:
        """Give each weight's usual shrunken value: a geometric mean, counting small values as 1."""
        return self._for_each_weight(self._typical, self._dense_typical) * self.units()

    def _for_each_weight(self, sparse: Array, dense: dict[str, Array]) -> Array:
        rest = [np.repeat(dense[key], shape[1]) for key, (_, shape) in self._dense_places.items()]
        return np.concatenate([np.repeat(sparse, np.diff(self.indptr)), *rest])

    def weights(self, vector: Array) -> Weights:
        """Turn the optimiser's vector into a model, without the weights that are zero."""
        values = vector[: self.size] * self.units()
        dense = {key: self.dense_part(values, key).copy() for key in self.dense_shrink}
        vocabulary, indptr, labels = self.vocabulary, self.indptr, self.labels
        values = values[: len(labels)]
        if not (values.all() and np.diff(indptr).all()):
            indptr = offsets_of(values != 0)[indptr]
            alive = np.flatnonzero(np.diff(indptr))
            vocabulary = Vocabulary(vocabulary.names.take(alive))
            indptr = np.append(indptr[alive], indptr[-1])
            labels, values = labels[values != 0], values[values != 0]
        return Weights(vocabulary, indptr, labels, values, dense, self.n_columns)

    def vector(self, weights: Weights, columns: Array) -> Array:
        """Fill a vector from another model, in which our column c is ``columns[c]`` or is -1."""
        vector = np.zeros(self.size)
        rows = np.repeat(weights.vocabulary.find(self.vocabulary.names), np.diff(self.indptr))
        shared = np.flatnonzero((rows >= 0) & (columns[self.labels] >= 0))
        if len(shared):
            vector[shared] = weights.to_matrix()[rows[shared], columns[self.labels[shared]]].ravel()
        for key, old in weights.dense.items():
            if key in self.dense_shrink and len(old) == len(new := self.dense_part(vector, key)):
                theirs = columns[: new.shape[1]]
                shared = np.flatnonzero((theirs >= 0) & (theirs < old.shape[1]))
                new[:, shared] = old[:, theirs[shared]]
        return vector / self.units()


def _under_keys(names: list[str], keys: Sequence[str]) -> Array:
    """Say which features come from the keys: those named ``key``, or ``key:`` and more."""
    chosen = np.zeros(len(names), bool)
    for key in keys:
        under = np.array([f"{name}:".startswith(f"{key}:") for name in names], bool)
        if not under.any():
            raise ValueError(
                f"edge_features names {key!r}, but the model has no feature under that key"
            )
        chosen |= under
    return chosen


def _check_size(n_weights: int) -> None:
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"the model would have {n_weights:,} weights; the limit is {MAX_WEIGHTS:,}. "
            "Raise min_count, or use pairs='seen'"
        )


def _shrink(largest: Array) -> Array:
    exponents = np.ceil(np.log2(np.maximum(largest, 1), dtype=np.float64))
    return as_input(np.exp2(-exponents), np.float64)


@kernel
def _survey(ids: Array, values: Array, n_names: int) -> tuple[Array, Array, Array, Array]:
    """List the names with a non-zero value as they first occur, with counts, peaks and log sums."""
    used = np.empty(n_names, np.int32)
    counts = np.zeros(n_names, np.int64)
    peaks, logs = np.zeros(n_names), np.zeros(n_names)
    n_used = 0
    for k in range(len(ids)):
        if len(values):
            if values[k] == 0:
                continue
            if abs(values[k]) > 1:
                peaks[ids[k]] = max(peaks[ids[k]], abs(values[k]))
                logs[ids[k]] += np.log2(abs(values[k]))
        if counts[ids[k]] == 0:
            used[n_used] = ids[k]
            n_used += 1
        counts[ids[k]] += 1
    return used[:n_used], counts, peaks, logs


@kernel
def _seen_pairs(
    token_offsets: Array,
    ids: Array,
    values: Array,
    features: Array,
    tokens: Array,
    columns: Array,
    reach: Array,
) -> tuple[Array, Array]:
    """List each feature's columns below its `reach`. As `columns` rise, a new one is a new pair."""
    n_features, most = len(reach), 0
    for t in tokens:
        most += token_offsets[t + 1] - token_offsets[t]
    latest = np.full(n_features, -1, np.int32)
    found = np.empty((most, 2), np.int32)  # mostly never touched
    indptr = np.zeros(n_features + 2, np.int64)
    n_found = 0
    for i in range(len(tokens)):
        t, column = tokens[i], columns[i]
        for k in range(token_offsets[t], token_offsets[t + 1]):
            f = features[ids[k]]
            if f < 0 or latest[f] == column or column >= reach[f]:
                continue
            if len(values) == 0 or values[k] != 0:
                latest[f] = found[n_found, 1] = column
                found[n_found, 0] = f
                indptr[f + 2] += 1
                n_found += 1
    for f in range(n_features):
        indptr[f + 2] += indptr[f + 1]
    labels = np.empty(n_found, np.uint16)
    for i in range(n_found):
        labels[indptr[found[i, 0] + 1]] = found[i, 1]
        indptr[found[i, 0] + 1] += 1
    return indptr[:-1], labels
