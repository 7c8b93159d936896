"""Attachment scores of dependency trees."""

from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._validation import check_same_lengths
from skseq.corpus import Trees
from skseq.metrics._inputs import token_weights


def uas_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Give the unlabelled attachment score: the share of words with the right head.

    Parameters
    ----------
    y_true, y_pred : iterable of lists of (head, relation)
        Punctuation counts like any other word.
    sample_weight : array-like of shape (n_sentences,), optional

    Returns
    -------
    float
    """
    true, predicted, weights = _encode(y_true, y_pred, sample_weight)
    return float(np.average(true.heads == predicted.heads, weights=weights))


def las_score(
    y_true: Any, y_pred: Any, *, subtypes: bool = True, sample_weight: Any = None
) -> float:
    """Give the labelled attachment score: the share of words with the right head and relation.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `uas_score`.
    subtypes : bool, default=True
        Whether what follows a colon, as in ``nsubj:pass``, must match too.

    Returns
    -------
    float

    Examples
    --------
    >>> true, found = [[(2, "nsubj:pass"), (0, "root")]], [[(2, "nsubj"), (0, "root")]]
    >>> las_score(true, found), las_score(true, found, subtypes=False)
    (0.5, 1.0)
    """
    true, predicted, weights = _encode(y_true, y_pred, sample_weight)
    if subtypes:
        is_named = predicted.relations.codes_in(true.relations.classes) == true.relations.codes
    else:
        is_named = _main_types(true) == _main_types(predicted)
    return float(np.average((true.heads == predicted.heads) & is_named, weights=weights))


def _main_types(trees: Trees) -> Array:
    classes, codes, _ = trees.relations
    return np.array([str(name).partition(":")[0] for name in classes], object)[codes]


def _encode(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Trees, Trees, Array]:
    true, predicted = Trees.encode(y_true, "y_true"), Trees.encode(y_pred, "y_pred")
    check_same_lengths(true.offsets, predicted.offsets, "y_true", "y_pred")
    return true, predicted, token_weights(true.relations, sample_weight)
