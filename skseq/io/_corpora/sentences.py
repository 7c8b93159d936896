"""What every reader of a corpus file gives: sentences that remember their lines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

# Each line, with its number.
Lines: TypeAlias = Iterable[tuple[int, str]]


@dataclass(slots=True)
class Sentence:
    """A stretch of a file, up to the end of a sentence. It has no tokens if it is all breaks.

    Attributes
    ----------
    lines : list of str
        As in the file, with any comments and the closing blank line.
    token_lines : list of int
        Each token's index into `lines`.
    tokens, labels : list
    starts_document : bool
    """

    lines: list[str] = field(default_factory=list)
    token_lines: list[int] = field(default_factory=list)
    tokens: list[Any] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    starts_document: bool = False

    def add_token(self, line: str, token: object, label: object) -> None:
        """Add a line that holds a token."""
        self.token_lines.append(len(self.lines))
        self.lines.append(line)
        self.tokens.append(token)
        self.labels.append(label)


class CorpusFile(Protocol):
    """An open file, which is read once, and can be written again with predictions."""

    def __iter__(self) -> Iterator[Sentence]: ...

    def with_predictions(self, sentence: Sentence, predictions: list[list[str]]) -> list[str]:
        """Give a sentence's lines with each token's label, and perhaps then its probability."""


class TextFile:
    """A sentence on each line, with spaces between its words."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[Sentence]:
        return (Sentence([line], tokens=line.split()) for _, line in self._lines)

    def with_predictions(self, sentence: Sentence, predictions: list[list[str]]) -> list[str]:
        """Give a line for each word, and then a blank one."""
        rows = zip(sentence.tokens, predictions, strict=True)
        lines = ["\t".join([word, *prediction]) for word, prediction in rows]
        return [*lines, ""] if lines else []


def collect(
    sentences: Iterable[Sentence], has_labels: bool, return_groups: bool
) -> tuple[Any, ...]:
    """Give ``X, y``, and on request each sentence's document, numbered from 0."""
    X: list[list[Any]] = []
    y, groups = [], []
    document, is_new_document = 0, False
    for sentence in sentences:
        is_new_document |= sentence.starts_document
        if not sentence.tokens:
            continue
        if is_new_document and X:
            document += 1
        is_new_document = False
        X.append(sentence.tokens)
        y.append(sentence.labels)
        groups.append(document)
    labels = y if has_labels else None
    return (X, labels, np.array(groups, np.int64)) if return_groups else (X, labels)
