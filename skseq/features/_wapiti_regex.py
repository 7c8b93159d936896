"""Wapiti's regular expressions, matched without backtracking, so that none can hang."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, as_input, kernel, offsets_of

# On ASCII these are the classes of C's ctype.h, which Wapiti uses. A capital is the complement.
_CLASSES: dict[str, Callable[[str], bool]] = {
    "a": str.isalpha,
    "d": str.isdecimal,
    "l": str.islower,
    "p": lambda character: unicodedata.category(character)[0] in "PS",
    "s": str.isspace,
    "u": str.isupper,
    "w": str.isalnum,
}
_ITEM = re.compile(r"(\\.|[^\\*?])([*?]?)", re.DOTALL)
_ONCE, _OPTIONAL, _STAR = range(3)
_QUANTIFIERS = {"": _ONCE, "?": _OPTIONAL, "*": _STAR}


class Regex(NamedTuple):
    """A row of atoms (a character, a dot or an escape), each with a quantifier."""

    atoms: tuple[str, ...]
    quantifiers: tuple[int, ...]
    is_anchored_at_start: bool
    is_anchored_at_end: bool

    @classmethod
    def parse(cls, pattern: str) -> "Regex":
        """Read a pattern. Only ``^ $ . * ?`` and the backslash are special."""
        at_start = pattern.startswith("^")
        items, position = [], int(at_start)
        while position < len(pattern):
            item = _ITEM.match(pattern, position)
            if item is None:
                raise ValueError(
                    f"{pattern[position]!r} has nothing to apply to in the regular expression "
                    f'"{pattern}". To match that character, put a backslash before it'
                )
            items.append(item)
            position = item.end()
        at_end = bool(items) and items[-1][0] == "$"
        if at_end:
            items.pop()
        quantifiers = tuple(_QUANTIFIERS[item[2]] for item in items)
        return cls(tuple(item[1] for item in items), quantifiers, at_start, at_end)


class Searcher:
    """Strings that are encoded once, to be searched with several regular expressions."""

    def __init__(self, strings: list[str]) -> None:
        self.strings = strings
        data = "".join(strings).encode("utf-32-le", "surrogatepass")
        code_points, text = np.unique(np.frombuffer(data, "<u4"), return_inverse=True)
        self._alphabet = list(map(chr, code_points.tolist()))
        self._text = as_input(text, np.int64)
        self._offsets = as_input(offsets_of(list(map(len, strings))), np.int64)

    def spans(self, regex: Regex) -> Array:
        """Give the (start, end) of each string's first match, or (-1, -1); shape (n_strings, 2)."""
        accepts = np.empty((len(regex.atoms), len(self._alphabet)), bool)
        for row, atom in zip(accepts, regex.atoms, strict=True):
            row[:] = _accepts(atom, self._alphabet)
        return _first_matches(
            accepts,
            np.array(regex.quantifiers, np.int64),
            regex.is_anchored_at_start,
            regex.is_anchored_at_end,
            self._text,
            self._offsets,
        )

    def matches(self, regex: Regex) -> list[str]:
        """Give each string's first match, or "" if it has none."""
        starts, ends = self.spans(regex).T.tolist()
        return [s[start:end] for s, start, end in zip(self.strings, starts, ends, strict=True)]


def _accepts(atom: str, alphabet: list[str]) -> list[bool]:
    if atom == ".":
        return [True] * len(alphabet)
    if len(atom) == 2 and atom[1].lower() in _CLASSES:
        is_member, is_complement = _CLASSES[atom[1].lower()], atom[1].isupper()
        return [is_member(character) != is_complement for character in alphabet]
    return [character == atom[-1] for character in alphabet]


@kernel
def _first_matches(
    accepts: Array, quantifiers: Array, at_start: bool, at_end: bool, text: Array, offsets: Array
) -> Array:
    """Find each string's leftmost match by dynamic programming, in n_atoms * n_characters steps.

    `accepts` has shape (n_atoms, n_letters), and `text` holds letters. Going from right to left,
    here[i] is where the preferred match of the atoms from i on ends if it starts at this position,
    or -1, and after[i] is the same for the next position. As in Wapiti, ``?`` prefers to take a
    character and ``*`` prefers to take none.
    """
    n_atoms = len(quantifiers)
    spans = np.full((len(offsets) - 1, 2), -1, np.int64)
    here, after = np.empty(n_atoms + 1, np.int64), np.empty(n_atoms + 1, np.int64)
    for s in range(len(offsets) - 1):
        length = offsets[s + 1] - offsets[s]
        for position in range(length, -1, -1):
            here, after = after, here
            here[n_atoms] = position if position == length or not at_end else -1
            for i in range(n_atoms - 1, -1, -1):
                taken, skipped = -1, here[i + 1]
                if position < length and accepts[i, text[offsets[s] + position]]:
                    taken = after[i] if quantifiers[i] == _STAR else after[i + 1]
                if quantifiers[i] == _STAR:
                    here[i] = skipped if skipped >= 0 else taken
                elif quantifiers[i] == _OPTIONAL:
                    here[i] = taken if taken >= 0 else skipped
                else:
                    here[i] = taken
            if here[0] >= 0 and (position == 0 or not at_start):
                spans[s, 0], spans[s, 1] = position, here[0]
    return spans
