"""Choosing a linear model's weights for a training corpus, and the scale of each."""

from collections.abc import Sequence

import numpy as np

from skseq._jit import Array, as_input, offsets_of
from skseq.corpus import FALSE, Candidates, Corpus, Vocabulary, to_text
from skseq.linear._edges import Edges
from skseq.linear._pattern import Ledger, Pattern
from skseq.linear._survey import seen_pairs, survey
from skseq.linear._weights import Weights

MAX_WEIGHTS = 250_000_000


class Layout:
    """The features of a training corpus, and the columns of the scores that each has a weight for.

    Features are numbered as they first occur, so that the model does not depend on how the corpus
    was made. A feature with values beyond 1 is multiplied by its `shrink`, a power of two that
    brings them within 1. The optimiser then sees a timestamp as it sees any other feature.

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
    earlier : Ledger, optional
        A model whose weights all keep a place.

    Attributes
    ----------
    pattern : Pattern
    has_edges : ndarray of shape (n_features + n_dense_keys,)
        Which features, and then which keys of vectors, reach the columns of label pairs.
    n_values : int
        The number of the corpus's values that have weights, sparse and dense.
    n_dense_values : int
        The length of all vectors together.
    """

    def __init__(
        self,
        corpus: Corpus,
        y: Candidates,
        edges: Edges,
        all_pairs: bool,
        min_count: int,
        edge_keys: Sequence[str] | None = None,
        earlier: Ledger | None = None,
    ) -> None:
        self.n_columns, self._corpus = edges.n_columns, corpus
        widths = {key: vectors.rows.shape[1] for key, vectors in corpus.vectors.items()}
        if earlier:
            earlier.pattern.check(corpus)
            widths |= {key: width for key, (width, _) in earlier.pattern.shapes.items()}
        vocabulary, keys = self._number_features(min_count, earlier), sorted(widths)
        self.has_edges = np.full(len(vocabulary) + len(keys), edges.n_columns > edges.n_labels)
        if edge_keys is not None:
            self.has_edges = _under_keys([*map(to_text, vocabulary.names), *keys], edge_keys)
        reach = np.where(self.has_edges, edges.n_columns, edges.n_labels).astype(np.int32)
        reach, dense_reach = np.split(reach, [len(vocabulary)])
        shapes = {key: (widths[key], int(n)) for key, n in zip(keys, dense_reach, strict=True)}
        n_dense = sum(width * n for width, n in shapes.values())

        if all_pairs:
            indptr = offsets_of(reach)
            _check_size(indptr[-1] + n_dense)
            labels = np.arange(indptr[-1]) - np.repeat(indptr[:-1], reach)
        else:
            tokens, columns = edges.targets(y)
            order = np.argsort(columns.astype(np.uint16), kind="stable")
            entries = (corpus.token_offsets, corpus.ids, corpus.values, self._features)
            indptr, labels = seen_pairs(
                *entries, tokens[order], columns[order].astype(np.int32), reach
            )
            if earlier:
                indptr, labels = _joined(indptr, labels, earlier, y.classes, edges)
            _check_size(len(labels) + n_dense)
        sparse = as_input(indptr, np.uint32), as_input(labels, np.uint16)
        self.pattern = Pattern(vocabulary, *sparse, shapes)
        self.size, self.n_dense_values = self.pattern.size, sum(widths.values())
        self.n_values = self._n_entries + sum(rows.size for _, rows in corpus.vectors.values())
        self._measure_vectors()

    def features_of(self, corpus: Corpus) -> Array:
        """Give the feature for each of a corpus's names; negative where there is none."""
        is_own = corpus.names is self._corpus.names
        return self._features if is_own else self.pattern.features_of(corpus)

    def _number_features(self, min_count: int, earlier: Ledger | None) -> Vocabulary:
        corpus, old = self._corpus, earlier.pattern.vocabulary.names if earlier else None
        used, counts, peaks, logs = survey(corpus.ids, corpus.values, len(corpus.names))
        names, marks = corpus.names.take(used).plain()
        if (marks == FALSE).any():
            used, names = used[marks != FALSE], names.take(np.flatnonzero(marks != FALSE))
        vocabulary = Vocabulary(old)
        n_old, numbers = len(vocabulary), vocabulary.add(names)
        if min_count > 1:
            kept = (np.bincount(numbers, counts[used])[numbers] >= min_count) | (numbers < n_old)
            vocabulary = Vocabulary(old)
            used, numbers = used[kept], vocabulary.add(names.take(np.flatnonzero(kept)))
        self._features = np.full(len(corpus.names), -1, np.int32)
        self._features[used] = numbers
        largest = np.zeros(len(vocabulary))
        np.maximum.at(largest, numbers, peaks[used])
        self.shrink, self._n_entries = _shrink(largest), int(counts[used].sum())
        logs, counts = (np.bincount(numbers, a[used], len(vocabulary)) for a in (logs, counts))
        self._typical = np.exp2(logs / np.maximum(counts, 1))
        return vocabulary

    def _measure_vectors(self) -> None:
        self.dense_shrink, self._dense_typical = {}, {}
        for key, (width, _) in self.pattern.shapes.items():
            vectors = self._corpus.vectors.get(key)
            rows = vectors.rows if vectors else np.zeros((1, width))
            self.dense_shrink[key] = _shrink(np.maximum(rows.max(axis=0), -rows.min(axis=0)))
            sample = np.abs(rows[:: len(rows) // 2000 + 1])
            logs = np.log2(np.maximum(sample, 1)).sum(axis=0, dtype=np.float64)
            self._dense_typical[key] = np.exp2(logs / np.maximum((sample > 0).sum(axis=0), 1))

    def units(self) -> Array:
        """Give the factor from each place in the vector to the weight on the unshrunk feature."""
        return self._for_each_weight(self.shrink, self.dense_shrink)

    def usual_values(self) -> Array:
        """Give each weight's usual shrunken value: a geometric mean, counting small values as 1."""
        return self._for_each_weight(self._typical, self._dense_typical) * self.units()

    def crowd(self) -> float:
        """Give the mean squared length of a token's values, counting each as at most 1."""
        corpus, stride = self._corpus, len(self._corpus.values) // 50_000 * 2 + 1
        total = float(self._n_entries)
        if len(corpus.values):
            sample = corpus.values[::stride][self._features[corpus.ids[::stride]] >= 0]
            total = stride * np.square(np.clip(sample, -1, 1)).sum()
        for _, rows in corpus.vectors.values():
            sample = np.clip(rows[:: len(rows) // 2000 + 1], -1, 1)
            total += len(rows) * np.square(sample).sum(axis=1, dtype=np.float64).mean()
        return total / corpus.n_tokens

    def _for_each_weight(self, sparse: Array, dense: dict[str, Array]) -> Array:
        rest = [np.repeat(dense[key], n) for key, (_, n) in self.pattern.shapes.items()]
        return np.concatenate([np.repeat(sparse, np.diff(self.pattern.indptr)), *rest])

    def weights(self, values: Array) -> Weights:
        """Turn weights on the unshrunk features into a model, without those that are zero."""
        vocabulary, indptr, labels, shapes = self.pattern
        sparse, dense = np.split(values[: self.size], [len(labels)])
        if not (sparse.all() and np.diff(indptr).all()):
            indptr = offsets_of(sparse != 0)[indptr]
            alive = np.flatnonzero(np.diff(indptr))
            vocabulary = Vocabulary(vocabulary.names.take(alive))
            indptr = np.append(indptr[alive], indptr[-1])
            labels, sparse = labels[sparse != 0], sparse[sparse != 0]
        pattern = Pattern(vocabulary, indptr, labels, shapes)
        return Weights(pattern, np.append(sparse, dense), self.n_columns)


def _joined(
    indptr: Array, labels: Array, earlier: Ledger, classes: Array, edges: Edges
) -> tuple[Array, Array]:
    """Add an earlier model's pairs, whose features have the same numbers."""
    columns = np.full(earlier.edges.n_columns + 1, -1)
    columns[earlier.columns_for(classes, edges)] = np.arange(edges.n_columns)
    old = earlier.pattern.rows() << 16 | columns[earlier.pattern.labels]
    new = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)) << 16 | labels
    pairs = np.sort(np.append(old[old >= 0], new), kind="stable")  # which merges sorted runs
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return offsets_of(np.bincount(pairs >> 16, minlength=len(indptr) - 1)), pairs & 0xFFFF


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
