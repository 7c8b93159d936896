"""Attachment scores of dependency trees."""

import numpy as np
from numpy.typing import ArrayLike

from skseq._jit import Array
from skseq._typing import LabelsLike
from skseq._validation import check_option, check_same_lengths
from skseq.corpus import Trees
from skseq.metrics._inputs import token_weights


def uas_score(
    y_true: LabelsLike, y_pred: LabelsLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Give the unlabelled attachment score: the fraction of words with the correct head.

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
    y_true: LabelsLike,
    y_pred: LabelsLike,
    *,
    subtypes: bool = False,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Give the labelled attachment score: the fraction of words with the correct head and relation.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `uas_score`.
    subtypes : bool, default=False
        Whether what follows a colon, as in ``nsubj:pass``, must match too. The official scorer of
        Universal Dependencies ignores it.

    Returns
    -------
    float

    Examples
    --------
    >>> true, predicted = [[(2, "nsubj:pass"), (0, "root")]], [[(2, "nsubj"), (0, "root")]]
    >>> las_score(true, predicted), las_score(true, predicted, subtypes=True)
    (1.0, 0.5)
    """
    check_option("subtypes", subtypes, (True, False))
    true, predicted, weights = _encode(y_true, y_pred, sample_weight)
    has_relation = predicted.relations.codes_in(true.relations.classes) == true.relations.codes
    if not subtypes:
        has_relation |= _main_types(true) == _main_types(predicted)
    return float(np.average((true.heads == predicted.heads) & has_relation, weights=weights))


def _main_types(trees: Trees) -> Array:
    """Give each word's relation without its subtype."""
    main_types = [str(name).partition(":")[0] for name in trees.relations.classes]
    return np.array(main_types, object)[trees.relations.codes]


def _encode(
    y_true: LabelsLike, y_pred: LabelsLike, sample_weight: ArrayLike | None
) -> tuple[Trees, Trees, Array]:
    true, predicted = Trees.encode(y_true, "y_true"), Trees.encode(y_pred, "y_pred")
    check_same_lengths(true.offsets, predicted.offsets, "y_true", "y_pred")
    return true, predicted, token_weights(true.relations, sample_weight)
