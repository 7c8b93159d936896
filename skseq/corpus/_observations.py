"""What a generative model observes: symbols, rows of numbers, sparse counts or feature dicts."""

from collections.abc import Hashable, Mapping, Set
from itertools import chain
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from skseq._jit import Array, offsets_of
from skseq.corpus._checks import describe, iter_sequences, locate
from skseq.corpus._corpus import Corpus, take_tokens
from skseq.corpus._labels import keep_runs
from skseq.corpus._table import is_missing
from skseq.corpus._tokens import ROW_KEY


class Symbols(NamedTuple):
    """Token t is ``symbols[codes[t]]``, or missing where its code is -1."""

    symbols: list[Any]
    codes: Array

    @classmethod
    def encode(cls, tokens: list[Any] | Array) -> "Symbols":
        """Number the distinct tokens. None and NaN are missing."""
        if isinstance(tokens, np.ndarray):
            distinct = np.unique(tokens)
            symbols, codes = distinct.astype(object), np.searchsorted(distinct, tokens)
        else:
            index = {symbol: i for i, symbol in enumerate(dict.fromkeys(tokens))}
            codes = np.fromiter(map(index.__getitem__, tokens), np.int32, len(tokens))
            plain = (s.item() if isinstance(s, np.generic) else s for s in index)
            symbols = np.fromiter(plain, object, len(index))
        known = np.array([type(symbol) is str for symbol in symbols], bool)
        known[~known] = ~is_missing(symbols[~known]) | np.isin(symbols[~known], [-np.inf, np.inf])
        numbers = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)
        return cls(symbols[known].tolist(), numbers[codes])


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
        sequences = list(iter_sequences(X, keep=_is_block))
        offsets = offsets_of([s.shape[0] if issparse(s) else len(s) for s in sequences])
        filled = [s for s, size in zip(sequences, np.diff(offsets), strict=True) if size]
        try:
            found = cls(_joined(filled, tuples_are_symbols), offsets)
        except _Irregular:  # the general reader takes it, or says where it is wrong
            corpus = Corpus.from_dicts(map(_with_blanks, sequences))
            return cls(unwrapped(corpus), offsets)
        if isinstance(found.values, np.ndarray) or issparse(found.values):
            found.refuse(np.isinf, "a finite number")
        return found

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

    def holding(self, values: Any) -> "Observations":
        """Give the same tokens in another form."""
        return Observations(values, None if self.is_table else self.offsets)

    def only(self, kept: Array) -> "Observations":
        """Empty the sequences outside a mask."""
        (tokens, offsets), values = keep_runs(self.offsets, kept), self.values
        if isinstance(values, Symbols):
            used, codes = np.unique(np.append(values.codes[tokens], -1), return_inverse=True)
            symbols = [values.symbols[i] for i in used[1:]]
            return Observations(Symbols(symbols, (codes[:-1] - 1).astype(np.int32)), offsets)
        is_corpus = isinstance(values, Corpus)
        return Observations(
            take_tokens(values, tokens, offsets) if is_corpus else values[tokens], offsets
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
    if hasattr(sequence, "columns"):
        raise TypeError(
            f"X holds a {describe(sequence)} as a sequence. Pass its to_numpy(), or to match "
            "columns by name its rows as dicts"
        )
    if isinstance(sequence, np.ndarray):
        return (
            sequence.ndim in (1, 2)
            and sequence.dtype.kind in "biuf"
            and type(sequence) is np.ndarray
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


def _joined(sequences: list[Any], tuples_are_symbols: bool) -> Any:
    """Lay sequences end to end, if that is simple."""
    if any(map(issparse, sequences)):
        if len({s.shape[1] if issparse(s) else None for s in sequences}) > 1:
            raise ValueError("X: if one sequence is a sparse matrix, all must be, of one width")
        matrix = csr_array(vstack(sequences, format="csr", dtype=np.float64))
        matrix.check_format()
        matrix.sum_duplicates()
        return matrix
    if sequences and all(isinstance(s, np.ndarray) for s in sequences):
        widths = {s.size // len(s) for s in sequences}
        if len(widths) > 1 or widths == {0}:
            raise _Irregular
        rows = np.concatenate([s.reshape(len(s), -1) for s in sequences])
        if rows.dtype.kind != "f" and rows.shape[1] == 1:
            return Symbols.encode(rows.ravel())
        return rows.astype(np.float64, copy=False)
    lists = (s.tolist() if isinstance(s, np.ndarray) else s for s in sequences)
    tokens = list(chain.from_iterable(lists))
    kinds = set(map(type, tokens))
    nested = (Mapping, list, np.ndarray) if tuples_are_symbols else (Mapping, Set, list, tuple)
    if any(issubclass(kind, nested) or not issubclass(kind, Hashable) for kind in kinds):
        raise _Irregular
    fractions = [
        kind for kind in kinds if issubclass(kind, Real) and not issubclass(kind, Integral)
    ]
    if fractions and all(issubclass(kind, Real | None) for kind in kinds):
        has_integers = any(issubclass(kind, Integral) for kind in kinds)
        if not has_integers or any(type(t) in fractions and t == t for t in tokens):
            return np.array(tokens, np.float64)[:, None]
    try:
        return Symbols.encode(tokens)
    except TypeError:  # a tuple that holds a list
        raise _Irregular from None


def _with_blanks(sequence: Any) -> Any:
    """Write a missing token as an empty dict, and a missing value in a vector as NaN."""
    if isinstance(sequence, np.ndarray):
        return sequence if sequence.ndim == 2 else sequence[:, None]

    def filled(token: Any) -> Any:
        if isinstance(token, list | tuple) and any(value is None for value in token):
            return [np.nan if value is None else value for value in token]
        return {} if token is None or (isinstance(token, float) and token != token) else token

    return list(map(filled, sequence))
