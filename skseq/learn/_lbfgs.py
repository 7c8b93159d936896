"""Preconditioned L-BFGS, which under an L1 penalty is OWL-QN (Andrew and Gao 2007).

Vectors here have shape (n_chunks, CHUNK), so that threads can share the work on them. The
*pseudo-gradient* is the subgradient nearest zero, and without L1 simply the gradient.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from skseq._jit import Array, kernel
from skseq.learn._history import CHUNK, MIN_CHUNKS_PER_THREAD, History
from skseq.learn._penalty import Penalty, l1_threshold, l2_curvature, weight_penalty
from skseq.learn._progress import has_converged
from skseq.learn._protocols import Callback, Loss, OptimizeResult, Preconditioner
from skseq.learn._workers import Workers

Curvature = TypeVar("Curvature")

_MAX_BACKTRACKS = 25
_ARMIJO = 1e-4


def lbfgs(
    loss: Loss[Curvature],
    penalty: Penalty,
    preconditioner: Preconditioner[Curvature],
    start: Array,
    *,
    memory: int,
    max_iter: int,
    tol: float,
    callback: Callback,
    workers: Workers,
) -> OptimizeResult:
    """Minimise the loss plus the penalty, remembering the last `memory` steps.

    It has converged when ten iterations together lower the loss by less than `tol` of it, or when
    the next step predicts a far smaller gain than that. It also stops, unconverged, when not even a
    gradient step gains anything, which means that the precision of the loss is used up.
    """
    search = _LineSearch(loss, penalty, preconditioner, start, workers)
    search.accept(*search.evaluate_trial(with_curvature=True))
    history = History(search.diagonal, memory, loss.dtype, workers)
    losses, converged = [search.current.value], False
    while not converged and len(losses) <= max_iter:
        history.compute_direction(search.pseudo_gradient, out=search.direction)
        negligible_gain = max(1e-3 * tol**2, 1e-24) * max(losses[-1], 1)
        # Curvature changes fast at first, and after that a fresh diagonal helps little.
        with_curvature = len(losses) == 5 or len(losses) % 10 == 0
        predicted_gain = search.advance(negligible_gain, not history, with_curvature)
        if predicted_gain is None:
            if not history:
                break
            history.clear()
            continue
        if predicted_gain > negligible_gain:
            if with_curvature:
                history.set_diagonal(search.diagonal)
            old, new = search.trial, search.current
            history.record(old.x, old.gradient, new.x, new.gradient, search.pseudo_gradient)
        losses.append(search.current.value)
        should_stop = callback(losses[-1], search.unchunk(search.current.x))
        converged = should_stop or predicted_gain <= negligible_gain or has_converged(losses, tol)
    return OptimizeResult(search.unchunk(search.current.x), losses[1:] or losses, bool(converged))


class _Point(NamedTuple):
    x: Array
    gradient: Array  # of the loss and the L2 penalty
    value: float  # of the loss and the whole penalty


class _LineSearch(Generic[Curvature]):
    """A backtracking line search from the point `current` along `direction`.

    It tries its steps in `trial`, at first the starting point. Accepting one swaps the two, so that
    `trial` is then the point that was left.
    """

    diagonal: Array  # the preconditioner's latest estimate

    def __init__(
        self,
        loss: Loss[Curvature],
        penalty: Penalty,
        preconditioner: Preconditioner[Curvature],
        start: Array,
        workers: Workers,
    ) -> None:
        self._loss, self._preconditioner = loss, preconditioner
        self._workers, self._n_weights = workers, len(start)
        self._c1, self._c2 = float(penalty.c1), float(penalty.c2)
        self._penalty_scales = self._chunk(penalty.scales)
        self._step_scales = self._chunk(preconditioner.step_scales)
        self.pseudo_gradient, self.direction = self._chunk(0), self._chunk(0)
        self.current = _Point(self._chunk(start), self._chunk(0), np.inf)
        self.trial = _Point(self._chunk(0), self._chunk(0), np.inf)
        self._place_trial(step=0.0)

    def advance(
        self, negligible_gain: float, is_gradient_step: bool, with_curvature: bool
    ) -> float | None:
        """Move along `direction`, and give the gain that a full step predicts to first order.

        It stays put if that gain is negligible. None means that no step lowered the loss, though
        the gain should have shown above rounding.
        """
        full_change = self._place_trial(step=1.0)
        predicted_gain = abs(full_change)
        if predicted_gain <= negligible_gain:
            return predicted_gain
        step = 1 / max(self._max_scaled_step, 1)
        if is_gradient_step:  # its length means little, so aim to remove half of the loss
            step = min(step, 0.5 * max(self.current.value, 1) / predicted_gain)
        for _ in range(_MAX_BACKTRACKS):
            linear_change = self._place_trial(step) if step < 1 else full_change
            if not linear_change < 0:  # weights that stop at zero can spoil a long step
                step *= 0.25
                continue
            value, curvature = self.evaluate_trial(with_curvature)
            change = self._measure_change(value, linear_change)
            if change <= _ARMIJO * linear_change:
                self.accept(min(value, self.current.value), curvature)
                return predicted_gain
            parabola_minimum = -linear_change / (2 * (change - linear_change))
            step *= min(parabola_minimum, 0.5) if parabola_minimum > 0.1 else 0.1
        return 0.0 if is_gradient_step and predicted_gain < self._rounding_error() else None

    def evaluate_trial(self, with_curvature: bool) -> tuple[float, Curvature | None]:
        """Give the penalised loss at the trial point, and complete its gradient."""
        x, gradient = self.unchunk(self.trial.x), self.unchunk(self.trial.gradient)
        loss, curvature = self._loss.loss_gradient(x, gradient, with_curvature)
        return loss + self._trial_penalty, curvature

    def accept(self, value: float, curvature: Curvature | None) -> None:
        """Make the trial point the current one."""
        self.current, self.trial = self.trial._replace(value=value), self.current
        if curvature is not None:
            self.diagonal = self._chunk(self._preconditioner.inverse_hessian_diagonal(curvature))
        if self._c1:
            arrays = self.current.x, self.current.gradient, self.pseudo_gradient
            self._over_chunks(_pseudo_gradient, self._c1, self._penalty_scales, *arrays)
        else:
            self.pseudo_gradient = self.current.gradient

    def unchunk(self, vector: Array) -> Array:
        """View a vector in shape (n_weights,)."""
        return vector.ravel()[: self._n_weights]

    def _chunk(self, values: Array | float) -> Array:
        vector = np.zeros((-(-self._n_weights // CHUNK), CHUNK))
        self.unchunk(vector)[:] = values
        return vector

    def _place_trial(self, step: float) -> float:
        """Put the trial point so far along `direction`. Give the change of loss to first order."""
        sums = np.empty((3, len(self.direction)))
        self._over_chunks(
            _step,
            self._c1,
            self._c2,
            self._penalty_scales,
            self.current.x,
            self.pseudo_gradient,
            self.direction,
            step,
            self.trial.x,
            self.trial.gradient,
            self._step_scales,
            sums,
        )
        linear_changes, penalties, max_scaled_steps = sums
        self._trial_penalty = float(penalties.sum())
        self._max_scaled_step = float(max_scaled_steps.max(initial=0))
        return float(linear_changes.sum())

    def _measure_change(self, value: float, linear_change: float) -> float:
        """Give the change of loss; where rounding hides it, estimate it from the two gradients."""
        change = value - self.current.value
        if not abs(change) < self._rounding_error():
            return change
        trial, current = self.trial, self.current
        return (
            linear_change + ((trial.gradient - current.gradient) * (trial.x - current.x)).sum() / 2
        )

    def _rounding_error(self) -> float:
        # A loss is a small difference of large sums, so even float64 keeps only so many digits.
        relative_error = max(float(64 * np.finfo(self._loss.dtype).eps), 1e-11)
        return relative_error * max(self.current.value, 1)

    def _over_chunks(self, function: Callable[..., None], *arguments: object) -> None:
        def run(low: int, high: int) -> None:
            function(low, high, *arguments)

        self._workers.for_ranges(run, len(self.direction), MIN_CHUNKS_PER_THREAD)


@kernel
def _step(
    low: int,
    high: int,
    c1: float,
    c2: float,
    scales: Array,
    x: Array,
    pseudo_gradient: Array,
    direction: Array,
    step: float,
    new_x: Array,
    new_gradient: Array,
    step_scales: Array,
    sums: Array,
) -> None:
    """Set `new_x`, and start `new_gradient` with the L2 penalty's.

    For each chunk, `sums` gets the change of loss to first order, the penalty, and the largest
    scaled step.
    """
    for c in range(low, high):
        linear_change = penalty = max_scaled_step = 0.0
        for j in range(CHUNK):
            moved = x[c, j] + step * direction[c, j]
            # Under L1 a weight stops at zero, and leaves zero only downhill.
            orthant = x[c, j] if x[c, j] != 0 else -pseudo_gradient[c, j]
            moved = 0.0 if (c1 > 0) & (moved * orthant <= 0) & (step > 0) else moved
            new_x[c, j] = moved
            new_gradient[c, j] = l2_curvature(c2, scales[c, j]) * moved
            linear_change += pseudo_gradient[c, j] * (moved - x[c, j])
            penalty += weight_penalty(c1, c2, moved * scales[c, j])
            max_scaled_step = max(max_scaled_step, abs(moved - x[c, j]) * step_scales[c, j])
        sums[0, c], sums[1, c], sums[2, c] = linear_change, penalty, max_scaled_step


@kernel
def _pseudo_gradient(
    low: int, high: int, c1: float, scales: Array, x: Array, gradient: Array, out: Array
) -> None:
    for c in range(low, high):
        for j in range(CHUNK):
            threshold = l1_threshold(c1, scales[c, j])
            left_derivative = gradient[c, j] - threshold
            right_derivative = gradient[c, j] + threshold
            if x[c, j] > 0:
                out[c, j] = right_derivative
            elif x[c, j] < 0:
                out[c, j] = left_derivative
            else:
                out[c, j] = max(left_derivative, 0.0) + min(right_derivative, 0.0)
