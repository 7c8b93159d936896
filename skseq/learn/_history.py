"""L-BFGS's memory of recent steps, in the compact form of Byrd, Nocedal and Schnabel (1994).

The usual two-loop recursion sweeps the weights four times for each step remembered. This form
keeps the steps' inner products, so an iteration is two sweeps, which threads can share.

Vectors have shape (n_chunks, CHUNK). Sums are made chunk by chunk and then added in order, so
they do not depend on which thread had which chunk.

The sweeps are bound by memory bandwidth. So beside a float32 loss, steps are rounded to 16 bits:
twice as many of those save more iterations than their rounding costs.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from skseq._jit import Array, aligned_empty, inline, kernel
from skseq._jit.vector import fma, lanes, load, load_like, splat, store, store_rounded, total
from skseq.learn._workers import Workers

CHUNK = 1024

# Fewer chunks than this are not worth waking a thread for.
MIN_CHUNKS_PER_THREAD = 16


class History:
    """The last `size` steps s and changes of gradient y, and the inverse Hessian that they imply.

    The initial estimate of that inverse is a multiple of the diagonal matrix D, `diagonal`.
    """

    def __init__(self, diagonal: Array, size: int, dtype: np.dtype, workers: Workers) -> None:
        self._diagonal, self._size, self._workers = diagonal, size, workers
        self._n_chunks, self._dtype = len(diagonal), dtype
        # Each chunk has its rows together: s of slot 0, y of slot 0, s of slot 1, ...
        storage = np.uint16 if dtype == np.float32 else dtype
        self._rows = aligned_empty(self._n_chunks * 2 * size, CHUNK, storage)
        self._sy, self._yy = np.zeros((size, size)), np.zeros((size, size))  # s_i y_k; y_i D y_k
        self._sg, self._yg = np.zeros(size), np.zeros(size)  # s_i g; y_i D g
        self.clear()

    def __len__(self) -> int:
        return len(self._slots)

    def clear(self) -> None:
        """Forget every step."""
        self._slots: list[int] = []  # oldest first
        self._n_written = 0

    def set_diagonal(self, diagonal: Array) -> None:
        """Change D. Call `record` or `clear` before the next `compute_direction`."""
        self._diagonal = diagonal
        n = min(self._n_written, self._size)
        sums = np.zeros((self._n_chunks, n, n))
        self._over_chunks(_gram, diagonal, sums)
        self._yy[:n, :n] = sums.sum(axis=0)

    def record(
        self, old_x: Array, old_gradient: Array, x: Array, gradient: Array, pseudo_gradient: Array
    ) -> None:
        """Remember a step. The next direction will be for this pseudo-gradient, g."""
        slot = self._n_written % self._size
        self._n_written += 1
        n = min(self._n_written, self._size)
        sums = np.empty((self._n_chunks, 4, n))
        vectors = old_x, old_gradient, x, gradient, pseudo_gradient
        self._over_chunks(_record, self._diagonal, *vectors, slot, sums)
        self._sg, self._yg, sy, yy = sums.sum(axis=0)
        self._sy[:n, slot] = sy
        self._yy[:n, slot] = self._yy[slot, :n] = yy
        self._slots = [other for other in self._slots if other != slot]
        if 0 < sy[slot] < np.inf and 0 < yy[slot] < np.inf:  # the curvature condition
            self._slots.append(slot)

    def compute_direction(self, pseudo_gradient: Array, out: Array) -> None:
        """Set `out` to minus the inverse Hessian times the pseudo-gradient last recorded."""
        slots, gamma = np.array(self._slots, dtype=np.int64), 1.0
        s_factors = y_factors = np.empty(0)
        if len(slots):
            sy, yy = self._sy[np.ix_(slots, slots)], self._yy[np.ix_(slots, slots)]
            sg, yg = self._sg[slots], self._yg[slots]
            # The textbook sy / yy suits the directions of highest curvature, which the history
            # already covers. Twice its recent mean saves about a sixth of the iterations.
            gamma = 2 * (np.diag(sy) / np.diag(yy))[-5:].mean()
            r = solve_triangular(sy, sg, check_finite=False)
            right_side = np.diag(sy) * r + gamma * ((yy * r).sum(axis=1) - yg)
            s_factors = -solve_triangular(sy, right_side, trans="T", check_finite=False)
            y_factors = gamma * r
        factors = gamma, slots, s_factors, y_factors
        self._over_chunks(_combine, self._diagonal, pseudo_gradient, *factors, out)

    def _over_chunks(self, function: Callable[..., None], *arguments: object) -> None:
        def run(low: int, high: int) -> None:
            scratch = aligned_empty(4, CHUNK, self._dtype)
            function(low, high, scratch, self._rows, *arguments)

        self._workers.for_ranges(run, self._n_chunks, MIN_CHUNKS_PER_THREAD)


@inline
def _dots(rows: Array, row: int, scratch: Array, first: int) -> tuple[float, float]:
    """Multiply ``rows[row]`` by ``scratch[first]`` and by ``scratch[first + 1]``."""
    step = lanes(scratch)
    a = b = a2 = b2 = splat(scratch, 0)
    for j in range(0, CHUNK, 2 * step):
        x, x2 = load_like(scratch, rows, row, j), load_like(scratch, rows, row, j + step)
        a, a2 = fma(x, load(scratch, first, j), a), fma(x2, load(scratch, first, j + step), a2)
        b = fma(x, load(scratch, first + 1, j), b)
        b2 = fma(x2, load(scratch, first + 1, j + step), b2)
    return total(a + a2), total(b + b2)


@kernel
def _record(
    low: int,
    high: int,
    scratch: Array,
    rows: Array,
    diagonal: Array,
    old_x: Array,
    old_gradient: Array,
    x: Array,
    gradient: Array,
    pseudo_gradient: Array,
    slot: int,
    sums: Array,
) -> None:
    """Store s and y in a slot. ``sums[c, :, i]`` gets chunk c's s_i g, y_i D g, s_i y, y_i D y."""
    for c in range(low, high):
        base = c * (len(rows) // len(x))
        for j in range(CHUNK):
            scratch[0, j] = x[c, j] - old_x[c, j]
        for j in range(CHUNK):
            # A weight that L1 holds at zero is no part of the problem that is being solved.
            stays_at_zero = (x[c, j] == 0) & (old_x[c, j] == 0)
            scratch[1, j] = 0.0 if stays_at_zero else gradient[c, j] - old_gradient[c, j]
        for j in range(0, CHUNK, lanes(scratch)):
            store_rounded(rows, base + 2 * slot, j, load(scratch, 0, j))
            store_rounded(rows, base + 2 * slot + 1, j, load(scratch, 1, j))
            store(scratch, 1, j, load_like(scratch, rows, base + 2 * slot + 1, j))
        for j in range(CHUNK):
            scratch[0, j], scratch[2, j] = (
                pseudo_gradient[c, j],
                pseudo_gradient[c, j] * diagonal[c, j],
            )
        for j in range(CHUNK):
            scratch[3, j] = scratch[1, j] * diagonal[c, j]
        for i in range(sums.shape[2]):
            sums[c, 0, i], sums[c, 2, i] = _dots(rows, base + 2 * i, scratch, np.int64(0))
            sums[c, 1, i], sums[c, 3, i] = _dots(rows, base + 2 * i + 1, scratch, np.int64(2))


@kernel
def _gram(low: int, high: int, scratch: Array, rows: Array, diagonal: Array, sums: Array) -> None:
    """Set ``sums[c, i, k]`` to chunk c's part of y_i D y_k."""
    n = sums.shape[1]
    for c in range(low, high):
        base = c * (len(rows) // len(diagonal)) + 1
        for i in range(0, n, 2):
            i2 = min(i + 1, n - 1)
            for j in range(0, CHUNK, lanes(scratch)):
                store(scratch, 0, j, load_like(scratch, rows, base + 2 * i, j))
                store(scratch, 1, j, load_like(scratch, rows, base + 2 * i2, j))
            for j in range(CHUNK):
                scratch[0, j] *= diagonal[c, j]
                scratch[1, j] *= diagonal[c, j]
            for k in range(i, n):
                a, b = _dots(rows, base + 2 * k, scratch, np.int64(0))
                sums[c, i, k] = sums[c, k, i] = a
                sums[c, i2, k] = sums[c, k, i2] = b


@kernel
def _combine(
    low: int,
    high: int,
    scratch: Array,
    rows: Array,
    diagonal: Array,
    pseudo_gradient: Array,
    gamma: float,
    slots: Array,
    s_factors: Array,
    y_factors: Array,
    out: Array,
) -> None:
    """Set ``out = s_factors @ S + D (y_factors @ Y - gamma * pseudo_gradient)``."""
    for c in range(low, high):
        for j in range(0, CHUNK, lanes(scratch)):
            store(scratch, 0, j, 0)
            store(scratch, 1, j, 0)
        for i in range(len(slots)):
            row, a, b = c * (len(rows) // len(out)) + 2 * slots[i], s_factors[i], y_factors[i]
            for j in range(0, CHUNK, lanes(scratch)):
                store(scratch, 0, j, fma(load_like(scratch, rows, row, j), a, load(scratch, 0, j)))
                store(
                    scratch, 1, j, fma(load_like(scratch, rows, row + 1, j), b, load(scratch, 1, j))
                )
        for j in range(CHUNK):
            out[c, j] = scratch[0, j] + diagonal[c, j] * (
                scratch[1, j] - gamma * pseudo_gradient[c, j]
            )
