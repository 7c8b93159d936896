"""From the `class_weight` parameter to the weights that a fitted tagger decides by."""

import numpy as np

from skseq._jit import Array
from skseq._state import StateReader
from skseq._typing import ClassWeightLike
from skseq._validation import check_class_weight
from skseq.corpus import PartialLabels

# A token that can have only one class must still have probabilities, so no weight is zero.
MIN_CLASS_WEIGHT = 1e-6


def class_counts(y: PartialLabels, sample_weight: Array) -> Array:
    """Count each class's tokens, by their sequences' weights."""
    codes, weights = y.certain().codes, np.repeat(sample_weight, np.diff(y.offsets))
    return np.bincount(codes[codes >= 0], weights[codes >= 0], len(y.classes))


def fit_class_weights(
    class_weight: ClassWeightLike, y: PartialLabels, sample_weight: Array, is_stream: bool = False
) -> Array | None:
    """Give each class's weight, of shape (n_classes,), or None if they are all equal."""
    if class_weight is None:
        return None
    counts = None if is_stream else class_counts(y, sample_weight)
    return class_weights_from_counts(class_weight, y.classes, counts)


def class_weights_from_counts(
    class_weight: ClassWeightLike, classes: Array, counts: Array | None
) -> Array | None:
    """Do as `fit_class_weights`, given `class_counts`. A stream has None for those."""
    weights = check_class_weight(class_weight, classes, counts, MIN_CLASS_WEIGHT, counts is None)
    return None if weights.min() == weights.max() else weights


def read_class_weights(state: StateReader, n_classes: int) -> Array | None:
    """Read the field "class_weights" of a saved tagger."""
    if not state.has("class_weights"):
        return None
    return state.floats("class_weights", (n_classes,), at_least=1e-300)
