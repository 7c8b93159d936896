"""A positional index of a collection of texts."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq._validation import check_number, check_option, describe
from skseq.corpus import Names, Vocabulary

MAX_TOKENS = 2**31 - 1

_OPTIONS = ("lowercase", "strip_accents", "preprocessor", "tokenizer", "token_pattern")

# Snowball's stemmers, among others, keep the word in hand as their own state.
_STEMMING = threading.Lock()


class Index:
    """Where each term occurs in each document. It is immutable, so `clone` shares it.

    Parameters
    ----------
    documents : list of str, or mapping from id to str
        In a list, a document's id is its position. A pandas Series is a mapping.
    stop_words : "english" or list of str, optional
        Words to drop. Those on either side then count as neighbours.
    stemmer : callable, optional
        From a word to its stem. Only one thread at a time calls it.
    **analysis
        Any of `lowercase`, `strip_accents`, `preprocessor`, `tokenizer` and `token_pattern`, as in
        scikit-learn's `CountVectorizer`. By default a word of one letter counts too.

    Attributes
    ----------
    ids : ndarray of shape (n_documents,)
    lengths : ndarray of shape (n_documents,)
        In terms.
    n_postings : int
        The documents' numbers of distinct terms, summed.

    Examples
    --------
    >>> index = Index(["the white house", "a house painted white"], stop_words="english")
    >>> index.count("white house").tolist(), index.count("white house", window=3).tolist()
    ([1, 0], [1, 1])
    """

    def __init__(
        self,
        documents: Any,
        stop_words: Any = None,
        stemmer: Callable[[str], str] | None = None,
        **analysis: Any,
    ) -> None:
        if not (stemmer is None or callable(stemmer)):
            raise TypeError(f"stemmer must be a function of one word, got {describe(stemmer)}")
        for name in analysis:
            check_option("an option of the analysis", name, _OPTIONS)
        listed = stop_words if isinstance(stop_words, str | None) else list(stop_words)
        self._analysis = {"token_pattern": r"\w+", "stop_words": listed, **analysis}
        self._stemmer, split = stemmer, CountVectorizer(**self._analysis).build_analyzer()
        ids, texts = _documents(documents)
        words: dict[str, int] = defaultdict(count().__next__)
        coded = [np.fromiter(map(words.__getitem__, split(text)), np.int32) for text in texts]
        self.ids, self.lengths = np.fromiter(ids, object), as_input(list(map(len, coded)), np.int64)
        self.ids.setflags(write=False)
        if not 0 < self.lengths.sum() <= MAX_TOKENS:
            raise ValueError(
                f"documents must have from 1 to {MAX_TOKENS:,} words, got {self.lengths.sum():,}"
            )
        self._terms, self._offsets = Vocabulary(), offsets_of(self.lengths)
        self._tokens = self._terms.add(self._stems(words))[np.concatenate(coded)]
        self._firsts = offsets_of(np.bincount(self._tokens))
        self._places = _invert(self._tokens, self._firsts)
        self.n_postings = _count_postings(self._tokens, self._offsets, len(self._terms))

    def __sklearn_clone__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} documents, {len(self._terms):,} terms>"

    def count(self, text: str, window: int | None = None) -> Array:
        """Count a word or a phrase in each document.

        Parameters
        ----------
        text : str
        window : int, optional
            Count instead the runs of this many terms that begin with one of the text's, and hold
            them all in any order. A run ends with its document.

        Returns
        -------
        ndarray of shape (n_documents,)
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, got {describe(text)}")
        check_number("window", 1 if window is None else window, 1, integer=True)
        counts = np.zeros(len(self), np.int64)
        documents, found = self.matches(self.terms([text])[0], int(window or 0))
        counts[documents] = found
        return counts

    def terms(self, texts: Iterable[str]) -> list[Array]:
        """Analyse texts into the numbers of their terms, with -1 for those in no document."""
        split = CountVectorizer(**self._analysis).build_analyzer()
        return [self._terms.find(self._stems(split(text))) for text in texts]

    def matches(self, terms: Sequence[int] | Array, window: int) -> tuple[Array, Array]:
        """Give the documents in which some terms occur together, and how often; 0 is a phrase."""
        terms = as_input(terms, np.int32)
        if not len(terms) or not 0 <= terms.min() <= terms.max() < len(self._terms):
            return np.empty(0, np.int32), np.empty(0, np.int32)
        rarest = np.argmin(self._firsts[terms + 1] - self._firsts[terms])
        places = self._places[self._firsts[terms[rarest]] : self._firsts[terms[rarest] + 1]]
        arrays = (as_input(own, own.dtype) for own in (self._tokens, self._offsets, places))
        return _matches(*arrays, terms, rarest, min(window, MAX_TOKENS))

    def _stems(self, words: Iterable[str]) -> Names:
        with _STEMMING:
            stems = list(map(self._stemmer, words) if self._stemmer else words)
        for stem in stems:
            if not isinstance(stem, str):
                raise TypeError(f"the analysis must give strings, but gave {describe(stem)}")
        return Names.from_strings(stems)


