"""Label lists to integers, and ragged results back to the user's form."""

import gc
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, filled_bounds, offsets_of
from skseq.corpus._checks import describe, flatten_sequences, locate


class Labels(NamedTuple):
    """Label lists laid end to end.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The distinct labels, sorted: int64, or Python strings in an object array.
    codes : ndarray of shape (n_tokens,)
        Each token's index into `classes`.
    offsets : ndarray of shape (n_sequences + 1,)
        Where each sequence starts.
    """

    classes: Array
    codes: Array
    offsets: Array

    @classmethod
    def encode(cls, y: Any, name: str = "y") -> "Labels":
        """Check and encode a list of label lists, all strings or all integers."""
        flat, offsets = flatten_sequences(y, name, "labels")
        return cls(*encode_flat(flat, lambda t: f"{name}, {locate(offsets, t)}"), offsets)

    def codes_in(self, classes: Array) -> Array:
        """Give each token's index into other `classes`, or -1 where they lack its label."""
        if len(classes) and len(self.classes) and classes.dtype != self.classes.dtype:
            raise TypeError(
                "cannot compare string labels with integer labels: "
                f"got {self.classes.item(0)!r} and {classes.item(0)!r}"
            )
        index = {label: i for i, label in enumerate(classes)}
        return np.array([index.get(label, -1) for label in self.classes], np.int32)[self.codes]

    def neighbours(self) -> tuple[Array, Array]:
        """Give the code before and the code after each token; ``len(classes)`` at a boundary."""
        before, after = np.roll(self.codes, 1), np.roll(self.codes, -1)
        bounds = filled_bounds(self.offsets)
        before[bounds[:-1]] = after[bounds[1:] - 1] = len(self.classes)
        return before, after

    def history(self, length: int) -> Array:
        """Give the `length` codes that end at each token; ``len(classes)`` before the first."""
        history = np.repeat(self.codes[:, None], length, axis=1)
        for k in reversed(range(length - 1)):
            history[1:, k] = history[:-1, k + 1]
            history[filled_bounds(self.offsets)[:-1], k] = len(self.classes)
        return history

    def count_steps(self, sample_weight: Array, order: int) -> Array:
        """Count runs of ``order + 1`` codes, none -1. The last place on an axis is the boundary."""
        n, history = len(self.classes) + 1, self.history(order + 1)
        weights, lasts = (
            np.repeat(sample_weight, np.diff(self.offsets)),
            filled_bounds(self.offsets)[1:] - 1,
        )
        stops = np.column_stack([history[lasts, 1:], np.full(len(lasts), n - 1)])
        counts = np.zeros(n ** (order + 1))
        for runs, own in ((history, weights), (stops, weights[lasts])):
            cells = np.ravel_multi_index(tuple(runs.T), (n,) * (order + 1), mode="wrap")
            counts += np.bincount(cells, own * (np.minimum.reduce(runs.T) >= 0), len(counts))
        return counts.reshape((n,) * (order + 1))

    def to_lists(self) -> Array:
        """Give an object array of label lists."""
        return split(self.classes[self.codes].tolist(), self.offsets)


def encode_flat(flat: list[Any], place: Callable[[int], str]) -> tuple[Array, Array]:
    """Give the sorted classes and each label's code; `place` says where a bad label is."""
    kinds = {_kind(kind) for kind in set(map(type, flat))}
    if len(kinds) > 1 or None in kinds:
        first = _kind(type(flat[0]))
        t = next(t for t, label in enumerate(flat) if not first or _kind(type(label)) != first)
        raise TypeError(
            f"{place(t)}: labels must be all strings or all integers, got {describe(flat[t])}"
            + (f" after {describe(flat[0])}" if t else "")
        )
    distinct = sorted(set(flat))
    if kinds == {int}:
        for label in (distinct[0], distinct[-1]):
            if not -(2**63) <= label < 2**63:
                raise ValueError(f"{place(flat.index(label))}: a label must fit in 64 bits")
        classes = np.array(distinct, dtype=np.int64)
    else:
        classes = np.array([str.__str__(label) for label in distinct], dtype=object)
    index = {label: i for i, label in enumerate(distinct)}
    return classes, np.fromiter(map(index.__getitem__, flat), np.int32, len(flat))


def _kind(kind: type) -> type | None:
    if issubclass(kind, str):
        return str
    return int if issubclass(kind, int | np.integer) and kind is not bool else None


def split(flat: Any, offsets: Array) -> Array:
    """Cut a list or an array into a 1-D object array of sequences, whatever their lengths."""
    parts = (flat[low:high] for low, high in pairwise(offsets.tolist()))
    # So many new lists would set off full collections, which take longer than tagging does.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return np.fromiter(parts, dtype=object, count=len(offsets) - 1)
    finally:
        if was_enabled:
            gc.enable()


def keep_runs(offsets: Array, kept: Array) -> tuple[Array, Array]:
    """Give the items of the runs in a mask, and offsets under which the other runs are empty.

    Removing those would change the numbering in errors.
    """
    lengths = np.diff(offsets)
    return np.flatnonzero(np.repeat(kept, lengths)), offsets_of(lengths * kept)


def take_runs(offsets: Array, runs: Array) -> tuple[Array, Array]:
    """Give the indices of the items in the chosen runs, and those runs' new offsets."""
    lengths = offsets[runs + 1] - offsets[runs]
    taken = offsets_of(lengths)
    items = np.repeat(offsets[runs] - taken[:-1], lengths)
    items += np.arange(len(items))
    return items, taken
