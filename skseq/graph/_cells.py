"""Tables of states, from a DataFrame, an array or a list of dicts, and back."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq.corpus import Symbols, Table, describe, holds_dicts
from skseq.graph._factor import States, check_variable, distinct, state_index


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
        if not isinstance(declared, Mapping | None):
            raise TypeError(
                f"states must map variables to lists of states, got {describe(declared)}"
            )
        given = {v: distinct(f"the states of {v!r}", own) for v, own in (declared or {}).items()}
        found = {name: given.get(name) or self._states_of(name) for name in self.columns} | given
        for name, own in found.items():
            if not own:
                raise ValueError(f"X, column {name!r}: every cell is missing, so name its states")
        return found

    def encode(self, states: States, unknown: str = "raise") -> Array:
        """Give rows of state numbers, with -1 for the missing.

        An `unknown` state can "raise", "warn" and count as missing, or just do that ("ignore").
        """
        names = self._variables(states)
        rows = np.full((self.n_rows, len(states)), -1, np.int32, order="F")
        places = {variable: v for v, variable in enumerate(states)}
        for name, variable in zip(self.columns, names, strict=True):
            check_variable(states, variable)
            (symbols, codes), index = (
                self.symbols(name),
                {s: k for k, s in enumerate(states[variable])},
            )
            numbers = [index.get(symbol, -1) for symbol in symbols]
            if -1 in numbers and unknown != "ignore":
                try:
                    state_index(states, variable, symbols[numbers.index(-1)])
                except ValueError as error:
                    message = f"X, row {np.argmax(codes == numbers.index(-1))}: {error}"
                    if unknown == "raise":
                        raise ValueError(message) from None
                    warnings.warn(f"{message}. It counts as missing", stacklevel=3)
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
            return type(self._X)({v: columns[v] for v in self.columns} | columns, **index)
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
            values = np.asarray(self.columns[name])
            try:
                is_numeric = values.dtype.kind in "biuf"
                found = (
                    Symbols.of_numbers(values)
                    if is_numeric
                    else Symbols.encode(values.tolist(), len(values))
                )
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
        categories = getattr(self.columns[name].dtype, "categories", None)
        if hasattr(categories, "tolist"):
            return tuple(categories.tolist())  # type: ignore[union-attr]
        symbols = self.symbols(name).symbols
        symbols = [int(s) if isinstance(s, float) and s.is_integer() else s for s in symbols]
        try:
            return tuple(sorted(symbols))
        except TypeError:  # of several types
            return tuple(symbols)
