"""Robust standardisation, so that a network can learn from numbers of any units and tails."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader

# A feature that some tokens lack is centred only if its median is this many deviations from zero,
# as a year's is.
_MAX_UNCENTRED = 5

_MAX_SAMPLED_ROWS = 5_000


class RobustScaling(NamedTuple):
    """Each column's centre and scale. A column that was always zero has the scale 0."""

    centres: Array
    scales: Array

    @classmethod
    def empty(cls) -> "RobustScaling":
        """Give the scaling of no columns."""
        return cls(np.empty(0), np.empty(0))

    @classmethod
    def fit_sparse(cls, matrix: csr_array) -> "RobustScaling":
        """Fit to the values that are not zero. Binary columns are left as they are."""
        n_columns = matrix.shape[1]
        is_numeric = np.isin(matrix.indices, matrix.indices[matrix.data != 1])
        columns, values = matrix.indices[is_numeric], matrix.data[is_numeric]
        medians, deviations = _medians_and_deviations(columns, values, n_columns)
        magnitudes = _medians(columns, np.abs(values), n_columns)
        magnitudes[matrix.indices[~is_numeric]] = 1
        is_everywhere = np.bincount(columns, minlength=n_columns) == matrix.shape[0]
        is_far_from_zero = np.abs(medians) / _MAX_UNCENTRED > deviations
        is_centred = (deviations > 0) & (is_everywhere | is_far_from_zero)
        # The centre is below the median, so that a typical value still differs from an absent one.
        return cls(
            centres=np.where(is_centred, medians - 2 * deviations, 0.0),
            scales=np.where(is_centred, 2 * deviations, magnitudes),
        )

    @classmethod
    def fit_dense(cls, rows: Array) -> "RobustScaling":
        """Fit to a sample of the rows. A constant column keeps its sign."""
        n_columns, step = rows.shape[1], 1 + len(rows) // _MAX_SAMPLED_ROWS
        sample = np.vstack([rows[::step], rows.min(axis=0), rows.max(axis=0)])
        columns, values = np.tile(np.arange(n_columns), len(sample)), sample.ravel()
        medians, deviations = _medians_and_deviations(columns, values.astype(np.float64), n_columns)
        return cls(
            centres=np.where(deviations > 0, medians, 0.0),
            scales=np.where(deviations > 0, 1.5 * deviations, np.abs(medians)),
        )

    @classmethod
    def from_state(cls, state: StateReader, n_columns: int) -> "RobustScaling":
        """Undo `to_state`."""
        centres = state.floats("centres", (n_columns,), -np.inf, np.inf)
        return cls(centres, state.floats("scales", (n_columns,), 0, np.inf))

    def to_state(self) -> State:
        """Give the scaling for a model file."""
        return {"centres": self.centres, "scales": self.scales}

    def extended(self, later: "RobustScaling") -> "RobustScaling":
        """Take the later scaling of just the columns that are new, or were always zero."""
        padding = (0, len(later.scales) - len(self.scales))
        centres, scales = np.pad(self.centres, padding), np.pad(self.scales, padding)
        return RobustScaling(
            np.where(scales > 0, centres, later.centres), np.where(scales > 0, scales, later.scales)
        )

    def take(self, columns: Array) -> "RobustScaling":
        """Select columns."""
        return RobustScaling(self.centres[columns], self.scales[columns])

    def transform(self, values: Array) -> Array:
        """Standardise, and shorten the tails by arcsinh. A column with the scale 0 gives 0."""
        with np.errstate(over="ignore"):
            standard = (values - self.centres) / np.where(self.scales > 0, self.scales, np.inf)
        return np.arcsinh(np.nan_to_num(standard).clip(-1e6, 1e6)).astype(np.float32)


def _medians(columns: Array, values: Array, n_columns: int) -> Array:
    """Give the upper median of each column's values, or 0 if it has none."""
    counts = np.bincount(columns, minlength=n_columns)
    ordered = np.append(values[np.lexsort((values, columns))], 0)
    return np.where(counts > 0, ordered[offsets_of(counts)[:-1] + counts // 2], 0)


def _medians_and_deviations(columns: Array, values: Array, n_columns: int) -> tuple[Array, Array]:
    """Give each column's median, and the median absolute deviation of the values unequal to it."""
    medians = _medians(columns, values, n_columns)
    with np.errstate(over="ignore"):
        deviations = np.abs(values - medians[columns])
    differs = deviations > 1e-12 * np.abs(values)
    return medians, _medians(columns[differs], deviations[differs], n_columns)
