"""States that last an explicit time: a hidden semi-Markov model, as a chain of expanded states.

A component is a state together with how long the visit has lasted so far (Langrock and Zucchini
2011). From there the visit goes on, or ends with the hazard of that duration. So each path of
states is one path of components, and a sequence's last visit is censored with no special case.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skseq._jit import Array, aligned_empty, offsets_of, padded_width
from skseq.chain import Arcs, Lattice, PathDistribution
from skseq.corpus import PartialLabels
from skseq.emissions import log
from skseq.hmm._duration_distribution import Duration, Hazards
from skseq.hmm._stationary import maximise_with_start, stationary_distribution
from skseq.hmm._transitions import NO_PRIOR, FirstOrder, TransitionPrior, normalise_rows

# The limit on `max_duration`, summed over the states. The components' table has its square.
MAX_TOTAL_DURATION = 2_000


class ExplicitDurations(FirstOrder):
    """The table says what follows a visit. Its diagonal is 0, or 1 for a state that is never left.

    Components lie in blocks, one for each state, in the order of the time spent there.

    Attributes
    ----------
    durations : list of Duration
    """

    def __init__(
        self,
        probabilities: Array,
        durations: Sequence[Duration],
        has_end: bool,
        prior: TransitionPrior = NO_PRIOR,
    ) -> None:
        self.durations = list(durations)
        super().__init__(probabilities, has_end, prior)
        self.n_emissions = self.n_states

    def _block_hazards(self) -> list[Hazards]:
        """Visits enter the first `n_states` blocks, and sequences start in the last so many."""
        return [duration.hazards() for duration in self.durations]

    def _build_chain(self) -> None:
        self._hazards = self._block_hazards()
        sizes = [len(hazards.leave) for hazards in self._hazards]
        self._bounds = offsets_of(sizes)
        self._states = np.repeat(np.arange(len(sizes)) % self.n_states, sizes)
        self._successors = np.arange(1, len(self._states) + 1)
        self._successors[self._bounds[1:] - 1] -= 1  # the tail loops
        # The columns for entering each state, and for the end.
        self._entries = np.append(self._bounds[: self.n_states], len(self._states))
        self._starts = self._bounds[-self.n_states - 1 : -1]
        super()._build_chain()

    def _component_table(self) -> Array:
        leave, stay = np.hstack(self._hazards)
        table = np.zeros((len(leave) + 1,) * 2)
        table[:-1, self._entries] = leave[:, None] * self.probabilities[self._states]
        table[np.arange(len(stay)), self._successors] = stay
        table[-1, self._starts] = self.probabilities[-1, :-1]
        return table

    def _table_counts(self, counts: Array) -> Array:
        table = np.zeros(self.probabilities.shape)
        np.add.at(table, self._states, counts[:-1, self._entries])
        table[-1, :-1] = counts[-1, self._starts]
        if not self.has_end:  # the last visit is censored
            table[:, -1] = 0
        return table

    def _block_counts(self, counts: Array) -> list[Array]:
        """Give each block's counts of leaving and of staying."""
        exits = self._entries if self.has_end else self._entries[:-1]
        left = counts[:-1, exits].sum(axis=1)
        stayed = counts[np.arange(len(left)), self._successors]
        return np.split(np.array([left, stayed]), self._bounds[1:-1], axis=1)

    def update(self, counts: Array) -> None:
        """Do the M-step, for each state's durations and for the table."""
        for state, of_state in enumerate(self._block_counts(counts)):
            objective = partial(_log_likelihood, of_state)
            self.durations[state] = self.durations[state].improved(objective, of_state[0].sum())
        super().update(counts)

    def n_parameters(self) -> int:
        """Count the table's free parameters and those of the durations."""
        return super().n_parameters() + sum(duration.n_parameters for duration in self.durations)

    def expected_durations(self) -> Array:
        """Give the mean number of tokens in a visit to each state; inf if it is never left."""
        return np.array([duration.mean for duration in self.durations])

    def chain_scores(self, scores: Array, covariates: Array | None) -> Array:
        """Give each component its state's score."""
        columns = np.zeros(padded_width(self.n_components, np.float64), np.intp)
        columns[: self.n_components] = self._states
        expanded = aligned_empty(len(scores), len(columns), np.float64)
        scores.take(columns, axis=1, out=expanded, mode="wrap")
        expanded[:, self.n_components :] = 0
        return expanded

    def restrict(self, scores: Array, known: PartialLabels, low: int) -> Array:
        """Copy the scores of the tokens from `low` on, with -inf where a state is ruled out."""
        by_state = known.restrict(np.zeros((len(scores), self.n_states)), low)
        return scores[:, : self.n_components] + by_state[:, self._states]

    def states_of(self, components: Array) -> Array:
        """Give the state of each component."""
        return self._states[components]

    def sum_by_state(self, probabilities: Array) -> Array:
        """Turn rows of the components' probabilities into new rows of the states'."""
        by_block = np.add.reduceat(probabilities, self._bounds[:-1], axis=1)
        n_copies = by_block.shape[1] // self.n_states
        return by_block.reshape(len(by_block), n_copies, self.n_states).sum(axis=1)

    emissions_of = states_of
    sum_by_emission = sum_by_state

    def reorder(self, order: Array) -> None:
        """Renumber the states, so that the new state k is the old ``order[k]``."""
        self.durations = [self.durations[state] for state in order]
        super().reorder(order)

    def state_paths(self, scores: Array, offsets: Array) -> tuple[PathDistribution, Array]:
        """Give a lattice of the components that is labelled by their states, and its scores."""
        table = log(self.component_table)
        if not self.has_end:
            table[:-1, -1] = 0
        arcs = Arcs.build(table > -np.inf, order=1)
        labels = np.append(self._states, [self.n_states] * 2)
        by_state = Arcs(labels[arcs.history], arcs.source, arcs.target, labels)
        return Lattice(by_state, table[tuple(arcs.history.T)]), scores[:, self._entries[:-1]]


class StationaryDurations(ExplicitDurations):
    """A sequence starts at a random time, in the middle of a visit.

    What is left of that visit has its own hazards, in a second block for each state.
    """

    def _block_hazards(self) -> list[Hazards]:
        whole = super()._block_hazards()
        return whole + [hazards.of_remainder() for hazards in whole]

    def _build_chain(self) -> None:
        time = stationary_distribution(self.probabilities[:-1, :-1]) * self.expected_durations()
        self.probabilities = self.probabilities.copy()
        self.probabilities[-1, :-1] = normalise_rows(time, 0)
        super()._build_chain()

    def update(self, counts: Array) -> None:
        """Do the M-step for one state's durations at a time, and then for the table."""
        n, table, blocks = self.n_states, self._table_counts(counts), self._block_counts(counts)
        visits = stationary_distribution(self.probabilities[:-1, :-1])

        def objective(state: int, duration: Duration) -> float:
            hazards, means = duration.hazards(), self.expected_durations()
            means[state] = duration.mean
            return (
                hazards.log_likelihood(blocks[state])
                + hazards.of_remainder().log_likelihood(blocks[n + state])
                + float(table[-1, :-1] @ np.log(means / (visits @ means)))
            )

        for state in range(n):
            n_visits = table[state].sum() + table[-1, state]
            duration = self.durations[state]
            self.durations[state] = duration.improved(partial(objective, state), n_visits)
        self.probabilities = maximise_with_start(
            self.probabilities, table, self._prior, self.expected_durations()
        )
        self._build_chain()


def _log_likelihood(counts: Array, duration: Duration) -> float:
    return duration.hazards().log_likelihood(counts)
