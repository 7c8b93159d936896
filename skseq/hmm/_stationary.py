"""An HMM that starts in the stationary distribution of its own transitions."""

import numpy as np

from skseq._jit import Array
from skseq.hmm._transitions import EmitOnTransitions, FirstOrder, normalise_rows, weighted_log_sum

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
        free = np.broadcast_to(self._prior.free, self.probabilities.shape)[:-1, :-1]
        if not free.any():
            return
        table = self._table_counts(counts)
        smoothed = (table + self._prior.pseudo_counts)[:-1, :-1] * free
        transitions = _maximise(self.probabilities[:-1, :-1], smoothed, table[-1, :-1], free)
        self.probabilities = np.zeros(table.shape)
        self.probabilities[:-1, :-1] = transitions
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


def start_gradient(transitions: Array, start: Array, start_counts: Array) -> Array:
    """Differentiate ``start_counts @ log(start)`` by each transition, less its row's mean.

    ``d start = start @ d transitions @ inv(I - transitions + start)`` (Schweitzer 1968). The result
    times `transitions` is the gradient by their logits.
    """
    values = np.linalg.solve(np.eye(len(start)) - transitions + start, start_counts / start)
    return start[:, None] * (values - (transitions @ values)[:, None])


def _maximise(transitions: Array, counts: Array, start_counts: Array, free: Array) -> Array:
    """Raise ``sum(counts * log(transitions)) + start_counts @ log(stationary distribution)``.

    There is no closed form. Each step multiplies a probability by the ratio of its gradient's
    positive part to the negative part, and is halved until the objective rises.
    """

    def evaluate(table: Array) -> tuple[float, Array]:
        start = stationary_distribution(table)
        return weighted_log_sum(counts, table) + weighted_log_sum(start_counts, start), start

    objective, start = evaluate(transitions)
    initial, totals = objective, counts.sum(axis=1, keepdims=True)
    for _ in range(_MAX_STEPS):
        gradient = start_gradient(transitions, start, start_counts)
        positive = counts + transitions * np.maximum(gradient, 0)
        negative = np.maximum(totals - np.minimum(gradient, 0), 1e-12)
        target = normalise_rows(positive / negative, transitions)
        target = normalise_rows(np.maximum(target, _MIN_PROBABILITY * free), transitions)
        for _ in range(_MAX_HALVINGS):
            reached, new_start = evaluate(target)
            if reached >= objective:
                break
            target = (target + transitions) / 2
        else:
            break
        gain = reached - objective
        transitions, start, objective = target, new_start, reached
        if gain <= 0.01 * (objective - initial):
            break
    return transitions
