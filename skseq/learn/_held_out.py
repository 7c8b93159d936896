"""Holding data out of training, and stopping when its score no longer rises."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array

Point = TypeVar("Point")


def hold_out(
    samples: Array,
    fraction: float,
    random: RandomState,
    strata: Array | None = None,
    keep_every_stratum: bool = False,
) -> tuple[Array, Array]:
    """Split indices at random into a training part and a held-out part.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        At least two indices.
    fraction : float
        The share to hold out. Each part gets at least one sample.
    random : RandomState
    strata : ndarray, optional
        ``strata[i]`` is the stratum of index i. Each stratum then gives about that share.
    keep_every_stratum : bool, default=False
        Whether every stratum must stay in the training part, as a classifier's classes must. The
        held-out part is then rounded down, and may be empty.

    Returns
    -------
    training, held_out : ndarray
    """
    samples, n_samples = random.permutation(samples), len(samples)
    n_held = min(max(round(fraction * n_samples), 1), n_samples - 1)
    if strata is None:
        return samples[n_held:], samples[:n_held]
    # Evenly spaced positions in the sorted samples take from each stratum in proportion.
    samples = samples[np.argsort(strata[samples], kind="stable")]
    if keep_every_stratum:
        positions = np.flatnonzero(np.diff(np.floor(np.arange(n_samples + 1) * fraction)))
        _, first_of_each = np.unique(strata[samples], return_index=True)
        positions = np.setdiff1d(positions, first_of_each)
    else:
        positions = np.arange(1, n_held + 1) * n_samples // n_held - 1
    return np.delete(samples, positions), samples[positions]


class EarlyStopping(Generic[Point]):
    """Scores each point that it is shown, and keeps the best."""

    def __init__(self, score: Callable[[Point], float], patience: int, tol: float = 0.0) -> None:
        self._score, self._patience, self._tol = score, patience, tol
        self.scores: list[float] = []
        self.best: Point | None = None

    def should_stop(self, x: Point) -> bool:
        """Say whether none of the last `patience` points beat all earlier ones by over `tol`."""
        score = self._score(x)
        if not self.scores or score > max(self.scores):
            self.best = x
        self.scores.append(score)
        earlier, recent = self.scores[: -self._patience], self.scores[-self._patience :]
        return bool(earlier) and max(recent) <= max(earlier) + self._tol
