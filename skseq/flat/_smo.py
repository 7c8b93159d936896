"""Sequential minimal optimisation of one two-class SVM (Platt 1998; Fan, Chen and Lin 2005).

With ``beta = y * alpha`` between `lower` and `upper` and summing to zero, it minimises
``beta @ K @ beta / 2 - y @ beta``. A row's *residual* is ``y - K @ beta``. Each step raises the
beta with the highest residual, and lowers the one whose exchange with it gains most.
"""

from collections.abc import Callable

import numpy as np

from skseq._jit import Array, aligned_empty, inline, kernel, padded_width
from skseq._jit.vector import fma, lanes, largest, load, maximum, splat, store

# The objective is noted, and Python gets control, after this many steps.
STEPS_BETWEEN_NOTES = 1000

# Rows of the state. The bars are 0 where beta may move that way, and otherwise -inf.
_BETA, _RESIDUAL, _LOWER, _UPPER, _RISE_BAR, _FALL_BAR, _DIAGONAL, _GAIN = range(8)
_SOLVED, _PAUSED = -1, -2
_SPAN = 64


class Dual:
    """One problem, with a bounded cache of the kernel's rows, which `compute` makes in batches."""

    def __init__(
        self,
        signs: Array,
        diagonal: Array,
        compute: Callable[[Array], Array],
        n_bytes: float,
        batch: int,
    ) -> None:
        self._signs, self._compute, n = signs, compute, len(signs)
        width = padded_width(n, np.float64)
        self._state = aligned_empty(8, width, np.float64)
        self._state[:] = 0
        self._state[_RESIDUAL, :n], self._state[_DIAGONAL, :n] = signs, diagonal
        n_slots = int(min(max(n_bytes // (8 * width), 4), n))
        self._cache, self._batch = (
            aligned_empty(n_slots, width, np.float64),
            min(batch, n_slots // 2),
        )
        self._slots, self._owners = np.full(n, -1), np.full(n_slots, -1)
        self._last_used, self._n_steps = np.full(n_slots, -1), np.zeros(1, np.int64)

    def solve(
        self, costs: Array, tol: float, max_iter: int, check_cancelled: Callable[[], None]
    ) -> tuple[list[float], int, bool]:
        """Go on under these bounds on alpha, which may only have risen. Call `check_cancelled`.

        Give the objective as it was noted, the number of steps in all, and whether `tol` was met.
        """
        state, n, first = self._state, len(costs), int(self._n_steps[0])
        state[_LOWER, :n], state[_UPPER, :n] = (
            np.minimum(self._signs, 0) * costs,
            np.maximum(self._signs, 0) * costs,
        )
        state[_RISE_BAR] = np.where(state[_BETA] < state[_UPPER], 0, -np.inf)
        state[_FALL_BAR] = np.where(state[_BETA] > state[_LOWER], 0, -np.inf)
        losses, outcome, cache = [], _PAUSED, (self._cache, self._slots, self._last_used)
        while outcome != _SOLVED and self._n_steps[0] < first + max_iter:
            pause = min(self._n_steps[0] + STEPS_BETWEEN_NOTES, first + max_iter)
            while (outcome := _steps(state, *cache, tol, self._n_steps, pause)) >= 0:
                check_cancelled()
                self._fetch(outcome)
            check_cancelled()
            losses.append(
                -float((state[_BETA, :n] * (state[_RESIDUAL, :n] + self._signs)).sum()) / 2
            )
            if not np.isfinite(losses[-1]):
                raise ValueError("the values in X, or C, are so large that the kernel overflows")
        return losses, int(self._n_steps[0]), outcome == _SOLVED

    def solution(self) -> tuple[Array, float]:
        """Give beta, and the intercept."""
        beta, residuals, _, _, rise, fall = self._state[:6, : len(self._signs)]
        if (is_free := rise + fall == 0).any():
            return beta.copy(), float(residuals[is_free].mean())
        ends = np.array([(residuals + rise).max(), (residuals - fall).min()])
        return beta.copy(), float(ends[np.isfinite(ends)].sum() / max(np.isfinite(ends).sum(), 1))

    def _fetch(self, row: int) -> None:
        """Compute a row, and with it the others that the next steps will likeliest want."""
        _, residuals, _, _, rise, fall = self._state[:6, : len(self._signs)]
        up, down = residuals + rise, fall - residuals
        urgency = np.maximum(up + max(down.max(), -1e300), down + max(up.max(), -1e300))
        urgency[self._slots >= 0], urgency[row] = -np.inf, np.inf
        rows = np.argpartition(-urgency, self._batch - 1)[: self._batch]
        rows = np.union1d(rows[urgency[rows] > 0], [row])
        slots = np.argpartition(self._last_used, len(rows) - 1)[: len(rows)]
        evicted = self._owners[slots]
        self._slots[evicted[evicted >= 0]] = -1
        self._cache[slots] = self._compute(rows)
        self._slots[rows], self._owners[slots] = slots, rows
        self._last_used[slots] = 2 * self._n_steps[0]


@inline
def _highest(state: Array, values: int, bars: int) -> int:
    """Find the first greatest ``values + bars``: by vectors for its span, and then within that."""
    top, first, width = -np.inf, 0, state.shape[1]
    for low in range(0, width, _SPAN):
        tops = splat(state, -np.inf)
        for j in range(low, min(low + _SPAN, width), lanes(state)):
            tops = maximum(load(state, values, j) + load(state, bars, j), tops)
        if largest(tops) > top:
            top, first = largest(tops), low
    for k in range(first, min(first + _SPAN, width) if top > -np.inf else first):
        if state[values, k] + state[bars, k] == top:
            return k
    return -1


@inline
def _move(state: Array, k: int, change: float, bound: float) -> None:
    state[_BETA, k] = bound if change == bound - state[_BETA, k] else state[_BETA, k] + change
    state[_RISE_BAR, k] = 0.0 if state[_BETA, k] < state[_UPPER, k] else -np.inf
    state[_FALL_BAR, k] = 0.0 if state[_BETA, k] > state[_LOWER, k] else -np.inf


@kernel
def _steps(
    state: Array,
    cache: Array,
    slots: Array,
    last_used: Array,
    tol: float,
    n_steps: Array,
    pause: int,
) -> int:
    """Step until solved, or paused, or else give the row that the cache lacks."""
    width, step = state.shape[1], lanes(state)
    while True:
        i = _highest(state, np.int64(_RESIDUAL), np.int64(_RISE_BAR))
        if i < 0:
            return _SOLVED
        if slots[i] < 0:
            return i
        top, own, widest = state[_RESIDUAL, i], slots[i], splat(state, 0)
        last_used[own] = 2 * n_steps[0] + 1
        for k in range(0, width, step):
            gaps = maximum(load(state, _FALL_BAR, k) - load(state, _RESIDUAL, k) + top, 0)
            bends = fma(load(cache, own, k), -2, load(state, _DIAGONAL, k) + state[_DIAGONAL, i])
            store(state, _GAIN, k, gaps * gaps / maximum(bends, 1e-12))
            widest = maximum(gaps, widest)
        j = _highest(state, np.int64(_GAIN), np.int64(_FALL_BAR))
        if j < 0 or largest(widest) < tol:
            return _SOLVED
        if n_steps[0] >= pause:
            return _PAUSED
        if slots[j] < 0:
            return j
        other = slots[j]
        last_used[other] = 2 * n_steps[0] + 1
        bend = max(state[_DIAGONAL, i] + state[_DIAGONAL, j] - 2 * cache[own, j], 1e-12)
        room = min(state[_UPPER, i] - state[_BETA, i], state[_BETA, j] - state[_LOWER, j])
        change = min((top - state[_RESIDUAL, j]) / bend, room)
        _move(state, i, change, state[_UPPER, i])
        _move(state, j, -change, state[_LOWER, j])
        for k in range(0, width, step):
            moved = fma(
                load(cache, other, k) - load(cache, own, k), change, load(state, _RESIDUAL, k)
            )
            store(state, _RESIDUAL, k, moved)
        n_steps[0] += 1
