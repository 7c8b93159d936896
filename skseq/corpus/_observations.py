"""What a generative model observes: symbols, rows of numbers, sparse counts or feature dicts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from itertools import chain, compress, count
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse, sparray, spmatrix, vstack

from skseq._jit import Array, offsets_of
from skseq._validation import describe, iter_sequences, locate
from skseq.corpus._corpus import Corpus, assemble
from skseq.corpus._encode import Vectors
from skseq.corpus._labels import keep_runs
from skseq.corpus._tokens import ROW_KEY


def is_null(value: Any) -> bool:
    """Say whether a value is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, str | Real):
        return bool(value != value)
    return str(value) in ("None", "<NA>", "NaT")


class Symbols(NamedTuple):
    """Token t is ``symbols[codes[t]]``, or missing where its code is -1."""

    symbols: list[Any]
    codes: Array

    @classmethod
    def encode(cls, tokens: Iterable[Any], n_tokens: int) -> "Symbols":
        """Number the distinct tokens. None and NaN are missing."""
        index: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(index.__getitem__, tokens), np.int32, n_tokens)
        if set(map(type, index)) <= {str, int}:
            return cls(list(index), codes)
        symbols = [symbol.item() if isinstance(symbol, np.generic) else symbol for symbol in index]
        known = np.array([not is_null(symbol) for symbol in symbols])
        numbers = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)
        return cls(list(compress(symbols, known)), numbers[codes])

    @classmethod
    def from_numbers(cls, numbers: Array) -> "Symbols":
        """Do the same for an array. Whole floats become integers."""
        if numbers.dtype.kind in "iu" and 0 <= numbers.min() <= numbers.max() < 4 * len(numbers):
            is_used = np.bincount(numbers.astype(np.intp, copy=False)) > 0
            codes = np.cumsum(is_used, dtype=np.int32) - 1
            return cls(np.flatnonzero(is_used).tolist(), codes[numbers])
        distinct = np.unique(numbers)
        distinct = distinct[distinct == distinct]
        codes = np.where(numbers == numbers, np.searchsorted(distinct, numbers), -1)
        symbols = [int(x) if type(x) is float and x.is_integer() else x for x in distinct.tolist()]
        return cls(symbols, codes.astype(np.int32))


