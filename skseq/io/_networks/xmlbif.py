"""The Bayesian Interchange Format as XML."""

from collections.abc import Iterator
from xml.sax.saxutils import escape

from skseq._files import FilePath
from skseq.graph import BayesianNetwork
from skseq.io._networks.builder import ONLY_TABLES, NetworkBuilder
from skseq.io._networks.elements import Element, add_table
from skseq.io._networks.scanner import Scanner, format_rows


def parse_xmlbif(path: FilePath, elements: list[Element]) -> BayesianNetwork:
    """Read a network from the elements of an XMLBIF file."""
    builder = NetworkBuilder(Scanner(path, []))
    for element in elements:
        if element.tag == "VARIABLE":
            name = element.find_one("NAME").text.strip()
            kind = element.attributes.get("TYPE", "nature").lower()
            if kind in ("decision", "utility"):
                raise element.error(f"{name!r} is a {kind} node. {ONLY_TABLES}")
            states = element.texts("OUTCOME") + element.texts("VALUE")
            builder.add_variable(name, states, element.line)
    if not builder.states:
        raise elements[0].error(
            "found no VARIABLE. The XML formats that are read are XMLBIF and XDSL"
        )
    for element in elements:
        if element.tag in ("DEFINITION", "PROBABILITY"):
            variables = [*element.texts("GIVEN"), element.find_one("FOR").text.strip()]
            add_table(builder, variables, element.line, element.find_one("TABLE"))
    return builder.build(elements[-1].line)


def format_xmlbif(network: BayesianNetwork) -> Iterator[str]:
    """Yield the lines of an XMLBIF file."""
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from ('<BIF VERSION="0.3">', "<NETWORK>", "<NAME>unknown</NAME>")
    for variable, states in network.states_.items():
        yield '<VARIABLE TYPE="nature">'
        yield _format_element("NAME", variable)
        yield from (_format_element("OUTCOME", state) for state in states)
        yield "</VARIABLE>"
    for variable, table in network.tables_.items():
        yield "<DEFINITION>"
        yield _format_element("FOR", variable)
        yield from (_format_element("GIVEN", parent) for parent in table.variables[:-1])
        yield "  <TABLE>"
        yield from (f"    {row}" for row in format_rows(table.values))
        yield from ("  </TABLE>", "</DEFINITION>")
    yield from ("</NETWORK>", "</BIF>")


def _format_element(tag: str, name: object) -> str:
    return f"  <{tag}>{escape(str(name))}</{tag}>"
