"""Bringing numbers of any units and tails to a size that a network can learn from."""

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array, offsets_of

# A feature is centred if its values lie this many spreads from zero, as years do.
_FAR = 5

_SAMPLE = 5_000


def squashed(values: Array, centres: Array, scales: Array) -> Array:
    """Standardise, and shorten the tails. A value never seen has a scale of 0, and gives 0."""
    with np.errstate(over="ignore"):
        standard = (values - centres) / np.where(scales > 0, scales, np.inf)
    return np.arcsinh(np.nan_to_num(standard).clip(-1e6, 1e6)).astype(np.float32)


def _medians(groups: Array, values: Array, n_groups: int) -> Array:
    """Give a middle value of each group, or 0."""
    firsts = offsets_of(counts := np.bincount(groups, minlength=n_groups))
    ordered = np.append(values[np.lexsort((values, groups))], 0)
    return np.where(counts > 0, ordered[firsts[:-1] + counts // 2], 0)


def _middles(groups: Array, values: Array, n_groups: int) -> tuple[Array, Array]:
    """Give each group's median, and the usual distance from it of the values that differ."""
    centres = _medians(groups, values, n_groups)
    with np.errstate(over="ignore"):
        distances = np.abs(values - centres[groups])
    differs = distances > 1e-12 * np.abs(values)
    return centres, _medians(groups[differs], distances[differs], n_groups)


def feature_scales(bags: csr_array) -> Array:
    """Give the columns' centres and scales, for values that are not zero."""
    n, is_numeric = bags.shape[1], np.isin(bags.indices, bags.indices[bags.data != 1])
    groups, values = bags.indices[is_numeric], bags.data[is_numeric]
    centres, spreads = _middles(groups, values, n)
    sizes = _medians(groups, np.abs(values), n)
    sizes[bags.indices[~is_numeric]] = 1
    # The centre is a little to one side, so that the usual value still shows that it is there.
    is_far = (spreads > 0) & (np.abs(centres) / _FAR > spreads)
    return np.where(is_far, [centres - 2 * spreads, 2 * spreads], [0 * sizes, sizes])


def column_scales(rows: Array) -> Array:
    """Give the centres and scales of dense columns. A constant one keeps its sign."""
    sample = np.vstack([rows[:: 1 + len(rows) // _SAMPLE], rows.min(axis=0), rows.max(axis=0)])
    groups = np.tile(np.arange(rows.shape[1]), len(sample))
    centres, spreads = _middles(groups, sample.ravel().astype(np.float64), rows.shape[1])
    return np.where(spreads > 0, [centres, 1.5 * spreads], [0 * centres, np.abs(centres)])


def kept(old: Array, new: Array) -> Array:
    """Keep the earlier centres and scales, except of values that had never been seen."""
    old = np.pad(old, ((0, 0), (0, new.shape[1] - old.shape[1])))
    return np.where(old[1] > 0, old, new)
