"""The start of a column file, from which its dialect, header and columns are worked out."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from skseq._files import FilePath
from skseq.io._corpora.contents import are_running_numbers, are_span_labels
from skseq.io._corpora.dialect import MAX_TITLE_LINES, choose_dialect, trimmed, usual_width
from skseq.io._corpora.header import has_usual_heading, is_named_header, normalised
from skseq.spans._spelling import Spelling

DOCSTART = "-DOCSTART-"

SAMPLE_LINES = 2_000
_SAMPLE_CHARS = 1_000_000

# With fewer rows, a habit of all of them may be chance.
_MIN_ROWS_FOR_HABIT = 20

# A row that is only a tag of the text's structure, as in the vertical format.
MARKUP = re.compile(
    r"</?(s|sentence|p|paragraph|headline|ingress|body|text|doc|corpus)( [^<>\t]*)?>\s*", re.I
)

_EXCEL_HINT = re.compile(r'"?sep=.?"?')


def read_sample(lines: Iterator[tuple[int, str]], one_sentence: bool) -> list[tuple[int, str]]:
    """Take the first lines. With `one_sentence`, wait for no more than that from a pipe."""
    sample, n_chars, has_rows = [], 0, False
    for number, line in lines:
        sample.append((number, line))
        n_chars += len(line)
        has_rows |= _may_be_row(line)
        is_break = not line.strip(" \t")
        is_full = len(sample) >= SAMPLE_LINES or n_chars >= _SAMPLE_CHARS
        if has_rows and (is_full or (one_sentence and is_break)):
            break
        if len(sample) >= 100 * SAMPLE_LINES or n_chars >= 10 * _SAMPLE_CHARS:
            break
    return sample


class Sample:
    """The first rows of a column file, split into fields.

    Attributes
    ----------
    path : str or path-like
    dialect : Dialect
    header : list of str, or None
    n_leading : int
        The number of the last line of titles and header, or 0.
    width : int
        The number of columns, or 0 if there are no rows.
    rows : list of lists of str
        The rows that have that many.
    first_line : tuple of int and str
        That of the first of those.
    is_double_spaced : bool
        Whether a blank line follows every line, as Python's csv module writes them on Windows.
    """

    def __init__(
        self,
        path: FilePath,
        lines: list[tuple[int, str]],
        separator: str | None,
        columns: Sequence[str | None] | None,
    ) -> None:
        self.path = path
        self.n_leading = lines[0][0] if lines and _EXCEL_HINT.fullmatch(lines[0][1]) else 0
        lines = [(number, line) for number, line in lines if number > self.n_leading]
        texts = [(number, line) for number, line in lines if _may_be_row(line)]
        texts = texts or [(number, line) for number, line in lines if line.startswith("#")]
        n_columns = len(columns) if columns else None
        self.dialect = choose_dialect([line for _, line in texts], separator, n_columns)

        split = {number: trimmed(self.dialect.split(line)) for number, line in texts}
        split = {number: fields for number, fields in split.items() if fields}
        self.header = None
        self.width = usual_width(list(split.values()))
        if header_number := self._find_header(lines, split, columns):
            self.n_leading = header_number
            self.header = trimmed(self.dialect.split(dict(lines)[header_number]))
            split = {number: row for number, row in split.items() if number > header_number}
            self.width = max(len(self.header), usual_width(list(split.values())))
            self.header = [""] * (self.width - len(self.header)) + self.header  # R's row names
            split = {
                n: row + [""] * (self.width - len(row)) for n, row in split.items() if len(row) > 1
            }
        split = {
            n: row for n, row in split.items() if len(row) == self.width and row != self.header
        }
        self.rows = list(split.values())
        self.first_line = next(((n, line) for n, line in texts if n in split), (0, ""))

        self._numbers = list(split)
        self._blank_lines = {number for number, line in lines if not line.strip()}

        gaps = {after - before for before, after in pairwise(split)}
        has_only_double_gaps = 2 in gaps and all(gap % 2 == 0 for gap in gaps)
        self.is_double_spaced = (
            has_only_double_gaps and len(gaps) > 1 and len(split) >= _MIN_ROWS_FOR_HABIT
        ) and not any(line.startswith(("#", DOCSTART)) for _, line in lines)

    def column(self, j: int) -> list[str]:
        """Give one column's values."""
        return [row[j] for row in self.rows]

    def numbers_tokens(self, j: int) -> bool:
        """Say whether a column holds running numbers, or is always 0 or 1 after a blank line."""
        values = self.column(j)
        rows = zip(self._numbers, values[1:], strict=False)
        starts = {value for above, value in rows if above + 1 in self._blank_lines}
        restarts = starts == {values[0]} and values[0] in ("0", "1")
        return are_running_numbers(values) or (restarts and all(v[:1].isdigit() for v in values))

    def has_break_within(self, j: int) -> bool:
        """Say whether blank lines often part rows that have the same id in a column."""
        ids = self.column(j)
        rows = zip(self._numbers, pairwise(ids), strict=False)
        continues = [n for n, (before, after) in rows if after in ("", before)]
        n_breaks = sum(number + 1 in self._blank_lines for number in continues)
        n_changes = len(ids) - 1 - len(continues)
        return n_changes < n_breaks < len(continues)

    def _find_header(
        self,
        lines: list[tuple[int, str]],
        split: dict[int, list[str]],
        columns: Sequence[str | None] | None,
    ) -> int | None:
        """Give the number of the line that names the columns. Any rows above it are titles."""
        first_rows = list(split.items())[: MAX_TITLE_LINES + 1]
        if lines and lines[0][1].startswith("#"):  # as in "#,Word,Tag"
            fields = trimmed(self.dialect.split(lines[0][1]))
            if len(fields) == self.width and is_named_header(fields):
                return lines[0][0]
        for number, fields in first_rows:
            below = [row for n, row in split.items() if n > number and row != fields]
            labels = {row[-1] for row in below}
            if len(fields) > 1 and fields[-1] not in labels and _is_header(fields, below, columns):
                return number
            if fields[-1] in labels or Spelling.of(labels).parse(fields[-1]):
                return None  # a token, so no header follows
        return None


