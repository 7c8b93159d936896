"""From the `constraints` parameter to the steps that a chain allows."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.corpus import Labels, describe, locate
from skseq.spans import SpanTable, allowed_steps, parse_label

_SCHEMES = ("iob1", "bio", "bioes", "bilou")

# "auto" takes no scheme if a larger share of the spans break it.
MAX_SLIPS = 0.01


class Constrained(NamedTuple):
    """Training labels that obey `allowed`, in which one more row and column are the boundary."""

    labels: Labels
    allowed: Array
    scheme: str | None


def apply_constraints(constraints: Any, labels: Labels) -> Constrained:
    """Work out the allowed steps, and mend slips."""
    if constraints is None:
        return _free(labels)
    if not isinstance(constraints, str):
        return _listed(constraints, labels)
    if constraints == "auto":
        return _detected(labels)
    if constraints in _SCHEMES:
        return _named(labels, constraints)
    raise _bad_constraints(constraints)


def _free(labels: Labels) -> Constrained:
    return Constrained(labels, np.ones((len(labels.classes) + 1,) * 2, bool), None)


def _mended(table: SpanTable, scheme: str) -> Constrained:
    labels = table.written_in(scheme)
    return Constrained(labels, allowed_steps(labels.classes, scheme), scheme)


def _detected(labels: Labels) -> Constrained:
    # Bare letters such as B and I may well be classes of their own.
    if not all(parse_label(label) and (label == "O" or "-" in label) for label in labels.classes):
        return _free(labels)
    table = SpanTable(labels)
    scheme = table.best_scheme()
    if scheme == "io" or not table or table.n_broken(scheme) > MAX_SLIPS * len(table):
        return _free(labels)
    return _mended(table, scheme)


def _named(labels: Labels, scheme: str) -> Constrained:
    table = SpanTable(labels, "y", scheme, f"Such labels cannot have constraints={scheme!r}")
    if 2 * (n_broken := table.n_broken(scheme)) > len(table):
        raise ValueError(
            f"constraints={scheme!r}, but {n_broken} of the {len(table)} spans in y break that "
            f"scheme. Rewrite them first, with skseq.spans.convert(y, {scheme!r})"
        )
    return _mended(table, scheme)


def _listed(pairs: Any, labels: Labels) -> Constrained:
    if isinstance(pairs, Mapping) or not isinstance(pairs, Iterable) or iter(pairs) is pairs:
        raise _bad_constraints(pairs)
    index = {label: i for i, label in enumerate(labels.classes)}
    allowed = np.ones((len(index) + 1,) * 2, bool)
    allowed[:-1, :-1] = False
    for pair in pairs:
        if not (isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2) or not all(
            isinstance(label, str | int | np.integer) for label in pair
        ):
            raise _bad_constraints(pair)
        if pair[0] in index and pair[1] in index:  # a fold may lack a label
            allowed[index[pair[0]], index[pair[1]]] = True

    before, _ = labels.neighbours()
    if not (obeys := allowed[before, labels.codes]).all():
        t = int(obeys.argmin())
        first, second = labels.classes[labels.codes[t - 1 : t + 1]].tolist()
        raise ValueError(
            f"y, {locate(labels.offsets, t)}: {second!r} follows {first!r}, "
            "which is not among the pairs in constraints"
        )
    return Constrained(labels, allowed, None)


def _bad_constraints(value: Any) -> ValueError:
    return ValueError(
        f"constraints must be 'auto', None, {', '.join(map(repr, _SCHEMES))} or a list of allowed "
        f"(label, next label) pairs, got {describe(value)}"
    )
