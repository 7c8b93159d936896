"""Spans of tokens, and the tag schemes that write them as labels.

Two people, ``Ana María`` and ``Luis``, side by side and then a word outside any span:

=======  =====  =====  =====  ===
scheme   Ana    María  Luis   y
=======  =====  =====  =====  ===
io       I-PER  I-PER  I-PER  O
iob1     I-PER  I-PER  B-PER  O
bio      B-PER  I-PER  B-PER  O
bioes    B-PER  E-PER  S-PER  O
bilou    B-PER  L-PER  U-PER  O
=======  =====  =====  =====  ===

Labels are read as conlleval reads them, whatever the scheme: a span continues while a ``B`` or
``I`` is followed by an ``I``, ``E`` or ``L`` of the same type. A span is *well formed* in a
scheme if that scheme would write it with the same labels.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._validation import check_number, check_option, locate
from skseq.corpus import Labels

__all__ = ["SCHEMES", "Span", "convert", "detect_scheme", "labels_to_spans", "spans_to_labels"]

# Each scheme's prefix for a span's inside, first, last and only token. Ties in detection go to the
# first scheme here.
_PREFIXES = {"bio": "IBIB", "iob1": "IIII", "bioes": "IBES", "bilou": "IBLU", "io": "IIII"}

SCHEMES = tuple(_PREFIXES)


class Span(NamedTuple):
    """The tokens ``start:end`` of one sequence, as one thing.

    Attributes
    ----------
    start, end : int
        The first token, and the one after the last.
    label : str
        The type, without a prefix; empty for bare ``B`` and ``I`` labels.
    probability : float or None
        Given only by models.
    """

    start: int
    end: int
    label: str
    probability: float | None = None


def labels_to_spans(
    labels: Iterable[str], strict: bool = False, scheme: str | None = None
) -> list[Span]:
    """Find the spans in one sequence's labels.

    Parameters
    ----------
    labels : iterable of str, of length n_tokens
    strict : bool, default=False
        Whether to leave out the spans that are not well formed.
    scheme : {"io", "iob1", "bio", "bioes", "bilou"}, optional
        By default BIO, or BIOES or BILOU if the labels have their prefixes.

    Returns
    -------
    list of Span

    Examples
    --------
    >>> [span[:3] for span in labels_to_spans(["B-PER", "I-PER", "O", "I-LOC"])]
    [(0, 2, 'PER'), (3, 4, 'LOC')]
    """
    encoded = Labels.encode([labels], "labels")
    table = SpanTable(encoded, "labels", scheme)
    if strict and scheme is None:  # one sequence is too little to tell IO or IOB1 from a typo
        used = {label[0] for label in encoded.classes}
        if used & {"E", "S"}:
            scheme = "bioes"
        elif used & {"L", "U"}:
            scheme = "bilou"
        else:
            scheme = "bio"
    starts, ends, types = table.select(scheme if strict else None)
    return list(map(Span, starts.tolist(), ends.tolist(), types.tolist()))


def spans_to_labels(
    spans: Iterable[Sequence[object]], n_tokens: int, scheme: str = "bio"
) -> list[str]:
    """Write spans as one sequence's labels.

    Parameters
    ----------
    spans : iterable of Span or of (start, end, label)
        In any order. They must not overlap.
    n_tokens : int
    scheme : {"io", "iob1", "bio", "bioes", "bilou"}, default="bio"
        ``"io"`` cannot keep touching spans of one type apart.

    Returns
    -------
    list of str, of length n_tokens

    Examples
    --------
    >>> spans_to_labels([(1, 3, "LOC")], 4, "bioes")
    ['O', 'B-LOC', 'E-LOC', 'O']
    """
    check_number("n_tokens", n_tokens, 0, integer=True)
    labels = ["O"] * n_tokens
    for span in spans:
        start, end, label = (*span, None, None, None)[:3]  # a short span fails the check below
        if not (
            isinstance(start, Integral) and isinstance(end, Integral) and isinstance(label, str)
        ):
            raise TypeError(
                f"a span is (start, end, label): two integers and a string, got {span!r}"
            )
        first, stop = int(start), int(end)
        if not 0 <= first < stop <= n_tokens:
            raise ValueError(f"span {span!r} is empty or lies outside the {n_tokens} tokens")
        if set(labels[first:stop]) != {"O"}:
            raise ValueError(f"span {span!r} overlaps another")
        labels[first:stop] = [_join_label("B", label)] + [_join_label("I", label)] * (
            stop - first - 1
        )
    return convert([labels], scheme)[0]


def convert(y: Iterable[Iterable[str]], scheme: str) -> list[list[str]]:
    """Rewrite label lists in a scheme. Malformed spans come out well formed.

    Parameters
    ----------
    y : iterable of label lists, in any scheme
    scheme : {"io", "iob1", "bio", "bioes", "bilou"}
        ``"io"`` cannot keep touching spans of one type apart.

    Returns
    -------
    list of label lists, shaped like `y`

    Examples
    --------
    >>> convert([["I-PER", "I-PER", "B-PER", "O"]], "bilou")
    [['B-PER', 'L-PER', 'U-PER', 'O']]
    """
    check_option("scheme", scheme, SCHEMES)
    return SpanTable(Labels.encode(y)).to_labels(scheme).to_lists().tolist()


def detect_scheme(y: Iterable[Iterable[str]]) -> str:
    """Name the scheme in which the fewest spans are malformed.

    Parameters
    ----------
    y : iterable of label lists

    Returns
    -------
    {"bio", "iob1", "bioes", "bilou", "io"}
        Ties go to the first of these, but labels with only ``I`` prefixes are ``"io"``.
    """
    return SpanTable(Labels.encode(y)).best_scheme()


def parse_label(label: object) -> tuple[str, str] | None:
    """Split a label into prefix and type; None if it belongs to no scheme."""
    if isinstance(label, str):
        prefix, dash, kind = label.partition("-")
        if label == "O" or (prefix in set("BIESLU") and bool(dash) == bool(kind)):
            return prefix, kind
    return None


def _join_label(prefix: str, kind: str) -> str:
    return f"{prefix}-{kind}" if kind else prefix


class SpanArrays(NamedTuple):
    """Spans over tokens that lie end to end: their starts, ends and types, each (n_spans,)."""

    starts: Array
    ends: Array
    types: Array


class _ParsedLabels:
    """Each class's prefix and type, with a last entry "O" for the boundary of a sequence.

    Attributes
    ----------
    type_names : list of str
        Sorted.
    prefixes : ndarray of shape (n_classes + 1,)
        As character codes.
    types : ndarray of shape (n_classes + 1,)
        Indices into `type_names`, or -1 for "O".
    """

    def __init__(self, classes: Iterable[str]) -> None:
        parts = [label.partition("-") for label in [*classes, "O"]]
        self.type_names = sorted({name for prefix, _, name in parts if prefix != "O"})
        index = {name: i for i, name in enumerate(self.type_names)}
        self.prefixes = np.array([ord(prefix) for prefix, _, _ in parts], np.uint8)
        self.types = np.array([-1 if prefix == "O" else index[name] for prefix, _, name in parts])
        self.can_be_continued = np.array([prefix in "BI" for prefix, _, _ in parts])
        self.can_continue = np.array([prefix in "IEL" for prefix, _, _ in parts])

    def continues(self, previous: Array, current: Array) -> Array:
        """Say whether each `current` class continues the span of its `previous` one."""
        is_same_type = self.types[previous] == self.types[current]
        return self.can_be_continued[previous] & self.can_continue[current] & is_same_type

    def continuation_table(self) -> Array:
        """Say at [i, j] whether class j continues the span of class i."""
        codes = np.arange(len(self.types))
        return self.continues(codes[:, None], codes)


class SpanTable:
    """All the spans in encoded labels, as arrays. Given a `scheme`, it refuses other prefixes.

    An error calls the labels `name`, and ends with `advice`.
    """

    def __init__(
        self, labels: Labels, name: str = "y", scheme: str | None = None, advice: str = ""
    ) -> None:
        _check_span_labels(labels, name, scheme, advice)
        classes = _ParsedLabels(labels.classes.tolist())
        previous, _ = labels.neighbours()
        continues = classes.continues(previous, labels.codes)
        self._offsets = labels.offsets
        self._type_names = np.array(classes.type_names, dtype=object)
        # The rest has an entry for each token.
        self._prefixes = classes.prefixes[labels.codes]
        self._types = classes.types[labels.codes]
        in_span = self._types >= 0
        self._follows_same_type = in_span & (classes.types[previous] == self._types)
        self._is_first = in_span & ~continues
        self._is_last = in_span & ~np.roll(continues, -1)

    def __len__(self) -> int:
        return int(self._is_first.sum())

    def select(self, scheme: str | None = None) -> SpanArrays:
        """Give all the spans, or those that are well formed in a scheme."""
        starts = np.flatnonzero(self._is_first)
        ends = np.flatnonzero(self._is_last) + 1
        if scheme is not None:
            n_wrong_before = np.append(0, np.cumsum(self._prefixes != self._prefixes_in(scheme)))
            is_well_formed = n_wrong_before[starts] == n_wrong_before[ends]
            starts, ends = starts[is_well_formed], ends[is_well_formed]
        return SpanArrays(starts, ends, self._type_names[self._types[starts]])

    def count_malformed(self, scheme: str) -> int:
        """Count the spans that are not well formed in a scheme."""
        return len(self) - len(self.select(scheme).starts)

    def best_scheme(self) -> str:
        """Name the scheme with the fewest malformed spans."""
        if len(self) and not self.count_malformed("io"):
            return "io"
        return min(SCHEMES, key=self.count_malformed)

    def to_labels(self, scheme: str) -> Labels:
        """Give the same spans as labels of a scheme."""
        # One integer for each pair of type and prefix, so that only distinct labels are formatted.
        keys = (self._types + 1) * 256 + self._prefixes_in(scheme)
        distinct_keys, codes = np.unique(keys, return_inverse=True)
        type_names = ["", *self._type_names]
        names = [_join_label(chr(key % 256), type_names[key // 256]) for key in distinct_keys]
        distinct = Labels.encode([names])
        return Labels(distinct.classes, distinct.codes[codes], self._offsets)

    def _prefixes_in(self, scheme: str) -> Array:
        """Give the prefix that a scheme would write at each token."""
        by_role = np.frombuffer(_PREFIXES[scheme].encode(), np.uint8)
        prefixes = by_role[self._is_first + 2 * self._is_last]
        if scheme == "iob1":
            prefixes[self._is_first & self._follows_same_type] = ord("B")
        prefixes[self._types < 0] = ord("O")
        return prefixes


def _check_span_labels(labels: Labels, name: str, scheme: str | None, advice: str) -> None:
    check_option("scheme", scheme, (None, *SCHEMES))
    for code, label in enumerate(labels.classes.tolist()):
        parts = parse_label(label)
        if parts is None:
            expected = "span label such as 'B-PER' or 'O'"
        elif scheme is not None and parts[0] not in scheme_prefixes(scheme):
            expected = f"{scheme} label"
        else:
            continue
        place = f"{name}, {locate(labels.offsets, int(np.argmax(labels.codes == code)))}"
        raise ValueError(f"{place}: expected a {expected}, got {label!r}. {advice}".strip())


def span_rules(classes: Iterable[str]) -> tuple[list[str], Array, Array]:
    """Give the span types, each label's index into them or -1, and whether label j continues i.

    One more label, which is outside every span, stands for the boundary.
    """
    labels = _ParsedLabels(classes)
    return labels.type_names, labels.types, labels.continuation_table()


def scheme_prefixes(scheme: str) -> str:
    """Give the prefixes that a scheme uses."""
    return "OIB" if scheme == "iob1" else "O" + _PREFIXES[scheme]


def scheme_transitions(classes: Iterable[str], scheme: str) -> Array:
    """Say at [i, j] whether label j may follow i. One more row and column are for the boundary."""
    labels = _ParsedLabels(classes)
    if scheme in ("bio", "iob1"):  # one prefix needs a token of its type before it
        dependent_prefix = ord("I" if scheme == "bio" else "B")
        return (labels.types[:, None] == labels.types) | (labels.prefixes != dependent_prefix)
    between_spans = ~labels.can_be_continued[:, None] & ~labels.can_continue
    return labels.continuation_table() | between_spans
