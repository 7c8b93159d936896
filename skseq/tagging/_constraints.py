"""From the `constraints` parameter to the steps that a chain allows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skseq._calls import warn
from skseq._jit import Array
from skseq.chain import Chain, NoPathError
from skseq.corpus import Candidates, Labels, describe, locate
from skseq.learn import cut_blocks
from skseq.spans import SpanTable, allowed_steps, alphabet_of, parse_label

_SCHEMES = ("bio", "iob1", "bioes", "bilou")

# A scheme is not taken if a larger share of the spans break it: by "auto", and when it is named.
MAX_SLIPS, MAX_NAMED_SLIPS = 0.01, 0.5


class Constrained(NamedTuple):
    """Training labels that obey `allowed`, in which one more row and column are the boundary.

    `tally` has a column for each scheme, and counts all spans, slips, and spans that look broken.
    """

    y: Candidates
    allowed: Array
    scheme: str | None
    tally: Array


def apply_constraints(constraints: Any, y: Candidates, tally: Array | None = None) -> Constrained:
    """Work out the allowed steps, and mend slips. `tally` is that of a stream's earlier labels."""
    tally = np.zeros((3, len(_SCHEMES)), np.int64) if tally is None else tally
    found = Constrained(y, np.ones((len(y.classes) + 1,) * 2, bool), None, tally)
    if constraints is None:
        return found
    if not isinstance(constraints, str):
        found = found._replace(allowed=_listed(constraints, y))
    elif constraints == "auto":
        found = _detected(found)
    elif constraints in _SCHEMES:
        found = _named(found, constraints)
    else:
        raise _bad_constraints(constraints)
    if not found.y.is_complete and not found.allowed.all():
        _check_paths(found)
    return found


def tally_of(constraints: Any, y: Candidates) -> Array:
    """Give what these labels add to the tally."""
    is_scheme = isinstance(constraints, str) and constraints in _SCHEMES
    if _are_spans(y.classes) or (is_scheme and all(map(parse_label, y.classes))):
        return _tally(y, SpanTable(_filled(y)))
    return np.zeros((3, len(_SCHEMES)), np.int64)


def _are_spans(classes: Array) -> bool:
    # Bare letters such as B and I may well be classes of their own.
    return all(parse_label(label) and (label == "O" or "-" in label) for label in classes)


def _detected(free: Constrained) -> Constrained:
    y = free.y
    if not _are_spans(y.classes):
        return free
    table = SpanTable(_filled(y))
    free = free._replace(tally=free.tally + _tally(y, table))
    n_spans, n_slips, n_broken = free.tally
    best = np.lexsort([n_broken, n_slips])[0]
    has_only_insides = {label[0] for label in y.classes} <= {"I", "O"}
    if has_only_insides or n_slips[best] > MAX_SLIPS * n_spans[best]:
        return free
    if "O" not in y.classes and not np.diff(y.ends).all():
        warn(
            "y has hidden labels but no 'O', so every token will be put in a span. "
            "Label some tokens 'O', or if that is intended name the scheme in constraints"
        )
    return _mended(free, table, _SCHEMES[best])


def _named(free: Constrained, scheme: str) -> Constrained:
    y = free.y
    every_code = Labels(y.classes, y.codes, y.ends[y.offsets])
    SpanTable(every_code, "y", scheme, f"Such labels cannot have constraints={scheme!r}")
    table = SpanTable(_filled(y))
    free = free._replace(tally=free.tally + _tally(y, table))
    n_spans, n_slips, _ = free.tally[:, _SCHEMES.index(scheme)]
    if n_slips > MAX_NAMED_SLIPS * n_spans:
        raise ValueError(
            f"constraints={scheme!r}, but {n_slips} of the {n_spans} spans in y break that "
            f"scheme. Rewrite them first, with skseq.spans.convert(y, {scheme!r})"
        )
    return _mended(free, table, scheme)


