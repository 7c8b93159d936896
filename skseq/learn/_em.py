"""Expectation-maximisation over blocks of data."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from skseq.learn._shards import Shards
from skseq.learn._workers import Workers

# Of several starts, each runs until it gains less than this, after at least so many iterations,
# which take it past the plateau that a start often lies on. Only the best then goes on.
TRIAL_TOL, TRIAL_ITERATIONS = 1e-4, 20

MAX_STARTS = 10_000


class LatentModel(Protocol):
    """A model that EM can improve in place."""

    def expect(self, block: Any) -> tuple[float, Any]:
        """Give a block's log-likelihood, and statistics that `add` can sum."""

    def maximise(self, statistics: Any) -> None:
        """Set the parameters from the statistics of all blocks."""

    def log_prior(self) -> float:
        """Give the part of the objective that smoothing stands for."""


Model = TypeVar("Model", bound=LatentModel)


class EMRun(Generic[Model]):
    """The course of EM from one start. `size` is the weighted number of observations.

    Attributes
    ----------
    model : LatentModel
    losses : list of float
        Minus the objective, as each iteration found it.
    converged : bool
    """

    def __init__(
        self, model: Model, blocks: Sequence[Any] | Shards, size: float, workers: Workers
    ) -> None:
        blocks = blocks if isinstance(blocks, Shards) else Shards(blocks)
        self.model, self._blocks, self._size, self._workers = model, blocks, size, workers
        self.losses: list[float] = []
        self.converged = False

    def run(self, max_iter: int, tol: float, show: Callable[[float], object]) -> None:
        """Iterate until the gain for each observation is below `tol`, or `max_iter` in all."""
        while True:
            gain = self.losses[-2] - self.losses[-1] if len(self.losses) > 1 else np.inf
            self.converged = bool(abs(gain) < tol * self._size)
            if self.converged or len(self.losses) >= max_iter:
                return
            total = self._blocks.sum_blocks(self.model.expect, self._workers)
            self.losses.append(-float(total[0] + self.model.log_prior()))
            self.model.maximise(total[1])
            show(self.losses[-1])


def best_em_run(
    climbs: Iterable[EMRun[Model]],
    n_starts: int,
    max_iter: int,
    tol: float,
    show: Callable[[float], object],
) -> EMRun[Model]:
    """Try each start, and finish the one that gets highest."""

    def tried(climb: EMRun[Model]) -> EMRun[Model]:
        climb.run(min(TRIAL_ITERATIONS, max_iter), tol, show)
        climb.run(max_iter, max(tol, TRIAL_TOL), show)
        return climb

    best = (
        min(map(tried, climbs), key=lambda c: c.losses[-1]) if n_starts > 1 else next(iter(climbs))
    )
    best.run(max_iter, tol, show)
    return best
