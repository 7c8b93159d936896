"""The groups of keys in `Independent` emissions, and their encoded rows."""

from enum import Enum
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from skseq._jit import Array
from skseq._state import StateReader
from skseq.corpus import FALSE, NUMBER, STRING, Vocabulary, to_text
from skseq.emissions._base import Emission, Encoded
from skseq.emissions._columns import ColumnKey
from skseq.emissions._counts import Multinomial
from skseq.emissions._diagonal import ObservedEntries
from skseq.emissions._gaussian import Gaussian


class Pool(Enum):
    """The keys that are modelled together: all the categorical ones, and all the numeric ones."""

    SYMBOLS = "symbols"
    NUMBERS = "numbers"


class Listed(NamedTuple):
    """A column that `families` gives a family of its own."""

    key: ColumnKey


# Each of these has a family: a pool, a listed column, or a key that holds vectors.
Slot: TypeAlias = Pool | Listed | str


class EncodedDicts:
    """The same rows, encoded for each slot's family."""

    def __init__(self, by_slot: dict[Slot, Encoded]) -> None:
        self._by_slot = by_slot
        self.shape = (by_slot[Pool.SYMBOLS].shape[0],)

    def __getitem__(self, rows: slice | Array) -> "EncodedDicts":
        return EncodedDicts({slot: encoded[rows] for slot, encoded in self.items()})

    def dense(self, slot: Slot) -> Encoded:
        """Give one slot's rows, with NaN rather than no entry for a missing number."""
        rows = self._by_slot[slot]
        return dense_with_nan(rows.matrix) if isinstance(rows, ObservedEntries) else rows

    def items(self) -> list[tuple[Slot, Encoded]]:
        return list(self._by_slot.items())


class GroupedMultinomial(Multinomial):
    """Several multinomials side by side: each group of columns sums to 1."""

    def set_groups(self, groups: Array) -> None:
        self._groups = groups
        self.n_values_ = len(groups)

    def n_parameters(self) -> int:
        return (self.n_values_ - len(np.unique(self._groups))) * self._count_components()

    def _normaliser(self, counts: Array) -> Array:
        totals = np.zeros((self._groups.max(initial=0) + 1, counts.shape[1]))
        np.add.at(totals, self._groups, counts)
        return totals[self._groups]


def takes_observed_entries(family: Emission) -> bool:
    return isinstance(family, Gaussian) and family.is_diagonal


def dense_with_nan(matrix: csr_array) -> Array:
    entries = matrix.tocoo()
    dense = np.full(matrix.shape, np.nan)
    dense[entries.row, entries.col] = entries.data
    return dense


def standardise(X: ObservedEntries | Array) -> csr_array:
    """Give each column mean 0 and variance 1, with a missing value at 0."""
    if isinstance(X, ObservedEntries):
        entries = X.matrix.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        rows, columns = np.indices(X.shape).reshape(2, -1)
        values = X.ravel()
    is_observed = ~np.isnan(values)
    rows, columns, values = rows[is_observed], columns[is_observed], values[is_observed]
    n_columns = X.shape[1]
    counts = np.maximum(np.bincount(columns, minlength=n_columns), 1)
    centred = values - (np.bincount(columns, values, n_columns) / counts)[columns]
    deviations = np.sqrt(np.bincount(columns, centred * centred, n_columns) / counts)
    standardised = centred / np.maximum(deviations, 1e-300)[columns]
    return csr_array((standardised, (rows, columns)), shape=X.shape)


def read_marked_names(saved: StateReader, are_numbers: bool) -> Vocabulary:
    """Read names that are UTF-8 but for one mark each, which the kernels on names rely on."""
    vocabulary = Vocabulary.from_state(saved)
    offsets = vocabulary.names.offsets
    data = vocabulary.names.data[: offsets[-1]]
    is_mark = data >= STRING
    positions, marks = np.flatnonzero(is_mark), data[is_mark]
    has_one_mark_each = np.array_equal(np.searchsorted(positions, offsets), range(len(offsets)))
    has_right_marks = (marks <= FALSE).all() and ((marks == NUMBER) == are_numbers).all()
    saved.require("bytes", has_one_mark_each and has_right_marks, "names with one mark each")
    to_text(np.where(is_mark, np.uint8(0), data).tobytes())  # raises a kind of ValueError
    return vocabulary
