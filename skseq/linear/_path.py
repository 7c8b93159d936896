"""The regularisation path: weights for one penalty after another, each from the last."""

from collections.abc import Callable

import numpy as np

from skseq._jit import Array
from skseq.learn import Workers, has_converged, lbfgs
from skseq.linear._data import TrainingData
from skseq.linear._index import WeightIndex
from skseq.linear._objective import LogLinearLoss
from skseq.linear._preconditioner import DiagonalPreconditioner
from skseq.linear._solvers import SCALE_FLOORS, Units, history_size

# A point on the path is only for ranking penalties. It is good enough when this many iterations
# gain less than a multiple of `tol`, the tolerance that a whole fit has for ten.
_WINDOW, _TOL_FACTOR = 3, 10


class PenaltyPath:
    """Solves for a series of penalties on one layout of the data."""

    def __init__(self, data: TrainingData, index: WeightIndex, workers: Workers) -> None:
        self._index, self._workers = index, workers
        self._units = Units(index, data.mean_weight())
        scaled = data.divide_weights(self._units.loss_scale)
        self._loss = LogLinearLoss(scaled, index, np.float32, workers)
        self._solutions: list[tuple[float, float, Array]] = []  # the last two: c1, c2 and x

    def solve(
        self, c1: float, c2: float, max_iter: int, tol: float, show: Callable[[float], object]
    ) -> Array:
        """Give weights near the optimum for these penalties."""
        penalty, losses = self._units.penalty(c1, c2), []

        def is_near(loss: float, _: Array) -> bool:
            losses.append(loss)
            show(loss * self._units.loss_scale)
            return has_converged(losses, _TOL_FACTOR * tol, _WINDOW)

        result = lbfgs(
            self._loss,
            penalty,
            DiagonalPreconditioner(self._index, penalty.c2, SCALE_FLOORS[0]),
            self._start(c1, c2),
            memory=history_size(self._index, self._loss.dtype),
            max_iter=max_iter,
            tol=tol,
            callback=is_near,
            workers=self._workers,
        )
        self._solutions = [*self._solutions[-1:], (c1, c2, result.x)]
        return result.x * self._units.weight_scales

    def _start(self, c1: float, c2: float) -> Array:
        """Extrapolate the last two solutions, since weights grow about linearly in -log(c2)."""
        if not self._solutions:
            return np.zeros(self._index.size)
        (first_c1, first_c2, first), (_, last_c2, last) = self._solutions[0], self._solutions[-1]
        if first_c1 != c1 or not first_c2 > last_c2 > c2 > 0:
            return last
        step = min(np.log(last_c2 / c2) / np.log(first_c2 / last_c2), 1.5)
        start = last + step * (last - first)
        return np.where(start * last > 0, start, 0.0) if c1 else start
