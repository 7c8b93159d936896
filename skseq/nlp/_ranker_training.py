"""Learning a ranker's parameters, and its probabilities, from judged queries."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from skseq._jit import Array
from skseq.flat import MaxEnt
from skseq.nlp._cliques import (
    KINDS,
    PHRASE,
    TERM,
    WINDOW,
    CliqueOptions,
    QueryMatches,
    RankingParameters,
    top_k,
)
from skseq.nlp._index import Index

# Training reranks this many of each query's best documents, and the relevant ones.
DEPTH = 1_000

_WEIGHT_GRID = np.array([0, 0.01, 0.02, 0.04, 0.06, 0.09, 0.12, 0.16, 0.2, 0.3, 0.45, 0.7, 1])
_SMOOTHING_GRID = 2.0 ** np.arange(-3, 7)  # in mean lengths of a document
_MAX_ROUNDS = 3


class JudgedQuery(NamedTuple):
    """A query's terms, the indices of its relevant documents, and its sample weight."""

    terms: Array
    relevant: list[int]
    weight: float


class _AveragePrecision:
    """The queries' weighted sum of average precision, over the candidates that `start` picks."""

    def __init__(
        self,
        queries: list[JudgedQuery],
        index: Index,
        options: CliqueOptions,
        start: RankingParameters,
    ) -> None:
        self._candidates: list[QueryMatches] = []
        relevance = []
        for query in queries:
            matches = QueryMatches.look_up(query.terms, index, options)
            documents = np.union1d(top_k(matches.scores(start), DEPTH), query.relevant)
            documents = documents[matches.has_term()[documents]]
            self._candidates.append(matches.take(documents))
            relevance.append(np.isin(documents, query.relevant))
        self._weights = np.array([query.weight / len(query.relevant) for query in queries])

        # The candidates fill a matrix with a row for each query, padded at the end.
        n_candidates = np.array(list(map(len, relevance)))
        self._is_candidate = np.arange(n_candidates.max()) < n_candidates[:, None]
        self._is_relevant = np.zeros(self._is_candidate.shape, bool)
        self._is_relevant[self._is_candidate] = np.concatenate(relevance)
        self._features: dict[tuple[int, float], Array] = {}

    def __call__(self, parameters: RankingParameters) -> float:
        scores = np.full(self._is_candidate.shape, -np.inf)
        scores[self._is_candidate] = sum(
            parameters.weights[kind] * self._feature(kind, parameters.smoothing[kind])
            for kind in KINDS
        )
        rankings = np.argsort(-scores, axis=1, kind="stable")
        hits = np.take_along_axis(self._is_relevant, rankings, axis=1)
        precisions = hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
        return float(self._weights @ precisions.sum(axis=1))

    def _feature(self, kind: int, mu: float) -> Array:
        if (kind, mu) not in self._features:
            by_query = [matches.feature(kind, mu) for matches in self._candidates]
            self._features[kind, mu] = np.concatenate(by_query)
        return self._features[kind, mu]


def coordinate_ascent(
    queries: list[JudgedQuery], index: Index, options: CliqueOptions
) -> tuple[float, RankingParameters]:
    """Maximise average precision by searching a grid for one parameter at a time.

    Give its weighted sum over the queries, and the parameters.
    """
    best = RankingParameters.default(index, options.dependence)
    objective = _AveragePrecision(queries, index, options, best)
    smoothing_grid = _SMOOTHING_GRID * index.lengths.mean()
    coordinates = [("smoothing", [TERM], smoothing_grid)]
    if options.dependence != "none":
        coordinates += [
            ("weights", [PHRASE], _WEIGHT_GRID),
            ("weights", [WINDOW], _WEIGHT_GRID),
            ("smoothing", [PHRASE, WINDOW], smoothing_grid),
        ]

    best_precision = objective(best)
    for _ in range(_MAX_ROUNDS):
        before = best_precision
        for field, kinds, grid in coordinates:
            for value in grid:
                trial = RankingParameters(best.weights.copy(), best.smoothing.copy())
                getattr(trial, field)[kinds] = value
                precision = objective(trial)
                if precision > best_precision + 1e-12:
                    best, best_precision = trial, precision
        if best_precision == before:
            break
    return best_precision, best._replace(weights=best.weights / best.weights.sum())


class ScoreCalibration(NamedTuple):
    """Platt scaling: the log-odds of relevance are a rising line in the standardised score.

    A query that few documents match has a tiny standard deviation, so `min_std` is a floor on it.
    """

    slope: float
    intercept: float
    min_std: float

    @classmethod
    def fit(
        cls,
        queries: list[JudgedQuery],
        index: Index,
        options: CliqueOptions,
        parameters: RankingParameters,
    ) -> "ScoreCalibration":
        """Fit a logistic regression to all pairs of a query and a document."""

        def scores_of(query: JudgedQuery) -> Array:
            return QueryMatches.look_up(query.terms, index, options).scores(parameters)

        stds = np.array([scores_of(query).std() for query in queries])
        min_std = max(_weighted_median(stds, np.array([query.weight for query in queries])), 1e-6)
        rows = []  # of (standardised score, relevance, weight)
        for query in queries:
            scores = _standardise(scores_of(query), min_std)
            # Irrelevant documents whose scores are all but equal share a row.
            irrelevant = np.delete(scores, query.relevant).round(2)
            values, counts = np.unique(irrelevant, return_counts=True)
            rows.append(np.column_stack([values, np.zeros(len(values)), query.weight * counts]))
            ones = np.ones(len(query.relevant))
            rows.append(np.column_stack([scores[query.relevant], ones, query.weight * ones]))
        x, y, weights = np.vstack(rows).T

        if y.min() == 0:
            model = MaxEnt(tol=1e-6).fit(x[:, None], y, weights)
            if model.coef_.item() > 0:
                return cls(model.coef_.item(), model.intercept_.item(), min_std)
        # The scores tell nothing, so give about the base rate, in the order of the ranking.
        base_rate = (weights @ y + 0.5) / (weights.sum() + 1)
        return cls(1e-6, float(logit(base_rate)), min_std)

    def probabilities(self, scores: Array) -> Array:
        """Give probabilities for scores of shape (n_queries, n_documents)."""
        return expit(self.slope * _standardise(scores, self.min_std) + self.intercept)


def _weighted_median(values: Array, weights: Array) -> float:
    """Give the median that the values would have if each were repeated by its weight."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order] / weights.max())
    half = totals[-1] / 2
    middle = [np.searchsorted(totals, half - 1e-9), np.searchsorted(totals, half + 1e-9)]
    return float(values[order[middle]].mean())


def _standardise(scores: Array, min_std: float) -> Array:
    """Give each query's z-scores, with their tails shortened by arcsinh."""
    std = np.maximum(scores.std(axis=-1, keepdims=True), min_std)
    return np.arcsinh((scores - scores.mean(axis=-1, keepdims=True)) / std)
