"""Training by the structured perceptron (Collins 2002). Its kernels are in the file beside this."""

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, aligned_empty, as_input, padded
from skseq.chain import RowLists, viterbi_tables
from skseq.corpus import Corpus
from skseq.learn import CONVERGENCE_WINDOW, OptimizeResult, interruptible_chunks
from skseq.linear._data import TrainingData
from skseq.linear._index import WeightIndex
from skseq.linear._perceptron_kernels import DataArrays, WeightArrays, train_on_sequences
from skseq.linear._solvers import FitCallback, check_no_overflow
from skseq.linear._transitions import TransitionStructure
from skseq.linear._update_rules import PendingUpdate, UpdateRule
from skseq.linear._warm_start import WarmStartState
from skseq.linear._weights import SparsityPattern, Weights

# The true labels must win by this share of an update, so that a tie counts as a mistake.
_TIE_MARGIN = 2.0**-20

# For the updates, a feature is scaled so that its typical value is 1, but its largest at most this.
_MAX_SCALED_VALUE = 16


def fit_perceptron(
    data: TrainingData,
    index: WeightIndex,
    earlier: WarmStartState | None,
    *,
    average: bool,
    random: RandomState,
    max_iter: int,
    tol: float,
    callback: FitCallback | None = None,
    patience: int = CONVERGENCE_WINDOW,
    rule: UpdateRule | None = None,
) -> tuple[OptimizeResult, WarmStartState]:
    """Run epochs until the last `patience` together lower the error rate by at most `tol`.

    The losses are the shares of the tokens that were tagged wrongly. A `rule` sizes each update.
    """
    trainer = _Trainer(data, index, earlier, average, rule)
    losses: list[float] = []
    converged = False
    while not converged and len(losses) < max_iter:
        losses.append(trainer.run_epoch(random))
        gain = min(losses[:-patience], default=np.inf) - min(losses)
        should_stop = callback is not None and callback(losses[-1], trainer.model_weights)
        converged = bool(should_stop or gain <= tol)
    return trainer.finish(losses, converged)


def partial_fit_perceptron(
    data: TrainingData,
    index: WeightIndex,
    earlier: WarmStartState | None,
    *,
    average: bool,
    random: RandomState,
) -> tuple[OptimizeResult, WarmStartState]:
    """Go on with a stream for one pass."""
    trainer = _Trainer(data, index, earlier, average, rule=None)
    return trainer.finish([trainer.run_epoch(random)], converged=False)


class _Trainer:
    """The arrays that the kernel works on, between epochs."""

    def __init__(
        self,
        data: TrainingData,
        index: WeightIndex,
        earlier: WarmStartState | None,
        average: bool,
        rule: UpdateRule | None,
    ) -> None:
        self._index, self._average, self._rule = index, average, rule or UpdateRule()
        self._n_updates = earlier.n_updates if earlier else 0
        weights, accumulators = earlier.align(index) if earlier else (np.zeros(index.size), {})
        timed_updates = accumulators.get("timed_updates", np.zeros(index.size))
        self._data, self._weights = _kernel_arrays(data, index, weights, timed_updates, rule)

        self._mean_weight = data.mean_weight()

        corpus, is_labelled = data.corpus, np.diff(data.y.ends) > 0
        n_labelled = np.diff(np.append(0, np.cumsum(is_labelled))[corpus.offsets])
        self._sequences = np.flatnonzero(n_labelled)
        self._n_labelled = (n_labelled * (data.sample_weight / self._mean_weight)).sum()
        width = self._weights.padded_rows.shape[1]
        self._scores = aligned_empty(np.diff(corpus.offsets).max() + 1, width, np.float64)
        self._n_multiplications = (index.n_values + corpus.n_tokens * width) * width

    def run_epoch(self, random: RandomState) -> float:
        """Learn from each sequence once. Give the weighted share of tokens tagged wrongly."""
        n_wrong = 0.0
        shuffled = random.permutation(self._sequences)
        for sequences in interruptible_chunks(shuffled, self._n_multiplications):
            more_wrong, has_overflowed = train_on_sequences(
                sequences,
                self._n_updates,
                len(self._index.classes),
                _TIE_MARGIN * self._mean_weight,
                self._rule,
                self._data,
                self._weights,
                self._scores,
            )
            check_no_overflow(np.inf if has_overflowed else more_wrong)
            n_wrong += more_wrong
            self._n_updates += len(sequences)
        return n_wrong / self._mean_weight / self._n_labelled

    def model_weights(self) -> Array:
        """Give the current weights, or their mean over all updates."""
        if not self._average:
            return self._weights.current.copy()
        mean = self._weights.current - self._weights.timed_updates / self._n_updates
        # Rounded to 21 bits, so that sums stay exact and a temperature cannot break a tie.
        mantissas, exponents = np.frexp(mean)
        return np.ldexp(np.round(mantissas * 2**21), exponents - 21)

    def finish(self, losses: list[float], converged: bool) -> tuple[OptimizeResult, WarmStartState]:
        """Give the model's weights, and what a later fit needs."""
        current, timed_updates = self._weights.current, self._weights.timed_updates
        check_no_overflow(current, timed_updates)
        accumulators = {"timed_updates": timed_updates}
        state = WarmStartState.of(
            self._index, current, accumulators, self._mean_weight, self._n_updates
        )
        return OptimizeResult(self.model_weights(), losses, converged), state


