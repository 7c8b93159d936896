"""L-BFGS's memory of recent steps, in the compact form of Byrd, Nocedal and Schnabel (1994).

The usual two-loop recursion sweeps the weights four times for each step remembered. This form
keeps the steps' inner products, so an iteration is two sweeps, which threads can share.

Vectors have shape (n_chunks, CHUNK). Sums are made chunk by chunk and then added in order, so
they do not depend on which thread had which chunk.

The sweeps wait on memory. So beside a float32 loss, steps are rounded to 16 bits: twice as many of
those save more iterations than their rounding costs.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from skseq._jit import Array, aligned_empty, inline, kernel
from skseq._jit.vector import fma, lanes, load, load_like, splat, store, store_rounded, total
from skseq.learn._workers import Workers

CHUNK = 1024

# Fewer chunks than this are not worth waking a thread for.
LEAST_CHUNKS = 16


class History:
    """The last `size` steps s and changes of gradient y, and the inverse Hessian that they imply.

    The first guess at that inverse is a multiple of the diagonal `scaling`.
    """

    def __init__(self, scaling: Array, size: int, dtype: np.dtype, workers: Workers) -> None:
        self._scaling, self._size, self._workers = scaling, size, workers
        self._n_chunks = len(scaling)
        # Each chunk has its rows together: s of slot 0, y of slot 0, s of slot 1, ...
        stored = np.uint16 if dtype == np.float32 else dtype
        self._rows, self._dtype = aligned_empty(self._n_chunks * 2 * size, CHUNK, stored), dtype
        self._sy, self._yy = np.zeros((size, size)), np.zeros((size, size))
        self._products = np.zeros((4, size))  # s . g, y D g, s . newest y, y D newest y
        self.clear()

    def __len__(self) -> int:
        return len(self._slots)

    def clear(self) -> None:
        """Forget every step."""
        self._slots: list[int] = []  # oldest first
        self._n_written = 0

    def rescale(self, scaling: Array) -> None:
        """Change the diagonal. Call `record` or `clear` before the next `direction`."""
        self._scaling = scaling
        n = min(self._n_written, self._size)
        sums = np.zeros((self._n_chunks, n, n))
        self._sweep(_gram, scaling, sums)
        self._yy[:n, :n] = sums.sum(axis=0)

    def record(self, old: tuple[Array, Array], new: tuple[Array, Array], slope: Array) -> None:
        """Remember the step between two (point, gradient) pairs; `slope` is the next to descend."""
        slot = self._n_written % self._size
        self._n_written += 1
        n = min(self._n_written, self._size)
        sums = np.empty((self._n_chunks, 4, n))
        self._sweep(_record, self._scaling, *old, *new, slope, slot, sums)
        self._products = sums.sum(axis=0)
        self._sy[:n, slot] = self._products[2]
        self._yy[:n, slot] = self._yy[slot, :n] = self._products[3]
        self._slots = [other for other in self._slots if other != slot]
        if 0 < self._sy[slot, slot] < np.inf and 0 < self._yy[slot, slot] < np.inf:
            self._slots.append(slot)

    def direction(self, slope: Array, out: Array) -> None:
        """Set `out` to minus the inverse Hessian times `slope`, as last given to `record`."""
        slots, gamma = np.array(self._slots, dtype=np.int64), 1.0
        s_factors = y_factors = np.empty(0)
        if len(slots):
            sy, yy = self._sy[np.ix_(slots, slots)], self._yy[np.ix_(slots, slots)]
            sg, yg = self._products[:2, slots]
            # The textbook sy / yy suits the stiffest directions, which the history already
            # covers. Twice its recent mean saves about a sixth of the iterations.
            gamma = 2 * (np.diag(sy) / np.diag(yy))[-5:].mean()
            r = solve_triangular(sy, sg, check_finite=False)
            right = np.diag(sy) * r + gamma * ((yy * r).sum(axis=1) - yg)
            s_factors = -solve_triangular(sy, right, trans="T", check_finite=False)
            y_factors = gamma * r
        self._sweep(_combine, self._scaling, slope, gamma, slots, s_factors, y_factors, out)

    def _sweep(self, function: Callable[..., None], *arguments: object) -> None:
        def run(low: int, high: int) -> None:
            function(low, high, aligned_empty(4, CHUNK, self._dtype), self._rows, *arguments)

        self._workers.share(run, self._n_chunks, LEAST_CHUNKS)


@inline
def _dots(rows: Array, row: int, others: Array, first: int) -> tuple[float, float]:
    """Multiply ``rows[row]`` by ``others[first]`` and by ``others[first + 1]``."""
    step = lanes(others)
    a = b = a2 = b2 = splat(others, 0)
    for j in range(0, CHUNK, 2 * step):
        x, x2 = load_like(others, rows, row, j), load_like(others, rows, row, j + step)
        a, a2 = fma(x, load(others, first, j), a), fma(x2, load(others, first, j + step), a2)
        b = fma(x, load(others, first + 1, j), b)
        b2 = fma(x2, load(others, first + 1, j + step), b2)
    return total(a + a2), total(b + b2)


@kernel
def _record(
    low: int,
    high: int,
    others: Array,
    rows: Array,
    scaling: Array,
    old_x: Array,
    old_gradient: Array,
    x: Array,
    gradient: Array,
    slope: Array,
    slot: int,
    sums: Array,
) -> None:
    for c in range(low, high):
        base = c * (len(rows) // len(x))
        for j in range(CHUNK):
            others[0, j] = x[c, j] - old_x[c, j]
        for j in range(CHUNK):
            # A weight that L1 holds at zero is no part of the problem that is being solved.
            held = (x[c, j] == 0) & (old_x[c, j] == 0)
            others[1, j] = 0.0 if held else gradient[c, j] - old_gradient[c, j]
        for j in range(0, CHUNK, lanes(others)):
            store_rounded(rows, base + 2 * slot, j, load(others, 0, j))
            store_rounded(rows, base + 2 * slot + 1, j, load(others, 1, j))
            store(others, 1, j, load_like(others, rows, base + 2 * slot + 1, j))
        for j in range(CHUNK):
            others[0, j], others[2, j] = slope[c, j], slope[c, j] * scaling[c, j]
        for j in range(CHUNK):
            others[3, j] = others[1, j] * scaling[c, j]
        for i in range(sums.shape[2]):
            sums[c, 0, i], sums[c, 2, i] = _dots(rows, base + 2 * i, others, np.int64(0))
            sums[c, 1, i], sums[c, 3, i] = _dots(rows, base + 2 * i + 1, others, np.int64(2))


@kernel
def _gram(low: int, high: int, others: Array, rows: Array, scaling: Array, sums: Array) -> None:
    """Set ``sums[c, i, k]`` to chunk c's part of y_i D y_k."""
    n = sums.shape[1]
    for c in range(low, high):
        base = c * (len(rows) // len(scaling)) + 1
        for i in range(0, n, 2):
            i2 = min(i + 1, n - 1)
            for j in range(0, CHUNK, lanes(others)):
                store(others, 0, j, load_like(others, rows, base + 2 * i, j))
                store(others, 1, j, load_like(others, rows, base + 2 * i2, j))
            for j in range(CHUNK):
                others[0, j] *= scaling[c, j]
                others[1, j] *= scaling[c, j]
            for k in range(i, n):
                a, b = _dots(rows, base + 2 * k, others, np.int64(0))
                sums[c, i, k] = sums[c, k, i] = a
                sums[c, i2, k] = sums[c, k, i2] = b


@kernel
def _combine(
    low: int,
    high: int,
    mixed: Array,
    rows: Array,
    scaling: Array,
    slope: Array,
    gamma: float,
    slots: Array,
    s_factors: Array,
    y_factors: Array,
    out: Array,
) -> None:
    """Set ``out = s_factors @ S + D (y_factors @ Y - gamma * slope)``."""
    for c in range(low, high):
        for j in range(0, CHUNK, lanes(mixed)):
            store(mixed, 0, j, 0)
            store(mixed, 1, j, 0)
        for i in range(len(slots)):
            row, a, b = c * (len(rows) // len(out)) + 2 * slots[i], s_factors[i], y_factors[i]
            for j in range(0, CHUNK, lanes(mixed)):
                store(mixed, 0, j, fma(load_like(mixed, rows, row, j), a, load(mixed, 0, j)))
                store(mixed, 1, j, fma(load_like(mixed, rows, row + 1, j), b, load(mixed, 1, j)))
        for j in range(CHUNK):
            out[c, j] = mixed[0, j] + scaling[c, j] * (mixed[1, j] - gamma * slope[c, j])
