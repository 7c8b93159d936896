"""Preconditioned L-BFGS, and OWL-QN (Andrew and Gao 2007) under an L1 penalty."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from skseq._jit import Array, kernel
from skseq.learn._history import CHUNK, LEAST_CHUNKS, History
from skseq.learn._workers import Workers

# `tol` bounds the relative fall of the loss over this many iterations.
PERIOD = 10

_MAX_TRIALS = 25
_ARMIJO = 1e-4


class Penalty(NamedTuple):
    """The term ``c1 * sum(abs(x * units)) + c2 * sum((x * units) ** 2)``."""

    c1: float
    c2: float
    units: Array

    def at(self, x: Array) -> float:
        """Give its value."""
        weights = x * self.units
        return self.c1 * float(np.abs(weights).sum()) + self.c2 * float(np.square(weights).sum())


class Evaluation(NamedTuple):
    """A loss and, if asked for, a diagonal that is a multiple of a guess at the inverse Hessian."""

    loss: float
    scaling: Array | None


class Objective(Protocol):
    """A smooth loss, apart from its penalty."""

    dtype: np.dtype

    @property
    def penalty(self) -> Penalty:
        """What the optimiser adds to the loss."""

    @property
    def sensitivity(self) -> Array:
        """No step is tried in which ``abs(change of x) * sensitivity`` exceeds 1 anywhere."""

    def evaluate(self, x: Array, gradient: Array, with_scaling: bool) -> Evaluation:
        """Give the loss at `x`, and add its gradient to `gradient`."""


class Result(NamedTuple):
    """The last point, the penalised loss after each iteration, and whether `tol` was met."""

    x: Array
    losses: list[float]
    converged: bool


def has_settled(losses: list[float], tol: float) -> bool:
    """Say whether the last `PERIOD` iterations together gained less than `tol` of the loss."""
    return len(losses) > PERIOD and bool(
        losses[-1 - PERIOD] - losses[-1] < tol * max(losses[-1], 1)
    )


def minimize(
    objective: Objective,
    start: Array,
    *,
    memory: int,
    max_iter: int,
    tol: float,
    workers: Workers,
    watch: Callable[[float, Array], bool],
) -> Result:
    """Minimise the objective plus its penalty.

    It has converged when `PERIOD` iterations together gain less than `tol` times the loss, or
    when the next step promises far less than that. It also stops, unconverged, when not even a
    gradient step gains anything, which means that the objective's precision is spent.
    `watch` sees each iteration's loss and point, and counts as convergence by giving True.
    """
    search = _Search(objective, start, workers)
    history = History(search.scaling, memory, objective.dtype, workers)
    losses, converged = [search.here.loss], False
    while not converged and len(losses) <= max_iter:
        history.direction(search.slope, search.direction)
        least = max(1e-3 * tol**2, 1e-24) * max(losses[-1], 1)
        # Curvature changes fast at first, and after that a fresh diagonal helps little.
        rescale = len(losses) == 5 or len(losses) % 10 == 0
        promised = search.advance(least, cautious=not history, rescale=rescale)
        if promised is None:
            if not history:
                break
            history.clear()
            continue
        if promised > least:
            if rescale:
                history.rescale(search.scaling)
            history.record(search.there[:2], search.here[:2], search.slope)
        losses.append(search.here.loss)
        stop = watch(losses[-1], search.here.x.ravel()[: len(start)])
        converged = stop or promised <= least or has_settled(losses, tol)
    return Result(search.here.x.ravel()[: len(start)], losses[1:] or losses, bool(converged))


class _Point(NamedTuple):
    x: Array
    gradient: Array  # of the loss and the L2 penalty
    loss: float


class _Search:
    """The current point `here`, and a backtracking line search that moves it."""

    def __init__(self, objective: Objective, start: Array, workers: Workers) -> None:
        self._objective, self._workers, self._size = objective, workers, len(start)
        self._c1, self._c2 = float(objective.penalty.c1), float(objective.penalty.c2)
        self._units = self._chunked(objective.penalty.units)
        self._sensitivity = self._chunked(objective.sensitivity)
        self.slope, self.direction = self._chunked(0), self._chunked(0)
        self.here = _Point(self._chunked(start), self._chunked(0), np.inf)
        self.there = _Point(self._chunked(0), self._chunked(0), np.inf)
        self._place(0.0)
        self._accept(*self._evaluate(with_scaling=True))

    def advance(self, least: float, cautious: bool, rescale: bool) -> float | None:
        """Move along `direction`, unless it promises `least` or less; give that promise.

        None means that no step was found, though a gain should have shown above rounding.
        After a move, `there` is the point that was left.
        """
        step = 1.0
        promised = -self._place(step)
        if abs(promised) <= least:
            return abs(promised)
        if cautious:  # with no history the length means little: hope for a part of the loss
            step = min(step, 0.5 * max(self.here.loss, 1) / abs(promised))
        step = min(step, 1 / max(self._boldness, 1))
        for _ in range(_MAX_TRIALS):
            expected = self._place(step) if step < 1 else -promised
            if not expected < 0:  # weights that stop at zero can spoil a long step
                step *= 0.25
                continue
            loss, scaling = self._evaluate(rescale)
            change = self._change(loss, expected)
            if change <= _ARMIJO * expected:
                self._accept(min(loss, self.here.loss), scaling)
                return abs(promised)
            fitted = -expected / (2 * (change - expected))  # the least of a parabola
            step *= min(fitted, 0.5) if fitted > 0.1 else 0.1
        return 0.0 if cautious and abs(promised) < self._rounding() else None

    def _rounding(self) -> float:
        # A loss is a small difference of large sums, so even float64 keeps only so many digits.
        return max(float(64 * np.finfo(self._objective.dtype).eps), 1e-11) * max(self.here.loss, 1)

    def _change(self, loss: float, expected: float) -> float:
        """Measure the change of loss; where rounding hides it, from the two gradients."""
        change = loss - self.here.loss
        if not abs(change) < self._rounding():
            return change
        bend = (self.there.gradient - self.here.gradient) * (self.there.x - self.here.x)
        return expected + bend.sum() / 2

    def _place(self, step: float) -> float:
        """Put `there` one step from `here`, and give the change of loss to first order."""
        sums = np.empty((3, len(self._units)))
        points = (self.here.x, self.slope, self.direction, step, *self.there[:2])
        self._sweep(_step, *points, self._sensitivity, sums)
        expected, self._penalty = sums[:2].sum(axis=1).tolist()
        self._boldness = float(sums[2].max(initial=0))
        return expected

    def _evaluate(self, with_scaling: bool) -> Evaluation:
        x, gradient = (vector.ravel()[: self._size] for vector in self.there[:2])
        loss, scaling = self._objective.evaluate(x, gradient, with_scaling)
        return Evaluation(loss + self._penalty, scaling)

    def _accept(self, loss: float, scaling: Array | None) -> None:
        self.here, self.there = self.there._replace(loss=loss), self.here
        if scaling is not None:
            self.scaling = self._chunked(scaling)
        if self._c1:
            self._sweep(_least_slope, *self.here[:2], self.slope)
        else:
            self.slope = self.here.gradient

    def _sweep(self, function: Callable[..., None], *arguments: object) -> None:
        def run(low: int, high: int) -> None:
            function(low, high, self._c1, self._c2, self._units, *arguments)

        self._workers.share(run, len(self._units), LEAST_CHUNKS)

    def _chunked(self, values: Array | float) -> Array:
        vector = np.zeros((-(-self._size // CHUNK), CHUNK))
        vector.ravel()[: self._size] = values
        return vector


@kernel
def _step(
    low: int,
    high: int,
    c1: float,
    c2: float,
    units: Array,
    x: Array,
    slope: Array,
    direction: Array,
    step: float,
    new_x: Array,
    new_gradient: Array,
    sensitivity: Array,
    sums: Array,
) -> None:
    """Move, start the gradient with L2's, and find the expected change, penalty and boldness."""
    for c in range(low, high):
        expected = penalty = boldness = 0.0
        for j in range(CHUNK):
            moved = x[c, j] + step * direction[c, j]
            # Under L1 a weight stops at zero, and leaves zero only downhill.
            side = x[c, j] if x[c, j] != 0 else -slope[c, j]
            moved = 0.0 if (c1 > 0) & (moved * side <= 0) & (step > 0) else moved
            weight = moved * units[c, j]
            new_x[c, j], new_gradient[c, j] = moved, 2 * c2 * weight * units[c, j]
            expected += slope[c, j] * (moved - x[c, j])
            penalty += c1 * abs(weight) + c2 * weight * weight
            boldness = max(boldness, abs(moved - x[c, j]) * sensitivity[c, j])
        sums[0, c], sums[1, c], sums[2, c] = expected, penalty, boldness


@kernel
def _least_slope(
    low: int, high: int, c1: float, c2: float, units: Array, x: Array, gradient: Array, slope: Array
) -> None:
    """Find the subgradient nearest zero, which OWL-QN calls the pseudo-gradient."""
    for c in range(low, high):
        for j in range(CHUNK):
            left, right = gradient[c, j] - c1 * units[c, j], gradient[c, j] + c1 * units[c, j]
            at_zero = max(left, 0.0) + min(right, 0.0)
            slope[c, j] = right if x[c, j] > 0 else left if x[c, j] < 0 else at_zero
