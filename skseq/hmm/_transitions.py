"""How an HMM moves between its states: the part of the model that can be swapped.

Probabilities are held in a bordered table, with an axis for each earlier state and one for the next
state. The last place on an axis is the boundary: the start on the earlier axes, and the end on the
last one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from skseq._jit import Array, as_input, filled_bounds, kernel
from skseq._state import StateReader
from skseq.chain import (
    Arcs,
    Chain,
    CheckpointedChain,
    Lattice,
    Map,
    PathDistribution,
    ScoredSequences,
    ScoreFunction,
    WindowedChain,
    is_long,
    suits_windows,
)
from skseq.corpus import Labels, PartialLabels
from skseq.emissions import log
from skseq.learn import cut_blocks

MAX_STATES = 5_000
MAX_STATES_ON_TRANSITIONS = 32
MAX_STATES_AT_ORDER_2 = 169


class TransitionPrior(NamedTuple):
    """A Dirichlet prior on each row of a table. The default adds nothing to the counts.

    Attributes
    ----------
    pseudo_counts : ndarray or float
    free : ndarray of bool, or True
        The transitions that may be counted.
    fallback : ndarray or None
        The probabilities for a row without counts. With None, such a row stays as it is.
    min_probability : float
        The log prior counts a smaller probability as this, so that underflow leaves it finite.
    """

    pseudo_counts: Array | float = 0.0
    free: Array | bool = True
    fallback: Array | None = None
    min_probability: float = 0.0


NO_PRIOR = TransitionPrior()


class TransitionModel(ABC):
    """The protocol between an HMM's transitions and the rest: EM, the emissions and inference.

    It gives inference a `chain`, whose labels are called *components*. Those are usually the
    states, each with its own emission distribution. It takes back that chain's transition counts,
    and learns from them.
    A new kind of transitions writes the three abstract methods. If its parameters are not one
    table, it also overrides `update` and `log_prior`; if its chain reads more than the
    emissions' scores, `chain_scores`. That is enough for EM. To serve `HMM`, which also filters,
    forecasts and samples, it extends `FirstOrder`.

    Attributes
    ----------
    probabilities : ndarray
        The bordered table.
    chain : PathDistribution
    n_states, n_components : int
    n_emissions : int
        The number of distributions in the emission family.
    """

    chain: PathDistribution

    def __init__(self, probabilities: Array, prior: TransitionPrior) -> None:
        self.probabilities, self._prior = probabilities, prior
        self.n_states = len(probabilities) - 1
        self._build_chain()
        self.n_components = self.n_emissions = self.chain.n_labels

    @abstractmethod
    def _build_chain(self) -> None:
        """Set `chain` from `probabilities`."""

    @abstractmethod
    def _table_counts(self, counts: Array) -> Array:
        """Lay out the result of ``chain.count_transitions`` as `probabilities` is."""

    @abstractmethod
    def count_paths(
        self, paths: Labels, weights: Array, covariates: Array | None = None
    ) -> tuple[float, Array]:
        """Give the weighted log probability of paths of components, and counts for `update`."""

    def update(self, counts: Array) -> None:
        """Do the M-step, given the sum of ``chain.count_transitions`` over all the data."""
        prior = self._prior
        smoothed = (self._table_counts(counts) + prior.pseudo_counts) * prior.free
        fallback = self.probabilities if prior.fallback is None else prior.fallback
        self.probabilities = normalise_rows(smoothed, fallback)
        self._build_chain()

    def log_prior(self) -> float:
        """Give the prior's term in the objective of EM."""
        pseudo_counts = self._prior.pseudo_counts * self._prior.free
        return weighted_log_sum(
            np.broadcast_to(pseudo_counts, self.probabilities.shape),
            np.maximum(self.probabilities, self._prior.min_probability),
        )

    def cut_blocks(self, offsets: Array) -> list[tuple[int, int]]:
        """Cut sequences into ranges for `apply`."""
        return cut_blocks(offsets, self.n_components)

    def apply(self, score: ScoreFunction, offsets: Array) -> ScoredSequences:
        """Prepare inference on one such range, given the scores of its components."""
        return ScoredSequences(self.chain, score, offsets)

    def chain_scores(self, scores: Array, covariates: Array | None) -> Array:
        """Turn the emission family's padded scores of some tokens into those that `chain` takes."""
        return scores

    def emissions_of(self, components: Array) -> Array:
        """Give the emission distribution of each component."""
        return components

    def sum_by_emission(self, probabilities: Array) -> Array:
        """Turn rows of the components' probabilities into rows of their emission distributions'."""
        return probabilities

    def expectations(
        self,
        sequences: ScoredSequences,
        weights: Array,
        summarise: Callable[[int, int, Array], Any],
        covariates: Array | None,
        map_windows: Map,
    ) -> tuple[Array, Any, list[Any]]:
        """Do as `ScoredSequences.expectations` on the result of `apply`. Count for `update`."""
        return self._in_windows(sequences, map_windows).expectations(weights, summarise)

    def _in_windows(
        self, sequences: ScoredSequences, map_windows: Map
    ) -> ScoredSequences | WindowedChain:
        return sequences

    def restrict(self, scores: Array, known: PartialLabels, low: int) -> Array:
        """Copy the scores of the tokens from `low` on, with -inf where a state is ruled out."""
        return known.restrict(scores, low)


