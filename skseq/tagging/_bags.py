"""Training data in Dask bags, whose partitions must agree on classes, constraints and weights."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._typing import ClassWeightLike, ConstraintsLike, LabelNamesLike
from skseq._validation import check_largest_weight, zero_negligible_weights
from skseq.corpus import PartialLabels, keep_runs
from skseq.learn import Shards, shards_of
from skseq.linear import (
    DistributedData,
    TrainingData,
    TransitionStructure,
)
from skseq.tagging._class_weights import class_counts, class_weights_from_counts
from skseq.tagging._constraints import (
    Constraints,
    allowed_transitions,
    apply_constraints,
    check_has_labels,
    check_n_classes,
    is_auto,
    label_counts,
    violation_counts,
    warn_if_no_scheme,
    with_names,
)
from skseq.tagging._tag_schemes import refuse_labels, stray_labels


def read_bags(
    X: object,
    y: object,
    sample_weight: object,
    constraints: ConstraintsLike,
    class_weight: ClassWeightLike,
    label_names: LabelNamesLike,
) -> tuple[DistributedData, Constraints, Array | None]:
    """Do as `read_training_data` on each partition, and give the class weights too."""
    encode = partial(TrainingData.encode, is_part=True)
    shards = shards_of(encode, X=X, y=y, sample_weight=sample_weight)
    if sample_weight is not None:
        largest = largest_weight(shards, lambda part: part.sample_weight)
        shards = shards.map(_without_negligible, largest)
    shards, classes, fitted_constraints = constrain_shards(shards, constraints, label_names)
    class_weights = None
    if class_weight is not None:
        counts = shards.total(lambda part: class_counts(part.y, part.sample_weight))
        class_weights = class_weights_from_counts(class_weight, classes, counts)
    return DistributedData(shards), fitted_constraints, class_weights


def largest_weight(shards: Shards, weights_of: Callable[[Any], Array]) -> float:
    """Give the largest sample weight of all partitions, and refuse weights that are all zero."""
    largest = max(shards.gather(lambda part: weights_of(part).max(initial=-np.inf)))
    if largest == -np.inf:  # there are no sequences
        return 0.0
    check_largest_weight(largest)
    return largest


def _without_negligible(part: TrainingData, largest: float) -> TrainingData:
    """Empty the sequences whose weight is negligible beside the largest of the whole data."""
    weights = zero_negligible_weights(part.sample_weight, largest)
    if np.array_equal(weights, part.sample_weight):
        return part
    corpus = part.corpus.take_tokens(*keep_runs(part.corpus.offsets, weights > 0))
    y = part.y.only(weights > 0).without_unused_classes()
    return part._replace(corpus=corpus, y=y, sample_weight=weights)


def distributed_transitions(
    data: DistributedData, choose: Callable[[TrainingData], TransitionStructure]
) -> TransitionStructure:
    """Give weights to the transitions that `choose` does on any partition."""
    return reduce(TransitionStructure.union, data.shards.gather(choose))


def constrain_shards(
    shards: Shards, constraints: ConstraintsLike, label_names: LabelNamesLike
) -> tuple[Shards, Array, Constraints]:
    """Do as `constrain_labels` on the field `y` of each partition, as if all were one.

    Give the partitions with their new labels, the classes that they now share, and the constraints.
    """
    classes = _union(shards.gather(lambda part: part.y.classes))
    is_complete = all(shards.gather(lambda part: part.y.is_complete))
    labels_class = PartialLabels if is_complete else _IncompleteLabels

    def labels_of(part: Any) -> PartialLabels:
        return labels_class(*part.y.including(classes))

    def named(part: Any) -> PartialLabels:
        return with_names(labels_of(part), label_names)

    names = with_names(PartialLabels.encode([]).including(classes), label_names).classes
    if is_auto(constraints):
        is_stray = stray_labels(names, shards.total(lambda part: label_counts(labels_of(part))))
        if is_stray.any():
            shards.gather(lambda part: refuse_labels(named(part), is_stray))
    counts = shards.total(lambda part: violation_counts(constraints, named(part)))

    def repair(part: Any) -> tuple[Any, str | None]:
        other_counts = counts - violation_counts(constraints, named(part))
        y, result = apply_constraints(constraints, labels_of(part), other_counts, label_names)
        return part._replace(y=y), result.scheme

    # Repairs can add classes, so the partitions agree on those once more.
    repaired = shards.map(repair)
    summaries: Sequence[tuple[Array, str | None]] = repaired.gather(_classes_and_scheme)
    final_classes, scheme = _union(used for used, _ in summaries), summaries[0][1]
    no_labels = PartialLabels.encode([]).including(final_classes)
    allowed = allowed_transitions(constraints, scheme, no_labels, label_names)
    result = Constraints(allowed, scheme, counts)
    warn_if_no_scheme(constraints, result, names)
    return repaired.map(_recode, final_classes), final_classes, result


def _classes_and_scheme(repaired: tuple[Any, str | None]) -> tuple[Array, str | None]:
    part, scheme = repaired
    return part.y.classes, scheme


def _recode(repaired: tuple[Any, str | None], classes: Array) -> Any:
    part, _ = repaired
    return part._replace(y=part.y.including(classes))


class _IncompleteLabels(PartialLabels):
    """One partition of labels that are partly hidden, even if none of its own are."""

    is_complete = False


def _union(parts: Iterable[Array]) -> Array:
    classes = reduce(PartialLabels.including, parts, PartialLabels.encode([])).classes
    check_has_labels(classes)
    check_n_classes(classes)
    return classes
