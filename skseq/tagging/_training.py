"""From the arguments of `fit` to data that a trainer can trust."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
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
from skseq.learn import Shards
from skseq.linear import Examples
from skseq.spans import allowed_steps
from skseq.tagging._constraints import Constrained, apply_constraints, tally_of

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
    corpus, labels, weights = read_examples(X, y, sample_weight)
    found = constrained(labels, constraints, past)
    return TrainingSet(Examples(corpus, found.y, weights), *found[1:])


def read_examples(X: Any, y: Any, sample_weight: Any, is_part: bool = False) -> Examples:
    """Do the first two. Sequences of weight zero become empty."""
    refuse_nan(corpus := Corpus.from_dicts(X))
    labels, weights = weighted_labels(y, corpus.offsets, sample_weight, is_part)
    if not weights.all():
        corpus = take_tokens(corpus, *keep_runs(corpus.offsets, weights > 0))
    return Examples(corpus, labels, weights)


def weighted_labels(
    y: Any, offsets: Array, sample_weight: Any, is_part: bool = False
) -> tuple[Candidates, Array]:
    """Give the labels and the weights of sequences with these offsets. A part's may all be zero."""
    labels = Candidates.encode(y)
    check_same_lengths(offsets, labels.offsets, "X", "y")
    weights = check_sample_weight(sample_weight, len(offsets) - 1, is_part=is_part)
    if not weights.all():
        labels = labels.only(weights > 0)
        labels = labels.forget(np.zeros(labels.offsets[-1], bool))
    return labels, weights


def constrained(labels: Candidates, constraints: Any, past: Past | None = None) -> Constrained:
    """Apply the constraints to labels that must be enough to train on."""
    if labels.offsets[-1] == 0:
        raise ValueError("X has no tokens to train on")
    if len(labels.codes):
        labels = labels.including(past.classes) if past else labels
        _check_count(labels.classes)
        found = apply_constraints(constraints, labels, past.tally if past else None)
        if len(found.y.codes):  # slips may have been all there was
            return found
    raise ValueError("y has no known labels to train on")


def _check_count(classes: Array) -> None:
    if len(classes) > MAX_LABELS:
        raise ValueError(f"y has {len(classes):,} distinct labels; the limit is {MAX_LABELS:,}")


def agree(
    shards: Shards, constraints: Any
) -> tuple[Shards, Array, tuple[Array, str | None, Array]]:
    """Apply the constraints to each part's `y` as if all were one; give classes and rules too."""
    if shards.is_here:
        found = shards.gather(lambda part: constrained(part.y, constraints))[0]
        return shards.map(lambda part: part._replace(y=found.y)), found.y.classes, found[1:]
    classes = _union(shards.gather(lambda part: part.y.classes))
    kind = Candidates if all(shards.gather(lambda part: part.y.is_complete)) else _PartlyKnown
    tally = shards.total(lambda part: tally_of(constraints, kind(*part.y.including(classes))))

    def mended(part: Any) -> tuple[Any, str | None]:
        y = kind(*part.y.including(classes))
        found = apply_constraints(constraints, y, tally - tally_of(constraints, y))
        return part._replace(y=found.y.forget(np.zeros(found.y.offsets[-1], bool))), found.scheme

    shards = shards.map(mended)
    used, schemes = zip(*shards.gather(lambda own: (own[0].y.classes, own[1])), strict=True)
    last, scheme = _union(used), schemes[0]
    nothing = Candidates.encode([]).including(last)
    allowed = (
        allowed_steps(last, scheme)
        if scheme
        else apply_constraints(
            None if isinstance(constraints, str) else constraints, nothing
        ).allowed
    )
    shards = shards.map(lambda own: own[0]._replace(y=own[0].y.including(last)))
    return shards, last, (allowed, scheme, tally)


class _PartlyKnown(Candidates):
    """A part of labels that are incomplete, so that its slips are treated as the others' are."""

    is_complete = False


def _union(parts: Iterable[Array]) -> Array:
    classes = reduce(Candidates.including, parts, Candidates.encode([])).classes
    if not len(classes):
        raise ValueError("y has no known labels to train on")
    _check_count(classes)
    return classes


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


def class_counts(y: Candidates, sample_weight: Array) -> Array:
    """Count each class's tokens, by their sequences' weights."""
    codes, weights = y.certain().codes, np.repeat(sample_weight, np.diff(y.offsets))
    return np.bincount(codes[codes >= 0], weights[codes >= 0], len(y.classes))


def class_costs(
    class_weight: Any, labels: Array, count: Callable[[], Array], is_stream: bool = False
) -> Array:
    """Give the cost of missing a token of each class: the log of its weight."""
    classes = labels.tolist()
    if class_weight is None:
        return np.zeros(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        if is_stream:
            raise ValueError("partial_fit cannot know class_weight='balanced'; give a mapping")
        counts = count()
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
