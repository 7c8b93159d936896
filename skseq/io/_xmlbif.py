"""The Bayesian Interchange Format as XML."""

import math
from typing import NamedTuple
from xml.parsers import expat

from skseq._files import FilePath
from skseq.graph import BayesianNetwork
from skseq.io._network_builder import NetworkBuilder
from skseq.io._scanner import Scanner


class _Element(NamedTuple):
    tag: str
    line: int
    text_parts: list[str]
    children: list["_Element"]

    @property
    def text(self) -> str:
        return "".join(self.text_parts)

    def texts(self, tag: str) -> list[str]:
        """Give the text of each child with this tag."""
        return [child.text.strip() for child in self.children if child.tag == tag]


def parse_xmlbif(path: FilePath, text: str) -> BayesianNetwork:
    """Read a network from the text of an XMLBIF file."""
    elements = _parse_elements(path, text)
    scanner = Scanner(path, [])  # only for its errors
    builder = NetworkBuilder(scanner)

    def only_child(element: _Element, tag: str) -> _Element:
        children = [child for child in element.children if child.tag == tag]
        if len(children) != 1:
            raise scanner.error(f"a {element.tag} needs one {tag}", element.line)
        return children[0]

    for element in elements:
        if element.tag == "VARIABLE":
            name = only_child(element, "NAME").text.strip()
            states = element.texts("OUTCOME") + element.texts("VALUE")
            builder.add_variable(name, states, element.line)
    for element in elements:
        if element.tag in ("DEFINITION", "PROBABILITY"):
            name = only_child(element, "FOR").text.strip()
            variables = [*element.texts("GIVEN"), name]
            shape = builder.reserve_table(variables, element.line)
            table = only_child(element, "TABLE")
            numbers = Scanner(path, enumerate(table.text.split("\n"), table.line))
            n_values = math.prod(shape)
            if len(numbers) != n_values:
                message = f"the table of {name!r} needs {n_values:,} values, got {len(numbers)}"
                raise scanner.error(message, table.line)
            values = numbers.take_numbers(n_values).reshape(shape)
            builder.add_table(variables, values, numbers.line_of_worst_row(values))
    return builder.build(text.count("\n") + 1)


def _parse_elements(path: FilePath, text: str) -> list[_Element]:
    """List all elements. ElementTree would not say which line each is on."""
    parser = expat.ParserCreate()
    elements = []
    stack = [_Element("", 1, [], [])]

    def start_element(tag: str, attributes: object) -> None:
        element = _Element(tag.upper(), parser.CurrentLineNumber, [], [])
        elements.append(element)
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_entity(*declaration: object) -> None:
        raise ValueError(f"{path}, line {parser.CurrentLineNumber}: entities are not read")

    parser.StartElementHandler = start_element
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda data: stack[-1].text_parts.append(data)
    parser.EntityDeclHandler = refuse_entity

    # No blank line may precede the XML declaration. Moving them after it keeps the line numbers.
    stripped = text.lstrip()
    n_blank = text.count("\n", 0, len(text) - len(stripped))
    try:
        parser.Parse(stripped.replace(">", ">" + "\n" * n_blank, 1), True)
    except expat.ExpatError as error:
        raise ValueError(f"{path}, line {error.lineno}: {expat.ErrorString(error.code)}") from None
    return elements
