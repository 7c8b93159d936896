"""The UAI format, and its evidence files."""

import math

import numpy as np

from skseq._files import FilePath, read_lines
from skseq.emissions import SUM_TOLERANCE
from skseq.graph import BayesianNetwork, Factor, MarkovNetwork, as_conditional, check_table_size
from skseq.io._tokens import Tokens

# Of all a UAI file's variables together, for a short file can claim any number.
MAX_STATES = 1_000_000

_LARGEST = 2**31 - 1


def read_evidence(path: FilePath, encoding: str = "utf-8") -> dict[int, int]:
    """Read a UAI evidence file, with or without the count of one sample before it.

    Parameters
    ----------
    path : str or path
    encoding : str, default="utf-8"

    Returns
    -------
    dict
        From variable to state.
    """
    tokens = Tokens(path, read_lines(path, encoding))
    evidence: dict[int, int] = {}
    if len(tokens) % 2 == 0 and tokens.peek() == "1":  # a count and its pairs are an odd number
        tokens.take("the number of samples")
    n_observed = tokens.integer("the number of observed variables", 0, _LARGEST)
    if len(tokens) != 2 * n_observed:
        raise tokens.error(
            f"expected {n_observed} pairs of a variable and its state, but {len(tokens)} numbers "
            "follow. The file must hold one whole sample"
        )
    for _ in range(n_observed):
        variable, state = (
            tokens.integer(name, 0, _LARGEST) for name in ("a variable", "its state")
        )
        if evidence.setdefault(variable, state) != state:
            raise tokens.error(f"variable {variable} is given two states")
    return evidence


def parse_uai(path: FilePath, text: str) -> BayesianNetwork | MarkovNetwork:
    """Read a network."""
    if "#" in text:
        number = text.count("\n", 0, text.index("#")) + 1
        raise ValueError(
            f"{path}, line {number}: UAI has no comments. pyAgrum writes them, and also orders "
            "a table's values in its own way, so save its networks as BIF"
        )
    tokens = Tokens(path, enumerate(text.split("\n"), 1))
    is_bayesian = tokens.take("the type").upper() == "BAYES"
    n = tokens.integer("the number of variables", 1, MAX_STATES)
    sizes = [tokens.integer("a number of states", 1, MAX_STATES) for _ in range(n)]
    if sum(sizes) > MAX_STATES:
        raise tokens.error(f"the variables have more than {MAX_STATES:,} states in all")
    scopes = []
    for _ in range(tokens.integer("the number of tables", 0, _LARGEST)):
        size = tokens.integer("a table's number of variables", 0, n)
        scopes.append(scope := [tokens.integer("a variable", 0, n - 1) for _ in range(size)])
        if len(set(scope)) < size:
            raise tokens.error("a table names a variable twice")
        with tokens.blaming(tokens.line):
            check_table_size(f"table {len(scopes) - 1}", [sizes[v] for v in scope])
    factors, lines = [], [tokens.line]
    for scope in scopes:
        n_values = math.prod(shape := [sizes[v] for v in scope])
        tokens.integer("the table's number of values", n_values, n_values)
        factors.append(Factor(scope, tokens.numbers(n_values).reshape(shape)))
        lines.append(tokens.worst_line(factors[-1].values))
    tokens.finish()
    states = {v: range(size) for v, size in enumerate(sizes)}
    if not is_bayesian or (1 in sizes and _falls_short(factors)):
        return MarkovNetwork.from_factors(factors, states)
    for factor, line in zip(factors, lines[1:], strict=True):
        with tokens.blaming(line):
            as_conditional(factor)
    with tokens.blaming(lines[0]):
        return BayesianNetwork.from_tables(sorted(factors, key=lambda f: f.variables[-1]), states)


def _falls_short(factors: list[Factor]) -> bool:
    """Say whether some rows sum to less than 1, and none to more."""
    sums = np.hstack([1, *(np.atleast_1d(f.values).sum(axis=-1).ravel() for f in factors)])
    return sums.min() < 1 - SUM_TOLERANCE and sums.max() <= 1 + SUM_TOLERANCE
