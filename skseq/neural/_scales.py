"""Robust standardisation, so that a network can learn from numbers of any units and tails."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, offsets_of
from skseq._state import State, StateReader
from skseq._validation import LARGEST
from skseq.learn import pad_rows

# A feature that some tokens lack is centred only if its median is this many deviations from zero,
# as a year's is.
_MAX_UNCENTRED = 5

_MAX_SAMPLED_ROWS = 5_000

# Once a column has this many values, a batch counts as at most so many deviations from them.
_MIN_COUNT_TO_CLIP, _MAX_DEVIATIONS = 20, 10


class RunningStats(NamedTuple):
    """Each column's number of values, and estimates of their median, deviation and magnitude.

    Over several batches they are weighted averages, as in batch normalisation.
    """

    counts: Array
    medians: Array
    deviations: Array
    magnitudes: Array

    @classmethod
    def of(cls, columns: Array, values: Array, counts: Array) -> "RunningStats":
        """Summarise values, which may be a sample of those that `counts` counts."""
        medians, deviations = _medians_and_deviations(columns, values, len(counts))
        return cls(counts, medians, deviations, _medians(columns, np.abs(values), len(counts)))

    def merged(self, later: "RunningStats") -> "RunningStats":
        """Add a batch, which may have more columns."""
        counts, medians, deviations, magnitudes = (pad_rows(x, len(later.counts)) for x in self)
        is_settled = (counts >= _MIN_COUNT_TO_CLIP) & (deviations > 0)
        share = later.counts / np.maximum(counts + later.counts, 1)
        with np.errstate(over="ignore"):
            limit = np.where(is_settled, _MAX_DEVIATIONS * deviations, LARGEST)
            gap = np.clip(later.medians - medians, -limit, limit)
            largest_magnitude = np.where(is_settled, magnitudes + limit, np.inf)
        within = np.hypot(
            np.sqrt(1 - share) * deviations, np.sqrt(share) * np.minimum(later.deviations, limit)
        )
        merged = RunningStats(
            counts + later.counts,
            medians + share * gap,
            np.hypot(within, np.sqrt(share * (1 - share)) * gap),
            magnitudes + share * (np.minimum(later.magnitudes, largest_magnitude) - magnitudes),
        )
        return RunningStats(*np.where(counts > 0, merged, later))


class RobustScaling(NamedTuple):
    """Each column's centre and scale. A column that was always zero has the scale 0.

    They follow the `stats` of all `n_rows` rows so far. A model that was stored without those
    keeps the centres and scales that it has.
    """

    centres: Array
    scales: Array
    stats: RunningStats | None
    n_rows: int

    @classmethod
    def empty(cls) -> "RobustScaling":
        """Give the scaling of no columns."""
        return cls(np.empty(0), np.empty(0), RunningStats(*np.empty((4, 0))), 0)

    @classmethod
    def from_state(cls, state: StateReader, n_columns: int) -> "RobustScaling":
        """Undo `to_state`."""
        centres = state.floats("centres", (n_columns,), -np.inf, np.inf)
        scales = state.floats("scales", (n_columns,), 0, np.inf)
        if not state.has("statistics"):
            return cls(centres, scales, None, 0)
        saved = state.section("statistics")
        stats = RunningStats(
            saved.floats("counts", (n_columns,), 0),
            saved.floats("medians", (n_columns,), -np.inf, np.inf),
            saved.floats("deviations", (n_columns,), 0, np.inf),
            saved.floats("magnitudes", (n_columns,), 0, np.inf),
        )
        return cls(centres, scales, stats, saved.integer("n_rows"))

    def to_state(self) -> State:
        """Give the scaling for a model file."""
        stats = {**self.stats._asdict(), "n_rows": self.n_rows} if self.stats else None
        return {"centres": self.centres, "scales": self.scales, "statistics": stats}

    def including_sparse(self, matrix: csr_array) -> "RobustScaling":
        """Add a batch's values that are not zero. Binary columns are left as they are."""
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1]).astype(np.float64)
        is_numeric = np.isin(matrix.indices, matrix.indices[matrix.data != 1])
        batch = RunningStats.of(matrix.indices[is_numeric], matrix.data[is_numeric], counts)
        binary_columns = matrix.indices[~is_numeric]
        batch.medians[binary_columns] = batch.magnitudes[binary_columns] = 1
        stats = self.stats.merged(batch) if self.stats else batch
        n_rows = self.n_rows + matrix.shape[0]

        is_far_from_zero = np.abs(stats.medians) / _MAX_UNCENTRED > stats.deviations
        is_centred = (stats.deviations > 0) & ((stats.counts == n_rows) | is_far_from_zero)
        # The centre is below the median, so that a typical value still differs from an absent one.
        centres = np.where(is_centred, stats.medians - 2 * stats.deviations, 0.0)
        scales = np.where(is_centred, 2 * stats.deviations, stats.magnitudes)
        return self._updated(RobustScaling(centres, scales, stats, n_rows))

    def including_dense(self, rows: Array) -> "RobustScaling":
        """Add a batch, by a sample of its rows. A constant column keeps its sign."""
        n_columns, step = rows.shape[1], 1 + len(rows) // _MAX_SAMPLED_ROWS
        sample = np.vstack([rows[::step], rows.min(axis=0), rows.max(axis=0)])
        columns, values = np.tile(np.arange(n_columns), len(sample)), sample.ravel()
        counts = np.full(n_columns, float(len(rows)))
        batch = RunningStats.of(columns, values.astype(np.float64), counts)
        stats = self.stats.merged(batch) if self.stats else batch

        centres = np.where(stats.deviations > 0, stats.medians, 0.0)
        scales = np.where(stats.deviations > 0, 1.5 * stats.deviations, np.abs(stats.medians))
        return self._updated(RobustScaling(centres, scales, stats, self.n_rows + len(rows)))

    def take(self, columns: Array) -> "RobustScaling":
        """Select columns."""
        stats = RunningStats(*(values[columns] for values in self.stats)) if self.stats else None
        return RobustScaling(self.centres[columns], self.scales[columns], stats, self.n_rows)

    def transform(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """Standardise, and shorten the tails by arcsinh. A column with the scale 0 gives 0."""
        centres, scales = self.centres[columns], self.scales[columns]
        with np.errstate(over="ignore"):
            standard = (values - centres) / np.where(scales > 0, scales, np.inf)
        return np.arcsinh(np.nan_to_num(standard).clip(-1e6, 1e6)).astype(np.float32)

    def _updated(self, later: "RobustScaling") -> "RobustScaling":
        """Take the later scaling; without `stats`, only for columns that are new or were zero."""
        if self.stats:
            return later
        n_columns = len(later.scales)
        centres, scales = pad_rows(self.centres, n_columns), pad_rows(self.scales, n_columns)
        is_known = scales > 0
        centres = np.where(is_known, centres, later.centres)
        return RobustScaling(centres, np.where(is_known, scales, later.scales), None, 0)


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
