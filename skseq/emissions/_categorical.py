"""Emissions of symbols."""

from collections.abc import Iterable
from copy import copy
from itertools import count, repeat
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array, aligned_empty, as_input, kernel, padded_width
from skseq._validation import check_number, describe
from skseq.corpus import Corpus, Observations, Symbols
from skseq.emissions._base import Emission, as_distributions, draw, given_array
from skseq.learn import pad_rows

MAX_CELLS = 250_000_000

# Without smoothing an unseen symbol is this unlikely in every component, so it tells nothing.
LEAST_SHARE = 1e-300

_UNSEEN, _MISSING = -2, -1


class Categorical(Emission):
    """Symbols of any hashable kind.

    Component k emits a known symbol with a probability in proportion to its count plus `alpha`.
    Every component keeps the same share for an unseen symbol, that of a count of zero in the
    pooled data, so that such a symbol favours none.

    Parameters
    ----------
    alpha : float, default=0.01
        Added to every count.
    probabilities : array-like of shape (n_components, n_symbols), optional
        Where to start.
    symbols : sequence, optional
        Its columns; by default the integers from 0. Without it, symbols to know in any case.

    Attributes
    ----------
    symbols_ : ndarray of shape (n_symbols,), dtype object
    probabilities_ : ndarray of shape (n_components, n_symbols)
        Given that the symbol is a known one.
    unseen_ : float
    """

    takes_missing = True

    def __init__(self, alpha: float = 0.01, probabilities: Any = None, symbols: Any = None) -> None:
        self.alpha = alpha
        self.probabilities = probabilities
        self.symbols = symbols

    def copy(self) -> Self:
        # Symbols stay themselves, for a copy of one may not equal it. Tables are never changed.
        twin = copy(self)
        if hasattr(self, "_index"):
            twin._index = dict(self._index)
        return twin

    @property
    def symbols_(self) -> Array:
        """The known symbols."""
        return np.fromiter(self._index, object, len(self._index))

    @property
    def probabilities_(self) -> Array:
        """P(symbol | component), given that the symbol is a known one."""
        return np.exp(self._table[:_UNSEEN].T) / (1 - self.unseen_)

    def fit_encoding(self, observations: Observations) -> None:
        check_number("alpha", self.alpha, 0)
        symbols, codes = self._symbols(observations)
        is_fitted = hasattr(self, "_table")
        if not hasattr(self, "_index"):
            self._index = self._given_index()
        new = [symbol for symbol in symbols if symbol not in self._index]
        if new and self.has_initial_values and not is_fitted:
            place = observations.place(int(np.argmax(codes == symbols.index(new[0]))))
            raise ValueError(f"{place}: the given probabilities have no column for {new[0]!r}")
        self._index |= {symbol: i for i, symbol in enumerate(_sorted(new), len(self._index))}
        if is_fitted and new:
            self._set(
                np.vstack([self.probabilities_.T, np.full((len(new), self._table.shape[1]), 1e-9)]),
                self.unseen_,
            )

    def encode(self, observations: Observations) -> Any:
        symbols, codes = self._symbols(observations)
        own = np.fromiter(map(self._index.get, symbols, repeat(_UNSEEN)), np.int32, len(symbols))
        return np.append(own, np.int32(_MISSING)).take(codes)

    def statistics(self, X: Any, weights: Array) -> "Tally":
        check_cells(len(self._index), weights.shape[1])
        return Tally(*_tally(as_input(X, np.int32), weights, len(self._index)))

    def update(self, statistics: "Tally") -> None:
        counts = statistics.dense(len(self._index))
        unseen = self.alpha / (counts.sum() + self.alpha * (len(counts) + 1)) if self.alpha else 0
        self._set(counts + self.alpha, min(unseen, 0.5))

    def log_prob(self, X: Any) -> Array:
        return self._table[X]

    def padded_scores(self, X: Any, n_components: int) -> Array:
        if type(self).log_prob is not Categorical.log_prob or n_components != self._n_components:
            return super().padded_scores(X, n_components)
        scores = aligned_empty(len(X), self._rows.shape[1], np.float64)
        return self._rows.take(X, axis=0, out=scores, mode="wrap")

    def log_prior(self) -> float:
        # The last term, with the likelihood, is highest at the unseen share that `update` sets.
        if not self.alpha:
            return 0.0
        known = np.maximum(self._rows[:_UNSEEN], np.log(LEAST_SHARE))
        n_symbols, n_components = len(known), self._n_components
        seen = np.log1p(-self.unseen_) * n_symbols * (1 - n_components)
        return float(self.alpha * (known.sum() + seen + self._table[_UNSEEN, 0]))

    def n_parameters(self) -> int:
        return (len(self._index) - 1) * self._table.shape[1]

    def mean(self) -> Array:
        return self.probabilities_

    def sample(self, components: Array, random: RandomState) -> list[Any]:
        return self.symbols_[draw(self.probabilities_, components, random)].tolist()

    @property
    def has_initial_values(self) -> bool:
        return self.probabilities is not None

    def use_initial_values(self, n_components: int) -> None:
        if self.has_initial_values:
            self._index = getattr(self, "_index", None) or self._given_index()
            n, side = len(self._index), round(n_components**0.5)
            shapes = [(n_components, n), *[(side, side, n)] * (side * side == n_components)]
            table = given_array("probabilities", self.probabilities, *shapes)
            self._set(as_distributions("probabilities", table).reshape(-1, n).T, 0)

    def initial_responsibilities(self, X: Any, n_components: int, random: RandomState) -> Array:
        # Drawn in order of first occurrence, so that renaming the symbols changes nothing.
        _, firsts, codes = np.unique(X, return_index=True, return_inverse=True)
        return random.dirichlet(np.ones(n_components), len(firsts))[firsts.argsort().argsort()][
            codes
        ]

    def initialise(self, X: Any, weights: Array, random: RandomState) -> None:
        counts = self.statistics(X, weights).dense(len(self._index))
        self._set(
            counts + 0.1 * counts.sum(axis=0) / max(len(counts), 1), 0
        )  # so none is impossible
        self.use_initial_values(weights.shape[1])

    def set_unseen_probability(self, share: float) -> None:
        """Keep another share for unseen symbols, so that models can be compared on them."""
        self._set(self.probabilities_.T, share)

    def _set(self, counts: Array, unseen: float) -> None:
        """Fill the table: a row for each symbol, for an unseen one, and for a missing one."""
        totals, self._n_components = counts.sum(axis=0), counts.shape[1]
        self._rows = np.ones((len(counts) + 2, padded_width(counts.shape[1], np.float64)))
        table, self.unseen_ = self._table, float(unseen)
        np.multiply(counts, (1 - unseen) / np.where(totals > 0, totals, 1), out=table[:_UNSEEN])
        table[:_UNSEEN, totals == 0] = (1 - unseen) / max(len(counts), 1)
        table[_UNSEEN] = max(unseen, LEAST_SHARE)
        with np.errstate(divide="ignore"):
            np.log(self._rows, out=self._rows)

    @property
    def _table(self) -> Array:
        return self._rows[:, : self._n_components]

    def _given_index(self) -> dict[Any, int]:
        symbols = self.symbols
        if symbols is None and self.has_initial_values:
            shapes = (None, None), (None, None, None)
            symbols = range(given_array("probabilities", self.probabilities, *shapes).shape[-1])
        listed = (
            symbols.tolist()
            if hasattr(symbols, "tolist")
            else list(() if symbols is None else symbols)
        )
        index = dict(zip(listed, count()))
        if len(index) < len(listed):
            raise ValueError(f"symbols must all differ, got {describe(self.symbols)}")
        return index

    def _symbols(self, observations: Observations) -> Symbols:
        values = observations.values
        if isinstance(values, np.ndarray) and values.shape[1] == 1:
            found = Symbols.from_numbers(values[:, 0])
            if found.symbols and {*map(type, getattr(self, "_index", ()))} == {str}:
                raise TypeError("the model's symbols are strings, but X holds numbers")
            return found
        if isinstance(values, Corpus) and not (len(values.ids) or values.vectors):
            return Symbols([], np.full(values.n_tokens, _MISSING))
        if not isinstance(values, Symbols):
            given = "feature dicts" if isinstance(values, Corpus) else "rows of numbers"
            raise TypeError(f"the model takes one symbol for each token, but X holds {given}")
        return values


