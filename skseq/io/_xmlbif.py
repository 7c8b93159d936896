"""The Bayesian Interchange Format as XML."""

import math
from typing import Any, NamedTuple
from xml.parsers import expat

from skseq._files import FilePath
from skseq.graph import BayesianNetwork
from skseq.io._tables import Tables
from skseq.io._tokens import Tokens


class _Element(NamedTuple):
    tag: str
    line: int
    text: list[str]
    children: list["_Element"]

    def texts(self, tag: str) -> list[str]:
        return ["".join(c.text).strip() for c in self.children if c.tag == tag]


def parse_xmlbif(path: FilePath, text: str) -> BayesianNetwork:
    """Read the XML form."""
    tokens, elements = Tokens(path, []), _elements(path, text)
    network = Tables(tokens)

    def only(element: _Element, tag: str) -> str:
        if len(texts := element.texts(tag)) != 1:
            raise tokens.error(f"a {element.tag} needs one {tag}", element.line)
        return texts[0]

    for element in (e for e in elements if e.tag == "VARIABLE"):
        network.declare(
            only(element, "NAME"), element.texts("OUTCOME") + element.texts("VALUE"), element.line
        )
    for element in (e for e in elements if e.tag in ("DEFINITION", "PROBABILITY")):
        variables = [*element.texts("GIVEN"), only(element, "FOR")]
        shape, _ = network.shape(variables, element.line), only(element, "TABLE")
        table = next(child for child in element.children if child.tag == "TABLE")
        first = table.line
        numbers = Tokens(path, enumerate("".join(table.text).split("\n"), first))
        if len(numbers) != math.prod(shape):
            raise tokens.error(
                f"the table of {variables[-1]!r} needs {math.prod(shape):,} values, "
                f"got {len(numbers)}",
                first,
            )
        values = numbers.numbers(len(numbers)).reshape(shape)
        network.define(variables, values, numbers.worst_line(values))
    return network.build(text.count("\n") + 1)


def _elements(path: FilePath, text: str) -> list[_Element]:
    """List all elements. ElementTree would not say which line each is on."""
    parser, elements, open_ones = expat.ParserCreate(), [], [_Element("", 1, [], [])]

    def start(tag: str, _: Any) -> None:
        elements.append(element := _Element(tag.upper(), parser.CurrentLineNumber, [], []))
        open_ones[-1].children.append(element)
        open_ones.append(element)

    def refuse_entity(*_: Any) -> None:
        raise ValueError(f"{path}, line {parser.CurrentLineNumber}: entities are not read")

    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse_entity
    parser.EndElementHandler = lambda _: open_ones.pop()
    parser.CharacterDataHandler = lambda data: open_ones[-1].text.append(data)
    n_blank = text[: len(text) - len(text.lstrip())].count("\n")  # none may precede a declaration
    try:
        parser.Parse(text.lstrip().replace(">", ">" + "\n" * n_blank, 1), True)
    except expat.ExpatError as error:
        raise ValueError(f"{path}, line {error.lineno}: {expat.ErrorString(error.code)}") from None
    return elements