def _may_be_row(line: str) -> bool:
    is_comment = line.lstrip(' \t"').startswith(("#", DOCSTART))
    return bool(line.strip()) and not is_comment and not MARKUP.fullmatch(line)


def _is_header(
    fields: list[str], below: list[list[str]], columns: Sequence[str | None] | None
) -> bool:
    """Judge a row by its names, or else by its last field, which is unlike those `below`."""
    if is_named_header(fields):
        return not any(Spelling().parse(field) and len(field) > 2 for field in fields)
    if columns and list(map(normalised, fields)) == [normalised(name or "") for name in columns]:
        return True
    width = usual_width(below)
    below = [row for row in below if len(row) == width]
    if len(fields) != width or any(is_named_header(row) for row in below[:MAX_TITLE_LINES]):
        return False
    if fields == [str(j) for j in range(width)] or fields == ["", *map(str, range(width - 1))]:
        return below[0][-1] != below[0][-1].lower()  # pandas numbers columns that have no names
    for j in (-1, 0):
        heading, labels = fields[j], [row[j] for row in below]
        if are_span_labels(labels) and heading not in labels:
            is_label = Spelling.of(labels).parse(heading)
            is_word = heading != heading.upper() and len(heading) > 1 and not is_label
            return is_word or has_usual_heading([heading])
    if has_usual_heading(fields):
        for j, heading in enumerate(fields):
            labels = [row[j] for row in below]
            if are_span_labels(labels):
                return not Spelling.of(labels).parse(heading)
    labels = [row[-1] for row in below]
    are_upper = all(label == label.upper() for label in labels) and any(map(str.isupper, labels))
    is_word = fields[-1] != fields[-1].upper()
    return (
        are_upper
        and is_word
        and (len(labels) >= _MIN_ROWS_FOR_HABIT or has_usual_heading(fields[-1:]))
    )
