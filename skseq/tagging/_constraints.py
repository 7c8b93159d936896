"""From the `constraints` parameter to the transitions that a chain allows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._typing import ConstraintsLike
from skseq._validation import describe, locate
from skseq.chain import Chain, NoPathError
from skseq.corpus import Labels, PartialLabels
from skseq.learn import cut_blocks
from skseq.spans import SpanTable, parse_label, scheme_prefixes, scheme_transitions

MAX_LABELS = 5_000

SCHEMES = ("bio", "iob1", "bioes", "bilou")

# The share of the spans that may violate a scheme: for "auto" to take it, and when it is named.
MAX_VIOLATIONS, MAX_NAMED_VIOLATIONS = 0.1, 0.5

# Labels of no scheme are taken for mistakes up to this share of the tokens in spans.
MAX_STRAY_LABELS = 0.1

# In little data, so many violations or stray labels are few even if they are over those shares.
_FEW = 2

# The rows of the violation counts. A span is malformed if it breaks the scheme when every hidden
# label is read as O. A violation is certain whatever the hidden labels are.
_COUNTS = ("spans", "violations", "malformed_spans")


class Constraints(NamedTuple):
    """The transitions that a fitted tagger allows.

    Attributes
    ----------
    allowed : ndarray of shape (n_classes + 1, n_classes + 1)
        Whether the column's label may follow the row's. The last of each is the boundary.
    scheme : str or None
        The tag scheme that they come from.
    violation_counts : ndarray of shape (3, n_schemes)
        How well the training labels obey each scheme, so that `partial_fit` can judge by all the
        labels so far.
    """

    allowed: Array
    scheme: str | None
    violation_counts: Array

    @classmethod
    def none(cls, n_classes: int) -> "Constraints":
        """Allow every transition."""
        return cls(np.ones((n_classes + 1, n_classes + 1), bool), None, _no_violations())

    @classmethod
    def from_state(cls, state: StateReader, n_classes: int) -> "Constraints":
        """Undo `to_state`."""
        counts, by_scheme = _no_violations(), state.section("violation_counts")
        for j, scheme in enumerate(SCHEMES):
            counts[:, j] = [by_scheme.section(scheme).integer(name) for name in _COUNTS]
        allowed = state.mask("allowed", (n_classes + 1, n_classes + 1))
        return cls(allowed, state.option("scheme", (None, *SCHEMES)), counts)

    def to_state(self) -> State:
        """Give the constraints for a model file."""
        counts = {
            scheme: dict(zip(_COUNTS, column, strict=True))
            for scheme, column in zip(SCHEMES, self.violation_counts.T.tolist(), strict=True)
        }
        return {"allowed": self.allowed, "scheme": self.scheme, "violation_counts": counts}

    def scores(self) -> Array:
        """Give a table for `Chain.from_table`: 0 where a transition is allowed, and else -inf."""
        return np.where(self.allowed, 0.0, -np.inf)


class SchemeMixin:
    """Gives a tagger that keeps its `Constraints` the read-only attribute `scheme_`."""

    _constraints: Constraints

    @property
    def scheme_(self) -> str | None:
        """The tag scheme that the model obeys. To change it, set `constraints` and fit again."""
        return self._constraints.scheme


def constrain_labels(
    y: PartialLabels,
    constraints: ConstraintsLike,
    known_classes: Array | None = None,
    previous_constraints: Constraints | None = None,
) -> tuple[PartialLabels, Constraints]:
    """Apply the constraints to training labels, which must be enough to learn from.

    Parameters
    ----------
    y : PartialLabels
    constraints : str, None or list of pairs
        The estimator's parameter.
    known_classes : ndarray, optional
        In a stream, classes to keep though these labels lack them.
    previous_constraints : Constraints, optional
        In a stream, the result of the last call.

    Returns
    -------
    y : PartialLabels
        With malformed spans rewritten.
    constraints : Constraints
    """
    if y.offsets[-1] == 0:
        raise ValueError("X has no tokens to train on")
    check_has_labels(y.codes)
    if known_classes is not None:
        y = y.including(known_classes)
    check_n_classes(y.classes)
    if is_auto(constraints):
        if previous_constraints is None:
            refuse_labels(y, stray_labels(y.classes, label_counts(y)))
        elif previous_constraints.scheme and _has_paired_prefixes(y.classes):
            refuse_labels(y, ~_is_span_label(y.classes))
    counts = previous_constraints.violation_counts if previous_constraints else None
    return apply_constraints(constraints, y, counts)


def is_auto(constraints: ConstraintsLike) -> bool:
    """Say whether the parameter asks to detect a scheme."""
    return isinstance(constraints, str) and constraints == "auto"


def label_counts(y: PartialLabels) -> Array:
    """Count the tokens that may have each class."""
    return np.bincount(y.codes, minlength=len(y.classes))


def stray_labels(classes: Array, counts: Array) -> Array:
    """Mark the classes that are no span labels, if they are rare and the rest are in a scheme."""
    is_other = ~_is_span_label(classes)
    if is_other.any() and _has_paired_prefixes(classes):
        n_in_spans = counts[~is_other & (classes != "O")].sum()
        limit = max(MAX_STRAY_LABELS * n_in_spans, _FEW if "O" in classes else 0)
        if counts[is_other].sum() <= limit:
            return is_other
    return np.zeros(len(classes), bool)


def refuse_labels(y: PartialLabels, is_stray: Array, kind: str = "span") -> None:
    """Raise at the first token whose class is in a mask, since it is not of this kind of label."""
    entries = np.flatnonzero(is_stray[y.codes])
    if len(entries):
        token, label = y.tokens()[entries[0]], y.classes[y.codes[entries[0]]]
        raise ValueError(
            f"y, {locate(y.offsets, token)}: {label!r} is not a {kind} label, though nearly all "
            "the others are. Correct it, or if it is meant as a class, fit with constraints=None"
        )


def stream_classes(declared: ArrayLike | None, earlier: Array | None) -> Array:
    """Check the `classes` argument of `partial_fit`, and add the classes of earlier calls."""
    if declared is not None and np.ndim(declared) != 1:
        raise TypeError(f"classes must be a flat list of labels, got {describe(declared)}")
    labels = PartialLabels.from_labels(
        Labels.encode([[] if declared is None else declared], "classes")
    )
    return labels.classes if earlier is None else labels.including(earlier).classes


def check_has_labels(labels: Array) -> None:
    """Refuse to train on no labels."""
    if not len(labels):
        raise ValueError("y has no known labels to train on")


def check_n_classes(classes: Array) -> None:
    """Refuse more labels than a table of transitions can hold."""
    if len(classes) > MAX_LABELS:
        raise ValueError(f"y has {len(classes):,} distinct labels; the limit is {MAX_LABELS:,}")


def apply_constraints(
    constraints: ConstraintsLike, y: PartialLabels, other_counts: Array | None = None
) -> tuple[PartialLabels, Constraints]:
    """Work out the allowed transitions, and repair the labels that violate a scheme.

    `other_counts` are the violation counts of the rest of the data, if `y` is only a part.
    """
    counts = _no_violations() if other_counts is None else other_counts
    scheme, spans = None, None
    if isinstance(constraints, str):
        if constraints not in ("auto", *SCHEMES):
            raise _bad_constraints(constraints)
        if constraints != "auto":
            every_label = Labels(y.classes, y.codes, y.ends[y.offsets])
            advice = f"Such labels cannot have constraints={constraints!r}"
            SpanTable(every_label, "y", constraints, advice)  # raises for a label of another scheme
            refuse_labels(y, np.array(list(map(_ends_invisibly, y.classes))), constraints)
        if constraints != "auto" or _are_spans(y.classes):
            spans = SpanTable(_hidden_as_outside(y))
            counts = counts + _count_violations(y, spans)
            scheme = _detect(y, counts) if constraints == "auto" else _confirm(constraints, counts)

    if scheme and spans is not None:
        refuse_labels(y, _has_other_prefix(y.classes, scheme), scheme)
        y = _repair(y, spans, scheme)
    result = Constraints(allowed_transitions(constraints, scheme, y), scheme, counts)
    if not y.is_complete and not result.allowed.all():
        _check_paths(y, result)
    return y, result


def allowed_transitions(
    constraints: ConstraintsLike, scheme: str | None, y: PartialLabels
) -> Array:
    """Give `Constraints.allowed` for the classes of `y`, once any scheme has been chosen."""
    if scheme:
        return scheme_transitions(y.classes, scheme)
    if constraints is None or isinstance(constraints, str):
        return Constraints.none(len(y.classes)).allowed
    return _from_pairs(constraints, y)


def violation_counts(constraints: ConstraintsLike, y: PartialLabels) -> Array:
    """Give what these labels add to `Constraints.violation_counts`."""
    is_scheme = isinstance(constraints, str) and constraints in SCHEMES
    if _are_spans(y.classes) or (is_scheme and all(map(parse_label, y.classes))):
        return _count_violations(y, SpanTable(_hidden_as_outside(y)))
    return _no_violations()


def _no_violations() -> Array:
    return np.zeros((len(_COUNTS), len(SCHEMES)), np.int64)


def _is_span_label(classes: Array) -> Array:
    """Mark O and the labels such as B-PER."""

    def is_span_label(label: object) -> bool:
        # Bare letters such as B and I may well be classes of their own.
        if not (isinstance(label, str) and (label == "O" or "-" in label)):
            return False
        return bool(parse_label(label)) and not _ends_invisibly(label)

    return np.array([is_span_label(label) for label in classes], bool)


def _ends_invisibly(label: str) -> bool:
    return label[-1].isspace() or not label[-1].isprintable()


def _are_spans(classes: Array) -> bool:
    return bool(_is_span_label(classes).all())


def _has_paired_prefixes(classes: Array) -> bool:
    """Say whether some type has both a label that begins a span and one that continues it.

    That tells a scheme from class names that only look like one, such as U-turn and L-turn.
    """
    labels = set(classes[_is_span_label(classes)])
    return any(label[0] in "IEL" and "B" + label[1:] in labels for label in labels)


def _has_other_prefix(classes: Array, scheme: str) -> Array:
    return np.array([label[0] not in scheme_prefixes(scheme) for label in classes])


def _detect(y: PartialLabels, counts: Array) -> str | None:
    """Give the scheme that the labels obey best, if they obey it well enough."""
    n_spans, n_violations, n_malformed = counts
    best = np.lexsort([n_malformed, n_violations])[0]
    has_only_insides = {label[0] for label in y.classes} <= {"I", "O"}
    if _has_paired_prefixes(y.classes):
        limit = max(MAX_VIOLATIONS * n_spans[best], min(_FEW, n_spans[best] // 3))
        is_obeyed = n_violations[best] <= limit
    else:  # they may be ordinary class names, which must not be rewritten
        is_obeyed = n_violations[best] == n_malformed[best] == 0
    if has_only_insides or not is_obeyed:
        return None
    if "O" not in y.classes and not np.diff(y.ends).all():
        raise ValueError(
            "y has hidden labels but no 'O', so every token would be put in a span. "
            "Label some tokens 'O', or if that is intended name the scheme in constraints"
        )
    return SCHEMES[best]


def _confirm(scheme: str, counts: Array) -> str:
    """Give the scheme that the user named, unless the labels are clearly in another."""
    n_spans, n_violations, _ = counts[:, SCHEMES.index(scheme)]
    if n_violations > MAX_NAMED_VIOLATIONS * n_spans:
        raise ValueError(
            f"constraints={scheme!r}, but {n_violations} of the {n_spans} spans in y break that "
            f"scheme. Rewrite them first, with skseq.spans.convert(y, {scheme!r})"
        )
    return scheme


def _hidden_as_outside(y: PartialLabels) -> Labels:
    """Read every label that is not certain as O."""
    labels = y.certain()
    codes = np.where(labels.codes < 0, len(y.classes), labels.codes)
    return Labels(np.append(y.classes, "O"), codes, labels.offsets)


def _count_violations(y: PartialLabels, spans: SpanTable) -> Array:
    n_violations = n_malformed = [spans.count_malformed(scheme) for scheme in SCHEMES]
    if not y.is_complete:
        n_violations = [_find_violations(y, scheme)[1] for scheme in SCHEMES]
    return np.array([[len(spans)] * len(SCHEMES), n_violations, n_malformed])


def _find_violations(y: PartialLabels, scheme: str) -> tuple[Array, int]:
    """Mark the tokens that take part in a certain violation, and count the violations."""
    labels, boundary = y.certain(), len(y.classes)
    allowed = np.pad(scheme_transitions(y.classes, scheme), (0, 1), constant_values=True)  # for -1
    before, after = labels.neighbours()
    bad_arrival, bad_departure = ~allowed[before, labels.codes], ~allowed[labels.codes, after]
    bad_label = np.zeros(len(labels.codes), bool)
    bad_label[y.tokens()[_has_other_prefix(y.classes, scheme)[y.codes]]] = True
    # An invalid transition between two tokens is counted once, where it arrives.
    n_violations = np.count_nonzero(bad_arrival | (bad_departure & (after == boundary)) | bad_label)
    return bad_arrival | bad_departure | bad_label, int(n_violations)


def _repair(y: PartialLabels, spans: SpanTable, scheme: str) -> PartialLabels:
    """Rewrite malformed spans, and keep every class even if no token has it any more."""
    if y.is_complete:
        return PartialLabels.from_labels(spans.to_labels(scheme)).including(y.classes)
    is_violation, _ = _find_violations(y, scheme)
    return _hide_prefixes(y, is_violation, scheme) if is_violation.any() else y


def _hide_prefixes(y: PartialLabels, is_hidden: Array, scheme: str) -> PartialLabels:
    """Let the tokens in a mask have any label of their type.

    Beside hidden labels, the extent of a malformed span is not known, so it cannot be rewritten.
    """
    tokens, prefixes = y.tokens(), set(scheme_prefixes(scheme)) - {"O"}
    entries = np.flatnonzero(is_hidden[tokens] & (y.classes != "O")[y.codes])
    added = [prefix + label[1:] for label in y.classes[y.codes[entries]] for prefix in prefixes]
    y = y.including(np.unique(np.array(added, dtype=object)))
    pairs = np.column_stack(
        [
            np.append(tokens, np.repeat(tokens[entries], len(prefixes))),
            np.append(y.codes, np.searchsorted(y.classes, added)),
        ]
    )
    tokens, codes = np.unique(pairs, axis=0).T
    ends = np.searchsorted(tokens, np.arange(len(y.ends)))
    return y._replace(codes=codes.astype(np.int32), ends=ends)


def _from_pairs(pairs: Any, y: PartialLabels) -> Array:
    if isinstance(pairs, Mapping) or not np.iterable(pairs) or iter(pairs) is pairs:
        raise _bad_constraints(pairs)
    index = {label: i for i, label in enumerate(y.classes)}
    allowed = Constraints.none(len(index)).allowed
    allowed[:-1, :-1] = False
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not (is_pair and all(isinstance(label, str | int | np.integer) for label in pair)):
            raise _bad_constraints(pair)
        first, second = pair
        if first in index and second in index:  # a fold may lack a label
            allowed[index[first], index[second]] = True

    labels = y.certain()
    before, _ = labels.neighbours()
    is_allowed = allowed[before, labels.codes]  # an unknown label, -1, is as free as the boundary
    if not is_allowed.all():
        t = int(is_allowed.argmin())
        first, second = labels.classes[labels.codes[t - 1 : t + 1]].tolist()
        raise ValueError(
            f"y, {locate(labels.offsets, t)}: {second!r} follows {first!r}, "
            "which is not among the pairs in constraints"
        )
    return allowed


def _check_paths(y: PartialLabels, constraints: Constraints) -> None:
    """Require some way to fill in each partly labelled sequence."""
    chain = Chain.from_table(constraints.scores())
    for first, last in cut_blocks(y.offsets, chain.n_labels):
        offsets = y.offsets[first : last + 1]
        scores = y.restrict(np.zeros((offsets[-1] - offsets[0], chain.width)), offsets[0])
        try:
            chain.viterbi(scores, offsets - offsets[0])
        except NoPathError as error:
            rules = f"the {constraints.scheme} scheme" if constraints.scheme else "the constraints"
            raise ValueError(
                f"y, sequence {first + error.sequence}: no way to fill in its labels obeys "
                f"{rules}, with the labels that y holds. To allow any labels, fit with "
                "constraints=None"
            ) from None


def _bad_constraints(value: object) -> ValueError:
    return ValueError(
        f"constraints must be 'auto', None, {', '.join(map(repr, SCHEMES))} or a list of allowed "
        f"(label, next label) pairs, got {describe(value)}"
    )
