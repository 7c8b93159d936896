"""The structure of a locally normalised model, which has a softmax at each token.

That is a MEMM. At order 0, where no softmax sees an earlier label, it is logistic regression.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.chain import LabelHistories, LocalSoftmax
from skseq.corpus import Labels, PartialLabels
from skseq.linear._structure import Expectations, GoldLabelling, Inference, LabelledBlock
from skseq.linear._transitions import ForwardBackward, TransitionStructure


class LocalTransitions(TransitionStructure):
    """Transitions whose weights go into the softmax of the token that they enter.

    Its `chain` takes the scores of `LocalSoftmax.normalised`.
    """

    @cached_property
    def histories(self) -> LabelHistories:
        """The runs of earlier labels that a softmax can be conditioned on."""
        return LabelHistories.build(self.allowed, self.order)

    @classmethod
    def from_state(cls, state: StateReader, allowed: Array) -> tuple[TransitionStructure, Array]:
        """Undo `to_state`, and give the weights too."""
        if state.integer("order", 0, 2) == 0:
            return Intercepts(allowed), state.floats("intercepts", (len(allowed) - 1,))
        return super().from_state(state, allowed)

    def find_histories(self, labels: Labels) -> Array:
        """Give the number of the history before each token."""
        return self.histories.find(labels.history(self.order + 1)[:, :-1])

    def gold_labelling(self, y: PartialLabels) -> GoldLabelling:
        """Find the columns, the weights and the histories on the true paths."""
        return super().gold_labelling(y)._replace(contexts=self.find_histories(y.certain()))

    def softmax(self, weights: Array, dtype: DTypeLike = np.float64) -> LocalSoftmax:
        """Give the local distributions under these weights."""
        n, previous = self.n_labels, self.histories.history[:, -1]
        table = self.pair_scores(weights)[previous, :n]
        _, triple_weights = self._split(weights)
        table[self._triple_cells()] += triple_weights
        columns = self.pair_columns()[previous, :n] if self.has_edge_features else np.zeros((0, n))
        return LocalSoftmax(self.histories, table, columns, self.allowed[:n, n], dtype)

    def softmax_counts(self, table_counts: Array) -> Array:
        """Give each weight's count, from counts of shape (n_histories, n_labels)."""
        pair_counts = np.zeros(self.allowed.shape)
        np.add.at(pair_counts[:, :-1], self.histories.history[:, -1], table_counts)
        return np.append(pair_counts[self.weighted], table_counts[self._triple_cells()])

    def inference(self, weights: Array, dtype: np.dtype, has_partial_labels: bool) -> Inference:
        """Prepare the softmaxes for the objective. Unknown histories need forward-backward too."""
        paths = None
        if has_partial_labels and self.order > 0:
            paths = ForwardBackward(self, self.chain(weights))
        return _LocalInference(self, self.softmax(weights, dtype), paths)

    def needs_float64(self, has_partial_labels: bool) -> bool:
        """Say whether inference must sum over paths, which it does in float64."""
        return has_partial_labels

    def _lattice_columns(self) -> Array:
        # Every pair has a column, for the normaliser of the softmax that follows it.
        return self._number_columns(np.argwhere(self.allowed[:, :-1]))

    def _triple_cells(self) -> tuple[Array, Array]:
        """Give each triple's history and label."""
        return self.histories.find(self.triples[:, : self.order]), self.triples[:, 2]


class Intercepts(LocalTransitions):
    """Order 0: one unpenalised weight for each label, or with ``fit_intercept=False`` none.

    Its softmax ignores `allowed`, which only limits the paths of its `chain`.
    """

    is_penalised = False

    def __init__(self, allowed: Array, fit_intercept: bool = True) -> None:
        super().__init__(allowed, np.full(len(allowed) - 1, fit_intercept), order=0)

    def to_state(self, weights: Array) -> State:
        """Give the intercepts for a model file."""
        return {"order": 0, "intercepts": self._intercepts(weights)}

    def with_offsets(self, weights: Array, offsets: Array) -> tuple[Self, Array]:
        """Add an offset to each intercept."""
        return self, weights + offsets

    def pair_scores(self, weights: Array) -> Array:
        """Give a table in which every allowed transition scores its label's intercept."""
        return np.where(self.allowed, np.append(self._intercepts(weights), 0), -np.inf)

    def softmax(self, weights: Array, dtype: DTypeLike = np.float64) -> LocalSoftmax:
        """Give the one local distribution."""
        table, n = self._intercepts(weights)[None], self.n_labels
        return LocalSoftmax(self.histories, table, np.zeros((0, n)), np.ones(n, bool), dtype)

    def softmax_counts(self, table_counts: Array) -> Array:
        """Give each intercept's count, from counts of shape (1, n_labels)."""
        return table_counts[0, self.weighted]

    def uncertainty(self, label_variance: Array) -> Array:
        """Give the chance that each intercept's label is uncertain."""
        return label_variance[self.weighted]

    def _weights_used(self, labels: Labels) -> Array:
        return labels.codes[:, None] if self.size else np.zeros((len(labels.codes), 0), np.int32)

    def _intercepts(self, weights: Array) -> Array:
        return weights if len(weights) else np.zeros(self.n_labels)


class _LocalInference(NamedTuple):
    """The `Inference` of a MEMM. Its log Z is the sum of the softmaxes' log normalisers."""

    transitions: LocalTransitions
    softmax: LocalSoftmax
    paths: ForwardBackward | None

    def expectations(self, scores: Array, block: LabelledBlock) -> Expectations:
        """Sum over each token's labels, given the true labels before it."""
        assert block.contexts is not None
        weights = np.repeat(block.sample_weight, np.diff(block.offsets))
        return self._sum_softmaxes(scores, block, np.arange(len(scores)), block.contexts, weights)

    def partial_label_expectations(
        self, scores: Array, block: LabelledBlock, y: PartialLabels
    ) -> tuple[Expectations, Expectations]:
        """Sum over each token's labels in its possible histories, and over the paths in `y`."""
        if self.paths is None:
            clamped = self.expectations(y.restrict(scores, block.first_token), block)
            return self.expectations(scores, block), clamped
        log_probabilities = self.softmax.normalised(scores, block.offsets)
        restricted = y.restrict(log_probabilities, block.first_token)
        log_likelihood, marginals, counts = self.paths.expectations(restricted, block)

        # Each softmax counts as often as the labels lead to its history. The last is the start.
        visits = np.zeros((len(scores), len(self.softmax.table)))
        visits[1:, :-1] = marginals[:-1, self.softmax.state_columns]
        has_tokens = np.diff(block.offsets) > 0
        first_tokens = block.offsets[:-1][has_tokens]
        visits[first_tokens] = 0
        visits[first_tokens, -1] = block.sample_weight[has_tokens]
        tokens, histories = np.nonzero(visits)
        _, free_marginals, free_counts = self._sum_softmaxes(
            scores, block, tokens, histories, visits[tokens, histories]
        )
        # The paths' scores were already normalised, so the free log Z is 0.
        clamped = log_likelihood, marginals[:, : scores.shape[1]], counts
        return (0.0, free_marginals, free_counts), clamped

    def _sum_softmaxes(
        self, scores: Array, block: LabelledBlock, tokens: Array, histories: Array, weights: Array
    ) -> Expectations:
        log_z, marginals, counts = self.softmax.expect(
            scores, block.offsets, tokens, histories, weights
        )
        return log_z, marginals, self.transitions.softmax_counts(counts)