class FirstOrder(TransitionModel):
    """Each state depends on the one before it, and emits one token.

    Without `has_end`, the table's last column is zeros and a sequence may stop in any state.

    Attributes
    ----------
    component_table : ndarray of shape (n_components + 1, n_components + 1)
        The bordered table of transitions between components.
    covariate_keys : tuple
        The keys or positions of the values that the transitions depend on, if any.
    """

    chain: Chain
    covariate_keys: tuple[str | int, ...] = ()

    def __init__(
        self, probabilities: Array, has_end: bool, prior: TransitionPrior = NO_PRIOR
    ) -> None:
        self.has_end = has_end
        super().__init__(probabilities, prior)

    def _build_chain(self) -> None:
        self.component_table = self._component_table()
        scores = log(self.component_table)
        if not self.has_end:
            scores[:, -1] = 0
        self.chain = Chain.from_table(scores)

    def _component_table(self) -> Array:
        return self.probabilities

    def _table_counts(self, counts: Array) -> Array:
        return counts

    def count_paths(
        self, paths: Labels, weights: Array, covariates: Array | None = None
    ) -> tuple[float, Array]:
        """Give the weighted log probability of paths of components, and counts for `update`."""
        counts = paths.count_transitions(weights, 1)
        if not self.has_end:
            counts[:, -1] = 0
        return weighted_log_sum(counts, self.component_table), counts

    def cut_blocks(self, offsets: Array) -> list[tuple[int, int]]:
        """Cut sequences into ranges, in which each long sequence is alone."""
        blocks = super().cut_blocks(offsets)
        lengths = np.diff(offsets)
        long = np.flatnonzero(
            is_long(lengths, self.n_components) | suits_windows(self.chain, lengths)
        )
        if not len(long):
            return blocks
        cuts = np.unique(np.concatenate([np.ravel(blocks), long, long + 1]))
        return list(pairwise(cuts.tolist()))

    def apply(self, score: ScoreFunction, offsets: Array) -> ScoredSequences:
        """Prepare inference on one such range, in bounded memory if it is a long sequence."""
        if len(offsets) == 2 and is_long(np.diff(offsets), self.n_components).all():
            return CheckpointedChain(self.chain, score, offsets)
        return super().apply(score, offsets)

    def _in_windows(
        self, sequences: ScoredSequences, map_windows: Map
    ) -> ScoredSequences | WindowedChain:
        """Cut the result of `apply` into windows for the E-step, if it is one long sequence."""
        if len(sequences.offsets) == 2 and suits_windows(self.chain, sequences.offsets[1:]).all():
            return WindowedChain(self.chain, sequences, map_windows)
        return sequences

    def n_parameters(self) -> int:
        """Count the probabilities that the prior leaves free, less one for each row's sum."""
        n_free = np.broadcast_to(self._prior.free, self.probabilities.shape).sum(axis=1)
        return int(np.maximum(n_free - 1, 0).sum())

    def table_at(self, covariate_values: Array) -> Array:
        """Give `component_table` for the move into a token, from its values of `covariate_keys`."""
        return self.component_table

    def expected_durations(self) -> Array:
        """Give the mean number of tokens in a visit to each state; inf if it is never left."""
        leaving = np.where(np.eye(self.n_states + 1), 0, self.probabilities)[:-1].sum(axis=1)
        with np.errstate(divide="ignore"):
            return 1 / leaving

    def states_of(self, components: Array) -> Array:
        """Give the state of each component."""
        return components

    def sum_by_state(self, probabilities: Array) -> Array:
        """Turn rows of the components' probabilities into new rows of the states'."""
        return probabilities.copy()

    def mean_by_state(self, values: Array) -> Array:
        """Turn a row of values for each component into a row for each state."""
        return values

    def component_order(self, order: Array) -> Array:
        """Give the order of the components that goes with an order of the states."""
        return order

    def reorder(self, order: Array) -> None:
        """Renumber the states, so that the new state k is the old ``order[k]``."""
        bordered = np.append(order, self.n_states)
        cells = np.ix_(bordered, bordered)
        free = np.broadcast_to(self._prior.free, self.probabilities.shape)
        self._prior = self._prior._replace(free=free[cells])
        self.probabilities = self.probabilities[cells]
        self._build_chain()

    def state_paths(self, scores: Array, offsets: Array) -> tuple[PathDistribution, Array]:
        """Give the distribution over paths of states, and its scores, from the components'."""
        return self.chain, scores

    def sample_components(self, uniforms: Array, covariates: Array | None = None) -> Array:
        """Draw one sequence's components, one for each uniform number unless it ends first."""
        sums = np.cumsum(self.component_table, axis=1)
        return _sample_path(sums / np.maximum(sums[:, -1:], 1e-300), as_input(uniforms, np.float64))


