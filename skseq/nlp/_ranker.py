"""Ranking documents for a query."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_option, check_sample_weight, describe
from skseq.flat import MaxEnt
from skseq.metrics import mean_average_precision, read_judgements
from skseq.nlp._cliques import (
    BACKGROUNDS,
    REACHES,
    Form,
    Judged,
    Matches,
    Setting,
    climb,
    usual_setting,
)
from skseq.nlp._index import Index

# Training looks at so many of each query's best documents, and at the relevant ones.
DEPTH = 1_000

MAX_QUERY_TERMS = 10_000


class MRFRanker(BaseEstimator):
    """The Markov random field model of term dependence (Metzler and Croft 2005).

    A document's score is a weighted sum of its smoothed log probabilities of the query's terms, of
    its phrases, and of its terms near each other in any order.

    `X` holds queries as strings. `y` holds each query's relevant ids, or a mapping from id to grade
    in which grades above 0 are relevant.

    Parameters
    ----------
    documents : list of str, mapping from id to str, or Index
        Each `fit` indexes texts anew, so give an `Index` to a search.
    dependence : {"none", "sequential", "full"}, default="sequential"
        Which terms form cliques: none, neighbours, or any two to four that are within a run of six.
    window : int, default=4
        Terms are near each other if within this many places for each of them.
    stop_words, stemmer
        As in `Index`. If `documents` is one, it has its own.

    Attributes
    ----------
    index_ : Index
    weights_ : ndarray of shape (3,)
        Of terms, phrases and windows. They sum to 1.
    smoothing_ : ndarray of shape (3,)
        Their Dirichlet priors' strengths, in terms.
    background_ : {"documents", "tokens"}
        What is counted for a clique's rate in the whole collection, which the priors lean toward.

    Examples
    --------
    >>> texts = {"paint": "a house painted white", "news": "the white house said", "pet": "a cat"}
    >>> MRFRanker(texts).fit(["white house"], [["news"]]).predict(["White House staff"])[0]
    ['news', 'paint', 'pet']
    """

    def __init__(
        self,
        documents: Any,
        dependence: str = "sequential",
        *,
        window: int = 4,
        stop_words: Any = None,
        stemmer: Any = None,
    ) -> None:
        self.documents = documents
        self.dependence = dependence
        self.window = window
        self.stop_words = stop_words
        self.stemmer = stemmer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    @atomic
    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Index the documents, and choose weights and smoothing for mean average precision.

        Parameters
        ----------
        X : iterable of str, optional
        y : iterable with an item for each query, optional
            Without it the ranker takes usual values, and has no probabilities.
        sample_weight : array-like of shape (n_queries,), optional

        Returns
        -------
        self
        """
        check_option("dependence", self.dependence, REACHES)
        check_number("window", self.window, 1, integer=True, at_most=1_000)
        if not isinstance(index := self.documents, Index):
            index = Index(self.documents, self.stop_words, self.stemmer)
        elif self.stop_words is not None or self.stemmer is not None:
            raise ValueError("documents is an Index, so give stop_words and stemmer to that")
        form, line = Form(self.dependence, int(self.window), BACKGROUNDS[0]), None
        setting = usual_setting(index, self.dependence)
        if y is not None:
            queries, relevant = _read_queries(X, index), _relevant(y, index)
            if len(queries) != len(relevant):
                raise ValueError(f"X has {len(queries)} queries but y has {len(relevant)}")
            weights = check_sample_weight(sample_weight, len(queries), "query")
            judged = [
                own for own in zip(queries, relevant, weights, strict=True) if own[1] and own[2]
            ]
            if not judged:
                raise ValueError("y has no relevant document to learn from")
            trials = []
            for form in [form._replace(background=name) for name in BACKGROUNDS]:
                found = [_candidates(*own, index, form, setting) for own in judged]
                trials.append((*climb(found, setting, index.lengths.mean()), form))
            _, setting, form = max(trials, key=lambda trial: trial[0])
            line = _calibrate(judged, index, form, setting)
        self.index_, self._form, self._line = index, form, line
        (self.weights_, self.smoothing_), self.background_ = setting, form.background
        return self

    def decision_function(self, X: Any) -> Array:
        """Score every document.

        Parameters
        ----------
        X : iterable of str

        Returns
        -------
        ndarray of shape (n_queries, n_documents)
            In the order of ``index_.ids``. Scores compare only within a query.
        """
        return np.reshape(list(self._scores(X)), (-1, len(self.index_)))

    def predict(self, X: Any, k: int | None = None) -> Array:
        """Rank the documents. Those without any term of the query come last, in their own order.

        Parameters
        ----------
        X : iterable of str
        k : int, optional
            How many to give; by default all.

        Returns
        -------
        ndarray of shape (n_queries,), dtype object
            A list of ids for each query, best first.
        """
        check_number("k", 1 if k is None else k, 1, integer=True)
        rankings = (
            self.index_.ids[_best(scores, k and int(k))].tolist() for scores in self._scores(X)
        )
        return np.fromiter(rankings, object)

    def predict_proba(self, X: Any) -> Array:
        """Give the probability that each document is relevant. It rises with the score.

        Parameters
        ----------
        X : iterable of str

        Returns
        -------
        ndarray of shape (n_queries, n_documents)
            In the order of ``index_.ids``.
        """
        scores = self.decision_function(X)
        if self._line is None:
            raise ValueError("probabilities need judged queries: give fit both X and y")
        return expit(self._line[0] * _standard(scores, self._line[2]) + self._line[1])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the mean average precision.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        relevant, ranks, depths = _relevant(y, self.index_), [], []
        for q, scores in enumerate(self._scores(X)):
            # Only the ranks matter, so they stand for the ids, and no ranking need be kept.
            ranks.append(np.flatnonzero(np.isin(_best(scores, None), relevant[q : q + 1])))
            depths.append(range(ranks[-1].max(initial=-1) + 1))
        if len(ranks) != len(relevant):
            raise ValueError(f"X has {len(ranks)} queries but y has {len(relevant)}")
        return mean_average_precision(ranks, depths, sample_weight=sample_weight)

    def _scores(self, X: Any) -> Iterator[Array]:
        check_is_fitted(self)
        setting, index = Setting(self.weights_, self.smoothing_), self.index_
        for terms in _read_queries(X, index):
            yield Matches.of(terms, index, self._form).scores(setting, index.lengths)


