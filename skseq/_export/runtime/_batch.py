"""One call's sequences, and the features of their tokens."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Set
from itertools import accumulate, chain
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from skseq._export.runtime._basics import FALSE, MEMBER, NUMBER, STRING, Array, describe
from skseq.corpus._tokens import entries_of, unmark


class Entries(NamedTuple):
    """Features of tokens: ``tokens[k]`` has the feature ``names[k]`` with ``values[k]``."""

    tokens: Array
    names: list[str]
    values: Array


def as_list(value: Any, place: str, expected: str) -> list[Any]:
    """Copy an iterable, unless it is a string, set, mapping or table."""
    if type(value) is not list and (
        isinstance(value, str | bytes | Mapping | Set)
        or hasattr(value, "columns")
        or not isinstance(value, Iterable)
    ):
        raise TypeError(f"{place} must be a list of {expected}, got {describe(value)}")
    # A generator may refill one list, dict or array, so what it yields is copied.
    return list(value if hasattr(value, "__len__") else map(_snapshot, value))


def _snapshot(item: object) -> object:
    if isinstance(item, dict):
        return {key: _snapshot(value) for key, value in item.items()}
    if isinstance(item, list):
        return list(map(_snapshot, item))
    return item.copy() if isinstance(item, np.ndarray | set) else item


class Batch:
    """Sequences laid end to end. Their features are grouped by key and by kind of value."""

    def __init__(self, X: Iterable[Any], split_strings: bool = False) -> None:
        sequences = [
            items
            if split_strings and isinstance(items, str)
            else as_list(items, f"X, sequence {s}", "tokens")
            for s, items in enumerate(as_list(X, "X", "sequences"))
        ]
        self.tokens: list[Any] = list(chain.from_iterable(sequences))
        self.offsets = [0, *accumulate(map(len, sequences))]
        # Each group has its tokens and its names, and its values if they are not all 1.
        self.groups: dict[tuple[str, int], tuple[Any, list[str], list[float]]] = {}
        self.vectors: dict[str, tuple[list[int], list[Array]]] = {}

    def locate(self, token: int) -> str:
        """Say where a token is, for an error message."""
        sequence = bisect_right(self.offsets, token) - 1
        return f"X, sequence {sequence}, token {token - self.offsets[sequence]}"

    def add_token(self, t: int, token: object) -> None:
        """Add a dict of features, a list of feature names or a vector."""
        try:
            for name, value in entries_of(token):
                if isinstance(name, str):
                    self._add_vector(t, name, np.asarray(value, np.float64))
                else:
                    self._add_entry(t, *unmark(name), float(value))
        except (TypeError, ValueError) as error:
            error_type = TypeError if isinstance(error, TypeError) else ValueError
            raise error_type(f"{self.locate(t)}{error}") from None

    def entries(self) -> Entries:
        """Lay all the groups end to end."""
        groups = self.groups.values()
        names = list(chain.from_iterable(group_names for _, group_names, _ in groups))
        tokens = np.concatenate([np.empty(0, np.intp), *(group[0] for group in groups)])
        values, low = np.ones(len(names)), 0
        for _, group_names, group_values in groups:
            if group_values:
                values[low : low + len(group_names)] = group_values
            low += len(group_names)
        return Entries(tokens, names, values)

    def _add_entry(self, t: int, key: str, kind: int, text: str, value: float) -> None:
        if isnan(value):
            raise ValueError(f", key {key!r}: expected a finite number, got NaN")
        tokens, names, values = self.groups.setdefault((key, kind), ([], [], []))
        tokens.append(t)
        names.append(f"{key}:{text}" if kind in (STRING, MEMBER) else key)
        if kind in (NUMBER, FALSE):
            values.append(value if kind == NUMBER else 0.0)

    def _add_vector(self, t: int, key: str, vector: Array) -> None:
        if np.isnan(vector).any():
            raise ValueError(f", key {key!r}: expected finite numbers, got NaN")
        tokens, rows = self.vectors.setdefault(key, ([], []))
        if rows and len(vector) != len(rows[0]):
            raise ValueError(f", key {key!r}: expected {len(rows[0])} values, got {len(vector)}")
        if tokens and tokens[-1] == t:
            raise ValueError(f", key {key!r}: the token has two vectors under this key")
        tokens.append(t)
        rows.append(vector)
