"""A Bayesian network while it is read."""

import math

from skseq._jit import Array
from skseq.graph import BayesianNetwork, Factor, as_conditional, check_table_size
from skseq.io._tokens import Tokens

# All tables of a file together.
MAX_VALUES = 1 << 27


class Tables:
    """The variables and tables of a file, checked as they come."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._n_values, self.n_implied = tokens, 0, 0
        self.states: dict[str, list[str]] = {}
        self._lines: dict[str, int] = {}
        self._tables: dict[str, Factor] = {}

    def declare(self, name: str, states: list[str], line: int) -> None:
        if name in self.states or not states or len(set(states)) < len(states):
            raise self._tokens.error(
                f"{name!r} must be declared once, with states that all differ", line
            )
        self.states[name], self._lines[name] = states, line

    def shape(self, variables: list[str], line: int) -> list[int]:
        """Give the shape of the table of the last variable."""
        for name in variables:
            if name not in self.states:
                raise self._tokens.error(f"there is no variable {name!r}", line)
        if variables[-1] in self._tables:
            raise self._tokens.error(f"{variables[-1]!r} has two tables", line)
        with self._tokens.blaming(line):
            check_table_size(repr(variables[-1]), shape := [len(self.states[v]) for v in variables])
        self._n_values += math.prod(shape)
        if self._n_values > MAX_VALUES:
            raise self._tokens.error(f"the tables have more than {MAX_VALUES:,} values", line)
        return shape

    def define(self, variables: list[str], values: Array, line: int) -> None:
        with self._tokens.blaming(line):
            self._tables[variables[-1]] = as_conditional(Factor(variables, values, self.states))

    def build(self, last_line: int) -> BayesianNetwork:
        for name, line in self._lines.items():
            if name not in self._tables:
                raise self._tokens.error(f"{name!r} has no table", line)
        with self._tokens.blaming(last_line):
            return BayesianNetwork.from_tables([self._tables[name] for name in self.states])
