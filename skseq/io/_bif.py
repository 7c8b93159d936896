"""The Bayesian Interchange Format as text."""

import itertools
import math
import re
from typing import Any

import numpy as np

from skseq._files import FilePath, write_lines
from skseq._jit import Array
from skseq.graph import BayesianNetwork
from skseq.io._tables import MAX_VALUES, Tables
from skseq.io._tokens import Tokens

_PLAIN = r'[^\s{}()\[\];|,"]+'
_WORDS = rf'"[^"]*"|[{{}}()\[\];|"]|{_PLAIN}'
# Quotes and properties are matched only to be kept, since they may hold a URL.
_KEPT = r'"[^"\n]*"|(?:^|(?<=[{;]))[ \t]*property\s(?:"[^"\n]*"|[^;"\n])*+'
_COMMENTS = re.compile(rf"({_KEPT})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL | re.MULTILINE)

# Rows of "default" could make a small file stand for any number of values.
MAX_IMPLIED = 1 << 22


def parse_bif(path: FilePath, text: str) -> BayesianNetwork:
    """Read the text form."""
    text = _COMMENTS.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    tokens = Tokens(path, enumerate(text.split("\n"), 1), _WORDS)
    network = Tables(tokens)
    while len(tokens):
        keyword, line = tokens.take("a block").lower(), tokens.line
        if keyword == "network":
            _names_until(tokens, "{")
            _skip_properties(tokens)
            tokens.require("}")
        elif keyword == "variable":
            network.declare(_name(tokens), _states(tokens), line)
        elif keyword == "probability":
            _read_table(tokens, network, line)
        else:
            raise tokens.error(
                f"expected 'network', 'variable' or 'probability', got {keyword[:40]!r}. The "
                "formats that can be read are BIF, XMLBIF and UAI"
            )
    return network.build(tokens.line)


def _name(tokens: Tokens) -> str:
    if (word := tokens.take("a name")) in set('{}()[];|"'):
        raise tokens.error(f"expected a name, got {word!r}")
    return word.strip('"')


def _names_until(tokens: Tokens, end: str) -> list[str]:
    names = []
    while tokens.peek() != end:
        names.append(_name(tokens))
    tokens.require(end)
    return names


def _skip_properties(tokens: Tokens) -> None:
    while tokens.peek().lower() == "property":
        while tokens.take("';'") != ";":
            pass


def _states(tokens: Tokens) -> list[str]:
    tokens.require("{")
    _skip_properties(tokens)
    for word in ("type", "discrete", "["):
        tokens.require(word)
    count = tokens.integer("the number of states", 1, MAX_VALUES)
    for word in "]{":
        tokens.require(word)
    if len(states := _names_until(tokens, "}")) != count:
        raise tokens.error(f"expected {count} states, got {len(states)}")
    tokens.require(";")
    _skip_properties(tokens)
    tokens.require("}")
    return states


def _read_table(tokens: Tokens, network: Tables, line: int) -> None:
    tokens.require("(")
    child = _name(tokens)
    if tokens.peek() == "|":
        tokens.require("|")
    parents = _names_until(tokens, ")")
    *sizes, n_states = network.shape([*parents, child], line)
    tokens.require("{")
    numbers = [{state: k for k, state in enumerate(network.states[v])} for v in parents]
    rows: dict[Any, Array] = {}
    worst = (0.0, line)  # how far a row is from summing to 1, and its line
    _skip_properties(tokens)
    while tokens.peek() != "}":
        key: Any = tokens.take("a row of the table").lower()
        if key == "(":
            given = _names_until(tokens, ")")
            if len(given) != len(parents) or not all(map(dict.__contains__, numbers, given)):
                raise tokens.error(f"expected a state of each of {parents}, got {given}")
            key = tuple(map(dict.__getitem__, numbers, given))
        elif key not in ("table", "default"):
            raise tokens.error(f"expected '(', 'table' or 'default', got {key[:40]!r}")
        if key in rows:
            raise tokens.error(f"the table of {child!r} has this row twice")
        rows[key] = tokens.numbers(n_states * (math.prod(sizes) if key == "table" else 1))
        sums = rows[key].reshape(n_states, -1).sum(axis=0)
        worst = max(worst, (float(np.abs(sums - 1).max()), tokens.line))
        tokens.require(";")
        _skip_properties(tokens)
    tokens.require("}")
    whole, default = rows.pop("table", None), rows.pop("default", None)
    if whole is None and default is None and len(rows) < math.prod(sizes):
        raise tokens.error(
            f"the table of {child!r} has {len(rows)} of its {math.prod(sizes):,} rows", line
        )
    network.n_implied += (math.prod(sizes) - len(rows)) * n_states * (whole is None)
    if network.n_implied > MAX_IMPLIED:
        raise tokens.error(f"'default' stands for more than {MAX_IMPLIED:,} values", line)
    values = np.zeros([*sizes, n_states])
    if whole is not None:  # in which the child changes slowest
        values[:] = np.moveaxis(whole.reshape(n_states, *sizes), 0, -1)
    elif default is not None:
        values[:] = default
    for key, row in rows.items():
        values[key] = row
    network.define([*parents, child], values, worst[1])


def write_bif(path: FilePath, network: BayesianNetwork, encoding: str = "utf-8") -> None:
    """Write a Bayesian network as BIF. A failure leaves what was there.

    Parameters
    ----------
    path : str or path
        A name that ends in ``.gz`` means gzip.
    network : BayesianNetwork
        Names are written as text, so integers are read back as strings. Some other programs read
        only names that begin with a letter and hold no space.
    encoding : str, default="utf-8"
    """
    if not isinstance(network, BayesianNetwork):
        raise TypeError(f"BIF holds a BayesianNetwork, got {type(network).__name__}")
    names = dict(zip(network.variables_, _quoted(network.variables_), strict=True))
    states = {variable: _quoted(own) for variable, own in network.states_.items()}
    lines = ["network unknown {", "}"]
    for variable, own in states.items():
        lines += [
            f"variable {names[variable]} {{",
            f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};",
            "}",
        ]
    for variable, table in network.tables_.items():
        parents = table.variables[:-1]
        bar = f" | {', '.join(names[v] for v in parents)}" if parents else ""
        lines.append(f"probability ( {names[variable]}{bar} ) {{")
        rows = table.values.reshape(-1, len(states[variable])).tolist()
        for given, row in zip(itertools.product(*(states[v] for v in parents)), rows, strict=True):
            start = f"({', '.join(given)})" if parents else "table"
            lines.append(f"  {start} {', '.join(map(repr, row))};")
        lines.append("}")
    write_lines(path, lines, encoding)


def _quoted(names: Any) -> list[str]:
    texts = list(map(str, names))
    if len(set(texts)) < len(texts) or any(re.search('["\r\n\0]', text) for text in texts):
        raise ValueError(f"BIF names must differ as text, and hold no quote or line break: {names}")
    return [
        text if re.fullmatch(_PLAIN, text) and not re.search(r"/[/*]", text) else f'"{text}"'
        for text in texts
    ]
