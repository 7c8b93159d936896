"""Generalised iterative scaling (Darroch and Ratcliff 1972), with an L2 penalty."""

import numpy as np

from skseq._jit import Array
from skseq.learn._penalty import Penalty
from skseq.learn._progress import has_converged
from skseq.learn._protocols import Callback, Loss, OptimizeResult


def iterative_scaling(
    loss: Loss[object],
    penalty: Penalty,
    start: Array,
    observed_counts: Array,
    max_feature_sum: float,
    *,
    max_iter: int,
    tol: float,
    callback: Callback,
) -> OptimizeResult:
    """Minimise a log-linear loss whose features are not negative.

    `observed_counts` holds each weight's feature count in the training data. A slack feature brings
    every example's sum of features up to `max_feature_sum`. It is the same for all classes, so its
    weight never matters. The plain steps are very short, so they gather momentum (Nesterov 1983),
    which restarts whenever the loss rises.
    """

    def objective(point: Array) -> tuple[float, Array]:
        gradient = penalty.l2_gradient(point)
        value, _ = loss.loss_gradient(point, gradient)
        return value + penalty.value(point), gradient

    curvatures = penalty.l2_curvatures()
    x = best = lookahead = start
    lowest_loss, gradient = objective(start)
    losses: list[float] = []
    n_since_restart, converged = 0, False
    while not converged and len(losses) < max_iter:
        target_counts = observed_counts - penalty.l2_gradient(lookahead)
        expected_counts = np.maximum(gradient + target_counts, 1e-300)
        step = _scaling_step(target_counts, expected_counts, curvatures, max_feature_sum)
        previous, x = x, lookahead + step
        lookahead = x + n_since_restart / (n_since_restart + 3) * (x - previous)
        n_since_restart += 1
        value, gradient = objective(lookahead)
        if value <= lowest_loss or n_since_restart == 1:
            best, lowest_loss = lookahead, value
        else:
            x, lookahead, n_since_restart = best, best, 0
            _, gradient = objective(best)
        losses.append(lowest_loss)
        # Just after a restart the steps are short, and say little of what is left to gain.
        current_tol = max(tol * min(n_since_restart / 100, 1) ** 2, 1e-15)
        converged = callback(lowest_loss, best) or has_converged(losses, current_tol)
    return OptimizeResult(best, losses, converged)


def _scaling_step(target: Array, expected: Array, curvatures: Array, feature_sum: float) -> Array:
    """Solve ``expected * exp(feature_sum * step) + curvatures * step = target`` by Newton's method.

    It starts from the step without a penalty, or from zero. Either is at or above the answer where
    that is positive, and from above it cannot overshoot (Chen and Rosenfeld 2000).
    """
    with np.errstate(divide="ignore"):
        step = np.log(np.maximum(target, 0)) - np.log(expected)
    step = np.clip(step, np.where(curvatures > 0, 0, -30), 30) / feature_sum
    for _ in range(3):
        scaled = expected * np.exp(feature_sum * step)
        excess = np.maximum(scaled + curvatures * step - target, 0)
        step -= excess / (feature_sum * scaled + curvatures + 1e-300)
    return step
