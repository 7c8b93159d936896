"""What every format is parsed into, before its offsets are checked."""

from typing import NamedTuple


class Mention(NamedTuple):
    """One annotation, with offsets as the file counts them."""

    place: str  # the file and line, for errors
    fragments: list[tuple[int, int]]  # (start, end); several if it is discontinuous
    label: str
    text: str | None = None  # the annotated text, if the file repeats it


class Record(NamedTuple):
    """One text and its annotations."""

    text: str
    mentions: list[Mention]
    unit: str | None = None  # what the offsets count, if the file says