class Observations:
    """Tokens end to end, cut into sequences at `offsets`; with None, the rows of a table.

    `values` is `Symbols`, a 2-D array of float64, a CSR matrix or a `Corpus`.
    """

    def __init__(self, values: Any, offsets: Array | None = None) -> None:
        self.values, self.is_table = values, offsets is None
        if isinstance(values, Symbols | Corpus):
            self.n_tokens = len(values.codes) if isinstance(values, Symbols) else values.n_tokens
        else:
            self.n_tokens = values.shape[0]
        self.offsets = np.array([0, self.n_tokens]) if offsets is None else offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def read(cls, X: Any, tuples_are_symbols: bool = False) -> "Observations":
        """Check and encode a list of sequences, by the types of their tokens."""
        if isinstance(X, Observations):
            return X
        if isinstance(X, Corpus):
            return cls(unwrapped(X), X.offsets)
        _refuse_one_table(X)
        if (rows := _simply_joined(X)) is not None:
            return cls(rows, offsets_of(list(map(len, X))))._finite()
        sequences = list(iter_sequences(X, keep=_is_block))
        is_sparse = any(issubclass(kind, sparray | spmatrix) for kind in set(map(type, sequences)))
        sizes = [np.shape(s)[0] for s in sequences] if is_sparse else list(map(len, sequences))
        offsets, filled = offsets_of(sizes), list(compress(sequences, sizes))
        try:
            values = (
                _stacked(filled) if is_sparse and filled else _joined(filled, tuples_are_symbols)
            )
        except _Irregular:  # the general reader takes it, or says where it is wrong
            corpus = Corpus.from_dicts(map(_with_blanks, sequences))
            return cls(unwrapped(corpus), offsets)
        return cls(values, offsets)._finite()

    def _finite(self) -> Self:
        if not isinstance(self.values, Symbols):
            self.refuse(np.isinf, "a finite number")
        return self

    def place(self, token: int) -> str:
        """Say where a token is, for an error message."""
        return f"X, row {token}" if self.is_table else f"X, {locate(self.offsets, token)}"

    def refuse(self, is_bad: Any, expected: str) -> None:
        """Raise for the first number of a matrix that `is_bad` marks."""
        matrix = self.values
        numbers = matrix.data if issparse(matrix) else matrix.ravel()
        if (bad := is_bad(numbers)).any():
            k = int(bad.argmax())
            row = np.searchsorted(matrix.indptr, k, "right") - 1 if issparse(matrix) else None
            token = k // matrix.shape[1] if row is None else int(row)
            raise ValueError(f"{self.place(token)}: expected {expected}, got {numbers[k]}")

    def with_values(self, values: Any) -> "Observations":
        """Give the same tokens in another form."""
        return Observations(values, None if self.is_table else self.offsets)

    def only(self, kept: Array) -> "Observations":
        """Empty the sequences outside a mask."""
        return self.take(*keep_runs(self.offsets, kept))

    def representatives(self) -> "Observations":
        """Give a few tokens that show every symbol or feature, and the kind of its values."""
        values = self.values
        if isinstance(values, Symbols):
            codes = np.arange(len(values.symbols), dtype=np.int32)
            return Observations(values._replace(codes=codes), offsets_of([len(codes)]))
        if not isinstance(values, Corpus):
            return self.take(np.arange(min(self.n_tokens, 1)))
        numbers = values.values if len(values.values) else np.broadcast_to(1.0, len(values.ids))
        entries = np.flatnonzero(~np.isnan(numbers))
        entries = entries[np.unique(values.ids[entries], return_index=True)[1]]
        vectors = {key: Vectors(np.zeros(1), own.rows[:1]) for key, own in values.vectors.items()}
        ends = np.append(np.arange(len(entries) + 1), len(entries))
        offsets = offsets_of([len(entries) + 1])
        corpus = assemble(
            values.names, values.ids[entries], numbers[entries], ends, offsets, vectors
        )
        return Observations(corpus, offsets)

    @classmethod
    def join(cls, parts: list["Observations"]) -> "Observations":
        """Lay the tokens of several end to end."""
        if len(parts) == 1:
            return parts[0]
        sequences, has_symbols = [], False
        for values in (part.values for part in parts if part.n_tokens):
            if isinstance(values, Symbols):
                symbols, has_symbols = [*values.symbols, None], True
                sequences.append([symbols[code] for code in values.codes.tolist()])
            elif isinstance(values, Corpus):
                sequences += values
            else:
                is_column = isinstance(values, np.ndarray) and values.shape[1] == 1
                sequences.append(values[:, 0] if is_column else values)
        return cls.read(sequences, tuples_are_symbols=has_symbols)

    def take(self, tokens: Array, offsets: Array | None = None) -> "Observations":
        """Select tokens, as one sequence or as those that `offsets` cuts."""
        values, offsets = self.values, offsets_of([len(tokens)]) if offsets is None else offsets
        if isinstance(values, Symbols):
            used, codes = np.unique(np.append(values.codes[tokens], -1), return_inverse=True)
            symbols = [values.symbols[i] for i in used[1:]]
            return Observations(Symbols(symbols, (codes[:-1] - 1).astype(np.int32)), offsets)
        is_corpus = isinstance(values, Corpus)
        return Observations(
            values.take_tokens(tokens, offsets) if is_corpus else values[tokens], offsets
        )


def unwrapped(corpus: Corpus) -> Corpus | Array:
    """Give the rows of a corpus that holds nothing but bare vectors, with NaN for the missing."""
    if len(corpus.ids) or list(corpus.vectors) != [ROW_KEY]:
        return corpus
    tokens, vectors = corpus.vectors[ROW_KEY]
    rows = np.full((corpus.n_tokens, vectors.shape[1]), np.nan)
    rows[tokens] = vectors
    return rows


class _Irregular(Exception):
    """The tokens are not all symbols, all numbers, or all rows of one length."""


