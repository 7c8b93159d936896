"""How the lines of a column file are split into fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from skseq.io._corpora.contents import are_span_labels
from skseq.io._corpora.header import is_named_header

# Not str.split, which would also cut at a no-break space.
_FIELD = re.compile(r"[^ \t]+")

# A field as pandas and spreadsheets quote it: only because it holds a quote or a separator.
_NEEDS_ITS_QUOTES = re.compile(r'"[^",;]*(?:""|[,;])(?:[^"]|"")*"')

# A header may have this many lines of titles above it.
MAX_TITLE_LINES = 20

# With fewer rows, that they all have a space in the same place may be chance.
_MIN_ROWS_FOR_MIXED_SEPARATORS = 10


class Dialect(NamedTuple):
    """A file's separator, and its use of quotes.

    Attributes
    ----------
    separator : str or None
        None is any run of spaces and tabs.
    quoting : {"csv", "minimal", "none"}
        Quotes are those of CSV; or are so only around a field that needs them, since ``"`` is
        also a word; or are ordinary characters.
    """

    separator: str | None
    quoting: Literal["csv", "minimal", "none"]

    def split(self, line: str) -> list[str]:
        """Give a line's fields, without the spaces around them."""
        has_quotes = '"' in line
        if has_quotes and self.quoting == "csv":
            return self._split_csv(line)
        if self.separator is None:
            fields = _FIELD.findall(line)
        else:
            fields = line.split(self.separator)
            if " " in line or self.separator != "\t":
                fields = [field.strip(" \t") for field in fields]
        if has_quotes and self.quoting == "minimal":
            return [self._split_csv(f)[0] if _NEEDS_ITS_QUOTES.fullmatch(f) else f for f in fields]
        return fields

    def join(self, fields: Sequence[str]) -> str:
        """Write fields as one line of a file with CSV's quoting."""
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator or " ").writerow(fields)
        return text.getvalue().removesuffix("\r\n")

    def _split_csv(self, line: str) -> list[str]:
        line = line if self.separator else line.replace("\t", " ").strip(" ")
        try:
            [fields] = csv.reader([line], delimiter=self.separator or " ", skipinitialspace=True)
        except csv.Error:  # a line break outside quotes, or a field over the module's limit
            return [line]
        return [field.strip(" \t") for field in fields]


def trimmed(fields: list[str]) -> list[str]:
    """Leave out the empty fields at the end of a row."""
    end = len(fields)
    while end and not fields[end - 1]:
        end -= 1
    return fields[:end]


def usual_width(rows: Sequence[list[str]]) -> int:
    """Give the commonest number of fields; of equally common ones, the first."""
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def choose_dialect(lines: list[str], separator: str | None, width: int | None) -> Dialect:
    """Find the dialect of a sample of lines, which has no comments or blank lines.

    A `separator` of ``" "`` is any run of spaces and tabs. `width` is the number of columns, if
    the caller has named them.
    """
    if separator is not None:
        return _with_quoting(lines, None if separator == " " else separator)
    spaces, tabs, *others = (_with_quoting(lines, option) for option in (None, "\t", ",", ";"))
    for dialect in (tabs, *others, spaces):
        if any(is_named_header(dialect.split(line)) for line in lines[: MAX_TITLE_LINES + 1]):
            return dialect
    if width == 1 or not lines:
        return spaces
    plain = tabs if _has_only_tabs(lines, tabs, spaces, width) else spaces
    fits = {dialect: _fit(lines, dialect, width) for dialect in (plain, *others)}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] >= 0.5 else plain


def _with_quoting(lines: list[str], separator: str | None) -> Dialect:
    """Give the dialect with this separator, and the quoting that the lines show."""
    if separator not in (None, "\t"):
        return Dialect(separator, "csv")
    rows = [Dialect(separator, "none").split(line) for line in lines if '"' in line]
    n_opened = sum(row[0].startswith('"') and row[0] != '"' for row in rows)
    n_closed = sum(last.endswith('"') and last != '"' for row in rows for last in trimmed(row)[-1:])
    if 2 * max(n_opened, n_closed) > len(lines) and 2 * sum(map(_has_pair, rows)) > len(lines):
        return Dialect(separator, "csv")
    with_quotes = (field for row in rows for field in row if '"' in field)
    is_minimal = all(map(_NEEDS_ITS_QUOTES.fullmatch, with_quotes))
    return Dialect(separator, "minimal" if is_minimal else "none")


def _has_pair(fields: list[str]) -> bool:
    return any(len(field) > 2 and field[0] == field[-1] == '"' for field in fields)


def _has_only_tabs(lines: list[str], tabs: Dialect, spaces: Dialect, width: int | None) -> bool:
    """Say whether tabs are the only separator, so that a field may hold spaces or be empty."""
    if 2 * sum("\t" in line for line in lines) <= len(lines):
        return False
    by_tabs = [trimmed(tabs.split(line)) for line in lines]
    by_spaces = [spaces.split(line) for line in lines]
    n_equal = sum(a == b for a, b in zip(by_tabs, by_spaces, strict=True))
    if 2 * n_equal > len(lines) or len(set(map(len, by_spaces))) > 1 or len(by_spaces[0]) < 2:
        return True
    # Spaces would part every row alike, so they may be separators too: "the DT<tab>B-NP".
    if width is not None:
        return width != len(by_spaces[0])
    if len(lines) >= _MIN_ROWS_FOR_MIXED_SEPARATORS or {len(row) for row in by_tabs} != {2}:
        return False
    return any(field != field.upper() for row in by_spaces for field in row[1:-1])


def _fit(lines: list[str], dialect: Dialect, width: int | None) -> tuple[float, bool, bool]:
    """Rank a dialect: by the share of rows that have the right width, and then by its fields."""
    rows = [row for line in lines if (row := trimmed(dialect.split(line)))]
    width = width or usual_width(rows)
    regular = [row for row in rows if len(row) == width]
    if width < 2 or not any(row[0] for row in regular):
        return 0, False, False
    # In "Ines, B-PER" a space also parts the fields, but leaves the comma on the word.
    is_clean = not any(
        all(row[j].endswith(mark) for row in regular) for j in range(width - 1) for mark in ",;"
    )
    has_spans = any(are_span_labels([row[j] for row in regular]) for j in (0, -1))
    return len(regular) / len(rows), is_clean, has_spans
