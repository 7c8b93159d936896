"""An HMM that starts in the stationary distribution of its own transitions."""

import numpy as np

from skseq._jit import Array
from skseq.hmm._transitions import (
    EmitOnTransitions,
    FirstOrder,
    TransitionPrior,
    normalise_rows,
    weighted_log_sum,
)

# No allowed transition falls below this, so the stationary distribution stays unique.
_MIN_PROBABILITY = 1e-14

_MAX_STEPS, _MAX_HALVINGS = 50, 30


class Stationary(FirstOrder):
    """The start is a function of the transitions, which must be irreducible and have no end."""

    def _build_chain(self) -> None:
        self.probabilities = self.probabilities.copy()
        self.probabilities[-1, :-1] = stationary_distribution(self.probabilities[:-1, :-1])
        super()._build_chain()

    def update(self, counts: Array) -> None:
        """Do the M-step, in which the first states are evidence about the transitions too."""
        table, durations = self._table_counts(counts), np.ones(self.n_states)
        self.probabilities = maximise_with_start(self.probabilities, table, self._prior, durations)
        self._build_chain()


class StationaryOnTransitions(Stationary, EmitOnTransitions):
    """The same for the state before the first symbol, where transitions emit."""


def stationary_distribution(transitions: Array) -> Array:
    """Solve ``p @ transitions == p`` for an irreducible chain (Grassmann, Taksar and Heyman 1985).

    This elimination never subtracts, so it is accurate however rarely states are left.
    """
    table, n = transitions.copy(), len(transitions)
    for k in range(n - 1, 0, -1):
        table[:k, k] /= table[k, :k].sum()
        table[:k, :k] += table[:k, k, None] * table[k, :k]
    weights = np.ones(n)
    for k in range(1, n):
        weights[k] = weights[:k] @ table[:k, k]
    return weights / weights.sum()


def maximise_with_start(
    probabilities: Array, table_counts: Array, prior: TransitionPrior, durations: Array
) -> Array:
    """Improve a bordered table's transitions, given that the start depends on them.

    The objective is ``sum(counts * log(transitions)) + start_counts @ log(start)``, where the start
    is in proportion to the stationary distribution times the states' mean `durations`. There is no
    closed form. Each step multiplies a probability by the ratio of its gradient's positive part to
    the negative part, and is halved until the objective rises.
    """
    free = np.broadcast_to(prior.free, probabilities.shape)[:-1, :-1]
    if free.sum(axis=1).max() <= 1:
        return probabilities
    transitions, start_counts = probabilities[:-1, :-1], table_counts[-1, :-1]
    counts = (table_counts + prior.pseudo_counts)[:-1, :-1] * free

    def evaluate(table: Array) -> tuple[float, Array]:
        visits = stationary_distribution(table)
        start = visits * durations / (visits @ durations)
        return weighted_log_sum(counts, table) + weighted_log_sum(start_counts, start), visits

    objective, visits = evaluate(transitions)
    initial, totals = objective, counts.sum(axis=1, keepdims=True)
    for _ in range(_MAX_STEPS):
        by_visits = start_counts / visits - start_counts.sum() * durations / (visits @ durations)
        gradient = _transitions_gradient(transitions, visits, by_visits)
        positive = counts + transitions * np.maximum(gradient, 0)
        negative = np.maximum(totals - np.minimum(gradient, 0), 1e-12)
        target = normalise_rows(positive / negative, transitions)
        target = normalise_rows(np.maximum(target, _MIN_PROBABILITY * free), transitions)
        for _ in range(_MAX_HALVINGS):
            reached, new_visits = evaluate(target)
            if reached >= objective:
                break
            target = (target + transitions) / 2
        else:
            break
        gain = reached - objective
        transitions, visits, objective = target, new_visits, reached
        if gain <= 0.01 * (objective - initial):
            break
    improved = probabilities.copy()
    improved[:-1, :-1] = transitions
    return improved


def _transitions_gradient(transitions: Array, stationary: Array, gradient: Array) -> Array:
    """Turn a gradient by the stationary distribution into one by the transitions, less row means.

    ``d stationary = stationary @ d transitions @ inv(I - transitions + stationary)`` (Schweitzer
    1968). The result times `transitions` is the gradient by their logits.
    """
    # Least squares, because the matrix is singular in floating point if states are hardly left.
    values, *_ = np.linalg.lstsq(np.eye(len(stationary)) - transitions + stationary, gradient)
    return stationary[:, None] * (values - (transitions @ values)[:, None])
