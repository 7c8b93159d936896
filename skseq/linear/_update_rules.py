"""Perceptron updates whose size depends on the mistake: passive-aggressive, and AROW."""

import math
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, inline


class UpdateRule(NamedTuple):
    """How far to move along d, the true path's feature counts less the predicted path's.

    With n wrong tokens and a variance for each weight, the update is ``size * variance * d``::

        margin = n ** margin_power
        size   = min(max_size, (margin - weights @ d) / (slack + sum(variance * d ** 2)))

    One over a variance then grows by ``precision_rate * d ** 2``.
    """

    margin_power: float = 0.0
    slack: float = 0.0
    max_size: float = math.inf
    initial_variance: float = 1.0
    precision_rate: float = 0.0

    @classmethod
    def passive_aggressive(cls, kind: int, c: float, is_error_sensitive: bool) -> "UpdateRule":
        """Give PA, PA-I or PA-II, for `kind` 0, 1 or 2 (Crammer and others 2006)."""
        return cls(
            margin_power=0.5 if is_error_sensitive else 0.0,
            slack=0.5 / c if kind == 2 else 0.0,
            max_size=float(c) if kind == 1 else math.inf,
        )

    @classmethod
    def arow(cls, variance: float, gamma: float) -> "UpdateRule":
        """Give diagonal AROW (Crammer, Kulesza and Dredze 2009)."""
        return cls(
            margin_power=1.0,
            slack=float(gamma),
            initial_variance=float(variance),
            precision_rate=1 / gamma,
        )


class PendingUpdate(NamedTuple):
    """One update while it is collected and sized. The arrays are empty for the plain perceptron.

    The first ``n_touched[0]`` of `touched` are the places of its `changes`. That count is -1 once
    they have been sized.
    """

    changes: Array
    variances: Array
    is_touched: Array
    touched: Array
    n_touched: Array

    @classmethod
    def allocate(cls, rule: UpdateRule | None, n_weights: int) -> "PendingUpdate":
        """Make room for the updates of a rule."""
        n = n_weights if rule else 0
        return cls(
            changes=np.zeros(n),
            variances=np.full(n, rule.initial_variance if rule else 1.0),
            is_touched=np.zeros(n, bool),
            touched=np.zeros(n, np.int64),
            n_touched=np.zeros(1, np.int64),
        )


@inline
def collect_or_release(pending: PendingUpdate, w: int, change: float) -> float:
    """Before sizing, collect a weight's change and give 0. After it, give the sized change once."""
    if pending.n_touched[0] < 0:
        change, pending.changes[w] = pending.changes[w], 0.0
        return change
    if not pending.is_touched[w]:
        pending.is_touched[w], pending.touched[pending.n_touched[0]] = True, w
        pending.n_touched[0] += 1
    pending.changes[w] += change
    return 0.0


@inline
def size_update(
    pending: PendingUpdate, rule: UpdateRule, weights: Array, scales: Array, n_wrong: int
) -> None:
    """Turn the collected changes, which are d times the squared scales, into the rule's."""
    hinge_loss, denominator = math.pow(n_wrong, rule.margin_power), rule.slack
    for w in pending.touched[: pending.n_touched[0]]:
        d = pending.changes[w] / scales[w]
        hinge_loss -= weights[w] * d / scales[w]
        denominator += pending.variances[w] * d * d
    size = min(rule.max_size, max(hinge_loss, 0.0) / denominator) if denominator else 0.0
    for w in pending.touched[: pending.n_touched[0]]:
        d, variance = pending.changes[w] / scales[w], pending.variances[w]
        pending.changes[w] *= size * variance
        pending.variances[w] = variance / (1 + variance * rule.precision_rate * d * d)
        pending.is_touched[w] = False
    pending.n_touched[0] = -1
