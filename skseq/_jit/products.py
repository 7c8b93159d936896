"""Small dense products on padded rows, for use inside kernels."""

import numpy as np

from skseq._jit.arrays import Array
from skseq._jit.compile import inline
from skseq._jit.vector import Vector, cell, fma, has_wide_registers, lanes, load, splat, store

# Sums in float32 are moved to float64 after this many terms.
TILE = 256

ThreeVectors = tuple[Vector, Vector, Vector]
FourIndices = tuple[int, int, int, int]


@inline
def multiply_row(left: Array, row: int, right: Array, out: Array, out_row: int) -> None:
    """Set ``out[out_row] = left[row, :len(right)] @ right``."""
    step, last = lanes(right), len(right) - 1
    for j in range(0, right.shape[1], 3 * step):
        # Up to three vectors share each load from `left`. Odd and even terms have separate sums,
        # so that no addition waits for the previous one.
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
        # An odd number of terms leaves the last one over. Multiplying by 0 or 1 avoids a branch.
        x = cell(left, row, last) * left.dtype.type(1 - last % 2)
        store(out, out_row, j, fma(load(right, last, j), x, a) + a2)
        if second:
            store(out, out_row, j + step, fma(load(right, last, j + step), x, b) + b2)
        if third:
            store(out, out_row, j + 2 * step, fma(load(right, last, j + 2 * step), x, c) + c2)


@inline
def _fma3(row: ThreeVectors, x: float, sums: ThreeVectors, n: int) -> ThreeVectors:
    """Add ``x * row`` to the first `n` of the `sums`."""
    a, b, c = sums
    return fma(row[0], x, a), fma(row[1], x, b) if n > 1 else b, fma(row[2], x, c) if n > 2 else c


@inline
def _store3(out: Array, row: int, j: int, sums: ThreeVectors, n: int, accumulate: bool) -> None:
    """Write the first `n` of the `sums` to ``out[row, j:]``, or add them to it."""
    k, m = j + lanes(out), j + 2 * lanes(out)
    store(out, row, j, sums[0] + load(out, row, j) if accumulate else sums[0])
    if n > 1:
        store(out, row, k, sums[1] + load(out, row, k) if accumulate else sums[1])
    if n > 2:
        store(out, row, m, sums[2] + load(out, row, m) if accumulate else sums[2])


@inline
def _four_products(
    left: Array,
    indices: FourIndices,
    is_transposed: bool,
    right: Array,
    out: Array,
    out_rows: FourIndices,
) -> None:
    """Multiply four rows, or columns, of `left` by `right`. They share each load from it.

    For rows, odd and even terms have separate sums, to match `multiply_row` bit for bit.
    """
    step, stride = lanes(right), 1 if is_transposed else 2
    max_vectors = 3 if has_wide_registers() else 1  # more would spill out of the registers
    for j in range(0, right.shape[1], max_vectors * step):
        n, zero = min((right.shape[1] - j) // step, max_vectors), splat(right, 0)
        for start in range(stride):
            a = b = c = d = (zero, zero, zero)
            for i in range(start, len(right), stride):
                first = load(right, i, j)
                second = load(right, i, j + step) if n > 1 else first
                row = first, second, load(right, i, j + 2 * step) if n > 2 else first
                a = _fma3(row, _left_element(left, indices[0], i, is_transposed), a, n)
                b = _fma3(row, _left_element(left, indices[1], i, is_transposed), b, n)
                c = _fma3(row, _left_element(left, indices[2], i, is_transposed), c, n)
                d = _fma3(row, _left_element(left, indices[3], i, is_transposed), d, n)
            _store3(out, out_rows[0], j, a, n, start > 0)
            _store3(out, out_rows[1], j, b, n, start > 0)
            _store3(out, out_rows[2], j, c, n, start > 0)
            _store3(out, out_rows[3], j, d, n, start > 0)


@inline
def _left_element(left: Array, index: int, i: int, is_transposed: bool) -> float:
    return cell(left, i, index) if is_transposed else cell(left, index, i)


@inline
def multiply_rows(
    left: Array, rows: FourIndices, right: Array, out: Array, out_rows: FourIndices
) -> None:
    """Apply `multiply_row` to four rows at once. The `out_rows` must not overlap them."""
    _four_products(left, rows, np.bool_(False), right, out, out_rows)


@inline
def add_outer_products(out: Array, left: Array, right: Array, n_rows: int, sums: Array) -> None:
    """Add ``left[:n_rows].T @ right[:n_rows]`` to `out`, using the 4 rows of `sums` as scratch."""
    last = len(out) - 1
    for low in range(0, n_rows, TILE):
        high = min(low + TILE, n_rows)
        for i in range(0, len(out), 4):
            columns = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
            _four_products(
                left[low:high], columns, np.bool_(True), right[low:high], sums, (0, 1, 2, 3)
            )
            for k in range(min(4, len(out) - i)):
                for j in range(out.shape[1]):
                    out[i + k, j] += sums[k, j]