def _kernel_arrays(
    data: TrainingData,
    index: WeightIndex,
    weights: Array,
    timed_updates: Array,
    rule: UpdateRule | None,
) -> tuple[DataArrays, WeightArrays]:
    corpus, pattern, transitions = data.corpus, index.pattern, index.structure
    assert isinstance(transitions, TransitionStructure)
    feature_weights, transition_weights = index.split(weights)
    padded_rows, locations = Weights(pattern, feature_weights, transitions.n_labels).scoring_tables
    features = index.features_of(corpus)
    vector_of_token, vectors = _side_by_side(corpus, pattern)
    data_arrays = DataArrays(
        offsets=corpus.offsets,
        sample_weight=as_input(data.sample_weight, np.float64),
        token_offsets=corpus.token_offsets,
        ids=corpus.ids,
        values=corpus.values,
        features=features,
        locations=locations[features],
        vector_of_token=vector_of_token,
        vectors=vectors,
        label_ends=as_input(data.y.ends, np.int64),
        labels=as_input(data.y.codes, np.int32),
    )

    typical_values = index.typical_values(scale_floor=1 / _MAX_SCALED_VALUE)
    scales = index.scales() / np.exp2(np.round(np.log2(typical_values)))
    vector_matrix = feature_weights[len(pattern.columns) :].reshape(-1, transitions.n_labels)
    pair_places = transitions.pair_places()
    leaving, arriving = viterbi_tables(transitions.pair_scores(transition_weights))
    sources = RowLists.of(transitions.allowed[:-1, :-1])
    weight_arrays = WeightArrays(
        current=weights,
        timed_updates=timed_updates,
        scales=scales / index.small_value_units(),
        indptr=pattern.indptr,
        columns=pattern.columns,
        padded_rows=padded_rows,
        vector_matrix=padded(vector_matrix, np.float64, 0),
        transition_places=np.where(pair_places >= 0, pair_places + pattern.size, -1),
        leaving=leaving,
        arriving=arriving,
        source_ends=sources.ends,
        sources=sources.rows,
        pending=PendingUpdate.allocate(rule, index.size),
    )
    return data_arrays, weight_arrays


def _side_by_side(corpus: Corpus, pattern: SparsityPattern) -> tuple[Array, Array]:
    """Join all keys' vectors into one matrix. Give each token's row in it or -1, and the matrix."""
    has_vector = np.zeros(corpus.n_tokens, bool)
    for vectors in corpus.vectors.values():
        has_vector[vectors.tokens] = True
    row_of_token = np.where(has_vector, np.cumsum(has_vector) - 1, -1)
    if len(pattern.shapes) == len(corpus.vectors) == 1:
        (vectors,) = corpus.vectors.values()
        return row_of_token, vectors.rows
    n_rows = np.count_nonzero(has_vector)
    parts = {key: np.zeros((n_rows, width)) for key, width in pattern.widths.items()}
    for key, vectors in corpus.vectors.items():
        parts[key][row_of_token[vectors.tokens]] = vectors.rows
    return row_of_token, as_input(np.hstack([np.zeros((n_rows, 0)), *parts.values()]), np.float64)
