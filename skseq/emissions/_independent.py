"""Emissions of feature dicts, whose keys are independent."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_array, hstack
from sklearn.base import clone

from skseq._calls import warn
from skseq._jit import Array
from skseq._validation import check_number
from skseq.corpus import (
    FALSE,
    MEMBER,
    NUMBER,
    TRUE,
    Corpus,
    Observations,
    Vocabulary,
    as_categories,
    to_text,
    unmark,
)
from skseq.emissions._base import Emission, cluster
from skseq.emissions._counts import Multinomial
from skseq.emissions._diagonal import Entries
from skseq.emissions._gaussian import Gaussian

# Unless they are independent Gaussians, the numbers of all keys are held as dense rows.
MAX_DENSE_KEYS = 2_000

_SYMBOLS, _NUMBERS = ("symbols",), ("numbers",)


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

    def __init__(self, alpha: float = 1.0, numbers: Any = None) -> None:
        self.alpha = alpha
        self.numbers = numbers

    @property
    def numbers_(self) -> Emission:
        """The fitted family of the numeric keys."""
        if _NUMBERS not in self._parts:
            raise AttributeError("no key of the training data held a number")
        return self._parts[_NUMBERS]

    @property
    def number_keys_(self) -> list[str]:
        """The numeric keys."""
        return [unmark(name)[0] for name in self._numbers.names]

    @property
    def vectors_(self) -> dict[str, Emission]:
        """The fitted family of each key that holds vectors."""
        return {key: self._parts[key] for key in self._widths}

    @property
    def symbols_(self) -> dict[tuple[str, Any], Array]:
        """Each (key, symbol)'s probability in every component."""
        names = map(unmark, self._symbols.names)
        keys = [(key, {TRUE: True, FALSE: False}.get(kind, text)) for key, kind, text in names]
        return dict(zip(keys, self._parts[_SYMBOLS].probabilities_.T, strict=True))

    def fit_encoding(self, observations: Observations) -> None:
        check_number("alpha", self.alpha, 0)
        if not hasattr(self, "_parts"):
            self._symbols, self._numbers = Vocabulary(), Vocabulary()
            self._parts: dict[Any, Any] = {_SYMBOLS: _Grouped(self.alpha)}
            self._widths: dict[str, int] = {}
        corpus, n_before = self._corpus(observations), len(self._numbers)
        corpus.check_widths(self._widths)
        present = corpus.ids[~np.isnan(corpus.values)] if len(corpus.values) else corpus.ids
        names = corpus.names.take(np.unique(present))
        is_number = names.keys()[1] == NUMBER
        self._symbols.add(names.take(np.flatnonzero(~is_number)))
        self._numbers.add(names.take(np.flatnonzero(is_number)).sorted_unique())
        self._group_symbols()
        self._widths |= {key: corpus.vectors[key].rows.shape[1] for key in sorted(corpus.vectors)}

        family = self.numbers if isinstance(self.numbers, Emission) else Gaussian()
        self._is_sparse = isinstance(family, Gaussian) and family.is_diagonal
        if not self._is_sparse and (n_before < len(self._numbers) and n_before):
            raise ValueError(f"with {family}, X can have no numeric keys that are new to the model")
        if not self._is_sparse and len(self._numbers) > MAX_DENSE_KEYS:
            raise ValueError(
                f"X has {len(self._numbers):,} numeric keys; with {family} the limit is "
                f"{MAX_DENSE_KEYS:,}. If absent means zero, use a DictVectorizer first"
            )
        widths = self._widths | ({_NUMBERS: len(self._numbers)} if len(self._numbers) else {})
        for key, width in widths.items():
            part = self._parts.setdefault(key, clone(family))
            part.n_values_ = width
            part.fit_encoding(Observations(np.zeros((0, width))))
        self._warn_of_counts(corpus)

    def encode(self, observations: Observations) -> "_Records":
        corpus, n = self._corpus(observations), observations.n_tokens
        corpus.check_widths(self._widths)
        symbols, numbers = self._symbols.find(corpus.names), self._numbers.find(corpus.names)
        self._refuse_mixed_keys(observations, corpus)
        found = {_SYMBOLS: corpus.entries_matrix(symbols, len(self._symbols), 0, n)}
        dense = {key: corpus.vector_rows(key, w, 0, n, np.nan) for key, w in self._widths.items()}
        if len(self._numbers):
            entries = corpus.entries_matrix(numbers, len(self._numbers), 0, n)
            if self._is_sparse:
                found[_NUMBERS] = Entries(entries)
            else:
                cells, dense[_NUMBERS] = entries.tocoo(), np.full(entries.shape, np.nan)  # type: ignore[index]
                dense[_NUMBERS][cells.row, cells.col] = cells.data  # type: ignore[index]
        checked = {
            k: self._parts[k].encode(observations.with_values(rows)) for k, rows in dense.items()
        }
        return _Records(found | checked)

    def statistics(self, X: "_Records", weights: Array) -> dict[Any, Any]:
        return {key: self._parts[key].summarise(rows, weights) for key, rows in X.parts.items()}

    def update(self, statistics: dict[Any, Any]) -> None:
        self._n_components, self._fitted = statistics[_SYMBOLS].shape[1], list(statistics)
        for key, own in statistics.items():
            self._parts[key].update(own)

    def log_prob(self, X: "_Records") -> Array:
        scores = (self._parts[key].scores(X.parts[key], self._n_components) for key in self._fitted)
        return reduce(np.add, scores)

    def log_prior(self) -> float:
        return sum(self._parts[key].log_prior() for key in self._fitted)

    def n_parameters(self) -> int:
        return sum(part.n_parameters() for part in self._parts.values())

    def fit_scale(self, X: "_Records") -> None:
        for key, rows in X.parts.items():
            self._parts[key].fit_scale(rows)

    def known_fraction(self, observations: Observations) -> float:
        corpus = self._corpus(observations)
        keys = corpus.names.keys()[0]
        known = (self._keys.find(keys) >= 0) | (self._numbers.find(corpus.names) >= 0)
        shares = np.append(known[corpus.ids], [key in self._widths for key in corpus.vectors])
        return float(shares.mean()) if len(shares) else 1.0

    def initial_responsibilities(
        self, X: "_Records", n_components: int, random: RandomState
    ) -> Array:
        parts = [X.parts[_SYMBOLS]]
        for rows in list(X.parts.values())[1:]:  # numbers in units of their spread, missing at 0
            cells = (rows.matrix if isinstance(rows, Entries) else _all_cells(rows)).tocoo()
            seen, size = ~np.isnan(cells.data), cells.shape[1]
            row, column, x = cells.row[seen], cells.col[seen], cells.data[seen]
            counts = np.maximum(np.bincount(column, minlength=size), 1)
            x = x - (np.bincount(column, x, size) / counts)[column]
            x /= np.maximum(np.sqrt(np.bincount(column, x * x, size) / counts), 1e-300)[column]
            parts.append(csr_array((x, (row, column)), shape=cells.shape))
        return cluster(hstack(parts, format="csr"), n_components, random)

    def initialise(self, X: "_Records", weights: Array, random: RandomState) -> None:
        self._n_components, self._fitted = weights.shape[1], list(X.parts)
        for key, rows in X.parts.items():
            self._parts[key].initialise(rows, weights, random)

    def _corpus(self, observations: Observations) -> Corpus:
        values = observations.values
        if isinstance(self.numbers, str) and isinstance(values, Corpus | np.ndarray):
            width = values.shape[1] if isinstance(values, np.ndarray) else None
            trained = self.__dict__.setdefault("_n_columns", width)
            if width and trained and width != trained:
                raise ValueError(f"X has {width} values in each observation, not {trained}")
            return as_categories(values)
        if isinstance(values, Corpus):
            return values
        if isinstance(values, np.ndarray) and hasattr(self, "_widths") and "x" in self._widths:
            return Corpus.from_dicts([values])
        if observations.n_tokens and not (hasattr(values, "symbols") and not values.symbols):
            raise TypeError("the model takes a dict of features for each token, but X holds none")
        return Corpus.from_dicts([[{}] * observations.n_tokens])

    def _group_symbols(self) -> None:
        """Say which symbols share a distribution."""
        keys, marks = self._symbols.names.keys()
        self._keys = Vocabulary()
        groups = self._keys.add(keys)
        is_flag = np.bincount(groups, marks != TRUE)[groups] == 0
        groups = np.where(is_flag, -1, 2 * groups + (marks == MEMBER))
        self._parts[_SYMBOLS].set_groups(np.unique(groups, return_inverse=True)[1])

    def _refuse_mixed_keys(self, observations: Observations, corpus: Corpus) -> None:
        keys, marks = corpus.names.keys()
        numeric = Vocabulary(self._numbers.names.keys()[0])
        is_mixed = np.where(marks == NUMBER, self._keys.find(keys), numeric.find(keys)) >= 0
        if is_mixed.any():
            bad = is_mixed[corpus.ids]
            bad &= ~np.isnan(corpus.values) if len(corpus.values) else True
            if bad.any():
                entry = int(bad.argmax())
                token = int(np.searchsorted(corpus.token_offsets, entry, "right")) - 1
                raise TypeError(
                    f"{observations.place(token)}, key {to_text(keys[corpus.ids[entry]])!r}: "
                    "a key must hold numbers or else strings and bools, but this one has both"
                )

    def _warn_of_counts(self, corpus: Corpus) -> None:
        n_entries = (self._numbers.find(corpus.names)[corpus.ids] >= 0).sum()
        if len(self._numbers) > 100 and n_entries < 0.1 * len(self._numbers) * corpus.n_tokens > 0:
            warn(
                "most numeric keys are absent from each dict, and are read as missing values. If "
                "they are counts, for which absent means zero, use emission='multinomial'"
            )


class _Records:
    """The same rows, encoded for each part."""

    def __init__(self, parts: dict[Any, Any]) -> None:
        self.parts, self.shape = parts, (parts[_SYMBOLS].shape[0],)

    def __getitem__(self, rows: Any) -> "_Records":
        return _Records({key: part[rows] for key, part in self.parts.items()})


class _Grouped(Multinomial):
    """Several multinomials side by side."""

    def set_groups(self, groups: Array) -> None:
        self.n_values_, self._groups = len(groups), groups

    def n_parameters(self) -> int:
        return (self.n_values_ - len(np.unique(self._groups))) * self._table.shape[1]

    def _totals(self, counts: Array) -> Array:
        totals = np.zeros((self._groups.max(initial=0) + 1, counts.shape[1]))
        np.add.at(totals, self._groups, counts)
        return totals[self._groups]


def _all_cells(rows: Array) -> csr_array:
    n, width = rows.shape
    return csr_array(
        (rows.ravel(), np.tile(np.arange(width), n), np.arange(n + 1) * width), (n, width)
    )
