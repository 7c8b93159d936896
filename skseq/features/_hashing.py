"""A bounded number of features, by hashing their names."""

import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import offsets_of
from skseq._state import State, StateReader
from skseq._validation import check_number, describe, iter_sequences
from skseq.corpus import (
    FALSE,
    MEMBER,
    NUMBER,
    Corpus,
    Names,
    assemble,
    concatenate,
    mark,
)
from skseq.features._base import SequenceTransformer
from skseq.learn import over_bags

_BATCH_TOKENS = 100_000


class HashedFeatures(SequenceTransformer):
    """Replace each feature's name by one of so many numbers, which bounds a model's size.

    The input is read a batch at a time, so its own names are never all in memory. Features that
    get the same number share their weights. Vectors pass unchanged.

    Parameters
    ----------
    transformer : transformer, optional
        What makes the features, such as `TokenFeatures()`. By default `X` holds them already.
    n_features : int, default=2**20

    Examples
    --------
    >>> HashedFeatures(n_features=100).transform([[{"word": "fox", "size": 3, "cap": False}]])[0]
    [{'#': ['80'], '#:34': 3.0}]
    """

    def __init__(self, transformer: Any = None, n_features: int = 2**20) -> None:
        self.transformer = transformer
        self.n_features = n_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_estimator = isinstance(self.transformer, BaseEstimator)
        tags.requires_fit = is_estimator and get_tags(self.transformer).requires_fit
        return tags

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer, if it learns anything.

        Parameters
        ----------
        X : iterable of sequences
        y : iterable of label lists, optional

        Returns
        -------
        self
        """
        self.__dict__.pop("transformer_", None)
        if get_tags(self).requires_fit:
            self.transformer_ = clone(self.transformer).fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Corpus:
        """Do both. If the transformer learns anything, it sees all of `X` at once."""
        if not get_tags(self).requires_fit:
            return self.fit(X, y).transform(X)
        self._check_parameters()
        made = (transformer := clone(self.transformer)).fit_transform(X, y)
        self.transformer_ = transformer
        return self._named(self._hashed(Corpus.from_dicts(made)))

    @over_bags
    def transform(self, X: Any) -> Corpus:
        """Make and hash the features.

        Parameters
        ----------
        X : iterable of sequences, or Corpus

        Returns
        -------
        Corpus
        """
        check_is_fitted(self)
        self._check_parameters()
        maker, parts, first = getattr(self, "transformer_", self.transformer), [], 0
        for batch in [X] if isinstance(X, Corpus) else _batches(X):
            try:
                corpus = Corpus.from_dicts(batch if maker is None else maker.transform(batch))
                parts.append(self._hashed(corpus))
            except (TypeError, ValueError) as error:
                if not first:
                    raise
                raise ValueError(f"counting from sequence {first}: {error}") from error
            first += len(corpus)
        return self._named(concatenate(parts))

    def __skseq_getstate__(self) -> State | None:
        return {"transformer": self.transformer_} if hasattr(self, "transformer_") else None

    def __skseq_setstate__(self, state: State) -> None:
        saved = StateReader(state)
        transformer = saved.unchecked("transformer")
        saved.require("transformer", hasattr(transformer, "transform"), "a transformer")
        self.transformer_ = transformer

    def _check_parameters(self) -> None:
        check_number("n_features", self.n_features, 1, integer=True, at_most=2**28)
        if not (self.transformer is None or hasattr(self.transformer, "transform")):
            raise TypeError(f"transformer has no transform method: {describe(self.transformer)}")

    def _hashed(self, corpus: Corpus) -> Corpus:
        """Give a corpus without names, whose ids are twice the hashes, plus 1 for a number."""
        corpus.refuse_nan()
        names, marks = corpus.names.plain()
        codes = np.fromiter(map(zlib.crc32, names), np.uint64, len(names))
        # A CRC alone would let names that differ in the same way collide together.
        numbers = (codes * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) % np.uint64(
            self.n_features
        )
        kept = (marks != FALSE)[corpus.ids]
        values = corpus.values[kept] if len(corpus.values) else corpus.values
        entries = (
            (2 * numbers.astype(np.int32) + (marks == NUMBER))[corpus.ids[kept]],
            values,
            offsets_of(kept)[corpus.token_offsets],
        )
        return assemble(Names.pack([]), *entries, corpus.offsets, corpus.vectors)

    def _named(self, corpus: Corpus) -> Corpus:
        """Make a number a key of its own, and all else a bag, as a generative model needs."""
        if len(corpus.ids) < 2 * self.n_features:
            used, ids = np.unique(corpus.ids, return_inverse=True)
        else:
            used, ids = np.arange(2 * self.n_features), corpus.ids
        names = Names.pack(
            mark(f"#:{k // 2}", NUMBER) if k % 2 else mark("#", MEMBER, str(k // 2))
            for k in used.tolist()
        )
        return assemble(
            names, ids, corpus.values, corpus.token_offsets, corpus.offsets, corpus.vectors
        )


def _batches(X: Any) -> Iterator[Any]:
    """Yield generators of sequences, each of which must be used up before the next."""
    sequences, is_finished = iter_sequences(X), False

    def batch() -> Iterator[Any]:
        nonlocal is_finished
        n_tokens = 0
        for sequence in sequences:
            yield sequence
            if (n_tokens := n_tokens + len(sequence)) >= _BATCH_TOKENS:
                return
        is_finished = True

    while not is_finished:
        yield batch()
