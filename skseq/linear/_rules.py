"""Updates whose size depends on the mistake: passive-aggressive, and AROW."""

import math
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, inline


class Rule(NamedTuple):
    """How far to move along d, the right path's features less the wrong path's.

    With n wrong tokens and a variance for each weight, the step is that variance times d times::

        min(largest, (n ** power - weights @ d) / (slack + sum(variance * d ** 2)))

    One over a variance then grows by ``learning * d ** 2``.
    """

    power: float
    slack: float
    largest: float
    variance: float
    learning: float

    @classmethod
    def passive_aggressive(cls, kind: int, c: float, by_errors: bool) -> "Rule":
        """Give PA, PA-I or PA-II (Crammer and others 2006)."""
        slack, largest = 0.5 / c if kind == 2 else 0.0, float(c) if kind == 1 else np.inf
        return cls(0.5 if by_errors else 0.0, slack, largest, 1.0, 0.0)

    @classmethod
    def arow(cls, variance: float, gamma: float) -> "Rule":
        """Give diagonal AROW (Crammer, Kulesza and Dredze 2009)."""
        return cls(1.0, float(gamma), np.inf, float(variance), 1 / gamma)


class Pending(NamedTuple):
    """One update's changes while they are gathered and sized. Empty for the plain perceptron.

    The first ``n_touched[0]`` of `touched` are their places; -1 means that they are final.
    """

    changes: Array
    variances: Array
    is_touched: Array
    touched: Array
    n_touched: Array

    @classmethod
    def of(cls, rule: Rule | None, n_weights: int) -> "Pending":
        """Make room."""
        n, variance = (n_weights, rule.variance) if rule else (0, 1.0)
        places = np.zeros(n, bool), np.zeros(n, np.int64), np.zeros(1, np.int64)
        return cls(np.zeros(n), np.full(n, variance), *places)


@inline
def exchange(pending: Pending, w: int, change: float) -> float:
    """While gathering, note a change and give 0. After that, give the weight's change once."""
    if pending.n_touched[0] < 0:
        change, pending.changes[w] = pending.changes[w], 0.0
        return change
    if not pending.is_touched[w]:
        pending.is_touched[w], pending.touched[pending.n_touched[0]] = True, w
        pending.n_touched[0] += 1
    pending.changes[w] += change
    return 0.0


@inline
def size_up(pending: Pending, rule: Rule, weights: Array, scales: Array, n_wrong: int) -> None:
    """Turn the gathered changes, which are d times the squared scales, into the rule's."""
    shortfall, norm = math.pow(n_wrong, rule.power), rule.slack
    for w in pending.touched[: pending.n_touched[0]]:
        scaled = pending.changes[w] / scales[w]
        shortfall -= weights[w] * scaled / scales[w]
        norm += pending.variances[w] * scaled * scaled
    size = min(rule.largest, max(shortfall, 0.0) / norm) if norm else 0.0
    for w in pending.touched[: pending.n_touched[0]]:
        scaled, variance = pending.changes[w] / scales[w], pending.variances[w]
        pending.changes[w] *= size * variance
        pending.variances[w] = variance / (1 + variance * rule.learning * scaled * scaled)
        pending.is_touched[w] = False
    pending.n_touched[0] = -1
