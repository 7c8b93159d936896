"""A file as words, each of which knows its line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from skseq._files import FilePath
from skseq._jit import Array


class Tokens:
    """The matches of a pattern in numbered lines, read from first to last."""

    def __init__(
        self, path: FilePath, lines: Iterable[tuple[int, str]], pattern: str = r"\S+"
    ) -> None:
        self._path, self._at, find = path, 0, re.compile(pattern).findall
        self._words: list[str] = []
        self._lines: list[int] = []
        for number, line in lines:
            self._words += (words := find(line))
            self._lines += [number] * len(words)

    def __len__(self) -> int:
        return len(self._words) - self._at

    @property
    def line(self) -> int:
        """The line of the word that was last taken."""
        return self._lines[max(self._at - 1, 0)] if self._lines else 1

    def error(self, message: str, line: int | None = None) -> ValueError:
        """Make an error about that line, or another."""
        return ValueError(f"{self._path}, line {line or self.line}: {message}")

    @contextmanager
    def blaming(self, line: int) -> Iterator[None]:
        """Put a line before the errors of a model's own checks."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self.error(str(error), line) from None

    def peek(self) -> str:
        """Give the next word without taking it; nothing at the end."""
        return self._words[self._at] if len(self) else ""

    def take(self, expected: str) -> str:
        """Take a word, which the error would describe as `expected`."""
        if not len(self):
            raise self.error(f"the file ends where {expected} belongs")
        self._at += 1
        return self._words[self._at - 1]

    def require(self, word: str) -> None:
        """Take a certain word, in any case."""
        if (found := self.take(repr(word))).lower() != word:
            raise self.error(f"expected {word!r}, got {found[:40]!r}")

    def integer(self, name: str, least: int, most: int) -> int:
        """Take a whole number within bounds."""
        word = self.take(name)
        if not (
            word.isascii() and word.isdigit() and len(word) < 19 and least <= int(word) <= most
        ):
            raise self.error(f"expected {name}, from {least} to {most:,}, got {word[:40]!r}")
        return int(word)

    def numbers(self, count: int) -> Array:
        """Take so many finite numbers from 0 up."""
        values = np.empty(min(count, len(self)))
        for i in range(count):
            word = self.take(f"value {i + 1} of {count:,}")
            try:
                values[i] = value = float(word)
            except ValueError:
                value = -1
            if not 0 <= value < np.inf:
                raise self.error(
                    f"expected value {i + 1} of {count:,}, a number from 0 up, got {word[:40]!r}"
                )
        return values

    def worst_line(self, rows: Array) -> int:
        """Give the line of the row that is furthest from summing to 1, of those just taken."""
        rows = rows.reshape(-1, rows.shape[-1] if rows.ndim else 1)
        return self._lines[self._at - rows[np.abs(rows.sum(axis=1) - 1).argmax() :].size]

    def finish(self) -> None:
        """Require the end of the file."""
        if len(self):
            word = self.take("more")
            raise self.error(f"expected the end of the file, got {word[:40]!r}")