class Tally:
    """Counts by symbol and component. A block's are kept for only the symbols that it has."""

    def __init__(self, symbols: Array | None, counts: Array) -> None:
        self._symbols, self._counts = symbols, counts

    def __iadd__(self, other: "Tally") -> Self:
        symbols = np.arange(len(other._counts)) if other._symbols is None else other._symbols
        self._counts, self._symbols = self.dense(symbols.max(initial=-1) + 1), None
        _add_rows(symbols.astype(np.int64), other._counts, self._counts)
        return self

    def dense(self, n_symbols: int) -> Array:
        """Give the counts with at least this many rows."""
        if self._symbols is None:
            return pad_rows(self._counts, n_symbols)
        n_rows = max(n_symbols, self._symbols.max(initial=-1) + 1)
        counts = np.zeros((n_rows, self._counts.shape[1]))
        counts[self._symbols] = self._counts
        return counts


def check_cells(n_values: int, n_components: int) -> None:
    """Refuse a table of parameters that is too large."""
    if n_values * n_components > MAX_CELLS:
        raise ValueError(
            f"the model would have {n_values:,} parameters for each of {n_components:,} "
            f"components; the limit is {MAX_CELLS:,} in all"
        )


def _sorted(symbols: Iterable[Any]) -> list[Any]:
    try:
        return sorted(symbols)
    except TypeError:  # of several types
        return list(symbols)


@kernel
def _tally(codes: Array, weights: Array, n_symbols: int) -> tuple[Array, Array]:
    """List the symbols that occur, and sum the rows of `weights` for each."""
    slots, symbols, n_found = np.full(n_symbols, -1, np.int32), np.empty(len(codes), np.int64), 0
    for code in codes:
        if code >= 0 and slots[code] < 0:
            slots[code], symbols[n_found] = n_found, code
            n_found += 1
    counts = np.zeros((n_found, weights.shape[1]))
    for t in range(np.uint64(len(codes))):
        if codes[t] >= 0:
            slot = np.uint32(slots[np.uint32(codes[t])])
            for k in range(np.uint64(weights.shape[1])):
                counts[slot, k] += weights[t, k]
    return symbols[:n_found].copy(), counts


@kernel
def _add_rows(rows: Array, values: Array, total: Array) -> None:
    for i in range(np.uint64(len(rows))):
        row = np.uint64(rows[i])
        for k in range(np.uint64(values.shape[1])):
            total[row, k] += values[i, k]
