"""Scores of ranked lists of documents."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._validation import LARGEST, check_number, check_sample_weight, describe, iter_sequences


def mean_average_precision(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Give the mean over queries of the precision at each relevant document, on average.

    Parameters
    ----------
    y_true : iterable with an item for each query
        The relevant ids, or a mapping from id to grade. Higher grades are better, and those above 0
        are relevant. A query with no relevant document is left out.
    y_pred : iterable of lists of ids
        Each query's ranking, best first. A relevant document that is not in it has precision 0.
    sample_weight : array-like of shape (n_queries,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> mean_average_precision([["a", "b"]], [["a", "x", "y", "b"]])
    0.75
    """

    def of_query(found: Array, grades: Array) -> float:
        ranks = np.flatnonzero(found) + 1
        return (np.arange(1, len(ranks) + 1) / ranks).sum() / len(grades)

    return _mean(of_query, y_true, y_pred, sample_weight)


def precision_at_k(y_true: Any, y_pred: Any, k: int = 10, *, sample_weight: Any = None) -> float:
    """Give the mean share of the first `k` places that hold a relevant document.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `mean_average_precision`.
    k : int, default=10

    Returns
    -------
    float
    """
    check_number("k", k, 1, integer=True)
    return _mean(lambda found, _: np.count_nonzero(found[:k]) / k, y_true, y_pred, sample_weight)


def ndcg_at_k(y_true: Any, y_pred: Any, k: int | None = 10, *, sample_weight: Any = None) -> float:
    """Give the mean of sum(grade / log2(rank + 1)), each over its value for the best ranking.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `mean_average_precision`.
    k : int or None, default=10
        How many places count; None is all.

    Returns
    -------
    float
    """
    check_number("k", 1 if k is None else k, 1, integer=True)

    def gain(grades: Array) -> float:
        return (grades[:k] / np.log2(np.arange(len(grades[:k])) + 2)).sum()

    return _mean(
        lambda found, own: gain(found) / gain(-np.sort(-own)), y_true, y_pred, sample_weight
    )


def read_judgements(y: Any, name: str) -> list[dict[Any, float]]:
    """Give each query's relevant ids, with their grades."""
    queries = []
    for q, own in enumerate(
        iter_sequences(y, name, "ids", lambda v: isinstance(v, Set) or hasattr(v, "items"))
    ):
        place = f"{name}, query {q}"
        if hasattr(own, "items") and not isinstance(own, Mapping):
            raise TypeError(
                f"{place}: a Series may hold ids or grades; give its tolist() or to_dict()"
            )
        grades = own if isinstance(own, Mapping) else dict.fromkeys(_ids(own, place), 1)
        for key, grade in grades.items():
            grade = int(grade) if isinstance(grade, bool | np.bool_) else grade
            check_number(f"{place}: the grade of {key!r}", grade, -LARGEST)
        queries.append({key: float(grade) for key, grade in grades.items() if grade > 0})
    return queries


def _ids(given: Any, place: str) -> Any:
    """Refuse what looks like a row of scores or of marks, with a place for every document."""
    try:
        is_distinct = len(set(given)) == len(given)
    except TypeError:
        is_distinct = False
    kinds = set(map(type, given))
    if not is_distinct or any(
        issubclass(kind, bool | np.bool_ | float | np.floating) for kind in kinds
    ):
        raise ValueError(f"{place}: expected documents' ids, each once, got {describe(given)}")
    return given


def _mean(
    of_query: Callable[[Array, Array], float], y_true: Any, y_pred: Any, sample_weight: Any
) -> float:
    """Average a function of the grades down a ranking, and of all the relevant grades."""
    queries, rankings = (
        read_judgements(y_true, "y_true"),
        list(iter_sequences(y_pred, "y_pred", "ids", lambda own: isinstance(own, range))),
    )
    if len(queries) != len(rankings):
        raise ValueError(f"y_true has {len(queries)} queries but y_pred has {len(rankings)}")
    weights = check_sample_weight(sample_weight, len(queries), "query") * list(map(bool, queries))
    if not weights.any():
        raise ValueError("y_true has no relevant document to score")
    values = np.zeros(len(queries))
    for q, (grades, ranking) in enumerate(zip(queries, rankings, strict=True)):
        _ids(ranking, f"y_pred, query {q}")
        if (
            grades
            and ranking
            and {isinstance(key, str) for key in grades} == {not isinstance(ranking[0], str)}
            and grades.keys().isdisjoint(ranking)
        ):
            raise TypeError(f"query {q}: one of y_true and y_pred has strings for ids, and one not")
        if grades:
            found = np.array([grades.get(key, 0.0) for key in ranking])
            values[q] = of_query(found, np.array(list(grades.values())))
    return float(np.average(values, weights=weights))
