"""Which weights a linear model has, and where each lies in the optimiser's vector."""

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq.corpus import FALSE, Corpus, Labels, Vocabulary
from skseq.linear._weights import Weights

MAX_WEIGHTS = 250_000_000


class Layout:
    """The features of a training corpus, and the labels that each has a weight for.

    The vector holds the sparse weights, feature by feature, and then one (width, n_labels)
    matrix for each key with dense vectors. Features are numbered as they first occur, so that the
    model does not depend on how the corpus was made.

    A feature with values beyond 1 is multiplied by its `shrink`, a power of two that brings them
    within 1. The optimiser then sees a timestamp as it sees any other feature.

    Parameters
    ----------
    corpus : Corpus
        Without NaN.
    y : Labels
        At most 65,535 classes.
    all_pairs : bool
        Whether a feature has a weight for every label, or only for those it occurs with.
    min_count : int
        Features that are non-zero fewer times are left out.
    """

    def __init__(self, corpus: Corpus, y: Labels, all_pairs: bool, min_count: int) -> None:
        codes = y.codes
        self.n_labels = n_labels = len(y.classes)
        self._number_features(corpus, min_count)
        n_features = len(self.vocabulary)
        n_dense = n_labels * sum(rows.shape[1] for _, rows in corpus.vectors.values())
        if all_pairs:
            _check_size(n_features * n_labels + n_dense)
            indptr = np.arange(n_features + 1) * n_labels
            labels = np.tile(np.arange(n_labels, dtype=np.uint16), n_features)
        else:
            by_label = np.argsort(codes.astype(np.uint16), kind="stable")
            entries = (corpus.token_offsets, corpus.ids, corpus.values, self.features)
            indptr, labels = _seen_pairs(*entries, as_input(codes, np.int32), by_label, n_features)
            _check_size(len(labels) + n_dense)
        self.indptr, self.labels = as_input(indptr, np.uint32), as_input(labels, np.uint16)

        self.dense_shrink, self._dense_typical = {}, {}
        for key, (_, rows) in sorted(corpus.vectors.items()):
            self.dense_shrink[key] = _shrink(np.maximum(rows.max(axis=0), -rows.min(axis=0)))
            sample = np.abs(rows[:: len(rows) // 2000 + 1])
            logs = np.log2(np.maximum(sample, 1)).sum(axis=0, dtype=np.float64)
            self._dense_typical[key] = np.exp2(logs / np.maximum((sample > 0).sum(axis=0), 1))
        sizes = [len(shrink) * n_labels for shrink in self.dense_shrink.values()]
        bounds = offsets_of(sizes) + len(labels)
        self._dense_places = dict(
            zip(self.dense_shrink, map(slice, bounds, bounds[1:]), strict=False)
        )
        self.size = int(bounds[-1])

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
        self.features = np.full(len(corpus.names), -1, np.int32)  # for each of the corpus's names
        self.features[used] = numbers
        largest = np.zeros(len(self.vocabulary))
        np.maximum.at(largest, numbers, peaks[used])
        self.shrink = _shrink(largest)
        self.n_entries = int(counts[used].sum())
        self._typical = np.exp2(
            np.bincount(numbers, logs[used]) / np.bincount(numbers, counts[used])
        )

    def dense_part(self, vector: Array, key: str) -> Array:
        """View the matrix for one key of dense vectors."""
        return vector[self._dense_places[key]].reshape(-1, self.n_labels)

    def units(self) -> Array:
        """Give the factor from each place in the vector to the weight on the unshrunk feature."""
        return self._for_each_weight(self.shrink, self.dense_shrink)

    def usual_values(self) -> Array:
        """Give each weight's usual shrunken value: a geometric mean, counting small values as 1."""
        return self._for_each_weight(self._typical, self._dense_typical) * self.units()

    def _for_each_weight(self, sparse: Array, dense: dict[str, Array]) -> Array:
        rest = [np.repeat(values, self.n_labels) for values in dense.values()]
        return np.concatenate([np.repeat(sparse, np.diff(self.indptr)), *rest])

    def weights(self, vector: Array) -> Weights:
        """Turn the optimiser's vector into a model, without the weights that are zero."""
        values = vector[: self.size] * self.units()
        dense = {key: self.dense_part(values, key).copy() for key in self.dense_shrink}
        vocabulary, indptr, labels = self.vocabulary, self.indptr, self.labels
        values = values[: len(labels)]
        if not values.all():
            indptr = offsets_of(values != 0)[indptr]
            alive = np.flatnonzero(np.diff(indptr))
            vocabulary = Vocabulary(vocabulary.names.take(alive))
            indptr = np.append(indptr[alive], indptr[-1])
            labels, values = labels[values != 0], values[values != 0]
        return Weights(vocabulary, indptr, labels, values, dense, self.n_labels)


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
    codes: Array,
    by_label: Array,
    n_features: int,
) -> tuple[Array, Array]:
    """List each feature's labels. With tokens in label order, a pair is new if the label is."""
    latest = np.full(n_features, -1, np.int32)
    found = np.empty((len(ids), 2), np.int32)  # mostly never touched
    indptr = np.zeros(n_features + 2, np.int64)
    n_found = 0
    for t in by_label:
        for k in range(token_offsets[t], token_offsets[t + 1]):
            f = features[ids[k]]
            if f >= 0 and latest[f] != codes[t] and (len(values) == 0 or values[k] != 0):
                latest[f] = found[n_found, 1] = codes[t]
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
