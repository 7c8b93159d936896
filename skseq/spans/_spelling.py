"""How a label writes its scheme's letter and its type: ``B-PER``, ``per_b`` and so on."""

from collections.abc import Iterable
from typing import NamedTuple

_LETTERS = "BIMESLU"


class Spelling(NamedTuple):
    """One way to write the labels of any scheme. The default writes ``B-PER`` and ``O``.

    With `is_plain`, a label is just its type, and is read as having the letter I.
    """

    separator: str = "-"
    is_suffix: bool = False
    is_lower: bool = False
    outside: str = "O"
    is_plain: bool = False

    @classmethod
    def of(cls, labels: Iterable[object], preferred: "Spelling | None" = None) -> "Spelling":
        """Give the spelling that reads the most of these distinct labels.

        A label such as ``B-I`` can be read in two ways, so the labels must decide together. Ties
        go to `preferred`, and then to prefixes.
        """
        labels = list(labels)
        best, most = cls(), -1
        for spelling in _SPELLINGS if preferred is None else (preferred, *_SPELLINGS):
            if spelling.outside not in labels and spelling.outside.swapcase() in labels:
                spelling = spelling._replace(outside=spelling.outside.swapcase())
            n_read = sum(spelling.parse(label) is not None for label in labels)
            if n_read > most:
                best, most = spelling, n_read
            if most == len(labels):
                break
        return best

    def parse(self, label: object) -> tuple[str, str] | None:
        """Split a label into its letter, in upper case, and its type; None if it has no letter."""
        if not isinstance(label, str):
            return None
        if label == self.outside:
            return "O", ""
        if self.is_plain:
            return "I", label
        if self.is_suffix:
            kind, separator, letter = label.rpartition(self.separator)
        else:
            letter, separator, kind = label.partition(self.separator)
        letters = _LETTERS.lower() if self.is_lower else _LETTERS
        if len(letter) == 1 and letter in letters and bool(separator) == bool(kind):
            return letter.upper(), kind
        return None

    def write(self, letter: str, kind: str) -> str:
        """Undo `parse`."""
        if letter == "O":
            return self.outside
        if self.is_plain:
            return kind
        letter = letter.lower() if self.is_lower else letter
        if not kind:
            return letter
        return self.separator.join((kind, letter) if self.is_suffix else (letter, kind))


_SPELLINGS = tuple(
    Spelling(separator, is_suffix, is_lower, outside="o" if is_lower else "O")
    for separator in "-_"
    for is_suffix in (False, True)
    for is_lower in (False, True)
)


def parse_label(label: object) -> tuple[str, str] | None:
    """Split one label, in any spelling, into its upper-case letter and its type.

    Give None if it belongs to no scheme, and ``("O", "")`` for ``O`` and ``o``.
    """
    return Spelling.of([label]).parse(label)
