"""Stopping when held-out data no longer gains."""

from collections.abc import Callable
from typing import Generic, TypeVar

Point = TypeVar("Point")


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
