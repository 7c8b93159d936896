"""Minimising a loss over linear weights, in stages that each start where the last one stopped."""

from collections.abc import Callable

import numpy as np

from skseq._jit import Array
from skseq.learn import Objective, Result, Workers, minimize
from skseq.linear._layout import Layout

# Passes run in float32 until they gain less than this share of the loss, and then in float64.
FLOAT32_TOL = 1e-6

# A value far beyond its feature's usual ones puts a near-kink in the loss, at which L-BFGS would
# stall for every weight. So such a feature's steps are first sized for its largest value. Later
# stages trust it down to these shares of that value, and can only lower the loss further.
REACHES = (1e-2, 1e-4, 1e-6, 1e-9, 1e-12)


def train(
    objective: Callable[[type, float], Objective],
    layout: Layout,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    workers: Workers,
    watch: Callable[[float, Array], bool],
) -> Result:
    """Minimise ``objective(dtype, reach)`` by L-BFGS, with `max_iter` iterations in all."""
    # More history saves passes. This much costs about a tenth of one, in time and in memory.
    memory = int(np.clip(1.3 * layout.n_entries / max(len(start), 1), 6, 40))
    x, converged, stopped = start, False, False
    losses: list[float] = []

    def watching(loss: float, point: Array) -> bool:
        nonlocal stopped
        stopped = watch(loss, point)
        return stopped

    def run(dtype: type, reach: float, tol: float) -> None:
        nonlocal x, converged
        left, converged = max_iter - len(losses), False
        if left > 0:
            x, more, converged = minimize(
                objective(dtype, reach),
                x,
                memory=memory,
                max_iter=left,
                tol=tol,
                workers=workers,
                watch=watching,
            )
            losses.extend(more)

    least = layout.usual_values().min(initial=1)
    for reach in REACHES:
        run(np.float32, reach, max(tol, FLOAT32_TOL))
        if not stopped and (not converged or tol < FLOAT32_TOL):
            run(np.float64, reach, tol)
        if stopped or reach <= least or not converged:
            break
    return Result(x, losses, converged)