def _filled(y: Candidates) -> Labels:
    """Read every label that is not certain as O."""
    labels = y.certain()
    return labels._replace(
        classes=np.append(labels.classes, "O"), codes=labels.codes % (len(y.classes) + 1)
    )


def _tally(y: Candidates, table: SpanTable) -> Array:
    n_broken = [table.n_broken(scheme) for scheme in _SCHEMES]
    n_slips = n_broken if y.is_complete else [_slips(y, scheme)[1].sum() for scheme in _SCHEMES]
    return np.array([[len(table)] * len(_SCHEMES), n_slips, n_broken])


def _slips(y: Candidates, scheme: str) -> tuple[Array, Array]:
    """Mark the tokens that take part in a sure slip, and among them one for each slip."""
    labels, n = y.certain(), len(y.classes)
    allowed = np.pad(allowed_steps(y.classes, scheme), (0, 1), constant_values=True)  # for -1
    before, after = labels.neighbours()
    arriving, leaving = ~allowed[before, labels.codes], ~allowed[labels.codes, after]
    foreign = np.zeros(len(labels.codes), bool)
    is_foreign = np.array([label[0] not in alphabet_of(scheme) for label in y.classes])
    foreign[y.tokens()[is_foreign[y.codes]]] = True
    return arriving | leaving | foreign, arriving | (leaving & (after == n)) | foreign


def _mended(free: Constrained, table: SpanTable, scheme: str) -> Constrained:
    """Rewrite broken spans. Where labels are hidden that cannot be done, so forget the slips."""
    y = free.y
    unused = np.delete(y.classes, y.codes)  # declared, or from earlier in a stream
    y = Candidates.of(table.written_in(scheme)) if y.is_complete else y.forget(_slips(y, scheme)[0])
    y = y.including(unused)
    return Constrained(y, allowed_steps(y.classes, scheme), scheme, free.tally)


def _listed(pairs: Any, y: Candidates) -> Array:
    if isinstance(pairs, Mapping) or not np.iterable(pairs) or iter(pairs) is pairs:
        raise _bad_constraints(pairs)
    index = {label: i for i, label in enumerate(y.classes)}
    allowed = np.ones((len(index) + 1,) * 2, bool)
    allowed[:-1, :-1] = False
    for pair in pairs:
        if not (isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2) or not all(
            isinstance(label, str | int | np.integer) for label in pair
        ):
            raise _bad_constraints(pair)
        if pair[0] in index and pair[1] in index:  # a fold may lack a label
            allowed[index[pair[0]], index[pair[1]]] = True

    labels = y.certain()
    if not (obeys := allowed[labels.neighbours()[0], labels.codes]).all():  # -1 is free, too
        t = int(obeys.argmin())
        first, second = labels.classes[labels.codes[t - 1 : t + 1]].tolist()
        raise ValueError(
            f"y, {locate(labels.offsets, t)}: {second!r} follows {first!r}, "
            "which is not among the pairs in constraints"
        )
    return allowed


def _check_paths(found: Constrained) -> None:
    """Require some way to fill in each partly labelled sequence."""
    y, table = found.y, np.where(found.allowed, 0, -np.inf)
    chain = Chain(table[:-1, :-1], table[-1, :-1], table[:-1, -1])
    for first, last in cut_blocks(y.offsets, chain.n_labels):
        offsets = y.offsets[first : last + 1]
        scores = y.restrict(np.zeros((offsets[-1] - offsets[0], chain.width)), offsets[0])
        try:
            chain.viterbi(scores, offsets - offsets[0])
        except NoPathError as error:
            raise ValueError(
                f"y, sequence {first + error.sequence}: no way to fill in its labels obeys "
                f"{f'the {found.scheme} scheme' if found.scheme else 'the constraints'}, with the "
                "labels that y holds. To allow any labels, fit with constraints=None"
            ) from None


def _bad_constraints(value: Any) -> ValueError:
    return ValueError(
        f"constraints must be 'auto', None, {', '.join(map(repr, _SCHEMES))} or a list of allowed "
        f"(label, next label) pairs, got {describe(value)}"
    )
