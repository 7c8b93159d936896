"""Nonlinear conjugate gradient, for a loss with an L2 penalty."""

from typing import TypeVar

import numpy as np
from scipy import optimize

from skseq._jit import Array
from skseq.learn._penalty import Penalty
from skseq.learn._progress import has_converged
from skseq.learn._protocols import Callback, Loss, OptimizeResult, Preconditioner

Curvature = TypeVar("Curvature")

# It restarts after so many iterations, with a preconditioner for the point that it has reached.
_RESTART_PERIOD = 100


def conjugate_gradient(
    loss: Loss[Curvature],
    penalty: Penalty,
    preconditioner: Preconditioner[Curvature],
    start: Array,
    *,
    max_iter: int,
    tol: float,
    callback: Callback,
) -> OptimizeResult:
    """Minimise by scipy's Polak-Ribière method, which sees ``z = x / scales``."""
    x, converged = start, False
    losses: list[float] = []

    def objective(z: Array, scales: Array) -> tuple[float, Array]:
        point = z * scales
        gradient = penalty.l2_gradient(point)
        value, _ = loss.loss_gradient(point, gradient)
        return value + penalty.value(point), gradient * scales

    def record(intermediate_result: optimize.OptimizeResult) -> None:
        nonlocal converged
        losses.append(float(intermediate_result.fun))
        should_stop = callback(losses[-1], intermediate_result.x * scales)
        converged = should_stop or has_converged(losses, tol)
        if converged:
            raise StopIteration

    while not converged and len(losses) < max_iter:
        value, curvature = loss.loss_gradient(x, np.zeros(len(x)), with_curvature=True)
        assert curvature is not None
        scales = np.sqrt(preconditioner.inverse_hessian_diagonal(curvature))
        options = {"maxiter": min(_RESTART_PERIOD, max_iter - len(losses)), "gtol": 0}
        with np.errstate(invalid="ignore", divide="ignore"):  # at a gradient of exactly zero
            result = optimize.minimize(
                objective, x / scales, (scales,), "CG", jac=True, callback=record, options=options
            )
        if result.nit == 0:  # not even a gradient step lowers the loss
            return OptimizeResult(x, losses or [value + penalty.value(x)], True)
        x = result.x * scales
    return OptimizeResult(x, losses, converged)