def _documents(documents: Any) -> tuple[Sequence[Any], Sequence[str]]:
    if (
        isinstance(documents, str | set)
        or hasattr(documents, "columns")
        or not isinstance(documents, Iterable)
    ):
        raise TypeError(
            f"documents must be a list of texts, or map ids to texts, got {describe(documents)}"
        )
    is_named = isinstance(documents, Mapping) or hasattr(documents, "items")
    pairs = list(documents.items() if is_named else enumerate(documents))  # type: ignore[attr-defined]
    for key, text in pairs:
        if not isinstance(text, str):
            raise TypeError(f"document {key!r}: expected a string, got {describe(text)}")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("two documents have the same id")
    return [key for key, _ in pairs], [text for _, text in pairs]


@kernel
def _invert(tokens: Array, firsts: Array) -> Array:
    """List the tokens' positions by term, in a counting sort."""
    places, filled = np.empty(len(tokens), np.int32), firsts.copy()
    for at, term in enumerate(tokens):
        places[filled[term]] = at
        filled[term] += 1
    return places


@kernel
def _count_postings(tokens: Array, offsets: Array, n_terms: int) -> int:
    latest, n = np.full(n_terms, -1), 0
    for d in range(len(offsets) - 1):
        for term in tokens[offsets[d] : offsets[d + 1]]:
            n += latest[term] != d
            latest[term] = d
    return n


@kernel
def _matches(
    tokens: Array, offsets: Array, places: Array, terms: Array, rarest: int, window: int
) -> tuple[Array, Array]:
    """Look around each place of the rarest term. A window belongs to the first such place in it."""
    documents, counts = np.empty(len(places), np.int32), np.zeros(len(places), np.int32)
    n_found, d, previous = 0, 0, -1
    for place in places:
        if place >= offsets[d + 1]:
            d += np.searchsorted(offsets[d + 1 :], place, side="right")
        low, high, n = offsets[d], offsets[d + 1], 0
        if window:
            for start in range(max(place - window + 1, previous + 1, low), place + 1):
                is_match = False
                for term in terms:
                    is_match |= term == tokens[start]
                for term in terms:
                    if is_match:
                        n_needed = 0
                        for other in terms:
                            n_needed += other == term
                        for at in range(start, min(start + window, high)):
                            n_needed -= tokens[at] == term
                        is_match = n_needed <= 0
                n += is_match
        elif low <= place - rarest <= high - len(terms):
            n = 1
            for k, term in enumerate(terms):
                n &= tokens[place - rarest + k] == term
        if n:
            n_found += not n_found or documents[n_found - 1] != d
            documents[n_found - 1] = d
            counts[n_found - 1] += n
        previous = place
    return documents[:n_found], counts[:n_found]
