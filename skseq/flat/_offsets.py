"""Taking a large offset out of columns, where it would swallow their digits."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from skseq._jit import Array


def column_offsets(rows: Any, weights: Array | None = None) -> Array:
    """Give the columns' means. A sparse column that is far from full has no offset, and gets 0."""
    n_rows, width = rows.shape
    is_full = np.bincount(rows.indices, minlength=width) > 0.95 * n_rows if issparse(rows) else True
    if not (n_rows and np.any(is_full)):
        return np.zeros(width)
    weights = np.ones(n_rows) if weights is None else weights
    return (weights / weights.sum()) @ rows * is_full


def subtract_offsets(rows: Any, centre: Array) -> Any:
    """Subtract a centre from every row. A sparse matrix stays sparse in the other columns."""
    if not centre.any():
        return rows
    if not issparse(rows):
        return rows - centre
    result = rows - csr_array(np.ones((rows.shape[0], 1))) @ csr_array(centre[None])
    if result.nnz < 2**31:
        result.indices, result.indptr = (
            result.indices.astype(np.int32),
            result.indptr.astype(np.int32),
        )
    return result