def _is_block(sequence: Any) -> bool:
    if type(sequence) is np.ndarray:
        return sequence.ndim in (1, 2) and sequence.dtype.kind in "biuf"
    if hasattr(sequence, "columns"):
        raise TypeError(
            f"X holds a {describe(sequence)} as a sequence. Pass its to_numpy(), or to match "
            "columns by name its rows as dicts"
        )
    return issparse(sequence) and sequence.ndim == 2


def _refuse_one_table(X: Any) -> None:
    is_table = isinstance(X, np.ndarray) and X.ndim == 2 and len(X) > 0
    if (
        is_table and (X.dtype.kind == "f" or (X.shape[1] == 1 < len(X) and X.dtype != object))
    ) or issparse(X):
        raise TypeError(
            f"X must be a list of sequences, got one {describe(X)}. If its rows are the tokens of "
            "one sequence, pass [X]; of several, numpy.split(X, numpy.cumsum(lengths)[:-1]). If "
            "each row is a sequence, pass list(X)"
        )


def _stacked(sequences: list[Any]) -> csr_array:
    if len({s.shape[1] if issparse(s) else None for s in sequences}) != 1:
        raise ValueError("X: if one sequence is a sparse matrix, all must be, of one width")
    matrix = csr_array(vstack(sequences, format="csr", dtype=np.float64))
    matrix.check_format()  # kernels trust the indices
    matrix.sum_duplicates()
    return matrix


def _simply_joined(X: Any) -> Symbols | Array | None:
    """Take the short way, if `X` is a list of arrays of numbers that fit together."""
    if type(X) is not list or set(map(type, X)) != {np.ndarray}:
        return None
    try:
        rows = np.concatenate(X)
    except (TypeError, ValueError):
        return None
    if rows.size == 0 or rows.ndim > 2 or rows.dtype.kind not in "biuf":
        return None
    if rows.dtype.kind != "f" and rows.size == len(rows):
        return Symbols.from_numbers(rows.ravel())
    if rows.dtype.kind == "f" and not all(map(len, X)):
        return None  # an empty array may have made them floats
    return rows.reshape(len(rows), -1).astype(np.float64, copy=False)


def _joined(sequences: list[Any], tuples_are_symbols: bool) -> Symbols | Array:
    """Lay sequences end to end, if their tokens are all symbols, or all rows of one length."""
    if (rows := _simply_joined(sequences)) is not None:
        return rows
    if np.ndarray in set(map(type, sequences)):
        sequences = [s.tolist() if isinstance(s, np.ndarray) else s for s in sequences]
    try:
        found = Symbols.encode(chain.from_iterable(sequences), sum(map(len, sequences)))
    except TypeError:  # not hashable
        raise _Irregular from None
    kinds = set(map(type, found.symbols))
    if not tuples_are_symbols and any(issubclass(kind, Mapping | Set | tuple) for kind in kinds):
        raise _Irregular
    if kinds and all(issubclass(kind, Real) for kind in kinds) and _has_fractions(sequences):
        return np.array([*found.symbols, np.nan], np.float64)[found.codes, None]
    return found


def _has_fractions(sequences: list[Any]) -> bool:
    """Look for a float other than NaN. Among the distinct symbols, 1 may stand for 1.0."""
    kinds = set(map(type, chain.from_iterable(sequences)))
    kinds = {kind for kind in kinds if issubclass(kind, Real) and not issubclass(kind, Integral)}
    return bool(kinds) and any(type(x) in kinds and x == x for x in chain.from_iterable(sequences))


def _with_blanks(sequence: Any) -> Any:
    """Write a missing token as an empty dict, and a missing value in a vector as NaN."""
    if isinstance(sequence, np.ndarray):
        return sequence if sequence.ndim == 2 else sequence[:, None]

    def filled(token: Any) -> Any:
        if isinstance(token, list | tuple) and any(value is None for value in token):
            return [np.nan if value is None else value for value in token]
        return {} if token is None or (isinstance(token, float) and token != token) else token

    return list(map(filled, sequence))
