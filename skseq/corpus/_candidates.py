"""Labels that may be partly known."""

from collections.abc import Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of
from skseq.corpus._checks import flatten_sequences, locate
from skseq.corpus._labels import Labels, encode_flat, keep_runs, take_runs


class Candidates(NamedTuple):
    """Token ``t`` has one of the labels ``classes[codes[ends[t]:ends[t + 1]]]``; any, if none.

    `classes`, `codes` and `offsets` are as in `Labels`.
    """

    classes: Array
    codes: Array
    ends: Array
    offsets: Array

    @classmethod
    def encode(cls, y: Any, name: str = "y") -> "Candidates":
        """Check and encode label lists, in which None is unknown and a set is "one of these"."""
        flat, offsets = flatten_sequences(y, name, "labels")
        ends = np.arange(len(flat) + 1)
        if any(issubclass(kind, Set | None) for kind in set(map(type, flat))):
            for t, label in enumerate(flat):
                if isinstance(label, Set) and not label:
                    raise ValueError(f"{name}, {locate(offsets, t)}: the set of labels is empty")
                flat[t] = (
                    ()
                    if label is None
                    else sorted(label, key=str)
                    if isinstance(label, Set)
                    else (label,)
                )
            ends, flat = offsets_of(list(map(len, flat))), list(chain.from_iterable(flat))

        def place(entry: int) -> str:
            return f"{name}, {locate(offsets, int(np.searchsorted(ends, entry, 'right')) - 1)}"

        return cls(*encode_flat(flat, place), ends, offsets)

    @classmethod
    def of(cls, labels: Labels) -> "Candidates":
        """Wrap labels that are all known."""
        return cls(labels.classes, labels.codes, np.arange(len(labels.codes) + 1), labels.offsets)

    @property
    def is_complete(self) -> bool:
        """Whether every token has just one label."""
        return bool((np.diff(self.ends) == 1).all())

    def tokens(self) -> Array:
        """Give the token that each code belongs to."""
        return np.repeat(np.arange(len(self.ends) - 1), np.diff(self.ends))

    def certain(self) -> Labels:
        """Give each token's only label, and the code -1 where it has several or none."""
        if self.is_complete:
            return Labels(self.classes, self.codes, self.offsets)
        codes = np.where(np.diff(self.ends) == 1, np.append(self.codes, -1)[self.ends[:-1]], -1)
        return Labels(self.classes, codes.astype(np.int32), self.offsets)

    def take(self, tokens: Array, offsets: Array) -> "Candidates":
        """Select tokens, and cut them into sequences at `offsets`."""
        entries, ends = take_runs(self.ends, tokens)
        return Candidates(self.classes, self.codes[entries], ends, offsets)

    def only(self, kept: Array) -> "Candidates":
        """Empty the sequences outside a mask."""
        return self.take(*keep_runs(self.offsets, kept))

    def forget(self, tokens: Array) -> "Candidates":
        """Make the tokens in a mask unknown, and keep only the classes that are still in use."""
        used, codes = np.unique(self.codes[~tokens[self.tokens()]], return_inverse=True)
        ends = offsets_of(np.diff(self.ends) * ~tokens)
        return Candidates(self.classes[used], codes.astype(np.int32), ends, self.offsets)

    def in_classes(self, classes: Array) -> "Candidates":
        """Recode for other classes. A label that they lack gets the code -1, and is impossible."""
        codes = Labels(self.classes, self.codes, self.offsets).codes_in(classes)
        return self._replace(classes=classes, codes=codes)

    def including(self, classes: Array) -> "Candidates":
        """Recode for our classes and some more."""
        if not (len(classes) and len(self.classes)):
            return self._replace(classes=classes) if len(classes) else self
        self.in_classes(classes)  # refuses labels of the other type
        return self.in_classes(np.union1d(self.classes, classes))

    def accuracy(self, path: Array, sample_weight: Array) -> float:
        """Give the weighted share of the tokens with candidates at which `path` is one of them."""
        tokens, weights = self.tokens(), np.repeat(sample_weight, np.diff(self.offsets))
        if not (total := weights[np.diff(self.ends) > 0].sum()):
            raise ValueError("y has no labels to score")
        return float(weights[tokens[self.codes == path[tokens]]].sum() / total)

    def restrict(self, scores: Array, low: int) -> Array:
        """Copy the scores of the tokens from `low` on, with -inf for the labels ruled out."""
        ends = as_input(self.ends[low : low + len(scores) + 1], np.int64)
        if len(ends) != len(scores) + 1 or scores.shape[1] < len(self.classes):
            raise ValueError(f"scores of shape {scores.shape} do not fit these labels")
        restricted = scores.copy()
        restrict_scores(scores, ends, as_input(self.codes, np.int32), len(self.classes), restricted)
        return restricted


@kernel
def restrict_scores(scores: Array, ends: Array, codes: Array, n_labels: int, out: Array) -> None:
    """In `out`, a copy of `scores`, set the labels that are no candidates to -inf."""
    for t in range(len(scores)):
        for j in range(n_labels if ends[t] < ends[t + 1] else 0):
            out[t, j] = -np.inf
        for k in range(ends[t], ends[t + 1]):
            if codes[k] >= 0:
                out[t, codes[k]] = scores[t, codes[k]]
