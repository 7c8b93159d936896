"""Older optimisers for an `Objective` without L1: conjugate gradient, and iterative scaling."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from skseq._jit import Array
from skseq.learn._lbfgs import Objective, Result, has_settled

Watch = Callable[[float, Array], bool]

# Conjugate gradient starts afresh this often, with the curvature where it has got to.
_RESTART = 100


def conjugate_gradient(
    objective: Objective, x: Array, max_iter: int, tol: float, watch: Watch
) -> Result:
    """Minimise by scipy's Polak-Ribière method, in the units that the objective suggests."""
    losses: list[float] = []
    converged = False

    def function(z: Array, units: Array) -> tuple[float, Array]:
        loss, gradient = _penalised(objective, z * units)
        return loss, gradient * units

    def record(intermediate_result: Any) -> None:
        nonlocal converged
        losses.append(float(intermediate_result.fun))
        if converged := watch(losses[-1], intermediate_result.x * units) or has_settled(
            losses, tol
        ):
            raise StopIteration

    while not converged and len(losses) < max_iter:
        scaling = objective.evaluate(x, np.zeros(len(x)), True).scaling
        assert scaling is not None
        units, options = (
            np.sqrt(scaling),
            {"maxiter": min(_RESTART, max_iter - len(losses)), "gtol": 0},
        )
        with np.errstate(invalid="ignore", divide="ignore"):  # at a gradient of exactly zero
            found = optimize.minimize(
                function, x / units, (units,), "CG", jac=True, callback=record, options=options
            )
        if found.nit == 0:  # not even the gradient leads lower
            return Result(x, losses or [_penalised(objective, x)[0]], True)
        x = found.x * units
    return Result(x, losses, converged)


def iterative_scaling(
    objective: Objective,
    x: Array,
    observed: Array,
    total: float,
    max_iter: int,
    tol: float,
    watch: Watch,
) -> Result:
    """Minimise a log-linear loss by generalised iterative scaling (Darroch and Ratcliff 1972).

    `observed` holds each weight's feature count. A slack feature brings every example's sum of
    features up to `total`. It is the same for all classes, so its own weight never matters. Alone
    the steps are very short, so they gather momentum (Nesterov 1983) for as long as the loss falls.
    """
    ridge = 2 * objective.penalty.c2 * objective.penalty.units**2
    losses: list[float] = []
    best = ahead = x
    streak, converged = 0, False
    lowest, gradient = _penalised(objective, x)
    while not converged and len(losses) < max_iter:
        wanted = observed - ridge * ahead
        new = ahead + _scaling_step(wanted, np.maximum(gradient + wanted, 1e-300), ridge, total)
        ahead, x, streak = new + streak / (streak + 3) * (new - x), new, streak + 1
        loss, gradient = _penalised(objective, ahead)
        if not loss <= lowest and streak > 1:
            ahead, x, streak = best, best, 0
            gradient = _penalised(objective, best)[1]
        else:
            best, lowest = ahead, loss
        losses.append(lowest)
        # Just after a restart the steps are short, and say little of what is left.
        is_flat = has_settled(losses, tol * min(streak / 100, 1) ** 2) or has_settled(losses, 1e-15)
        converged = watch(lowest, best) or is_flat
    return Result(best, losses, converged)


def _scaling_step(wanted: Array, expected: Array, ridge: Array, total: float) -> Array:
    """Solve ``expected * exp(total * step) + ridge * step = wanted`` by Newton's method.

    It starts from the step without a penalty, or from zero. Either is at or above the answer where
    that is positive, and from above it cannot overshoot (Chen and Rosenfeld 2000).
    """
    with np.errstate(divide="ignore"):
        step = np.log(np.maximum(wanted, 0)) - np.log(expected)
    step = np.clip(step, np.where(ridge > 0, 0, -30), 30) / total
    for _ in range(3):
        grown = expected * np.exp(total * step)
        step -= np.maximum(grown + ridge * step - wanted, 0) / (total * grown + ridge + 1e-300)
    return step


def _penalised(objective: Objective, x: Array) -> tuple[float, Array]:
    gradient = 2 * objective.penalty.c2 * objective.penalty.units**2 * x
    return objective.evaluate(x, gradient, False).loss + objective.penalty.at(x), gradient
