"""Expectation-maximisation over blocks of data."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from skseq.learn._shards import Shards
from skseq.learn._sums import add
from skseq.learn._workers import Workers

# Of several starts, each first runs for so many iterations, which take it past the plateau that a
# start often lies on, and then until it gains less than this. Only the best goes on from there.
TRIAL_ITERATIONS = 20
TRIAL_TOL = 1e-4

MAX_STARTS = 10_000


class LatentModel(Protocol):
    """A model that EM can improve in place."""

    def e_step(self, block: Any) -> tuple[float, Any]:
        """Do the E-step: give a block's log-likelihood, and statistics that `add` can sum."""

    def m_step(self, statistics: Any) -> None:
        """Do the M-step: set the parameters from the statistics of all blocks."""

    def log_prior(self) -> float:
        """Give the term of the objective that smoothing stands for."""


LatentModelT = TypeVar("LatentModelT", bound=LatentModel)


class EMRun(Generic[LatentModelT]):
    """EM from one start, which can be stopped and continued.

    Parameters
    ----------
    model : LatentModel
    blocks : sequence or Shards
        What `model.e_step` takes; on a Dask cluster, a list of them on each partition.
    total_weight : float
        The weighted number of observations.
    workers : Workers

    Attributes
    ----------
    model : LatentModel
    losses : list of float
        Minus the log-likelihood and log prior, at the start of each iteration.
    converged : bool
    """

    def __init__(
        self,
        model: LatentModelT,
        blocks: Sequence[object] | Shards,
        total_weight: float,
        workers: Workers,
    ) -> None:
        self.model = model
        self._blocks, self._total_weight = blocks, total_weight
        self._workers = workers
        self.losses: list[float] = []
        self.converged = False

    def run(self, max_iter: int, tol: float, show: Callable[[float], object]) -> None:
        """Iterate until the gain for each observation is below `tol`, or `max_iter` in all."""
        while True:
            gain = self.losses[-2] - self.losses[-1] if len(self.losses) > 1 else np.inf
            self.converged = bool(abs(gain) < tol * self._total_weight)
            if self.converged or len(self.losses) >= max_iter:
                return
            if isinstance(self._blocks, Shards):
                log_likelihood, statistics = self._blocks.total(_e_step, self.model, Workers())
            else:
                log_likelihood, statistics = _e_step(self._blocks, self.model, self._workers)
            self.losses.append(-float(log_likelihood + self.model.log_prior()))
            self.model.m_step(statistics)
            show(self.losses[-1])


def _e_step(blocks: Sequence[object], model: LatentModel, workers: Workers) -> Any:
    """Sum `model.e_step` over the blocks, in their order. Without blocks it is None."""
    return reduce(add, workers.map(model.e_step, blocks), None)


def best_em_run(
    runs: Iterable[EMRun[LatentModelT]],
    n_starts: int,
    max_iter: int,
    tol: float,
    show: Callable[[float], object],
) -> EMRun[LatentModelT]:
    """Give each start a trial, and finish the one with the lowest loss."""

    def after_trial(em: EMRun[LatentModelT]) -> EMRun[LatentModelT]:
        em.run(min(TRIAL_ITERATIONS, max_iter), tol, show)
        em.run(max_iter, max(tol, TRIAL_TOL), show)
        return em

    if n_starts == 1:
        best = next(iter(runs))
    else:
        best = min(map(after_trial, runs), key=lambda em: em.losses[-1])
    best.run(max_iter, tol, show)
    return best
