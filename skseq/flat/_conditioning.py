"""Rows as the perceptron should see them: without large offsets, tiny columns or wild values.

An update adds a row to the weights. An offset makes all rows point one way, a tiny column
takes millions of updates to matter, and a wild value outweighs every other update.
"""

import numpy as np
from scipy.sparse import issparse

from skseq._jit import Array
from skseq._typing import Matrix
from skseq.flat._outliers import column_medians, largest_size, max_abs, sample_rows
from skseq.linear import ValueStats

# A column has an offset if its median is this many times further from 0 than from 90% of values.
_MIN_OFFSET = 4

# A dense column is tiny if nearly all its values are this many times smaller than a row's largest.
_TINY = 32

# Fewer rows than this cannot show that a column is tiny.
_MIN_ROWS = 20

# A value is wild if it is this many times its column's typical size.
_WILD = 64


def large_offsets(rows: Matrix) -> Array:
    """Give the columns' medians if any column lies far from zero, and otherwise zeros.

    All are centred together, since centring only some would shift their relative step sizes.
    Columns of small values that are not far from zero, such as those of 0 and 1, keep the offset 0.
    """
    sample = sample_rows(rows)
    medians = column_medians(sample)
    columns = np.flatnonzero(medians)
    offsets = np.zeros(len(medians))
    if len(columns):
        sizes = np.abs(medians[columns])
        deviations = np.abs(_dense_columns(sample, columns) - medians[columns])
        spreads = np.quantile(deviations, 0.9, axis=0)
        is_far = np.where(spreads > 0, sizes > _MIN_OFFSET * spreads, sizes > 1)
        if is_far.any():
            centred = columns[is_far | (sizes > 1)]
            offsets[centred] = medians[centred]
    return offsets


def enlargements(centred: Matrix) -> Array:
    """Give the power of two that brings each tiny column to the others' size, and 1 for those."""
    factors, sample = np.ones(centred.shape[1]), sample_rows(centred)
    if sample.shape[0] < _MIN_ROWS:
        return factors
    columns = np.flatnonzero(2 * (sample != 0).sum(axis=0) > sample.shape[0])
    if len(columns):
        sizes = np.maximum(
            np.quantile(np.abs(_dense_columns(sample, columns)), 0.9, axis=0), 1e-100
        )
        ratios = min(np.median(max_abs(sample, axis=1)), 1) / sizes
        factors[columns[ratios > _TINY]] = np.exp2(np.ceil(np.log2(ratios[ratios > _TINY])))
    return factors


def clip_wild_values(rows: Matrix, earlier: ValueStats) -> Matrix:
    """Reduce each wild value to the largest ordinary one in its column.

    `earlier` describes the columns in the batches before this one.
    """
    if largest_size(rows) <= _WILD:
        return rows
    n_columns = rows.shape[1]
    values = rows.data if issparse(rows) else rows.ravel()
    columns = rows.indices if issparse(rows) else np.tile(np.arange(n_columns), len(rows))
    sizes = np.abs(values)
    typical = _typical_sizes(
        earlier.sum_log2 + np.bincount(columns, np.log2(np.maximum(sizes, 1)), n_columns),
        earlier.n_nonzero + np.bincount(columns, sizes > 0, n_columns),
    )
    is_wild = sizes / _WILD > typical[columns]
    if not is_wild.any():
        return rows
    limits = np.zeros(n_columns)
    np.maximum.at(limits, columns, np.where(is_wild, 0, sizes))
    limits = np.where(limits > 0, limits, typical)
    clipped = rows.copy()
    clipped_values = clipped.data if issparse(rows) else clipped.reshape(-1)
    clipped_values[is_wild] = np.copysign(limits[columns[is_wild]], values[is_wild])
    return clipped


def forget_wild_values(stats: ValueStats) -> ValueStats:
    """Lower the maxima that a stream's first rows could not tell were wild."""
    limits = _WILD * _typical_sizes(stats.sum_log2, stats.n_nonzero)
    return stats._replace(max_abs=np.minimum(stats.max_abs, limits))


def _dense_columns(rows: Matrix, columns: Array) -> Array:
    return rows[:, columns].toarray() if issparse(rows) else rows[:, columns]


def _typical_sizes(sum_log2: Array, n_nonzero: Array) -> Array:
    """Give the geometric means, in which values below 1 count as 1."""
    return np.exp2(sum_log2 / np.maximum(n_nonzero, 1))