class EmitOnTransitions(FirstOrder):
    """Each transition emits one token, whose state is the one entered.

    That is an ordinary chain whose components are pairs of states: ``i * n_states + j`` is the
    transition from i to j. The table's start is that of the state before the first token.
    """

    def _component_table(self) -> Array:
        n = self.n_states
        start, end = self.probabilities[n, :n], self.probabilities[:n, n]
        transitions = self.probabilities[:n, :n]
        table = np.zeros((n * n + 1, n * n + 1))
        # The pair (i, j) is followed only by the pairs (j, k), whatever i is.
        after_state = (np.eye(n)[:, :, None] * transitions).reshape(n, n * n)
        table[:-1, :-1] = np.tile(after_state, (n, 1))
        table[-1, :-1] = (start[:, None] * transitions).ravel()
        table[:-1, -1] = np.tile(end, n)
        table[-1, -1] = start @ end
        return table

    def _table_counts(self, counts: Array) -> Array:
        n = self.n_states
        table = np.zeros((n + 1, n + 1))
        table[:n, :n] = counts[:, :-1].sum(axis=0).reshape(n, n)  # each visit to a pair
        table[n, :n] = counts[-1, :-1].reshape(n, n).sum(axis=1)
        table[:n, n] = counts[:-1, -1].reshape(n, n).sum(axis=0)
        return table

    def restrict(self, scores: Array, known: PartialLabels, low: int) -> Array:
        """Copy the scores of the tokens from `low` on, with -inf for entering a state ruled out."""
        by_state = known.restrict(np.zeros((len(scores), self.n_states)), low)
        return scores[:, : self.n_components] + np.tile(by_state, self.n_states)

    def states_of(self, components: Array) -> Array:
        """Give the state that each component enters."""
        return components % self.n_states

    def sum_by_state(self, probabilities: Array) -> Array:
        """Turn rows of the components' probabilities into those of the states entered."""
        return probabilities.reshape(len(probabilities), self.n_states, self.n_states).sum(axis=1)

    def mean_by_state(self, values: Array) -> Array:
        """Average the transitions' rows of values over those that leave each state."""
        n = self.n_states
        return (self.probabilities[:n, :n, None] * values.reshape(n, n, -1)).sum(axis=1)

    def component_order(self, order: Array) -> Array:
        """Give the order of the transitions that goes with an order of the states."""
        return (order[:, None] * self.n_states + order).ravel()

    def sum_out_start(self, scores: Array) -> Array:
        """Rescore first tokens, so that each pair (i, j) has the probability of entering j at all.

        The best path of pairs then gives the best path of the tokens' states.
        """
        n = self.n_states
        log_priors = log(self.component_table[-1, :-1]).reshape(n, n)
        entered = logsumexp(log_priors + scores.reshape(-1, n, n), axis=1, keepdims=True)
        return (entered - np.where(log_priors > -np.inf, log_priors, 0)).reshape(-1, n * n)

    def state_paths(self, scores: Array, offsets: Array) -> tuple[PathDistribution, Array]:
        """Give a lattice of the states, and its scores, with the state before the start summed out.

        Paths of pairs will not do, since several of them stand for one path of states. Here the arc
        from i to j reads the column ``n + i * n + j``, where i is n for an arc from the start.
        """
        n = self.n_states
        log_start, log_transitions = log(self.probabilities[n, :n]), log(self.probabilities[:n, :n])
        emitted = scores[:, : n * n].reshape(len(scores), n, n)
        first_tokens = filled_bounds(offsets)[:-1]
        from_start = np.full((len(scores), n), -np.inf)
        from_start[first_tokens] = logsumexp(
            log_start[:, None] + log_transitions + emitted[first_tokens], axis=1
        )
        lattice_scores = np.hstack([np.zeros((len(scores), n)), scores[:, : n * n], from_start])

        table = np.zeros((n + 1, n + 1))
        table[:n, :n] = log_transitions
        if self.has_end:
            table[:n, n] = log(self.probabilities[:n, n])
        arcs = Arcs.build(table > -np.inf, order=1)
        source, target = arcs.history.T
        columns = np.where(target < n, n + source * n + target, -1)
        return Lattice(arcs, table[source, target], columns), lattice_scores


