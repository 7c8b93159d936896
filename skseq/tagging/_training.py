"""From the arguments of `fit` to data that a solver can trust."""

import numpy as np
from numpy.typing import ArrayLike

from skseq._jit import Array
from skseq._typing import ClassWeightLike, ConstraintsLike, LabelsLike, SequencesLike
from skseq._validation import check_class_weight, check_same_lengths, check_sample_weight, describe
from skseq.corpus import Corpus, Labels, PartialLabels, keep_runs
from skseq.linear import TrainingData
from skseq.tagging._constraints import Constraints, constrain_labels

# A class's cost is the logarithm of its weight, so the weight cannot be zero.
MIN_CLASS_WEIGHT = 1e-6


def read_training_data(
    X: SequencesLike,
    y: LabelsLike,
    sample_weight: ArrayLike | None,
    constraints: ConstraintsLike,
    known_classes: Array | None = None,
    earlier: Constraints | None = None,
) -> tuple[TrainingData, Constraints]:
    """Encode and check the arguments of `fit`, and make the labels obey the constraints.

    `known_classes` and `earlier` are for `partial_fit`, as in `constrain_labels`.
    """
    data = encode_training_data(X, y, sample_weight)
    labels, fitted_constraints = constrain_labels(data.y, constraints, known_classes, earlier)
    return data._replace(y=labels), fitted_constraints


def encode_training_data(
    X: SequencesLike, y: LabelsLike, sample_weight: ArrayLike | None, is_part: bool = False
) -> TrainingData:
    """Encode and check the arguments of `fit`. Sequences of weight zero become empty."""
    corpus = Corpus.from_dicts(X)
    corpus.refuse_nan()
    labels, weights = read_weighted_labels(y, corpus.offsets, sample_weight, is_part)
    if not weights.all():
        corpus = corpus.take_tokens(*keep_runs(corpus.offsets, weights > 0))
    return TrainingData(corpus, labels, weights)


def read_weighted_labels(
    y: LabelsLike, offsets: Array, sample_weight: ArrayLike | None, is_part: bool = False
) -> tuple[PartialLabels, Array]:
    """Give the labels and the weights of sequences with these offsets.

    Sequences of weight zero become empty. In one part of the data, such as a Dask partition, that
    may be all of them.
    """
    labels = PartialLabels.encode(y)
    check_same_lengths(offsets, labels.offsets, "X", "y")
    weights = check_sample_weight(sample_weight, len(offsets) - 1, is_part=is_part)
    if not weights.all():
        labels = labels.only(weights > 0).without_unused_classes()
    return labels, weights


def stream_classes(declared: ArrayLike | None, earlier: Array | None) -> Array:
    """Check the `classes` argument of `partial_fit`, and add the classes of earlier calls."""
    if declared is not None and np.ndim(declared) != 1:
        raise TypeError(f"classes must be a flat list of labels, got {describe(declared)}")
    labels = PartialLabels.from_labels(
        Labels.encode([[] if declared is None else declared], "classes")
    )
    return labels.classes if earlier is None else labels.including(earlier).classes


def class_counts(y: PartialLabels, sample_weight: Array) -> Array:
    """Count each class's tokens, by their sequences' weights."""
    codes, weights = y.certain().codes, np.repeat(sample_weight, np.diff(y.offsets))
    return np.bincount(codes[codes >= 0], weights[codes >= 0], len(y.classes))


def class_costs(
    class_weight: ClassWeightLike, y: PartialLabels, sample_weight: Array, is_stream: bool = False
) -> Array | None:
    """Give the cost of missing a token of each class, the log of its weight; None for no costs."""
    if class_weight is None:
        return None
    counts = None if is_stream else class_counts(y, sample_weight)
    return np.log(check_class_weight(class_weight, y.classes, counts, MIN_CLASS_WEIGHT, is_stream))
