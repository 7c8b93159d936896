"""The centre and spread of columns, measured so that a few wild values do not move them."""

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array
from skseq._typing import Matrix

# Quantiles of dense columns are taken from about this many rows.
_MAX_SAMPLE = 2000


def column_medians(rows: Matrix) -> Array:
    """Give each column's median, which is 0 unless most of its cells are not."""
    sample = sample_rows(rows)
    if not issparse(rows):
        return middle_values(sample)
    medians = np.zeros(rows.shape[1])
    n_stored = np.bincount(sample.indices, minlength=rows.shape[1])
    columns = np.flatnonzero(2 * n_stored > sample.shape[0])
    if len(columns):
        medians[columns] = middle_values(sample[:, columns].toarray())
    return medians


def middle_values(rows: Array) -> Array:
    """Give each column's middle value or, if there are two, the one that is nearer to zero."""
    ordered = np.sort(rows, axis=0).astype(np.float64, copy=False)
    lower, upper = ordered[(len(rows) - 1) // 2], ordered[len(rows) // 2]
    return np.where(np.abs(lower) <= np.abs(upper), lower, upper)


def column_spreads(centred: Matrix) -> Array:
    """Give the lower quartile of each column's absolute values that are not zero; 0 if none."""
    if not issparse(centred):
        ordered = np.sort(np.abs(sample_rows(centred)), axis=0)
        n_zeros = (ordered == 0).sum(axis=0)
        places = n_zeros + (len(ordered) - n_zeros - 1) // 4
        return ordered[places, np.arange(centred.shape[1])].astype(np.float64)
    is_nonzero = centred.data != 0
    sizes, columns = np.abs(centred.data[is_nonzero]), centred.indices[is_nonzero]
    counts = np.bincount(columns, minlength=centred.shape[1])
    places = np.cumsum(counts) - counts + (counts - 1) // 4
    spreads = np.zeros(centred.shape[1])
    spreads[counts > 0] = sizes[np.lexsort((sizes, columns))][places[counts > 0]]
    return spreads


def max_abs(rows: Matrix, axis: int) -> Array:
    """Give the largest absolute value of each column, or with ``axis=1`` of each row."""
    if issparse(rows):
        return abs(rows).max(axis=axis).toarray().astype(np.float64).ravel()
    return np.maximum(rows.max(axis=axis), -rows.min(axis=axis)).astype(np.float64)


def largest_size(rows: Matrix) -> float:
    """Give the largest absolute value of all."""
    values = rows.data if issparse(rows) else rows
    return float(max(values.max(initial=0), -values.min(initial=0)))


def multiply(rows: Matrix, factors: Array) -> Matrix:
    """Multiply by a row or a column of factors. A sparse matrix stays sparse."""
    return csr_array(rows * factors) if issparse(rows) else rows * factors


def sample_rows(rows: Matrix) -> Matrix:
    """Take a few thousand rows at even steps, or all if there are no more."""
    # The stride is odd, so that rows of two kinds in turn are both seen.
    stride = rows.shape[0] // (2 * _MAX_SAMPLE) * 2 + 1
    return rows if stride == 1 else rows[::stride]
