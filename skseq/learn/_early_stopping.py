"""Stopping when held-out data no longer gains."""

from collections.abc import Callable

import numpy as np

from skseq._jit import Array


class EarlyStopping:
    """Scores each point that it is shown, and keeps the best."""

    def __init__(self, score: Callable[[Array], float], patience: int) -> None:
        self._score, self._patience = score, patience
        self.scores: list[float] = []
        self.best: Array | None = None

    def should_stop(self, x: Array) -> bool:
        """Say whether the last `patience` points were all no better than an earlier one."""
        self.scores.append(self._score(x))
        n_since = len(self.scores) - 1 - int(np.argmax(self.scores))
        if n_since == 0:
            self.best = x
        return n_since >= self._patience
