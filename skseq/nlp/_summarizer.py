"""Extractive summaries."""

import math
from itertools import compress, pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import f1_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import (
    check_number,
    check_same_lengths,
    check_sample_weight,
    describe,
    flatten_sequences,
    locate,
)
from skseq.corpus import split
from skseq.graph import BayesianNetworkClassifier
from skseq.nlp._structure import Documents


class Summarizer(BaseEstimator):
    """Choose sentences by a Bayesian network over their structure (Maskey and Hirschberg 2003).

    It looks at a sentence's position, its length and its neighbours', changes of speaker, and its
    likeness to the whole document. It learns no words, so it carries over to other topics.

    `X` holds documents, each a list of sentences. A sentence is a string, or a dict with its
    ``"text"`` and any of ``"speaker"``, ``"turn"`` and ``"duration"``. `y` holds a list for each
    document, with 1 for a sentence to keep and 0 for the others.

    Parameters
    ----------
    max_sentences, max_words : int, or float in (0, 1], optional
        A budget for each summary: a number, or a share of the document, rounded up. The likeliest
        sentences that fit fill it; if none fits, the summary is empty. Words are parted by spaces.
        Without a budget, a summary has the best sentence and all others that are more likely in
        than out.
    n_bins : int, default=8
    alpha : float, default=0.5
        As in `BayesianNetworkClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    feature_names_ : list of str
        Those that the training documents gave.
    classifier_ : BayesianNetworkClassifier
        Its columns are numbered in that order.

    Examples
    --------
    >>> news = ["Rain closed the port today.", "Ships wait.", "More soon."]
    >>> model = Summarizer(max_sentences=1).fit([news] * 3, [[1, 0, 0]] * 3)
    >>> model.summarize([["The bank cut its rate.", "Shares rose.", "Read on."]]).tolist()
    ['The bank cut its rate.']
    """

    def __init__(
        self,
        max_sentences: float | None = None,
        max_words: float | None = None,
        *,
        n_bins: int = 8,
        alpha: float = 0.5,
    ) -> None:
        self.max_sentences = max_sentences
        self.max_words = max_words
        self.n_bins = n_bins
        self.alpha = alpha

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.string = tags.target_tags.required = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the network. If this fails, the model stays as it was.

        Parameters
        ----------
        X : iterable of documents
        y : iterable of lists of 0 and 1, shaped like `X`

        Returns
        -------
        self
        """
        self._check_budget()
        documents = Documents.read(X)
        if len(set(marks := _read_marks(y, documents))) < 2:
            raise ValueError("y must mark some sentences with 1, and some with 0")
        known = {name: own for name, own in documents.features.items() if not np.isnan(own).all()}
        classifier = BayesianNetworkClassifier(n_bins=self.n_bins, alpha=self.alpha)
        self.classifier_ = classifier.fit(np.column_stack(list(known.values())), marks)
        self.feature_names_, self.classes_ = list(known), classifier.classes_
        return self

    def predict_proba(self, X: Any) -> Array:
        """Give the probability that each sentence belongs in the summary.

        Parameters
        ----------
        X : iterable of documents

        Returns
        -------
        ndarray of shape (n_documents,), dtype object
            An array of shape (n_sentences, 2) for each document: out, and in.
        """
        check_is_fitted(self)
        documents = Documents.read(X)
        return split(self._probabilities(documents), documents.offsets)

    def predict(self, X: Any) -> Array:
        """Mark the sentences to keep.

        Parameters
        ----------
        X : iterable of documents

        Returns
        -------
        ndarray of shape (n_documents,), dtype object
            A list of 0 and 1 for each document.
        """
        documents, marks = self._marks(X)
        return split(marks.tolist(), documents.offsets)

    def summarize(self, X: Any) -> Array:
        """Give the chosen sentences in their own order, parted by spaces.

        Parameters
        ----------
        X : iterable of documents

        Returns
        -------
        ndarray of shape (n_documents,), dtype object
            A string for each document.
        """
        (texts, offsets, _), marks = self._marks(X)
        pairs = pairwise(offsets.tolist())
        return np.fromiter((" ".join(compress(texts[a:b], marks[a:b])) for a, b in pairs), object)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the F1 of the sentences that are kept, over all documents together.

        Parameters
        ----------
        X, y
            As in `fit`.
        sample_weight : array-like of shape (n_documents,), optional

        Returns
        -------
        float
        """
        documents, marks = self._marks(X)
        lengths = np.diff(documents.offsets)
        weights = np.repeat(check_sample_weight(sample_weight, len(lengths), "document"), lengths)
        if not len(true := _read_marks(y, documents)):
            raise ValueError("X has no sentences to score")
        return float(f1_score(true, marks, sample_weight=weights, zero_division=0))

    def _probabilities(self, documents: Documents) -> Array:
        if not documents.texts:
            return np.empty((0, 2))
        rows = np.column_stack([documents.features[name] for name in self.feature_names_])
        return self.classifier_.predict_proba(rows)

    def _marks(self, X: Any) -> tuple[Documents, Array]:
        check_is_fitted(self)
        self._check_budget()
        documents = Documents.read(X)
        chances, marks = self._probabilities(documents)[:, 1], np.zeros(len(documents.texts), int)
        for low, high in pairwise(documents.offsets.tolist()):
            marks[low:high][self._choose(documents.texts[low:high], chances[low:high])] = 1
        return documents, marks

    def _choose(self, texts: list[str], chances: Array) -> list[int]:
        """Take the likeliest sentences that fit. Once one does not, only likely ones follow."""
        lengths, chosen = [len(text.split()) for text in texts], dict[str, int]()
        n_sentences, n_words = (
            _allowed(self.max_sentences, len(texts)),
            _allowed(self.max_words, sum(lengths)),
        )
        is_filling = self.max_sentences is not None or self.max_words is not None
        for t in np.argsort(-chances, kind="stable").tolist():
            if len(chosen) == n_sentences or (chosen and not is_filling and chances[t] <= 0.5):
                break
            if lengths[t] > n_words:
                is_filling = False
            elif lengths[t] and texts[t] not in chosen:
                chosen[texts[t]], n_words = t, n_words - lengths[t]
        return list(chosen.values())

    def _check_budget(self) -> None:
        for name in ("max_sentences", "max_words"):
            if isinstance(budget := getattr(self, name), Integral):
                check_number(name, budget, 1, integer=True)
            elif budget is not None:
                check_number(f"{name}, unless it is an integer,", budget, 1e-9, at_most=1)


def _allowed(budget: float | None, total: int) -> int:
    if isinstance(budget, Integral):
        return int(budget)
    return total if budget is None else math.ceil(round(budget * total, 6))


def _read_marks(y: Any, documents: Documents) -> Array:
    marks, offsets = flatten_sequences(y, "y", "zeros and ones")
    check_same_lengths(documents.offsets, offsets, "X", "y")
    for t, mark in enumerate(marks):
        if not np.isscalar(mark) or mark not in (0, 1):
            raise ValueError(f"y, {locate(offsets, t)}: expected 0 or 1, got {describe(mark)}")
    return np.array(marks, np.int64)