def _read_queries(X: Any, index: Index) -> list[Array]:
    if isinstance(X, str | dict | set) or hasattr(X, "columns") or not np.iterable(X):
        raise TypeError(f"X must be a list of queries, each a string, got {describe(X)}")
    for q, text in enumerate(texts := list(X)):
        if not isinstance(text, str):
            raise TypeError(f"X, query {q}: expected a string, got {describe(text)}")
    for q, terms in enumerate(queries := index.terms(texts)):
        if len(terms) > MAX_QUERY_TERMS:
            raise ValueError(f"X, query {q}: the limit is {MAX_QUERY_TERMS:,} terms")
    return queries


def _relevant(y: Any, index: Index) -> list[list[int]]:
    """Give the positions of each query's relevant documents."""
    numbers = {key: d for d, key in enumerate(index.ids)}
    for q, own in enumerate(queries := read_judgements(y, "y")):
        for key in own.keys() - numbers.keys():
            raise ValueError(
                f"y, query {q}: there is no document {key!r}; the first id is {index.ids[0]!r}"
            )
    return [[numbers[key] for key in own] for own in queries]


def _best(scores: Array, k: int | None) -> Array:
    """Give the first k of a stable ranking."""
    floor = np.partition(scores, -k)[-k] if k and k < len(scores) else -np.inf
    chosen = np.flatnonzero(scores >= floor)
    return chosen[np.argsort(-scores[chosen], kind="stable")[:k]]


def _candidates(
    terms: Array,
    relevant: list[int],
    weight: float,
    index: Index,
    form: Form,
    setting: Setting,
) -> Judged:
    matches = Matches.of(terms, index, form)
    chosen = np.union1d(_best(matches.scores(setting, index.lengths), DEPTH), relevant)
    chosen = chosen[matches.mask(len(index))[chosen]]
    own = matches.among(chosen, len(index))
    return Judged(own, index.lengths[chosen], np.isin(chosen, relevant), weight / len(relevant))


def _standard(scores: Array, usual: float) -> Array:
    """Measure scores from their query's mean in standard deviations, and shorten the tail.

    A query that few documents match has a tiny deviation, so the `usual` one is a floor.
    """
    spread = np.maximum(scores.std(axis=-1, keepdims=True), usual)
    return np.arcsinh((scores - scores.mean(axis=-1, keepdims=True)) / spread)


def _calibrate(
    judged: list[tuple[Array, list[int], float]],
    index: Index,
    form: Form,
    setting: Setting,
) -> tuple[float, float, float]:
    """Fit the log odds of relevance as a rising line in the standard score; give its floor too."""

    def scores_of(terms: Array) -> Array:
        return Matches.of(terms, index, form).scores(setting, index.lengths)

    rows, usual = [], max(float(np.median([scores_of(own[0]).std() for own in judged])), 1e-6)
    for terms, relevant, weight in judged:
        scores = _standard(scores_of(terms), usual)
        # Scores that are all but equal share a row.
        others, counts = np.unique(np.delete(scores, relevant).round(2), return_counts=True)
        rows += [np.c_[others, 0 * others, weight * counts]]
        rows += [np.c_[scores[relevant], np.full((len(relevant), 2), [1, weight])]]
    x, y, weights = np.vstack(rows).T
    if y.min() == 0:
        model = MaxEnt(tol=1e-6).fit(x[:, None], y, weights)
        if model.coef_.item() > 0:
            return model.coef_.item(), model.intercept_.item(), usual
    return 1e-6, float(logit((weights @ y + 0.5) / (weights.sum() + 1))), usual
