"""Centring columns, where a large offset would cost the digits of their differences."""

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array
from skseq._typing import Matrix
from skseq.flat._outliers import middle_values

# A sparse column has an offset only if more than this share of its cells are stored.
_MIN_DENSITY = 0.95


def column_offsets(rows: Matrix, weights: Array | None = None) -> Array:
    """Give the columns' weighted means, but 0 for sparse columns that centring would fill in."""
    n_rows, n_columns = rows.shape
    is_dense = _is_dense(rows)
    if not (n_rows and is_dense.any()):
        return np.zeros(n_columns)
    if weights is None:
        weights = np.ones(n_rows)
    means = (weights / weights.sum()) @ rows
    return means * is_dense


def typical_row(rows: Matrix) -> Array:
    """Give the medians of a few rows, which no outlier moves, with 0 as in `column_offsets`."""
    medians, columns = np.zeros(rows.shape[1]), np.flatnonzero(_is_dense(rows))
    if rows.shape[0] and len(columns):
        sample = rows[:: rows.shape[0] // 16 + 1][:, columns]
        medians[columns] = middle_values(sample.toarray() if issparse(rows) else sample)
    return medians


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


def _is_dense(rows: Matrix) -> Array:
    n_rows, n_columns = rows.shape
    if not issparse(rows):
        return np.ones(n_columns, bool)
    return np.bincount(rows.indices, minlength=n_columns) > _MIN_DENSITY * n_rows