class SecondOrder(TransitionModel):
    """Each state depends on the two before it. `allowed` is a bordered mask of pairs of states."""

    def __init__(
        self, probabilities: Array, allowed: Array, prior: TransitionPrior = NO_PRIOR
    ) -> None:
        self._arcs = Arcs.build(allowed, order=2)
        self._arc_cells = tuple(self._arcs.history.T)
        super().__init__(probabilities, prior)

    def _build_chain(self) -> None:
        self.chain = Lattice(self._arcs, log(self.probabilities[self._arc_cells]))

    def _table_counts(self, counts: Array) -> Array:
        table = np.zeros(self.probabilities.shape)
        table[self._arc_cells] = counts
        return table

    def count_paths(
        self, paths: Labels, weights: Array, covariates: Array | None = None
    ) -> tuple[float, Array]:
        """Give the weighted log probability of paths of states, and counts for `update`."""
        counts = paths.count_transitions(weights, 2)
        return weighted_log_sum(counts, self.probabilities), counts[self._arc_cells]

    def cut_blocks(self, offsets: Array) -> list[tuple[int, int]]:
        """Cut sequences into ranges, allowing for a lattice state for each pair of states."""
        return cut_blocks(offsets, self.n_states**2)


def read_table(state: StateReader, shape: tuple[int, ...]) -> Array:
    """Read the field "transitions" of a saved state. A row is zeros if nothing may follow."""
    table = state.floats("transitions", shape, 0, 1 + 1e-9)
    sums = table.sum(axis=-1)
    state.require("transitions", (np.isclose(sums, 1) | (sums == 0)).all(), "rows that sum to 1")
    return table


def normalise_rows(counts: Array, fallback: Array | float) -> Array:
    """Make each row sum to 1. One that is all zeros becomes that of `fallback`."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), fallback)


def weighted_log_sum(weights: Array, probabilities: Array) -> float:
    """Sum ``weights * log(probabilities)``, where a weight of zero adds nothing."""
    return float((weights[weights > 0] * log(probabilities[weights > 0])).sum())


@kernel
def _sample_path(cumulative: Array, uniforms: Array) -> Array:
    """Run a Markov chain from its start, given the cumulative sums of a bordered table's rows."""
    boundary = len(cumulative) - 1
    path, previous = np.empty(len(uniforms), np.int64), boundary
    for t in range(len(path)):
        state = 0
        while state < boundary and cumulative[previous, state] <= uniforms[t]:
            state += 1
        if state == boundary:
            return path[:t]
        path[t] = previous = state
    return path
