"""Arrays in the forms that kernels expect."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]

VECTOR_BYTES = 64


def as_input(array: ArrayLike, dtype: DTypeLike) -> Array:
    """Return a contiguous read-only view, so that a memory map needs no second compilation."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.setflags(write=False)
    return view


def offsets_of(lengths: ArrayLike) -> Array:
    """Return the ``n + 1`` offsets of `n` consecutive segments with these lengths."""
    lengths = np.asarray(lengths, dtype=np.int64)
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def filled_bounds(offsets: Array) -> Array:
    """Return the offsets of the segments that are not empty."""
    return offsets[np.append(True, offsets[1:] > offsets[:-1])]


def padded_width(n_columns: int, dtype: DTypeLike) -> int:
    """Round a number of columns up to whole vectors."""
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-n_columns // lanes) * lanes


def aligned_empty(n_rows: int, width: int, dtype: DTypeLike) -> Array:
    """Allocate a matrix that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(n_rows * width * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # faster than raw.ctypes
    return np.ndarray((n_rows, width), dtype, raw.data, -address % VECTOR_BYTES)


def padded(matrix: ArrayLike, dtype: DTypeLike, fill: ArrayLike) -> Array:
    """Copy a matrix into aligned rows of whole vectors, padded with `fill`."""
    matrix = np.asarray(matrix)
    n_rows, n_columns = matrix.shape
    rows = aligned_empty(n_rows, padded_width(n_columns, dtype), dtype)
    rows[:, :n_columns] = matrix
    rows[:, n_columns:] = fill
    return rows
