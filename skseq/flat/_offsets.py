"""Centring columns, where a large offset would cost the digits of their differences."""

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array
from skseq._typing import Matrix

# A sparse column has an offset only if more than this share of its cells are stored.
_MIN_DENSITY = 0.95


def column_offsets(rows: Matrix, weights: Array | None = None) -> Array:
    """Give the columns' weighted means, but 0 for sparse columns that centring would fill in."""
    n_rows, n_columns = rows.shape
    if issparse(rows):
        is_dense = np.bincount(rows.indices, minlength=n_columns) > _MIN_DENSITY * n_rows
    else:
        is_dense = np.ones(n_columns, bool)
    if not (n_rows and is_dense.any()):
        return np.zeros(n_columns)
    if weights is None:
        weights = np.ones(n_rows)
    means = (weights / weights.sum()) @ rows
    return means * is_dense


def subtract_offsets(rows: Matrix, offsets: Array) -> Matrix:
    """Subtract `offsets` from every row. A sparse matrix stays sparse where they are zero."""
    if not offsets.any():
        return rows
    if not issparse(rows):
        return rows - offsets
    centred = rows - csr_array(np.ones((rows.shape[0], 1))) @ csr_array(offsets[None])
    if centred.nnz < 2**31:
        centred.indices = centred.indices.astype(np.int32)
        centred.indptr = centred.indptr.astype(np.int32)
    return centred
