"""Tables over named variables, and their algebra."""

import itertools
import math
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import describe

States = Mapping[Any, Sequence[Any]]

MAX_TABLE = 1 << 27

_PRINTED_ROWS = 64


class Factor:
    """A table of numbers from 0 up, with an axis for each variable. It never changes.

    Parameters
    ----------
    variables : sequence of names
    values : array-like of shape (n_states of each variable)
    states : mapping from variable to its states' names, optional
        By default the integers from 0. It may hold other variables too.

    Attributes
    ----------
    variables : tuple
    values : ndarray
    states : dict of tuple

    Examples
    --------
    >>> factor = Factor(["A", "B"], [[1.5, 0.4], [0.7, 1.2]], {"A": ["no", "yes"]})
    >>> factor["yes", 1]
    1.2
    >>> print(factor.sum_out("B").normalise())
    A    value
    no   0.5
    yes  0.5
    """

    def __init__(
        self, variables: Iterable[Hashable], values: Any, states: States | None = None
    ) -> None:
        self.variables = distinct("a factor's variables", variables)
        place = f"the table over {reprlib.repr(self.variables)}"
        try:
            table = np.array(values, np.float64, order="C")
        except (TypeError, ValueError):
            raise ValueError(
                f"{place} must be an array of numbers, got {describe(values)}"
            ) from None
        if table.ndim != len(self.variables) or table.size == 0:
            raise ValueError(
                f"{place} needs an axis for each variable, but has shape {table.shape}"
            )
        if not 0 <= table.min() <= table.max() < np.inf:
            raise ValueError(f"{place} must hold finite numbers from 0 up")
        self.states: dict[Any, tuple[Any, ...]] = {}
        states = mapping_of(states)
        for variable, size in zip(self.variables, table.shape, strict=True):
            names = check_states(variable, states.get(variable, range(size)))
            if len(names) != size:
                raise ValueError(
                    f"{place} has {size} places for the {len(names)} states of {variable!r}"
                )
            self.states[variable] = names
        table.setflags(write=False)
        self.values: Array = table

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Factor, (self.variables, self.values, self.states)

    def __skseq_getstate__(self) -> State:
        return {"variables": list(self.variables), "states": self.states, "values": self.values}

    def __skseq_setstate__(self, state: State) -> None:
        reader = StateReader(state)
        variables = reader.instance("variables", list)
        reader.require("variables", _are_names(variables), "a list of names")
        values = reader.floats("values", (None,) * len(variables), at_least=0, at_most=np.inf)
        Factor.__init__(self, variables, values, read_states(reader))

    def __getitem__(self, states: Any) -> float:
        """Give one value, by a state for each variable or by a mapping from variable to state."""
        if not isinstance(states, Mapping):
            is_bare = len(self.variables) == 1 and states in self.states[self.variables[0]]
            listed = states if isinstance(states, tuple) and not is_bare else (states,)
            if len(listed) != len(self.variables):
                raise ValueError(f"expected a state for each of {self.variables}, got {states!r}")
            states = dict(zip(self.variables, listed, strict=True))
        return float(
            self.values[tuple(state_index(self.states, v, states[v]) for v in self.variables)]
        )

    def __mul__(self, other: "Factor") -> "Factor":
        return self.product(other) if isinstance(other, Factor) else NotImplemented

    def __repr__(self) -> str:
        cells = zip(itertools.product(*self.states.values()), self.values.flat, strict=True)
        rows = [[*map(str, self.variables), "value"]]
        rows += [[*map(str, own), f"{x:.6g}"] for own, x in itertools.islice(cells, _PRINTED_ROWS)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        n_left = self.values.size - _PRINTED_ROWS
        return "\n".join(lines + [f"... and {n_left:,} more rows"] * (n_left > 0))

    def product(self, other: "Factor") -> "Factor":
        """Multiply by another factor, as ``*`` does. States are matched by name."""
        states = self.states | {v: own for v, own in other.states.items() if v not in self.states}
        check_table_size("the product", map(len, states.values()))
        with np.errstate(over="ignore"):
            return Factor(states, self.aligned(states) * other.aligned(states), states)

    def sum_out(self, *variables: Hashable) -> "Factor":
        """Sum over some variables."""
        return self._without(variables, self.values.sum(axis=self._axes(variables)))

    def max_out(self, *variables: Hashable) -> "Factor":
        """Maximise over some variables."""
        return self._without(variables, self.values.max(axis=self._axes(variables)))

    def condition(self, evidence: Mapping[Any, Any]) -> "Factor":
        """Keep the part that agrees with the evidence, without those variables, unscaled."""
        index = [
            state_index(self.states, v, evidence[v]) if v in evidence else slice(None)
            for v in self.variables
        ]
        return self._without(tuple(evidence), self.values[tuple(index)])

    def normalise(self) -> "Factor":
        """Scale the values to sum to 1."""
        if not self.values.any():
            raise ValueError(
                f"the table over {self.variables} is all zeros, so it has no distribution"
            )
        scaled = self.values / self.values.max()
        return self._without((), scaled / scaled.sum())

    def to_dict(self) -> dict[tuple[Any, ...], float]:
        """Map each tuple of states to its value."""
        cells = itertools.product(*self.states.values())
        return dict(zip(cells, self.values.ravel().tolist(), strict=True))

    def aligned(self, states: States) -> Array:
        """Give the values on these variables' axes and states; of length 1 where it lacks one."""
        values = self.values
        for axis, (variable, own) in enumerate(self.states.items()):
            if own != (wanted := tuple(states[variable])):
                if set(own) != set(wanted):
                    raise ValueError(
                        f"{variable!r} has the states {own} in one table, and {wanted} in another"
                    )
                values = values.take([own.index(state) for state in wanted], axis)
        order = [self.variables.index(v) for v in states if v in self.states]
        return values.transpose(order).reshape([len(self.states.get(v, (0,))) for v in states])

    def _axes(self, variables: tuple[Hashable, ...]) -> tuple[int, ...]:
        for variable in variables:
            check_variable(self.states, variable)
        return tuple({self.variables.index(variable) for variable in variables})

    def _without(self, variables: tuple[Hashable, ...], values: Array) -> "Factor":
        return Factor([v for v in self.variables if v not in variables], values, self.states)


def distinct(name: str, items: Any) -> tuple[Any, ...]:
    """Check a list of names that must all differ."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list, got {describe(items)}")
    names = tuple(items.tolist() if isinstance(items, np.ndarray) else items)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} must all differ, got {reprlib.repr(names)}")
    return names


def mapping_of(states: Any) -> States:
    """Check the `states` argument."""
    if not isinstance(states, Mapping | None):
        raise TypeError(f"states must map variables to lists of states, got {describe(states)}")
    return states or {}


def check_states(variable: Any, states: Any) -> tuple[Any, ...]:
    """Check one variable's states."""
    if isinstance(states, set | frozenset):
        raise TypeError(f"the states of {variable!r} must be a list, since a set has no order")
    if None in (names := distinct(f"the states of {variable!r}", states)):
        raise ValueError(f"None means missing, so it cannot be a state of {variable!r}")
    return names


def read_states(reader: StateReader) -> States:
    """Read the field "states" of a saved state. The constructors check the rest of it."""
    states = reader.instance("states", dict)
    is_valid = all(isinstance(names, tuple) and _are_names(names) for names in states.values())
    reader.require("states", is_valid, "a dict from each variable to a tuple of its states")
    return states


def _are_names(names: Iterable[object]) -> bool:
    try:
        hash(tuple(names))
    except TypeError:
        return False
    return True


def check_variable(states: States, variable: Any) -> None:
    """Require a variable to exist."""
    if not isinstance(variable, Hashable) or variable not in states:
        raise ValueError(f"there is no variable {variable!r}; there are {_listed(states)}")


def state_index(states: States, variable: Any, state: Any) -> int:
    """Find one of a variable's states."""
    check_variable(states, variable)
    try:
        return states[variable].index(state)
    except ValueError:
        raise ValueError(
            f"{variable!r} has no state {state!r}; its states are {_listed(states[variable])}"
        ) from None


def check_table_size(name: str, sizes: Iterable[int]) -> None:
    """Refuse a table that is too large, before it is made."""
    sizes = list(map(int, sizes))
    if (n_cells := math.prod(sizes)) > MAX_TABLE or len(sizes) > 32:
        shown = f"{n_cells:,}" if n_cells < 10**18 else f"about 1e{math.log10(n_cells):.0f}"
        raise ValueError(
            f"{name} would need a table of {shown} values over {len(sizes)} variables; the limits "
            f"are {MAX_TABLE:,} and 32"
        )


def _listed(names: Iterable[Any]) -> str:
    shown = list(map(repr, itertools.islice(names, 31)))
    return ", ".join(shown[:30]) + ", ..." * (len(shown) > 30)
