"""How a word is capitalised in the rest of the training text."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array, filled_bounds
from skseq._state import State, StateReader
from skseq.corpus import Corpus, Names, Vocabulary
from skseq.features._base import SequenceTransformer
from skseq.features._columns import read_columns, to_column
from skseq.features._spelling import spell
from skseq.features._templates import Column, apply_templates

_HABITS = ["unseen", "never", "seldom", "often", "always"]
_TEMPLATES = [(("capitalised", 0),), (("capitalised", 0), ("caps", 0))]


class CaseFeatures(SequenceTransformer):
    """Tell how often each word has a capital elsewhere in the training text.

    A token gets ``capitalised[0]``, which is never, seldom (under half of the time), often,
    always or unseen, and the same joined to its own ``caps``. That tells "Bush" from "The" at the
    start of a sentence or in a headline. The first word of a sequence is not counted.

    In `fit_transform` a token does not count itself, so that training tokens look like new ones.
    The result therefore differs from that of `fit` and then `transform`.

    Parameters
    ----------
    word_key : str, default="word"
        Where a token that is a dict has its word.

    Attributes
    ----------
    counts_ : ndarray of shape (n_words, 2)
        How often each lower-cased word was seen without a capital, and with one.

    Examples
    --------
    >>> case = CaseFeatures().fit([["We", "met", "Ana"], ["So", "we", "did"]])
    >>> [token["capitalised[0]"] for token in case.transform([["We", "saw", "ana"]])[0]]
    ['never', 'unseen', 'always']
    """

    _requires_fit = True

    def __init__(self, *, word_key: str = "word") -> None:
        self.word_key = word_key

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the capitals.

        Parameters
        ----------
        X : iterable of sequences
            A sequence is a list of words, or of dicts that hold a word.
        y
            Ignored.

        Returns
        -------
        self
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Corpus:
        """Count the capitals, and describe each token by the others.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        Corpus
        """
        lower, caps, offsets = self._read(X)
        vocabulary = Vocabulary()
        numbers = vocabulary.add(lower)[caps.codes]
        kinds = np.array(caps.strings, dtype=object)[caps.codes]
        own = np.column_stack([kinds == "lower", (kinds != "lower") & (kinds != "none")])
        own[filled_bounds(offsets)[:-1]] = False
        counts = np.zeros((len(vocabulary), 2), np.int64)
        np.add.at(counts, numbers, own)
        self._vocabulary, self.counts_ = vocabulary, counts
        return _features(counts[numbers] - own, caps, offsets)

    def transform(self, X: Any) -> Corpus:
        """Describe each token by the training text.

        Parameters
        ----------
        X
            As in `fit`.

        Returns
        -------
        Corpus
        """
        check_is_fitted(self)
        lower, caps, offsets = self._read(X)
        numbers = self._vocabulary.find(lower)[caps.codes]
        counts = np.zeros((len(numbers), 2), np.int64)
        counts[numbers >= 0] = self.counts_[numbers[numbers >= 0]]
        return _features(counts, caps, offsets)

    def __skseq_getstate__(self) -> State | None:
        if not hasattr(self, "counts_"):
            return None
        return {"words": self._vocabulary.to_state(), "counts": self.counts_}

    def __skseq_setstate__(self, state: State) -> None:
        saved = StateReader(state)
        self._vocabulary = Vocabulary.from_state(saved.section("words"), is_text=True)
        counts = saved.indices("counts", (len(self._vocabulary), 2), stop=2**62)
        self.counts_ = counts.astype(np.int64, copy=False)

    def _read(self, X: Any) -> tuple[Names, Column, Array]:
        words, _, offsets = read_columns(X, self.word_key, ())
        types, _ = to_column(words)
        lower, caps = spell(types.strings, ["lower", "caps"])
        return Names.from_strings(lower), Column(caps, types.codes), offsets


def _features(counts: Array, caps: Column, offsets: Array) -> Corpus:
    small, capital = counts.T
    habits = np.select(
        [small + capital == 0, capital == 0, capital < small, small > 0], range(4), 4
    )
    return apply_templates(
        _TEMPLATES, {"capitalised": Column(_HABITS, habits), "caps": caps}, offsets
    )
