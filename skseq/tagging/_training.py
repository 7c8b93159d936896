"""From the arguments of `fit` to data that a trainer can trust."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from skseq._jit import Array
from skseq.corpus import (
    Candidates,
    Corpus,
    Labels,
    check_number,
    check_same_lengths,
    check_sample_weight,
    describe,
    keep_runs,
    refuse_nan,
    take_tokens,
)
from skseq.linear import Examples
from skseq.tagging._constraints import Constrained, apply_constraints

MAX_LABELS = 5_000


class Past(NamedTuple):
    """What a stream's earlier parts showed of the labels."""

    classes: Array
    tally: Array | None


class TrainingSet(NamedTuple):
    """Checked examples whose labels obey `allowed`. Sequences of weight zero are empty."""

    examples: Examples
    allowed: Array
    scheme: str | None
    tally: Array


def declared_classes(classes: Any) -> Candidates:
    """Check the `classes` argument of `partial_fit`."""
    if classes is not None and np.ndim(classes) != 1:
        raise TypeError(f"classes must be a flat list of labels, got {describe(classes)}")
    return Candidates.of(Labels.encode([[] if classes is None else classes], "classes"))


def read_training_set(
    X: Any, y: Any, sample_weight: Any, constraints: Any, past: Past | None = None
) -> TrainingSet:
    """Encode and check the data, and apply the constraints."""
    corpus = Corpus.from_dicts(X)
    refuse_nan(corpus)
    found, weights = read_labels(y, corpus.offsets, sample_weight, constraints, past)
    if not weights.all():
        corpus = take_tokens(corpus, *keep_runs(corpus.offsets, weights > 0))
    return TrainingSet(Examples(corpus, found.y, weights), *found[1:])


def read_labels(
    y: Any, offsets: Array, sample_weight: Any, constraints: Any, past: Past | None = None
) -> tuple[Constrained, Array]:
    """Do the part of that which needs only the sequences' offsets, and give their weights."""
    labels = Candidates.encode(y)
    check_same_lengths(offsets, labels.offsets, "X", "y")
    weights = check_sample_weight(sample_weight, len(offsets) - 1)
    if not weights.all():
        labels = labels.only(weights > 0)
        labels = labels.forget(np.zeros(labels.offsets[-1], bool))
    if labels.offsets[-1] == 0:
        raise ValueError("X has no tokens to train on")
    if len(labels.codes):
        labels = labels.including(past.classes) if past else labels
        if (n_labels := len(labels.classes)) > MAX_LABELS:
            raise ValueError(f"y has {n_labels:,} distinct labels; the limit is {MAX_LABELS:,}")
        found = apply_constraints(constraints, labels, past.tally if past else None)
        if len(found.y.codes):  # slips may have been all there was
            return found, weights
    raise ValueError("y has no known labels to train on")


def _only(examples: Examples, kept: Array) -> Examples:
    corpus, y, weights = examples
    tokens = keep_runs(corpus.offsets, kept)
    return Examples(take_tokens(corpus, *tokens), y.take(*tokens), weights * kept)


def labelled_sequences(examples: Examples) -> Array:
    """List the sequences that have any label."""
    return np.flatnonzero(np.diff(examples.y.ends[examples.y.offsets]))


def hold_out(examples: Examples, share: float, random_state: Any) -> tuple[Examples, Examples]:
    """Split off a random share of the sequences that have labels."""
    labelled = labelled_sequences(examples)
    if len(labelled) < 2:
        raise ValueError("early_stopping needs at least two labelled sequences")
    n_held = int(np.clip(round(share * len(labelled)), 1, len(labelled) - 1))
    held = np.zeros(len(examples.corpus), bool)
    held[check_random_state(random_state).choice(labelled, n_held, replace=False)] = True
    return _only(examples, ~held), _only(examples, held)


def class_costs(
    class_weight: Any, y: Candidates, sample_weight: Array, is_stream: bool = False
) -> Array:
    """Give the cost of missing a token of each class: the log of its weight."""
    classes = y.classes.tolist()
    if class_weight is None:
        return np.zeros(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        if is_stream:
            raise ValueError("partial_fit cannot know class_weight='balanced'; give a mapping")
        codes = y.certain().codes
        weights = np.repeat(sample_weight, np.diff(y.offsets))
        counts = np.bincount(codes[codes >= 0], weights[codes >= 0], len(classes))
        return (
            np.log(counts.mean() / np.where(counts > 0, counts, counts.mean()))
            if counts.any()
            else counts
        )
    if not isinstance(class_weight, Mapping):
        raise TypeError(
            "class_weight must be None, 'balanced' or a mapping from labels to weights, "
            f"got {describe(class_weight)}"
        )
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight, 1e-6)
        if not (is_stream or label in classes or all(known in class_weight for known in classes)):
            raise ValueError(f"class_weight names {label!r}, which no training token has")
    return np.log([float(class_weight.get(label, 1)) for label in classes])
