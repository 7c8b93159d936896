"""Tables of states, from a DataFrame, an array or a list of dicts, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._validation import describe
from skseq.corpus import Symbols
from skseq.graph._factor import States, check_states, check_variable, mapping_of, state_index
from skseq.tables import Table, holds_dicts

UNKNOWN = -2


class Cells:
    """The columns of `X` by name; an array's are named by their positions."""

    def __init__(self, X: Any) -> None:
        self._X, self.is_named = X, hasattr(X, "columns") or holds_dicts(X)
        if holds_dicts(X):
            rows = list(X)
            for i, row in enumerate(rows):
                if not isinstance(row, Mapping):
                    raise TypeError(f"X, row {i}: expected a dict, got {describe(row)}")
            names = dict.fromkeys(name for row in rows for name in row)
            self.n_rows = len(rows)
            self.columns = {
                n: np.fromiter((row.get(n) for row in rows), object, len(rows)) for n in names
            }
        else:
            table = Table(X)
            self.n_rows, self.columns = (
                table.n_rows,
                dict(zip(table.names, table.columns.values(), strict=True)),
            )
        self._symbols: dict[Any, Symbols] = {}

    def states(self, declared: States | None) -> dict[Any, tuple[Any, ...]]:
        """Give each column's states: those declared, its categories, or else its sorted values."""
        given = {v: check_states(v, own) for v, own in mapping_of(declared).items()}
        found = {name: given.get(name) or self._states_of(name) for name in self.columns} | given
        for name, own in found.items():
            if not own:
                raise ValueError(f"X, column {name!r}: every cell is missing, so name its states")
        return found

    def rename(self, names: Iterable[Any]) -> None:
        """Give the columns other names, in order."""
        self.columns = dict(zip(names, self.columns.values(), strict=True))
        self.is_named, self._symbols = True, {}

    def encode(self, states: States, allow_unknown: bool = False) -> Array:
        """Give rows of state numbers, with -1 for the missing and `UNKNOWN` for any other state."""
        names = self._variables(states)
        rows = np.full((self.n_rows, len(states)), -1, np.int32, order="F")
        places = {variable: v for v, variable in enumerate(states)}
        for name, variable in zip(self.columns, names, strict=True):
            check_variable(states, variable)
            (symbols, codes), index = (
                self.symbols(name),
                {s: k for k, s in enumerate(states[variable])},
            )
            numbers = [index.get(symbol, UNKNOWN) for symbol in symbols]
            # Text in place of numbers, or the reverse, is a slip and not a new state.
            if UNKNOWN in numbers and not (allow_unknown and _are_alike(symbols, index)):
                try:
                    state_index(states, variable, symbols[numbers.index(UNKNOWN)])
                except ValueError as error:
                    row = np.argmax(codes == numbers.index(UNKNOWN))
                    raise ValueError(f"X, row {row}: {error}") from None
            rows[:, places[variable]] = np.array([*numbers, -1])[codes]
        return rows

    def filled(self, states: States, rows: Array) -> Any:
        """Give complete rows in the kind of container that `X` is."""
        columns = {
            v: np.fromiter(own, object, len(own))[codes].tolist()
            for (v, own), codes in zip(states.items(), rows.T, strict=True)
        }
        if hasattr(self._X, "columns"):
            index = {"index": self._X.index} if hasattr(self._X, "index") else {}
            frame = type(self._X)({v: columns[v] for v in self.columns} | columns, **index)
            kept = {
                v: own.dtype for v, own in self.columns.items() if _categories(own) == states[v]
            }
            return (frame.astype if index else frame.cast)(kept)
        if self.is_named:
            return [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        kinds = {type(state) for own in states.values() for state in own}
        return np.array(
            list(columns.values()), None if kinds <= {int, float} or kinds == {bool} else object
        ).T

    def symbols(self, name: Any) -> Symbols:
        """Give a column's distinct values, and each cell's."""
        if name not in self._symbols:
            values = np.asarray(column := self.columns[name])
            # numpy would turn dates into integers, and integers with gaps into floats.
            is_exact = values.dtype.kind in "biu" or "float" in str(column.dtype).lower()
            try:
                if is_exact and values.dtype != object:
                    found = Symbols.from_numbers(values)
                else:
                    listed = column.to_list() if hasattr(column, "to_list") else column.tolist()
                    found = Symbols.encode(listed, len(listed))
            except TypeError as error:
                raise TypeError(
                    f"X, column {name!r}: a state must be a plain value, but {error}"
                ) from None
            self._symbols[name] = found
        return self._symbols[name]

    def replace(self, name: Any, values: Array) -> None:
        """Give a column other values."""
        self.columns[name] = values
        self._symbols.pop(name, None)

    def _variables(self, states: States) -> list[Any]:
        if not self.is_named and len(self.columns) != len(states):
            if not all(j in states for j in self.columns):
                raise ValueError(
                    f"X has {len(self.columns)} columns, but the model has {len(states)} variables"
                )
            return list(self.columns)
        return list(self.columns if self.is_named else states)

    def _states_of(self, name: Any) -> tuple[Any, ...]:
        if categories := _categories(self.columns[name]):
            return categories
        symbols = self.symbols(name).symbols
        symbols = [int(s) if isinstance(s, float) and s.is_integer() else s for s in symbols]
        try:
            return tuple(sorted(symbols))
        except TypeError:  # of several types
            return tuple(symbols)


def _categories(column: Any) -> tuple[Any, ...]:
    declared = getattr(column.dtype, "categories", None)
    return tuple(getattr(declared, "to_list", list)())


def _are_alike(first: Iterable[Any], second: Iterable[Any]) -> bool:
    ours, theirs = ({isinstance(state, str) for state in own} for own in (first, second))
    return bool(ours & theirs)
