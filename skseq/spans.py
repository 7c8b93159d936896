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

Labels are read as conlleval reads them, whatever the scheme: a span goes on while a ``B`` or
``I`` is followed by an ``I``, ``E`` or ``L`` of the same type. A span is *well formed* in a
scheme if that scheme would write it with the same labels.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skseq._jit import Array
from skseq._validation import check_number, check_option, locate
from skseq.corpus import Labels

__all__ = ["SCHEMES", "Span", "convert", "detect_scheme", "labels_to_spans", "spans_to_labels"]

# Each scheme's prefix for a span's inside, first, last and only token. The first to fit wins.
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
    if strict and scheme is None:  # one sequence is too little to tell IO or IOB1 from a slip
        used = {label[0] for label in encoded.classes}
        scheme = "bioes" if used & {"E", "S"} else "bilou" if used & {"L", "U"} else "bio"
    starts, ends, types = table.select(scheme if strict else None)
    return list(map(Span, starts.tolist(), ends.tolist(), types.tolist()))


def spans_to_labels(spans: Iterable[Any], n_tokens: int, scheme: str = "bio") -> list[str]:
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
        start, end, label = (*span, None, None, None)[:3]
        if not (
            isinstance(start, Integral) and isinstance(end, Integral) and isinstance(label, str)
        ):
            raise TypeError(
                f"a span is (start, end, label): two integers and a string, got {span!r}"
            )
        first, last = int(start), int(end)
        if not 0 <= first < last <= n_tokens:
            raise ValueError(f"span {span!r} is empty or lies outside the {n_tokens} tokens")
        if set(labels[first:last]) != {"O"}:
            raise ValueError(f"span {span!r} overlaps another")
        labels[first:last] = [_label("B", label)] + [_label("I", label)] * (last - first - 1)
    return convert([labels], scheme)[0]


