"""Choosing a linear model's weights for a training corpus, and the scale of each."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, as_input, offsets_of
from skseq.corpus import FALSE, Candidates, Corpus, Vocabulary, entries_matrix, take_runs, to_text
from skseq.linear._edges import Edges
from skseq.linear._pattern import Ledger, Pattern
from skseq.linear._survey import Sizes, seen_pairs, survey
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
        A model whose weights all keep a place, and whose data still counts toward the scales.
    is_stream : bool
        Whether features may yet come that this corpus lacks.

    Attributes
    ----------
    pattern : Pattern
    has_edges : ndarray of shape (n_features + n_dense_keys,)
        Which features, and then which keys of vectors, reach the columns of label pairs.
    n_values : int
        The number of the corpus's values that have weights, sparse and dense.
    sizes : Sizes
    """

    sizes: Sizes
    n_values: int
    size: int

    def __init__(
        self,
        corpus: Corpus,
        y: Candidates,
        edges: Edges,
        all_pairs: bool,
        min_count: int,
        edge_keys: Sequence[str] | None = None,
        earlier: Ledger | None = None,
        is_stream: bool = False,
    ) -> None:
        self.n_columns, self._corpus = edges.n_columns, corpus
        widths = {key: vectors.rows.shape[1] for key, vectors in corpus.vectors.items()}
        if earlier:
            earlier.pattern.check(corpus)
            widths |= earlier.pattern.widths
        vocabulary, keys = self._number_features(min_count, earlier), sorted(widths)
        self.has_edges = np.full(len(vocabulary) + len(keys), edges.n_columns > edges.n_labels)
        if edge_keys is not None:
            names = [*map(to_text, vocabulary.names), *keys]
            self.has_edges = _under_keys(names, edge_keys, is_stream)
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
        self.n_values += sum(rows.size for _, rows in corpus.vectors.values())
        self._measure(self.sizes.after(earlier.sizes) if earlier and earlier.sizes else self.sizes)

    def _measure(self, sizes: Sizes) -> None:
        blank = {key: np.zeros((width, 3)) for key, width in self.pattern.widths.items()}
        self.sizes, self._tables, self.size = sizes, blank | sizes.tables, self.pattern.size
        self.shrink = _shrink(self._tables[None])
        self.dense_shrink = {key: _shrink(self._tables[key]) for key in self.pattern.shapes}

    def detached(self) -> "Layout":
        """Copy it without its corpus, so that it can be added to those of other shards."""
        layout = copy(self)
        layout._corpus, layout._features = Corpus.from_dicts([]), self._features[:0]
        return layout

    def __add__(self, other: "Layout") -> "Layout":
        """Give the layout that our corpus and then the other's would have."""
        layout, (ours, theirs) = copy(self), (self.pattern, other.pattern)
        for key in ours.shapes.keys() & theirs.shapes.keys():
            if ours.shapes[key] != theirs.shapes[key]:
                raise ValueError(f"X, key {key!r}: the partitions' vectors differ in length")
        vocabulary = Vocabulary(ours.vocabulary.names)
        numbers = vocabulary.add(theirs.vocabulary.names).astype(np.int64)
        pairs = np.union1d(
            ours.rows() << 16 | ours.labels, numbers[theirs.rows()] << 16 | theirs.labels
        )
        _check_size(len(pairs))
        indptr = offsets_of(np.bincount(pairs >> 16, minlength=len(vocabulary)))
        sparse = as_input(indptr, np.uint32), as_input(pairs & 0xFFFF, np.uint16)
        layout.pattern = Pattern(
            vocabulary, *sparse, dict(sorted((ours.shapes | theirs.shapes).items()))
        )
        table = np.zeros((len(vocabulary), 3))
        table[numbers] = other.sizes.tables[None]
        layout._measure(
            other.sizes._replace(tables=other.sizes.tables | {None: table}).after(self.sizes)
        )
        layout.n_values += other.n_values
        return layout

    def common(self, min_count: int, edge_keys: Sequence[str] | None) -> "Layout":
        """Apply to a sum of layouts what no shard can alone: `min_count`, and the check on keys."""
        layout, (vocabulary, indptr, labels, shapes) = copy(self), self.pattern
        counts = self.sizes.tables[None][:, 2]
        if (counts < min_count).any():
            kept = np.flatnonzero(counts >= min_count)
            entries, indptr = take_runs(indptr.astype(np.int64), kept)
            sparse = as_input(indptr, np.uint32), as_input(labels[entries], np.uint16)
            layout.pattern = Pattern(Vocabulary(vocabulary.names.take(kept)), *sparse, shapes)
            tables = self.sizes.tables | {None: self.sizes.tables[None][kept]}
            layout._measure(self.sizes._replace(tables=tables))
            layout.n_values -= int(counts.sum() - counts[kept].sum())
        if edge_keys is not None:
            _under_keys([*map(to_text, layout.pattern.vocabulary.names), *shapes], edge_keys, False)
        return layout

    def keep_frequent(self, y: Candidates, least: float) -> None:
        """Drop each pair of a feature and a label whose absolute values sum to less than this."""
        (vocabulary, indptr, labels, _), n = self.pattern, self._corpus.n_tokens
        entries = abs(entries_matrix(self._corpus, self._features, len(vocabulary), 0, n))
        sums = entries.T @ csr_array((np.ones(len(y.codes)), y.codes, y.ends), (n, len(y.classes)))
        kept = sums.tocsr()[self.pattern.rows(), labels] >= least if len(labels) else labels > 0
        indptr, labels = (
            as_input(offsets_of(kept)[indptr], np.uint32),
            as_input(labels[kept], np.uint16),
        )
        self.pattern = self.pattern._replace(indptr=indptr, labels=labels)
        self.size = self.pattern.size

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
        table = np.zeros((3, len(vocabulary)))
        np.maximum.at(table[0], numbers, peaks[used])
        table[1:] = [np.bincount(numbers, a[used], len(vocabulary)) for a in (logs, counts)]
        self.sizes = Sizes.of(corpus, self._features, table.T)
        self.n_values = int(counts[used].sum())
        return vocabulary

    def units(self) -> Array:
        """Give the factor from each place in the vector to the weight on the unshrunk feature."""
        return self._for_each_weight(_shrink)

    def usual_values(self) -> Array:
        """Give each weight's usual shrunken value: a geometric mean, counting small values as 1."""
        return self._for_each_weight(
            lambda table: np.exp2(table[:, 1] / np.maximum(table[:, 2], 1)) * _shrink(table)
        )

    def crowd(self) -> tuple[float, float]:
        """Give a token's mean squared length, and the unit that it is measured in.

        The unit is 1, or where all values are small a power of two of their size.
        """
        crowd = self.sizes.squares / self.sizes.n_tokens
        unit = 2.0 ** np.clip(np.ceil(np.log2(crowd) / 2), -30, 0) if crowd else 1.0
        return crowd / unit**2, unit

    def _for_each_weight(self, measure: Callable[[Array], Array]) -> Array:
        sparse = np.repeat(measure(self._tables[None]), np.diff(self.pattern.indptr))
        shapes = self.pattern.shapes.items()
        dense = [np.repeat(measure(self._tables[key]), n) for key, (_, n) in shapes]
        return np.concatenate([sparse, *dense])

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


def _under_keys(names: list[str], keys: Sequence[str], may_lack: bool) -> Array:
    """Say which features come from the keys: those named ``key``, or ``key:`` and more."""
    chosen = np.zeros(len(names), bool)
    for key in keys:
        under = np.array([f"{name}:".startswith(f"{key}:") for name in names], bool)
        if not (may_lack or under.any()):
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


def _shrink(sizes: Array) -> Array:
    exponents = np.ceil(np.log2(np.maximum(sizes[:, 0], 1), dtype=np.float64))
    return as_input(np.exp2(-exponents), np.float64)
