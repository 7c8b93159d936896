"""An HMM that starts in the stationary distribution of its own transitions."""

import math

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.hmm._transitions import (
    EmitOnTransitions,
    FirstOrder,
    TransitionPrior,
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
    table, weights = np.array(transitions, np.float64, order="C"), np.empty(len(transitions))
    _eliminate(table, weights)
    return weights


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
    counts = (table_counts + prior.pseudo_counts)[:-1, :-1] * free
    transitions, start_counts = probabilities[:-1, :-1].copy(), table_counts[-1, :-1].copy()
    _ascend(
        transitions, counts, start_counts, np.array(durations, np.float64), _MIN_PROBABILITY * free
    )
    improved = probabilities.copy()
    improved[:-1, :-1] = transitions
    return improved


@kernel
def _eliminate(table: Array, stationary: Array) -> None:
    """Remove the states from the last down, in place, and fill `stationary`."""
    n = len(table)
    for k in range(n - 1, 0, -1):
        leaving = _sum_before(table, k)
        for i in range(k):
            table[i, k] /= leaving
            for j in range(k):
                table[i, j] += table[i, k] * table[k, j]
    stationary[0] = total = 1.0
    for k in range(1, n):
        stationary[k] = 0
        for i in range(k):
            stationary[k] += stationary[i] * table[i, k]
        total += stationary[k]
    for k in range(n):
        stationary[k] /= total


@inline
def _sum_before(table: Array, k: int) -> float:
    total = 0.0
    for j in range(k):
        total += table[k, j]
    return total


@kernel
def _ascend(
    transitions: Array, counts: Array, start_counts: Array, durations: Array, floors: Array
) -> None:
    """Take the steps of `maximise_with_start`, in place."""
    n = len(transitions)
    target, eliminated = np.empty((n, n)), np.empty((n, n))
    visits, values = np.empty(n), np.empty(n)
    problem = counts, start_counts, durations
    objective = initial = _evaluate(transitions, problem, eliminated, visits)
    for _ in range(_MAX_STEPS):
        _state_values(problem, eliminated, visits, values)
        _full_step(transitions, counts, floors, visits, values, target)
        reached, n_halvings = _evaluate(target, problem, eliminated, visits), 0
        while not reached >= objective:
            n_halvings += 1
            if n_halvings == _MAX_HALVINGS:
                return
            for i, j in np.ndindex(n, n):
                target[i, j] = (target[i, j] + transitions[i, j]) / 2
            reached = _evaluate(target, problem, eliminated, visits)
        for i, j in np.ndindex(n, n):
            transitions[i, j] = target[i, j]
        gain, objective = reached - objective, reached
        if gain <= 0.01 * (objective - initial):
            return


@kernel
def _evaluate(table: Array, problem: tuple[Array, ...], eliminated: Array, visits: Array) -> float:
    """Give the objective at these transitions, and fill the results of `_eliminate` for them."""
    counts, start_counts, durations = problem
    objective = mean_duration = 0.0
    for i, j in np.ndindex(len(table), len(table)):
        eliminated[i, j] = table[i, j]
        if counts[i, j]:
            objective += float(counts[i, j]) * math.log(table[i, j])
    _eliminate(eliminated, visits)
    for i in range(len(visits)):
        mean_duration += float(visits[i] * durations[i])
    for i in range(len(visits)):
        if start_counts[i]:
            start = visits[i] * durations[i] / mean_duration
            objective += float(start_counts[i]) * math.log(start)
    return objective


@inline
def _state_values(
    problem: tuple[Array, ...], eliminated: Array, visits: Array, values: Array
) -> None:
    """Solve ``(I - transitions) @ values = gradient``, for the start's gradient by `visits`.

    The gradient by the transition from i to j is then ``visits[i] * values[j]``, up to a constant
    for each row (Schweitzer 1968).
    """
    _, start_counts, durations = problem
    n, n_starts, mean_duration = len(visits), 0.0, 0.0
    for i in range(n):
        n_starts += start_counts[i]
        mean_duration += visits[i] * durations[i]
    for i in range(n):
        values[i] = start_counts[i] / visits[i] - n_starts * durations[i] / mean_duration
    for k in range(n - 1, 0, -1):
        for i in range(k):
            values[i] += eliminated[i, k] * values[k]
    values[0] = 0
    for k in range(1, n):
        for j in range(k):
            values[k] += eliminated[k, j] * values[j]
        values[k] /= _sum_before(eliminated, k)


@inline
def _full_step(
    transitions: Array, counts: Array, floors: Array, visits: Array, values: Array, target: Array
) -> None:
    """Multiply by the ratio of the gradient's positive part to its negative part, and normalise."""
    n = len(transitions)
    for i in range(n):
        mean_value = n_leaving = total = floored_total = 0.0
        for j in range(n):
            mean_value += transitions[i, j] * values[j]
            n_leaving += counts[i, j]
        for j in range(n):
            gradient = visits[i] * (values[j] - mean_value)
            positive = counts[i, j] + transitions[i, j] * max(gradient, 0.0)
            target[i, j] = positive / max(n_leaving - min(gradient, 0.0), 1e-12)
            total += target[i, j]
        for j in range(n):
            target[i, j] = max(
                target[i, j] / total if total > 0 else transitions[i, j], floors[i, j]
            )
            floored_total += target[i, j]
        for j in range(n):
            target[i, j] /= floored_total
