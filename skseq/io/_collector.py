"""Gathering a file's tokens into sequences and documents."""

from typing import Any

import numpy as np


class SequenceCollector:
    """Builds ``X, y, groups`` from tokens and breaks. Consecutive breaks count as one."""

    def __init__(self) -> None:
        self._X: list[list[object]] = []
        self._y: list[list[object]] = []
        self._documents: list[int] = []
        self._document = 0
        self.position = 0  # tokens so far in the open sequence

    def add(self, token: object, label: object) -> None:
        """Add a token to the open sequence."""
        if self.position == 0:
            self._X.append([])
            self._y.append([])
            self._documents.append(self._document)
        self._X[-1].append(token)
        self._y[-1].append(label)
        self.position += 1

    def end_sequence(self) -> None:
        """Start a new sequence at the next token."""
        self.position = 0

    def end_document(self) -> None:
        """Start a new sequence and document at the next token."""
        self.position = 0
        self._document = self._documents[-1] + 1 if self._documents else 0

    def result(self, labelled: bool, return_groups: bool) -> tuple[Any, ...]:
        """Give ``X, y``, and the groups on request."""
        y = self._y if labelled else None
        if return_groups:
            return self._X, y, np.array(self._documents, dtype=np.int64)
        return self._X, y
