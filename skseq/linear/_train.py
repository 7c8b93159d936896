"""Minimising a penalised loss over linear weights."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.learn import PERIOD, Descent, Result, conjugate_gradient, iterative_scaling, minimize
from skseq.linear._loss import Loss
from skseq.linear._pattern import Ledger
from skseq.linear._task import Task

# Passes run in float32 until they gain less than this share of the loss, and then in float64.
FLOAT32_TOL = 1e-6

# A value far beyond its feature's usual ones puts a near-kink in the loss, at which L-BFGS would
# stall for every weight. So such a feature's steps are first sized for its largest value. Later
# stages trust it down to these shares of that value, and can only lower the loss further.
REACHES = (1e-2, 1e-4, 1e-6, 1e-9, 1e-12)

_HISTORY_CELLS = 1 << 26  # half a gigabyte


class Schedule(NamedTuple):
    """How long to train. `watch` sees each iteration's loss and weights, and stops with True."""

    max_iter: int
    tol: float
    watch: Callable[[float, Callable[[], Array]], bool]
    patience: int = PERIOD  # for the perceptron


class Trained(NamedTuple):
    """Weights, each iteration's loss, whether `tol` was met, and any notes of the learner."""

    weights: Array
    losses: list[float]
    converged: bool
    ledger: Ledger | None = None


class Problem:
    """A task's loss and penalty, divided by the mean of its sample weights.

    With weights of mean 1, tolerances and float32 serve for any scale of sample_weight. A stream
    keeps the `unit` of its first part.
    """

    def __init__(
        self, kind: type[Loss], task: Task, c1: float, c2: float, unit: float | None = None
    ) -> None:
        self._kind, self._units = kind, task.units()
        self._unit = unit or task.examples.mean_weight()
        self._task = task.in_units(self._unit)
        self._c1, self._c2 = (min(float(c) / self._unit, 1e300) for c in (c1, c2))

    def lbfgs(self, ledger: Ledger | None, schedule: Schedule) -> Trained:
        """Minimise by L-BFGS, in stages that each start where the last one stopped."""
        task, (max_iter, tol) = self._task, schedule[:2]
        x, converged, stopped = task.resume(ledger, 1)[0] / self._units, False, False
        # More history saves passes. This much costs about a tenth of one, in time and in memory.
        room = min(1.3 * task.layout.n_values, _HISTORY_CELLS)
        memory = int(np.clip(room / max(len(x), 1), 6, 40))
        losses: list[float] = []

        def watch(loss: float, point: Array) -> bool:
            nonlocal stopped
            stopped = self._watch(schedule, loss, point)
            return stopped

        def run(dtype: type, reach: float, tol: float) -> None:
            nonlocal x, converged
            left, converged = max_iter - len(losses), False
            if left > 0:
                loss = self._kind(task, self._c1, self._c2, dtype, reach)
                x, more, converged = minimize(
                    loss,
                    x,
                    memory=min(memory * 2, 64) if loss.dtype == np.float32 else memory,
                    max_iter=left,
                    tol=tol,
                    workers=task.workers,
                    watch=watch,
                )
                losses.extend(more)

        least = task.layout.usual_values().min(initial=1)
        for reach in REACHES:
            run(np.float32, reach, max(tol, FLOAT32_TOL))
            if not stopped and (not converged or tol < FLOAT32_TOL):
                run(np.float64, reach, tol)
            if stopped or reach <= least or not converged:
                break
        return self._trained(Result(x, losses, converged))

    def cg(self, ledger: Ledger | None, schedule: Schedule) -> Trained:
        """Minimise by conjugate gradient."""
        (loss, x), watch = self._in_float64(ledger), partial(self._watch, schedule)
        return self._trained(conjugate_gradient(loss, x, *schedule[:2], watch))

    def gis(
        self, ledger: Ledger | None, schedule: Schedule, counts: Array, total: float
    ) -> Trained:
        """Minimise by iterative scaling, given the features' weighted counts by label.

        `total` bounds a token's sum of shrunken values.
        """
        (loss, x), watch = self._in_float64(ledger), partial(self._watch, schedule)
        observed = counts * self._units / self._unit
        return self._trained(iterative_scaling(loss, x, observed, total, *schedule[:2], watch))

    def _in_float64(self, ledger: Ledger | None) -> tuple[Loss, Array]:
        loss = self._kind(self._task, self._c1, self._c2, np.float64, REACHES[0])
        return loss, self._task.resume(ledger, 1)[0] / self._units

    def sgd(
        self, ledger: Ledger | None, schedule: Schedule | None, random: np.random.RandomState
    ) -> Trained:
        """Minimise by stochastic gradient; with no schedule, go on with a stream for one pass."""
        task, unit = self._task, self._unit
        examples = task.examples.take(random.permutation(len(task.examples.corpus)))
        task = task._replace(examples=examples)
        dtype = np.float32 if schedule else np.float64  # a stream must not round what it leaves
        loss = self._kind(task, self._c1, self._c2, dtype, REACHES[0], _mini_batches(task))
        loss.usual *= task.small_values()
        scales = np.array([self._units, unit / self._units, unit / self._units])
        descent = Descent(loss, task.resume(ledger, 3) / scales, task.layout.crowd()[0])
        if schedule is None:
            x, losses, converged = descent.stream(np.arange(loss.n_parts))
        else:
            x, losses, converged = descent.minimize(
                random, *schedule[:2], partial(self._watch, schedule)
            )
            losses[-1] = loss.evaluate(x, np.zeros(len(x)), False).loss + loss.penalty.at(x)
        rows = np.vstack([x, descent.state[1:]]) * scales
        refuse_overflow(rows)
        losses = [value * unit for value in losses]
        return Trained(rows[0], losses, bool(converged), task.ledger(rows, unit))

    def _watch(self, schedule: Schedule, loss: float, x: Array) -> bool:
        return schedule.watch(loss * self._unit, lambda: x * self._units)

    def _trained(self, result: Result) -> Trained:
        losses = [loss * self._unit for loss in result.losses]
        return Trained(result.x * self._units, losses, result.converged)


def likelihood_of(kind: type[Loss], task: Task) -> Callable[[Array], float]:
    """Give a function from weights to the log-likelihood of the task's examples."""
    loss, units = kind(task._replace(costs=0 * task.costs), 0, 0, np.float64, 1), task.units()
    return lambda weights: -loss.evaluate(weights / units, np.zeros(len(units)), False).loss


def refuse_overflow(weights: Array | float) -> None:
    """Raise unless all are finite."""
    if not np.isfinite(weights).all():
        raise ValueError("the values in X, or the sample weights, are so large that they overflow")


def _mini_batches(task: Task) -> list[tuple[int, int]]:
    """Cut as finely as is cheap: every step sweeps all weights, and has a fixed cost too."""
    offsets, n_weights = task.examples.corpus.offsets, task.layout.size + task.edges.size
    n_batches = max(min(16 * task.layout.n_values // max(n_weights, 1), offsets[-1] // 512), 16)
    cuts = np.searchsorted(offsets, np.arange(1, n_batches) * offsets[-1] / n_batches)
    return list(pairwise(sorted({0, *cuts.tolist(), len(offsets) - 1})))
