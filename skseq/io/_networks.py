"""Reading networks, and the UAI format with its evidence files."""

import math

import numpy as np

from skseq._files import FilePath, read_lines
from skseq.emissions import SUM_TOLERANCE
from skseq.graph import BayesianNetwork, Factor, MarkovNetwork, check_table, conditional
from skseq.io._bif import parse_bif, parse_xmlbif
from skseq.io._tokens import Tokens

# Of all a UAI file's variables together, for a short file can claim any number.
MAX_STATES = 1_000_000

_LARGEST = 2**31 - 1


def read_network(path: FilePath, encoding: str = "utf-8") -> BayesianNetwork | MarkovNetwork:
    """Read a network that is ready to use, from a BIF, XMLBIF or UAI file.

    Parameters
    ----------
    path : str or path
        Its first word shows the format. A name that ends in ``.gz`` means gzip.
    encoding : str, default="utf-8"

    Returns
    -------
    BayesianNetwork or MarkovNetwork
        In UAI files, variables and states are the integers from 0. Some of type ``BAYES`` have
        their evidence worked in, which leaves variables with one state and tables that sum to less
        than 1. Such a file gives a `MarkovNetwork`, with the same product of tables.

    Raises
    ------
    ValueError
        With the line, if the file is damaged.
    """
    lines = list(read_lines(path, encoding))
    first = next((line.split()[0] for _, line in lines if line.strip()), "")
    if first.upper() in ("BAYES", "MARKOV"):
        if number := next((number for number, line in lines if "#" in line), None):
            raise ValueError(
                f"{path}, line {number}: UAI has no comments. pyAgrum writes them, and also orders "
                "a table's values in its own way, so save its networks as BIF"
            )
        return _parse_uai(Tokens(path, lines))
    parse = parse_xmlbif if first.startswith("<") else parse_bif
    return parse(path, "\n".join(line for _, line in lines))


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


def _parse_uai(tokens: Tokens) -> BayesianNetwork | MarkovNetwork:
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
            check_table(f"table {len(scopes) - 1}", [sizes[v] for v in scope])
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
            conditional(factor)
    with tokens.blaming(lines[0]):
        return BayesianNetwork.from_tables(sorted(factors, key=lambda f: f.variables[-1]), states)


def _falls_short(factors: list[Factor]) -> bool:
    """Say whether some rows sum to less than 1, and none to more."""
    sums = np.hstack([1, *(np.atleast_1d(f.values).sum(axis=-1).ravel() for f in factors)])
    return sums.min() < 1 - SUM_TOLERANCE and sums.max() <= 1 + SUM_TOLERANCE
