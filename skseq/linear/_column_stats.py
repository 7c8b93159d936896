"""Statistics of real-valued features that can be merged, and that outliers cannot spoil."""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array, kernel, offsets_of
from skseq._state import State, StateReader

# A value is an outlier if a gap separates it from the bulk of its column, and that gap is more than
# ``MIN_GAP + _GAP_OF_FEW / n`` times the range of the bulk's n distinct values.
MIN_GAP, _GAP_OF_FEW = 2.0, 100.0

# On each side, outliers have at most this share of the weight. They are also few: three
# distinct values, or this share of them. So a code such as -999 counts once, however common.
_MAX_OUTLIER_WEIGHT, _MAX_OUTLIER_VALUES = 0.1, 0.01

# A matrix is measured on a sample of about so many values, but at least so many rows.
_SAMPLE_VALUES, _MIN_SAMPLE_ROWS = 1 << 21, 2048


class ColumnStats(NamedTuple):
    """Statistics of some columns of numbers. Each field has shape (n_columns,).

    Attributes
    ----------
    n_tokens : ndarray
        How many tokens have exactly one value in the column.
    weight_below, weight_above : ndarray
        The sums of the sample weights of the outliers on each side. All other fields describe the
        bulk, which is the values that are not outliers.
    weight, nonzero_weight : ndarray
        The sums of the sample weights of the values, and of those that are not zero.
    mean, std, low, high : ndarray
    mode, mode_weight : ndarray
        The commonest value, and its weight.
    n_distinct : ndarray
        The number of distinct values, counted only up to 3.
    """

    n_tokens: Array
    weight: Array
    nonzero_weight: Array
    mean: Array
    std: Array
    low: Array
    high: Array
    mode: Array
    mode_weight: Array
    n_distinct: Array
    weight_below: Array
    weight_above: Array

    @classmethod
    def empty(cls, n_columns: int) -> "ColumnStats":
        """Give those of no data."""
        return cls(*np.zeros((len(cls._fields), n_columns)))

    @classmethod
    def of_entries(
        cls,
        columns: Array,
        values: Array,
        weights: Array,
        n_tokens: Array,
        is_sparse: Array,
        earlier: "ColumnStats",
    ) -> "ColumnStats":
        """Measure sparse entries. `earlier` data only helps to tell which values are outliers."""
        order = np.argsort(values)
        order = order[
            np.argsort(columns[order].astype(np.min_scalar_type(len(n_tokens))), kind="stable")
        ]
        offsets = offsets_of(np.bincount(columns, minlength=len(n_tokens)))
        return cls._of_sorted(values[order], weights[order], offsets, n_tokens, is_sparse, earlier)

    @classmethod
    def of_matrix(cls, rows: Array, weights: Array, earlier: "ColumnStats") -> "ColumnStats":
        """Measure a matrix's columns. A large one is sampled, but its extremes always count."""
        (n_rows, n_columns), total_weight = rows.shape, weights.sum()
        n_sampled = max(_SAMPLE_VALUES // n_columns, _MIN_SAMPLE_ROWS)
        if n_rows > n_sampled:
            sample = np.sort(np.random.default_rng(0).choice(n_rows, n_sampled, replace=False))
            rows = np.vstack([rows[sample], rows.min(axis=0), rows.max(axis=0)])
            weights = weights[sample] * (total_weight / weights[sample].sum())
            weights = np.append(weights, [total_weight / n_rows] * 2)
        by_column = np.ascontiguousarray(rows.T, dtype=np.float64)
        order = np.argsort(by_column, axis=1)
        return cls._of_sorted(
            np.take_along_axis(by_column, order, axis=1).ravel(),
            weights[order].ravel(),
            np.arange(n_columns + 1) * len(rows),
            np.full(n_columns, n_rows),
            np.zeros(n_columns, bool),
            earlier,
        )

    @classmethod
    def _of_sorted(
        cls,
        values: Array,
        weights: Array,
        offsets: Array,
        n_tokens: Array,
        is_sparse: Array,
        earlier: "ColumnStats",
    ) -> "ColumnStats":
        stats = cls.empty(len(n_tokens))
        stats.n_tokens[:] = n_tokens
        known = np.array([earlier.low, earlier.high, earlier.weight])
        _measure_columns(values, weights, offsets, is_sparse, known, stats)
        return stats

    @classmethod
    def from_state(cls, state: StateReader, n_columns: int) -> "ColumnStats":
        """Undo `to_state`."""
        signed = ("mean", "low", "high", "mode")
        fields = (
            state.floats(name, (n_columns,))
            if name in signed
            else state.floats(name, (n_columns,), 0)
            for name in cls._fields
        )
        return cls(*fields)

    def to_state(self) -> State:
        """Give them for a model file."""
        return self._asdict()

    def renumber(self, numbers: Array, n_columns: int) -> "ColumnStats":
        """Move column i to ``numbers[i]``, among so many."""
        stats = ColumnStats.empty(n_columns)
        for new, old in zip(stats, self, strict=True):
            new[numbers] = old
        return stats

    def merge(self, other: "ColumnStats") -> "ColumnStats":
        """Combine with those of more data. Only the mode is approximate."""
        weight = self.weight + other.weight
        ours = np.divide(self.weight, weight, out=np.zeros(len(weight)), where=weight > 0)
        theirs = np.divide(other.weight, weight, out=np.zeros(len(weight)), where=weight > 0)
        within = np.hypot(np.sqrt(ours) * self.std, np.sqrt(theirs) * other.std)
        between = np.sqrt(ours * theirs) * (self.mean - other.mean)

        # A side without data takes the other's values.
        our_ends = np.where(self.weight > 0, [self.low, self.high], [other.low, other.high])
        their_ends = np.where(other.weight > 0, [other.low, other.high], our_ends)
        ends = np.sort(np.vstack([our_ends, their_ends]), axis=0)
        n_distinct = np.maximum(self.n_distinct, other.n_distinct)
        n_distinct = np.maximum(n_distinct, 1 + np.count_nonzero(np.diff(ends, axis=0), axis=0))
        mode_weight = np.where(
            self.mode == other.mode,
            self.mode_weight + other.mode_weight,
            np.maximum(self.mode_weight, other.mode_weight),
        )
        return ColumnStats(
            n_tokens=self.n_tokens + other.n_tokens,
            weight=weight,
            nonzero_weight=self.nonzero_weight + other.nonzero_weight,
            mean=ours * self.mean + theirs * other.mean,
            std=np.hypot(within, between),
            low=ends[0],
            high=ends[-1],
            mode=np.where(self.mode_weight >= other.mode_weight, self.mode, other.mode),
            mode_weight=mode_weight,
            n_distinct=np.minimum(n_distinct, 3),
            weight_below=self.weight_below + other.weight_below,
            weight_above=self.weight_above + other.weight_above,
        )


@kernel
def _find_bulk(values: Array, weights: Array, is_sparse: bool, known: Array) -> tuple[float, float]:
    """Give the range of the values that are not outliers, among sorted and distinct ones.

    `known` holds the range and the weight of the column's earlier data.
    """
    known_low, known_high, known_weight = known[0], known[1], known[2]
    max_weight = _MAX_OUTLIER_WEIGHT * (weights.sum() + known_weight)
    max_values = min(max(3, int(_MAX_OUTLIER_VALUES * len(values))), len(values))

    # Start from the core, values[first:last], by setting aside as many as could be outliers.
    first, set_aside = 0, weights[0]
    while first < max_values and set_aside <= max_weight:
        first += 1
        set_aside += weights[min(first, len(values) - 1)]
    last, set_aside = len(values), weights[-1]
    while len(values) - last < max_values and set_aside <= max_weight:
        last -= 1
        set_aside += weights[max(last - 1, 0)]
    if first < last:
        low, high = values[first], values[last - 1]
        if known_weight > 0:
            low, high = min(low, known_low), max(high, known_high)
    else:  # this data is little beside the earlier
        low, high, first = known_low, known_high, 0
        while first < len(values) and values[first] < low:
            first += 1
        last = first

    # Then take the nearest value back, for as long as no wide gap lies before it.
    while first > 0 or last < len(values):
        gap_below = low - values[first - 1] if first > 0 else np.inf
        gap_above = values[last] - high if last < len(values) else np.inf
        # A sparse feature's other value is zero.
        width = abs(low) if is_sparse and low == high else high - low
        max_gap = (MIN_GAP + _GAP_OF_FEW / max(last - first, 1)) * width
        if width > 0 and min(gap_below, gap_above) > max_gap:
            break
        if first > 0 and gap_below <= gap_above:
            first -= 1
            low = min(low, values[first])
        else:
            high = max(high, values[last])
            last += 1
    return low, high


@kernel
def _measure_columns(
    values: Array, weights: Array, offsets: Array, is_sparse: Array, known: Array, out: ColumnStats
) -> None:
    """Fill `out`. Column c is the sorted ``values[offsets[c]:offsets[c + 1]]``; they change."""
    for c in range(len(offsets) - 1):
        start, end = offsets[c], offsets[c]
        for k in range(offsets[c], offsets[c + 1]):  # merge equal values
            if end > start and values[k] == values[end - 1]:
                weights[end - 1] += weights[k]
            else:
                values[end], weights[end] = values[k], weights[k]
                end += 1
        if end == start:
            continue
        low, high = _find_bulk(values[start:end], weights[start:end], is_sparse[c], known[:, c])
        out.low[c], out.high[c] = low, high
        while start < end and values[start] < low:
            out.weight_below[c] += weights[start]
            start += 1
        while start < end and values[end - 1] > high:
            out.weight_above[c] += weights[end - 1]
            end -= 1
        if end == start:
            continue

        # Moments are taken with the range as the unit, so that no square overflows.
        out.n_distinct[c], width, total = min(end - start, 3), high - low, 0.0
        for k in range(start, end):
            out.weight[c] += weights[k]
            if values[k] != 0:
                out.nonzero_weight[c] += weights[k]
            if weights[k] > out.mode_weight[c]:
                out.mode[c], out.mode_weight[c] = values[k], weights[k]
            values[k] = (values[k] - low) / width if width > 0 else 0.0
            total += weights[k] * values[k]
        mean, squares = total / out.weight[c], 0.0
        for k in range(start, end):
            squares += weights[k] * (values[k] - mean) ** 2
        out.mean[c], out.std[c] = low + mean * width, np.sqrt(squares / out.weight[c]) * width
