"""Emissions of feature dicts, whose keys are independent."""

from collections.abc import Hashable
from enum import Enum
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, hstack
from sklearn.base import clone

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import check_number, describe
from skseq.corpus import (
    FALSE,
    MEMBER,
    NUMBER,
    STRING,
    TRUE,
    Corpus,
    Observations,
    Symbols,
    Vocabulary,
    as_categories,
    to_text,
    unmark,
)
from skseq.emissions._base import Emission, Encoded, Statistics, kmeans_responsibilities
from skseq.emissions._categorical import Categorical
from skseq.emissions._counts import Multinomial
from skseq.emissions._diagonal import ObservedEntries
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._mixture import Mixture

# Unless they are independent Gaussians, the numbers of all keys are held as dense rows.
MAX_DENSE_KEYS = 2_000


class _Pool(Enum):
    """The keys that are modelled together: all the categorical ones, and all the numeric ones."""

    SYMBOLS = "symbols"
    NUMBERS = "numbers"


# Each of these has a family: a pool, or a key that holds vectors.
_Slot: TypeAlias = _Pool | str


class Independent(Emission):
    """Feature dicts, where each key is an independent emission of the kind that its values show.

    Strings and bools are categorical, and a list of strings is a bag of draws. The keys that are
    only ever True, as feature names are, form one more bag. Numbers and vectors have the family
    `numbers`. An absent key is missing, and an unseen key or symbol is ignored.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every symbol's count.
    numbers : Emission or "categorical", optional
        By default Gaussian with diagonal covariances.

    Attributes
    ----------
    numbers_ : Emission
        The fitted family of the numeric keys, if there are any.
    number_keys_ : list of str
        Its columns.
    vectors_ : dict of str to Emission
        The fitted family of each key that holds vectors.
    symbols_ : dict
        From each categorical key and symbol to its probabilities, of shape (n_components,).
    """

    takes_missing = True

    _symbol_family: "_GroupedMultinomial"
    _symbol_names: Vocabulary
    _number_names: Vocabulary

    def __init__(self, alpha: float = 1.0, numbers: Emission | str | None = None) -> None:
        self.alpha = alpha
        self.numbers = numbers

    @property
    def numbers_(self) -> Emission:
        """The fitted family of the numeric keys."""
        if _Pool.NUMBERS not in self._families:
            raise AttributeError("no key of the training data held a number")
        return self._families[_Pool.NUMBERS]

    @property
    def number_keys_(self) -> list[str]:
        """The numeric keys."""
        return [key for key, _, _ in map(unmark, self._number_names.names)]

    @property
    def vectors_(self) -> dict[str, Emission]:
        """The fitted family of each key that holds vectors."""
        return {key: self._families[key] for key in self._widths}

    @property
    def symbols_(self) -> dict[tuple[str, Hashable], Array]:
        """Each (key, symbol)'s probability in every component."""
        bools = {TRUE: True, FALSE: False}
        names = map(unmark, self._symbol_names.names)
        keys = [(key, bools.get(mark, text)) for key, mark, text in names]
        return dict(zip(keys, self._symbol_family.probabilities_.T, strict=True))

    def numeric_families(self) -> list[Emission]:
        """List the families of the numeric keys and of the vectors."""
        return [family for slot, family in self._families.items() if slot is not _Pool.SYMBOLS]

    def statistics(self, X: "_EncodedDicts", weights: Array) -> dict[_Slot, Statistics]:
        return {slot: self._families[slot].summarise(rows, weights) for slot, rows in X.items()}

    def update(self, statistics: dict[_Slot, Statistics]) -> None:
        for slot, slot_statistics in statistics.items():
            self._families[slot].update(slot_statistics)
        self._fitted_slots = list(statistics)

    def log_prob(self, X: "_EncodedDicts") -> Array:
        n_components = self._count_components()
        scores = (
            self._families[slot].scores(rows, n_components)
            for slot, rows in X.items()
            if slot in self._fitted_slots  # a key that is new in a warm start has no parameters yet
        )
        return reduce(np.add, scores)

    def log_prior(self) -> float:
        return sum(self._families[slot].log_prior() for slot in self._fitted_slots)

    def n_parameters(self) -> int:
        return sum(family.n_parameters() for family in self._families.values())

    def reorder(self, order: Array) -> None:
        for slot in self._fitted_slots:
            self._families[slot].reorder(order)

    def sort_keys(self) -> Array:
        families = [*self.numeric_families(), self._symbol_family]
        return np.hstack([family.sort_keys() for family in families])

    def _sort_names(self, statistics: Statistics = None) -> Statistics:
        by_slot = dict(statistics or {})
        self._symbol_names, order = self._symbol_names.sorted()
        by_slot[_Pool.SYMBOLS] = self._symbol_family._take_columns(
            order, by_slot.get(_Pool.SYMBOLS)
        )
        self._group_symbols()
        numbers = self._families[_Pool.NUMBERS] if _Pool.NUMBERS in self._fitted_slots else None
        # Only a diagonal Gaussian takes new keys, and given values fix the order of its columns.
        if (
            isinstance(numbers, Gaussian)
            and numbers.is_diagonal
            and not numbers.has_any_initial_values
            and numbers.means_.shape[1] == len(self._number_names)
        ):
            self._number_names, order = self._number_names.sorted()
            by_slot[_Pool.NUMBERS] = numbers._take_columns(order, by_slot.get(_Pool.NUMBERS))
        return None if statistics is None else by_slot

    @property
    def has_any_initial_values(self) -> bool:
        return isinstance(self.numbers, Emission) and self.numbers.has_any_initial_values

    def fit_encoding(self, observations: Observations) -> None:
        check_number("alpha", self.alpha, 0)
        if not (isinstance(self.numbers, Emission | None) or str(self.numbers) == "categorical"):
            raise ValueError(
                "numbers must be None, 'categorical' or a family, such as Poisson(), "
                f"got {describe(self.numbers)}"
            )
        if not hasattr(self, "_families"):
            self._start_encoding(observations)
        corpus = self._as_corpus(observations)
        corpus.check_widths(self._widths)
        n_earlier_numbers = len(self._number_names)
        self._add_features(corpus)

        template = self.numbers if isinstance(self.numbers, Emission) else Gaussian()
        widths: dict[_Slot, int] = {**self._widths}  # type: ignore[dict-item]
        if len(self._number_names):
            self._check_number_keys(self._families.get(_Pool.NUMBERS, template), n_earlier_numbers)
            widths[_Pool.NUMBERS] = len(self._number_names)
        for slot, width in widths.items():
            family = self._families.setdefault(slot, clone(template))
            family.n_values_ = width
            family.fit_encoding(Observations(np.zeros((0, width))))

    def encode(self, observations: Observations) -> "_EncodedDicts":
        corpus, n_rows = self._as_corpus(observations), observations.n_tokens
        corpus.check_widths(self._widths)
        self._refuse_mixed_keys(observations, corpus)

        def entries_of(names: Vocabulary) -> csr_array:
            return corpus.entries_matrix(names.find(corpus.names), len(names), 0, n_rows)

        encoded: dict[_Slot, Encoded] = {_Pool.SYMBOLS: entries_of(self._symbol_names)}
        dense: dict[_Slot, Array] = {
            key: corpus.vector_rows(key, width, 0, n_rows, np.nan)
            for key, width in self._widths.items()
        }
        if len(self._number_names):
            numbers = entries_of(self._number_names)
            if _takes_observed_entries(self.numbers_):
                encoded[_Pool.NUMBERS] = ObservedEntries(numbers)
            else:
                dense[_Pool.NUMBERS] = _dense_with_nan(numbers)
        for slot, rows in dense.items():
            encoded[slot] = self._families[slot].encode(observations.with_values(rows))
        return _EncodedDicts(encoded)

    def known_fraction(self, observations: Observations) -> float:
        corpus = self._as_corpus(observations)
        is_symbol = self._symbol_names.find(corpus.names) >= 0
        is_number = self._number_names.find(corpus.names) >= 0
        is_vector = [key in self._widths for key in corpus.vectors]
        is_known = np.append((is_symbol | is_number)[corpus.ids], is_vector)
        return float(is_known.mean()) if len(is_known) else 1.0

    def initial_responsibilities(
        self, X: "_EncodedDicts", n_components: int, random: RandomState
    ) -> Array:
        columns = [
            rows if slot is _Pool.SYMBOLS else _standardise(rows) for slot, rows in X.items()
        ]
        return kmeans_responsibilities(hstack(columns, format="csr"), n_components, random)

    def initialise(self, X: "_EncodedDicts", weights: Array, random: RandomState) -> None:
        for slot, rows in X.items():
            self._families[slot].initialise(rows, weights, random)
        self._fitted_slots = [slot for slot, _ in X.items()]

    def fit_scale(self, X: "_EncodedDicts") -> None:
        for slot, rows in X.items():
            self._families[slot].fit_scale(rows)

    def statistics_to_state(self, statistics: dict[_Slot, Statistics]) -> State:
        states = {
            slot: self._families[slot].statistics_to_state(slot_statistics)
            for slot, slot_statistics in statistics.items()
        }
        return {
            "symbols": states[_Pool.SYMBOLS],
            "numbers": states.get(_Pool.NUMBERS),
            "vectors": {key: states[key] for key in self._widths},
        }

    def statistics_from_state(self, saved: StateReader) -> dict[_Slot, Statistics]:
        statistics = {}
        for slot, family in self._families.items():
            if isinstance(slot, _Pool):
                section = saved.section(slot.value)
            else:
                section = saved.section("vectors").section(slot)
            statistics[slot] = family.statistics_from_state(section)
        return statistics

    def _is_fitted(self) -> bool:
        return hasattr(self, "_fitted_slots")

    def _count_components(self) -> int:
        return self._symbol_family._count_components()

    def _parameter_state(self) -> State:
        numbers = None
        if _Pool.NUMBERS in self._fitted_slots:
            numbers = {"names": self._number_names.to_state(), "family": self.numbers_}
        return {
            "symbols": {
                "names": self._symbol_names.to_state(),
                "alpha": self._symbol_family.alpha,
                "log_probabilities": self._symbol_family._log_probs.T,
            },
            "numbers": numbers,
            "vectors": {
                key: family for key, family in self.vectors_.items() if key in self._fitted_slots
            },
            "numbers_are_symbols": self._numbers_are_symbols,
            "n_columns": self._n_columns,
        }

    def _restore_parameters(self, saved: StateReader) -> None:
        symbols = saved.section("symbols")
        self._clear(symbols.number("alpha", 0))
        self._numbers_are_symbols = saved.flag("numbers_are_symbols")
        self._n_columns = saved.integer("n_columns") if saved.has("n_columns") else None

        self._symbol_names = _read_marked_names(symbols.section("names"), are_numbers=False)
        self._symbol_family._restore_parameters(symbols)
        is_valid = self._symbol_family.n_values_ <= len(self._symbol_names)
        symbols.require("log_probabilities", is_valid, "a table with a column for each symbol")
        self._group_symbols()

        if saved.has("numbers"):
            numbers = saved.section("numbers")
            self._number_names = _read_marked_names(numbers.section("names"), are_numbers=True)
            family, width = self._read_numeric_family(numbers, "family")
            n_keys = len(self._number_names)
            # A diagonal Gaussian ignores the keys that came after its last update.
            is_valid = width <= n_keys if _takes_observed_entries(family) else width == n_keys
            numbers.require("family", is_valid, "a family with a column for each numeric key")
            family.n_values_ = n_keys
            self._families[_Pool.NUMBERS] = family
        vectors = saved.section("vectors")
        for key in vectors.field_names():
            self._families[key], self._widths[key] = self._read_numeric_family(vectors, key)
        self._fitted_slots = list(self._families)

    def _read_numeric_family(self, saved: StateReader, key: str) -> tuple[Emission, int]:
        """Give a saved family of numbers, and its number of columns."""
        family = saved.instance(key, Emission)  # type: ignore[type-abstract]
        family.check_fitted(self._count_components())
        innermost = family
        while isinstance(innermost, Mixture):
            innermost = innermost.parts_
        width = 1 if isinstance(innermost, Categorical) else getattr(innermost, "n_values_", 0)
        is_valid = not isinstance(innermost, Independent) and width > 0
        saved.require(key, is_valid, "a family of numbers")
        return family, width

    def _clear(self, alpha: float) -> None:
        self._symbol_names, self._number_names = Vocabulary(), Vocabulary()
        self._widths: dict[str, int] = {}  # of each key's vectors
        self._symbol_family = _GroupedMultinomial(alpha)
        self._families: dict[_Slot, Emission] = {_Pool.SYMBOLS: self._symbol_family}

    def _start_encoding(self, observations: Observations) -> None:
        self._clear(self.alpha)
        self._numbers_are_symbols = isinstance(self.numbers, str)
        self._n_columns = None  # only for a matrix of categories
        if self._numbers_are_symbols and isinstance(observations.values, np.ndarray):
            self._n_columns = observations.values.shape[1]

    def _as_corpus(self, observations: Observations) -> Corpus:
        values = observations.values
        if isinstance(values, Corpus):
            return as_categories(values) if self._numbers_are_symbols else values
        if isinstance(values, np.ndarray) and self._numbers_are_symbols:
            width = values.shape[1]
            if width and self._n_columns and width != self._n_columns:
                raise ValueError(f"X has {width} values in each observation, not {self._n_columns}")
            return as_categories(values)
        if isinstance(values, np.ndarray) and "x" in self._widths:  # the key of a bare vector
            return Corpus.from_dicts([values])
        is_all_missing = isinstance(values, Symbols) and not values.symbols
        if observations.n_tokens and not is_all_missing:
            raise TypeError("the model takes a dict of features for each token, but X holds none")
        return Corpus.from_dicts([[{}] * observations.n_tokens])

    def _add_features(self, corpus: Corpus) -> None:
        """Note the symbols, numeric keys and vectors that a corpus holds."""
        present = corpus.ids[~np.isnan(corpus.values)] if len(corpus.values) else corpus.ids
        names = corpus.names.take(np.unique(present))
        _, marks = names.keys()
        self._symbol_names.add(names.take(np.flatnonzero(marks != NUMBER)).sorted_unique())
        self._number_names.add(names.take(np.flatnonzero(marks == NUMBER)).sorted_unique())
        self._group_symbols()
        self._widths |= {key: corpus.vectors[key].rows.shape[1] for key in sorted(corpus.vectors)}

    def _group_symbols(self) -> None:
        """Give each key a distribution for its values, and another for its lists' members.

        The keys that are only ever True share one.
        """
        keys, marks = self._symbol_names.names.keys()
        self._symbol_keys = Vocabulary()
        key_codes = self._symbol_keys.add(keys)
        is_always_true = np.bincount(key_codes, marks != TRUE)[key_codes] == 0
        groups = np.where(is_always_true, -1, 2 * key_codes + (marks == MEMBER))
        _, groups = np.unique(groups, return_inverse=True)
        self._symbol_family.set_groups(groups)

    def _check_number_keys(self, family: Emission, n_earlier: int) -> None:
        """Refuse new or too many numeric keys, for a family that needs them as dense rows."""
        n_keys = len(self._number_names)
        if _takes_observed_entries(family):
            return
        if 0 < n_earlier < n_keys:
            raise ValueError(f"with {family}, X can have no numeric keys that are new to the model")
        if n_keys > MAX_DENSE_KEYS:
            raise ValueError(
                f"X has {n_keys:,} numeric keys; with {family} the limit is "
                f"{MAX_DENSE_KEYS:,}. If absent means zero, use a DictVectorizer first"
            )

    def _refuse_mixed_keys(self, observations: Observations, corpus: Corpus) -> None:
        keys, marks = corpus.names.keys()
        number_keys, _ = self._number_names.names.keys()
        was_symbol = self._symbol_keys.find(keys) >= 0
        was_number = Vocabulary(number_keys).find(keys) >= 0
        is_mixed_name = np.where(marks == NUMBER, was_symbol, was_number)
        if not is_mixed_name.any():
            return
        is_mixed = is_mixed_name[corpus.ids]
        if len(corpus.values):
            is_mixed &= ~np.isnan(corpus.values)
        if is_mixed.any():
            entry = int(is_mixed.argmax())
            token = int(np.searchsorted(corpus.token_offsets, entry, "right")) - 1
            raise TypeError(
                f"{observations.place(token)}, key {to_text(keys[corpus.ids[entry]])!r}: "
                "a key must hold numbers or else strings and bools, but this one has both"
            )


class _EncodedDicts:
    """The same rows, encoded for each slot's family."""

    def __init__(self, by_slot: dict[_Slot, Encoded]) -> None:
        self._by_slot = by_slot
        self.shape = (by_slot[_Pool.SYMBOLS].shape[0],)

    def __getitem__(self, rows: slice | Array) -> "_EncodedDicts":
        return _EncodedDicts({slot: encoded[rows] for slot, encoded in self.items()})

    def items(self) -> list[tuple[_Slot, Encoded]]:
        return list(self._by_slot.items())


class _GroupedMultinomial(Multinomial):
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


def _takes_observed_entries(family: Emission) -> bool:
    return isinstance(family, Gaussian) and family.is_diagonal


def _dense_with_nan(matrix: csr_array) -> Array:
    entries = matrix.tocoo()
    dense = np.full(matrix.shape, np.nan)
    dense[entries.row, entries.col] = entries.data
    return dense


def _standardise(X: ObservedEntries | Array) -> csr_array:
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


def _read_marked_names(saved: StateReader, are_numbers: bool) -> Vocabulary:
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
