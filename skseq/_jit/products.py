"""Small dense products on padded rows, for use inside kernels."""

from skseq._jit.arrays import Array
from skseq._jit.compile import inline
from skseq._jit.vector import cell, fma, lanes, load, splat, store

# Sums in float32 are moved to float64 after this many terms.
TILE = 256


@inline
def multiply_row(left: Array, row: int, right: Array, out: Array, out_row: int) -> None:
    """Set ``out[out_row] = left[row, :len(right)] @ right``."""
    step, last = lanes(right), len(right) - 1
    for j in range(0, right.shape[1], 3 * step):
        # Up to three vectors share each load from `left`. Odd and even terms are summed apart,
        # so that no sum waits for the one before.
        second, third = j + step < right.shape[1], j + 2 * step < right.shape[1]
        a = b = c = a2 = b2 = c2 = splat(right, 0)
        for i in range(0, last, 2):
            x, x2 = cell(left, row, i), cell(left, row, i + 1)
            a, a2 = fma(load(right, i, j), x, a), fma(load(right, i + 1, j), x2, a2)
            if second:
                k = j + step
                b, b2 = fma(load(right, i, k), x, b), fma(load(right, i + 1, k), x2, b2)
            if third:
                k = j + 2 * step
                c, c2 = fma(load(right, i, k), x, c), fma(load(right, i + 1, k), x2, c2)
        x = cell(left, row, last) * left.dtype.type(1 - last % 2)  # the term without a partner
        store(out, out_row, j, fma(load(right, last, j), x, a2) + a)
        if second:
            store(out, out_row, j + step, fma(load(right, last, j + step), x, b2) + b)
        if third:
            store(out, out_row, j + 2 * step, fma(load(right, last, j + 2 * step), x, c2) + c)


@inline
def add_outer_products(out: Array, left: Array, right: Array, n_rows: int, sums: Array) -> None:
    """Add ``left[:n_rows].T @ right[:n_rows]`` to `out`; `sums` is 4 spare rows like `right`."""
    last = len(out) - 1
    for low in range(0, n_rows, TILE):
        high = min(low + TILE, n_rows)
        for i in range(0, len(out), 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            for j in range(0, right.shape[1], lanes(right)):
                a = b = c = d = splat(right, 0)
                for t in range(low, high):
                    row = load(right, t, j)
                    a = fma(row, cell(left, t, i), a)
                    b = fma(row, cell(left, t, i1), b)
                    c = fma(row, cell(left, t, i2), c)
                    d = fma(row, cell(left, t, i3), d)
                store(sums, 0, j, a)
                store(sums, 1, j, b)
                store(sums, 2, j, c)
                store(sums, 3, j, d)
            for k in range(min(4, len(out) - i)):
                for j in range(out.shape[1]):
                    out[i + k, j] += sums[k, j]