def convert(y: Iterable[Iterable[str]], scheme: str) -> list[list[str]]:
    """Rewrite label lists in a scheme. Spans that were broken come out well formed.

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
    """Name the scheme in which the fewest spans are broken.

    Parameters
    ----------
    y : iterable of label lists

    Returns
    -------
    {"bio", "iob1", "bioes", "bilou", "io"}
        Ties go to the first of these, but labels with only ``I`` prefixes are ``"io"``.
    """
    return SpanTable(Labels.encode(y)).best_scheme()


def parse_label(label: Any) -> tuple[str, str] | None:
    """Split a label into prefix and type; None if it belongs to no scheme."""
    if isinstance(label, str):
        prefix, dash, kind = label.partition("-")
        if label == "O" or (prefix in set("BIESLU") and bool(dash) == bool(kind)):
            return prefix, kind
    return None


def _label(prefix: str, kind: str) -> str:
    return f"{prefix}-{kind}" if kind else prefix


class SpanTable:
    """All the spans in encoded labels, as arrays. Given a `scheme`, it refuses other prefixes."""

    def __init__(
        self, labels: Labels, name: str = "y", scheme: str | None = None, advice: str = ""
    ) -> None:
        check_option("scheme", scheme, (None, *SCHEMES))
        alphabet = "OBIESLU" if scheme is None else scheme_prefixes(scheme)
        parts = []
        for code, label in enumerate(labels.classes.tolist()):
            part = parse_label(label)
            if part is None or part[0] not in alphabet:
                place = f"{name}, {locate(labels.offsets, int(np.argmax(labels.codes == code)))}"
                kind = f"{scheme} label" if part else "span label such as 'B-PER' or 'O'"
                raise ValueError(f"{place}: expected a {kind}, got {label!r}. {advice}".strip())
            parts.append(part)
        self._offsets = labels.offsets
        prefixes = np.array([ord(prefix) for prefix, _ in [*parts, ("O", "")]], np.uint8)
        self._types = np.array(sorted({kind for _, kind in parts}), dtype=object)
        index = {kind: i for i, kind in enumerate(self._types)}
        kinds = np.array([-1 if prefix == "O" else index[kind] for prefix, kind in parts] + [-1])

        before, _ = labels.neighbours()
        self._prefixes, self._kinds = prefixes[labels.codes], kinds[labels.codes]
        self._touches = (kinds[before] == self._kinds) & (self._kinds >= 0)
        goes_on = np.isin(prefixes, list(b"BI"))[before] & np.isin(self._prefixes, list(b"IEL"))
        goes_on &= self._touches
        self._first = (self._kinds >= 0) & ~goes_on
        self._last = (self._kinds >= 0) & ~np.roll(goes_on, -1)

    def __len__(self) -> int:
        return int(self._first.sum())

    def select(self, scheme: str | None = None) -> tuple[Array, Array, Array]:
        """Give starts, ends and types, of all spans or of those well formed in a scheme."""
        starts, ends = np.flatnonzero(self._first), np.flatnonzero(self._last) + 1
        if scheme is not None:
            slips = np.append(0, np.cumsum(self._prefixes != self._prefixes_in(scheme)))
            starts, ends = (bounds[slips[starts] == slips[ends]] for bounds in (starts, ends))
        return starts, ends, self._types[self._kinds[starts]]

    def count_malformed(self, scheme: str) -> int:
        """Count the spans that are not well formed in a scheme."""
        return len(self) - len(self.select(scheme)[0])

    def best_scheme(self) -> str:
        """Name the scheme with the fewest broken spans."""
        return (
            "io"
            if len(self) and not self.count_malformed("io")
            else min(SCHEMES, key=self.count_malformed)
        )

    def to_labels(self, scheme: str) -> Labels:
        """Give the same spans as labels of a scheme."""
        keys = (self._kinds + 1) * 256 + self._prefixes_in(scheme)
        distinct, codes = np.unique(keys, return_inverse=True)
        types = ["", *self._types]
        written = Labels.encode([[_label(chr(key % 256), types[key // 256]) for key in distinct]])
        return Labels(written.classes, written.codes[codes], self._offsets)

    def _prefixes_in(self, scheme: str) -> Array:
        prefixes = np.frombuffer(_PREFIXES[scheme].encode(), np.uint8)[self._first + 2 * self._last]
        if scheme == "iob1":
            prefixes[self._first & self._touches] = ord("B")
        prefixes[self._kinds < 0] = ord("O")
        return prefixes


def span_rules(classes: Iterable[str]) -> tuple[list[str], Array, Array]:
    """Give the span types, each label's index into them or -1, and whether label j goes on from i.

    One more label, which is outside every span, stands for the boundary.
    """
    prefixes, kinds = np.array([parse_label(label) for label in [*classes, "O"]], dtype=object).T
    names = sorted(set(kinds[prefixes != "O"]))
    types = np.array(
        [-1 if p == "O" else names.index(k) for p, k in zip(prefixes, kinds, strict=True)]
    )
    is_open, is_later = np.isin(prefixes, list("BI")), np.isin(prefixes, list("IEL"))
    return names, types, is_open[:, None] & is_later & (types[:, None] == types)


def scheme_prefixes(scheme: str) -> str:
    """Give the prefixes that a scheme uses."""
    return "O" + _PREFIXES[scheme] + "B" * (scheme == "iob1")


def scheme_transitions(classes: Iterable[str], scheme: str) -> Array:
    """Say which label may follow which. One more row and column stand for the boundary."""
    classes = list(classes)
    _, types, goes_on = span_rules(classes)
    prefixes = np.array([label[0] for label in [*classes, "O"]])
    if scheme in ("bio", "iob1"):  # one prefix needs a token of its type before it
        return (types[:, None] == types) | (prefixes != ("I" if scheme == "bio" else "B"))
    is_open, is_later = np.isin(prefixes, list("BI")), np.isin(prefixes, list("IEL"))
    return goes_on | (~is_open[:, None] & ~is_later)
