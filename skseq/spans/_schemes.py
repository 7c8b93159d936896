"""The table of tag schemes, and what follows from it for a set of classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skseq._jit import Array
from skseq.spans._spelling import Spelling


class Scheme(NamedTuple):
    """The letter that a scheme gives to each token of a span.

    Attributes
    ----------
    first, inside, last : str
        In a span of several tokens.
    only : str
        In a span of one token.
    after_same_type, before_same_type : str
        If not empty, these replace the letter of the first or last token where the span touches
        another of its type.
    """

    first: str
    inside: str
    last: str
    only: str
    after_same_type: str = ""
    before_same_type: str = ""

    @property
    def marks_both_ends(self) -> bool:
        """Whether each of the four places has its own letter."""
        return len({self.first, self.inside, self.last, self.only}) == 4


FIELDS = "fields"

# Ties in detection go to the first scheme here.
SCHEME_TABLE = {
    "bio": Scheme("B", "I", "I", "B"),
    "iob1": Scheme("I", "I", "I", "I", after_same_type="B"),
    "bioes": Scheme("B", "I", "E", "S"),
    "bilou": Scheme("B", "I", "L", "U"),
    "bmes": Scheme("B", "M", "E", "S"),
    "bmeo": Scheme("B", "M", "E", "B"),
    "ioe2": Scheme("I", "I", "E", "E"),
    "ioe1": Scheme("I", "I", "I", "I", before_same_type="E"),
    "io": Scheme("I", "I", "I", "I"),
    FIELDS: Scheme("I", "I", "I", "I"),  # IO, spelled without its letter
}

# Those that can be detected. Any labels at all could be fields.
SCHEMES = tuple(name for name in SCHEME_TABLE if name != FIELDS)

# Labels are read alike in all schemes: a span goes on from one of the first to one of the second.
_CAN_BE_CONTINUED = {letter for s in SCHEME_TABLE.values() for letter in (s.first, s.inside)}
_CAN_CONTINUE = {letter for s in SCHEME_TABLE.values() for letter in (s.inside, s.last)}


def scheme_letters(scheme: str) -> set[str]:
    """Give the letters that a scheme uses, with O."""
    return {"O", *SCHEME_TABLE[scheme]} - {""}


class ParsedLabels:
    """Each class's letter and type, with a last entry "O" for the boundary of a sequence.

    Parameters
    ----------
    classes : iterable of labels
    spelling : Spelling, optional
        By default, the one that reads the most classes.

    Attributes
    ----------
    spelling : Spelling
    is_parsed : ndarray of shape (n_classes,)
        Whether the spelling reads the class. The other attributes take the rest for "O".
    type_names : list of str
        Sorted.
    letters : ndarray of shape (n_classes + 1,)
        As character codes.
    types : ndarray of shape (n_classes + 1,)
        Indices into `type_names`, or -1 for "O".
    """

    def __init__(self, classes: Iterable[object], spelling: Spelling | None = None) -> None:
        classes = list(classes)
        self.spelling = spelling or Spelling.of(classes)
        parsed = [self.spelling.parse(label) for label in classes]
        self.is_parsed = np.array([parts is not None for parts in parsed], bool)
        self._parts = [parts or ("O", "") for parts in [*parsed, None]]
        self._letters_by_type: dict[str, set[str]] = {}
        for letter, name in self._parts:
            if letter != "O":
                self._letters_by_type.setdefault(name, set()).add(letter)
        self.type_names = sorted(self._letters_by_type)
        index = {name: i for i, name in enumerate(self.type_names)}
        self.letters = np.array([ord(letter) for letter, _ in self._parts], np.uint8)
        self.types = np.array([-1 if c == "O" else index[name] for c, name in self._parts])

    @property
    def used_letters(self) -> set[str]:
        """The letters of the classes that are in spans."""
        return set().union(*self._letters_by_type.values())

    @property
    def is_bare(self) -> bool:
        """Whether the labels are letters without types."""
        return self.type_names == [""]

    @property
    def is_paired(self) -> bool:
        """Whether some type has both a letter that begins a span and another that continues it.

        Class names that only look like a scheme, such as U-turn and L-turn, seldom do.
        """
        return self._some_type_has("BI", "BM", "BE", "BL", "IE")

    @property
    def is_unmistakable(self) -> bool:
        """Whether the names alone show a scheme, as vitamin-B and vitamin-E do not."""
        return not self.is_bare and self._some_type_has("BI", "BME")

    @property
    def is_ordinary(self) -> bool:
        """Whether the labels are bare letters that no scheme could write, such as S, M and L."""
        fits_a_scheme = any(self.used_letters <= scheme_letters(scheme) for scheme in SCHEMES)
        return self.is_bare and not (self.is_paired or fits_a_scheme)

    def _some_type_has(self, *groups: str) -> bool:
        return any(set(group) <= has for has in self._letters_by_type.values() for group in groups)

    def has_letter(self, letters: Iterable[str]) -> Array:
        """Mark the entries that have one of these letters."""
        wanted = set(letters)
        return np.array([letter in wanted for letter, _ in self._parts])

    def relabel(self, code: int, letter: str) -> str:
        """Write the label that has a class's type and another letter."""
        return self.spelling.write(letter, self._parts[code][1])

    def continues(self, previous: Array, current: Array) -> Array:
        """Say whether each `current` class continues the span of its `previous` one."""
        is_open = self.has_letter(_CAN_BE_CONTINUED)[previous]
        is_same_type = self.types[previous] == self.types[current]
        return is_open & self.has_letter(_CAN_CONTINUE)[current] & is_same_type

    def continuation_table(self) -> Array:
        """Say at [i, j] whether class j continues the span of class i."""
        codes = np.arange(len(self.types))
        return self.continues(codes[:, None], codes)

    def allowed_transitions(self, scheme: str) -> Array:
        """Say at [i, j] whether class j may follow class i in a well-formed sequence."""
        rules = SCHEME_TABLE[scheme]
        is_same_type = self.types[:, None] == self.types
        # A letter that marks one edge of a span may be all of it, and so be at its other edge too.
        may_end = self.has_letter(["O", rules.last, rules.only, rules.after_same_type])[:, None]
        may_end = may_end | (self.has_letter(rules.before_same_type)[:, None] & is_same_type)
        may_start = self.has_letter(["O", rules.first, rules.only, rules.before_same_type])
        may_start = may_start | (self.has_letter(rules.after_same_type) & is_same_type)
        return self.continuation_table() | (may_end & may_start)
