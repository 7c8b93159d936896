"""Cross-validation of taggers, where scikit-learn's own does not serve."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv, cross_validate

from skseq._jit import Array
from skseq._validation import iter_sequences
from skseq.corpus import Corpus, Labels

__all__ = ["cross_val_predict_proba"]


def cross_val_predict_proba(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    *,
    groups: Any = None,
    n_jobs: int | None = None,
    params: dict[str, Any] | None = None,
    return_classes: bool = False,
) -> Any:
    """Give each sequence's label probabilities from a model that was not trained on it.

    Parameters
    ----------
    estimator : tagger, or Pipeline that ends in one
    X : iterable of sequences, or Corpus
    y : iterable of label lists, shaped like `X`
    cv : int, splitter or iterable of splits, optional
        As in scikit-learn; five folds by default. Each sequence must be tested exactly once.
    groups : array-like of shape (n_sequences,), optional
        For a splitter such as `sklearn.model_selection.GroupKFold`.
    n_jobs : int, optional
        How many folds to fit at once.
    params : dict, optional
        Passed to `fit`, such as ``{"sample_weight": weights}``.
    return_classes : bool, default=False
        Whether to give the columns' labels too.

    Returns
    -------
    proba : ndarray of shape (n_sequences,), dtype object
        An array of shape (n_tokens, n_classes) for each sequence. A label that a fold's model
        never saw has probability 0.
    classes : ndarray of shape (n_classes,)
        The sorted labels of `y`, with any that mending a broken span adds; only if
        `return_classes`.
    """
    X = X if isinstance(X, Corpus) else list(iter_sequences(X))
    labels = Labels.encode(y)
    y = labels.to_lists()
    splits = list(check_cv(cv).split(X, y, groups))
    tests = [np.arange(len(X))[test] for _, test in splits]
    if sorted(i for test in tests for i in test) != list(range(len(X))):
        raise ValueError("cv must put each sequence in exactly one test set")
    options = {"cv": splits, "n_jobs": n_jobs, "params": params, "error_score": "raise"}
    models = cross_validate(estimator, X, y, scoring=_no_score, return_estimator=True, **options)

    classes = np.unique(
        np.concatenate([labels.classes, *(m.classes_ for m in models["estimator"])])
    )
    proba: Array = np.empty(len(X), dtype=object)
    for model, test in zip(models["estimator"], tests, strict=True):
        columns = np.searchsorted(classes, model.classes_)
        tables = model.predict_proba(X[test] if isinstance(X, Corpus) else [X[i] for i in test])
        for i, table in zip(test, tables, strict=True):
            proba[i] = np.zeros((len(table), len(classes)))
            proba[i][:, columns] = table
    return (proba, classes) if return_classes else proba


def _no_score(estimator: Any, X: Any, y: Any) -> float:
    return 0.0
