"""How each numeric column is standardised: ``(value - centre) / scale``.

Every rule gives the same result for ``a * value + b``:

- A column that every token has is centred on its mean and divided by its standard deviation. If
  most tokens have one value, that becomes 0 instead and the others get a root mean square of 1, so
  a sparse column stays sparse. A constant column is dropped, and one intercept is learnt.
- A feature that only some tokens have is divided by the root mean square of its non-zero values.
  If they lie far from zero, as a temperature with gaps does, it is centred too, and a further
  feature says that it is present.
- If no feature has more than two values, the data are indicators, and those become 0 and 1.
- An outlier, such as the code -999, is replaced by the centre, and a further feature marks it.
"""

from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._state import StateReader
from skseq.linear._column_stats import MIN_GAP, ColumnStats
from skseq.linear._numeric_stats import NumericStats

# Hundreds of columns of variance 1 would outweigh all other features, and overfit. So the columns
# of a vector together, and those of the dicts together, have at most this mean squared norm.
MAX_SQUARED_NORM = 32.0

# A feature that a share p of the tokens have is centred if abs(mean) * p is over this many std.
_LARGE_OFFSET = 4.0

# Values that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-13


class ColumnScaling(NamedTuple):
    """How some columns are standardised. Each field has shape (n_columns,).

    Attributes
    ----------
    centres, scales : ndarray
        A scale of inf drops its column.
    lower, upper : ndarray
        Values beyond these are outliers. They are infinite where training had none.
    has_presence : ndarray of bool
        Whether the centre is subtracted through a feature that marks the tokens with a value.
    """

    centres: Array
    scales: Array
    lower: Array
    upper: Array
    has_presence: Array

    @classmethod
    def from_state(cls, state: StateReader, n_columns: int | None) -> "ColumnScaling":
        """Undo `_asdict`."""
        centres = state.floats("centres", (n_columns,))
        return cls(
            centres,
            state.floats("scales", centres.shape, at_least=5e-324, at_most=np.inf),
            state.floats("lower", centres.shape, at_least=-np.inf),
            state.floats("upper", centres.shape, at_most=np.inf),
            state.mask("has_presence", centres.shape),
        )

    def has_outliers(self) -> Array:
        """Mark the columns that had outliers in training."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def is_changed(self) -> Array:
        """Mark the columns whose values change at all."""
        return (self.centres != 0) | (self.scales != 1) | self.has_outliers() | self.has_presence

    def apply(self, values: Array, columns: Array | slice, raw_units: bool) -> Array:
        """Replace the outliers among these columns' values, and unless `raw_units` standardise."""
        centres = self.centres[columns]
        is_outlier = (values < self.lower[columns]) | (values > self.upper[columns])
        values = np.where(is_outlier, centres, values)
        return values if raw_units else (values - centres) / self.scales[columns]


def find_constants(columns: ColumnStats, stats: NumericStats) -> Array:
    """Mark the columns that every token has, with one value."""
    size = np.maximum(np.abs(columns.low), np.abs(columns.high))
    return (columns.n_tokens == stats.n_tokens) & (columns.high - columns.low <= _ROUNDING * size)


def are_indicators(columns: ColumnStats, stats: NumericStats) -> bool:
    """Say whether each column has at most two values, where being absent is the value 0."""
    has_zero = (columns.n_tokens == stats.n_tokens) | (columns.low == 0) | (columns.high == 0)
    has_outliers = columns.weight_below + columns.weight_above > 0
    return bool(((columns.n_distinct <= np.where(has_zero, 2, 1)) & ~has_outliers).all())


def indicator_scaling(columns: ColumnStats, stats: NumericStats) -> ColumnScaling:
    """Make the lower of two values 0 and the higher 1. Drop a constant, unless it is 0 or 1."""
    is_constant, n = find_constants(columns, stats), len(columns.low)
    is_two_valued = (columns.n_tokens == stats.n_tokens) & ~is_constant
    is_dropped = is_constant & (columns.low != 0) & (columns.low != 1)
    size = np.maximum(np.abs(columns.low), np.abs(columns.high))
    scales = np.select(
        [is_dropped, is_two_valued, size > 0], [np.inf, columns.high - columns.low, size], 1.0
    )
    centres = np.where(is_two_valued | is_dropped, columns.low, 0.0)
    return ColumnScaling(
        centres, scales, np.full(n, -np.inf), np.full(n, np.inf), np.zeros(n, bool)
    )


def real_scaling(columns: ColumnStats, stats: NumericStats, had_presence: Array) -> ColumnScaling:
    """Follow the rules of this module's docstring for real values."""
    low, high, mean, std = columns.low, columns.high, columns.mean, columns.std
    is_full, has_two = columns.n_tokens == stats.n_tokens, columns.n_distinct == 2
    with np.errstate(divide="ignore", invalid="ignore"):
        share_present = np.minimum(columns.weight / stats.weight, 1)
        share_high = (mean - low) / (high - low)  # exact, unlike a merged mode's weight
        mode = np.where(has_two, np.where(share_high > 0.5, high, low), columns.mode)
        share_mode = np.where(
            has_two, np.maximum(share_high, 1 - share_high), columns.mode_weight / columns.weight
        )
        has_majority = is_full & (share_mode > 0.5 + 1e-9)
        has_large_offset = (np.abs(mean) * share_present > _LARGE_OFFSET * std) & (high > low)
        has_presence = ~is_full & (had_presence | has_large_offset)

        # Each column is scaled by the root mean square of the values that differ from its centre.
        centres = np.select([has_majority, is_full | has_presence], [mode, mean], 0.0)
        share_off_centre = np.select(
            [has_majority, is_full | has_presence],
            [1 - share_mode, 1.0],
            columns.nonzero_weight / columns.weight,
        )
        scales = np.hypot(std, mean - centres) / np.sqrt(share_off_centre)
    # The same in exact arithmetic, where all those values are equal.
    has_one_other = (has_two & ((centres == low) | (centres == high))) | (high == low)
    scales = np.where(has_one_other, np.maximum(high - centres, centres - low), scales)

    is_dropped = find_constants(columns, stats) | ~(np.isfinite(scales) & (scales > 0))
    is_counted = ~is_dropped & ~has_two & (columns.n_tokens >= stats.n_tokens / 2)
    squared_norm = np.sum(share_off_centre[is_counted] * share_present[is_counted])
    scales[is_counted] *= np.sqrt(max(squared_norm / MAX_SQUARED_NORM, 1))

    gap = MIN_GAP * np.where(high > low, high - low, np.abs(low))
    lower = np.where(columns.weight_below > 0, low - gap, -np.inf)
    upper = np.where(columns.weight_above > 0, high + gap, np.inf)
    zero_is_absent = ~is_full & ~has_presence
    return ColumnScaling(
        centres=np.where(is_dropped & is_full, low, centres),
        scales=np.where(is_dropped, np.inf, scales),
        lower=np.where(zero_is_absent, np.minimum(lower, 0), lower),
        upper=np.where(zero_is_absent, np.maximum(upper, 0), upper),
        has_presence=has_presence,
    )
