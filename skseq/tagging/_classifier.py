"""A scikit-learn classifier as the local model of a MEMM."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skseq._jit import Array, filled_bounds, padded
from skseq.chain import Arcs, Chain, Choices, Lattice
from skseq.corpus import Corpus, Vectoriser, locate
from skseq.linear import MAX_COLUMNS, Task

# Trees and neighbours give zeros. With a floor, constraints and known labels always leave a path.
LEAST_PROBABILITY = 1e-12

# The most values in a dense training matrix, and about the most in one call at prediction.
MAX_DENSE_VALUES, BATCH_VALUES = 1 << 28, 1 << 23


class Classifier:
    """A fitted classifier of (token, state), and the graph on which its answers are decoded.

    A row holds the token's features, the previous label, at order 2 the previous pair, and the
    edge features joined to the previous label. Column ``n_labels * (1 + s) + j`` of the scores is
    the log probability of label j in state s; at order 0 the labels' own columns hold it.
    """

    def __init__(self, estimator: Any, task: Task) -> None:
        (corpus, y, sample_weight), layout, edges = task[:3]
        self._states, self._order, self._allowed = edges.states, edges.order, edges.allowed
        indptr, labels = layout.pattern[1:3]
        self._pattern = layout.pattern._replace(indptr=0 * indptr, labels=labels[:0].copy())
        self._vectoriser = Vectoriser(self._pattern.vocabulary, self._pattern.widths)
        widths = [1] * len(self._pattern.vocabulary) + list(self._pattern.widths.values())
        self._n_features = sum(widths)
        self._edge_features = np.flatnonzero(np.repeat(layout.has_edges, widths))
        self.choices, self.chain = self._graph()

        history = y.certain().history(self._order + 1)
        tokens = np.flatnonzero(history.min(axis=1) >= 0)
        if not len(tokens):
            raise ValueError("y has no token whose label is certain, with those that it depends on")
        features = self._vectoriser.matrix(corpus)[tokens]
        states = self._states.find(history[tokens, :-1])
        self._joined = np.unique(self._join(features, states)[1])
        rows = self._rows(features, states)
        wants_dense = not (len(self._pattern.vocabulary) and get_tags(estimator).input_tags.sparse)
        self._is_dense = wants_dense and rows.shape[0] * rows.shape[1] <= MAX_DENSE_VALUES

        weights, options = np.repeat(sample_weight, np.diff(y.offsets))[tokens], {}
        if (weights != 1).any():
            if not has_fit_parameter(estimator, "sample_weight"):
                raise TypeError(f"estimator {type(estimator).__name__} takes no sample_weight")
            options["sample_weight"] = weights
        self.estimator, self._columns = None, np.unique(history[tokens, -1])
        if len(self._columns) > 1:  # classifiers refuse a single class
            labels = y.classes[history[tokens, -1]]
            try:
                self.estimator = estimator.fit(self._formatted(rows), labels, **options)
            except TypeError as error:
                if wants_dense and not self._is_dense:
                    error.add_note(
                        f"The rows, of shape {rows.shape}, are past the limit of "
                        f"{MAX_DENSE_VALUES:,} dense values. Raise the MEMM's min_count"
                    )
                raise
            self._columns = np.searchsorted(y.classes, self.estimator.classes_)

    def _graph(self) -> tuple[Choices, Chain | Lattice]:
        n, table = len(self._allowed) - 1, np.where(self._allowed, 0, -np.inf)
        if self._order == 0:
            return Choices.between(table), Chain(table[:n, :n], table[n, :n], table[:n, n])
        n_states = len(self._states.history)
        if n * (n_states + 1) > MAX_COLUMNS:
            raise ValueError(
                f"with an estimator, labels times histories may be up to {MAX_COLUMNS:,}, but "
                f"there are {n} and {n_states:,}. Lower the order"
            )
        extra = n + np.arange(n_states * n).reshape(n_states, n)
        steps = table[self._states.history[:, -1], :n]
        arcs = Arcs.build(self._allowed, self._order)
        cells = self._states.find(arcs.history[:, :-1]), arcs.history[:, -1]
        by_arc = np.pad(extra, [(0, 0), (0, 1)], constant_values=-1)[cells]
        choices = Choices(self._states, steps, extra, self._allowed[:n, n])
        return choices, Lattice(arcs, np.zeros(len(by_arc)), by_arc)

    def _join(self, features: csr_array, states: Array) -> tuple[Array, Array, Array]:
        """List each edge feature's row, its number when joined to the previous label, and value."""
        entries = features[:, self._edge_features].tocoo()
        previous = self._states.history[states[entries.row], -1:].ravel()
        return entries.row, previous * len(self._edge_features) + entries.col, entries.data

    def _rows(self, features: csr_array, states: Array) -> csr_array:
        n_rows, parts = len(states), [features]
        histories = [
            (self._states.history[states, -1:].ravel(), len(self._allowed)),
            (states, len(self._states.history)),
        ]
        for codes, width in histories[: self._order]:
            arrays = (np.ones(n_rows), codes, np.arange(n_rows + 1))
            parts.append(csr_array(arrays, shape=(n_rows, width)))
        if len(self._joined):
            rows, numbers, values = self._join(features, states)
            columns = np.searchsorted(self._joined, numbers) % len(self._joined)
            seen = self._joined[columns] == numbers
            entries = (values[seen], (rows[seen], columns[seen]))
            parts.append(csr_array(entries, shape=(n_rows, len(self._joined))))
        return hstack(parts, format="csr")

    def _formatted(self, rows: csr_array) -> Any:
        if self._is_dense:
            return rows.toarray()
        indices = (array.astype(np.int32) for array in (rows.indices, rows.indptr))  # for trees
        return csr_array((rows.data, *indices), shape=rows.shape)

    def match(self, corpus: Corpus) -> "Answers":
        """Check a corpus against the model, and look its names up."""
        self._pattern.check(corpus)
        return Answers(self, corpus, self._pattern.features_of(corpus))

    def probabilities(self, corpus: Corpus, features: Array, low: int, high: int) -> Array:
        """Ask about the tokens ``low:high``, in each state that their positions permit."""
        n, history = len(self._allowed) - 1, self._states.history
        result = np.zeros((high - low, len(history), n))
        tokens = np.arange(low, high)
        positions = tokens - corpus.offsets[np.searchsorted(corpus.offsets, tokens, "right") - 1]
        n_missing = np.maximum(self._order - positions, 0)
        tokens, states = np.nonzero(n_missing[:, None] == (history == n).sum(axis=1))
        matrix = self._vectoriser.rows(corpus, features, low, high)
        width = self._n_features + len(self._joined) + len(history) + n
        step = BATCH_VALUES // (
            width if self._is_dense else 2 * matrix.nnz // max(high - low, 1) + n
        )
        for first in range(0, len(tokens) if self.estimator is not None else 0, step + 1):
            own = slice(first, first + step + 1)
            rows = self._formatted(self._rows(matrix[tokens[own]], states[own]))
            answers = self.estimator.predict_proba(rows)  # type: ignore[union-attr]
            result[tokens[own, None], states[own, None], self._columns] = answers
        if self.estimator is None:
            result[:, :, self._columns] = 1
        if not (finite := np.isfinite(result).all(axis=(1, 2))).all():
            place = locate(corpus.offsets, low + int(finite.argmin()))
            raise ValueError(f"X, {place}: the estimator's probabilities are not finite")
        return np.maximum(result, LEAST_PROBABILITY)

    def scores(self, probabilities: Array, offsets: Array) -> Array:
        """Share each state's probability out among the labels allowed, and take logarithms."""
        if self._order == 0:
            return padded(np.log(probabilities[:, 0]), np.float64, 0)
        probabilities *= self.choices.table == 0
        probabilities[filled_bounds(offsets)[1:] - 1] *= self.choices.final
        totals = np.maximum(probabilities.sum(axis=2, keepdims=True), LEAST_PROBABILITY)
        with np.errstate(divide="ignore"):
            logs = np.log(probabilities / totals).reshape(-1, self.choices.table.size)
        return padded(np.pad(logs, [(0, 0), (self.choices.n_labels, 0)]), np.float64, 0)

    def share_known(self, corpus: Corpus, features: Array) -> float:
        """Give the share of a corpus's features that the model knows."""
        return self._pattern.share_known(corpus, features)


class Answers:
    """A classifier applied to one corpus."""

    def __init__(self, classifier: Classifier, corpus: Corpus, features: Array) -> None:
        self._classifier, self._data = classifier, (corpus, features)

    def scores(self, low: int, high: int) -> Array:
        """Score the tokens ``low:high``, which are whole sequences."""
        probabilities = self._classifier.probabilities(*self._data, low, high)
        return self._classifier.scores(probabilities, offsets_between(self._data[0], low, high))

    def share_known(self) -> float:
        """Give the share of the corpus's features that the model knows."""
        return self._classifier.share_known(*self._data)


def offsets_between(corpus: Corpus, low: int, high: int) -> Array:
    """Give the boundaries of the sequences that make up the tokens ``low:high``, from 0."""
    first, last = np.searchsorted(corpus.offsets, (low, high))
    return corpus.offsets[first : last + 1] - low
