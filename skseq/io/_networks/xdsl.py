"""XDSL, the XML format of GeNIe and SMILE."""

from skseq._files import FilePath
from skseq.graph import BayesianNetwork
from skseq.io._networks.builder import ONLY_TABLES, NetworkBuilder
from skseq.io._networks.elements import Element, add_table
from skseq.io._networks.scanner import Scanner


def parse_xdsl(path: FilePath, elements: list[Element]) -> BayesianNetwork:
    """Read a network from the elements of an XDSL file. Nodes and states are named by their ids."""
    builder = NetworkBuilder(Scanner(path, []))
    nodes = elements[0].find_one("NODES").children
    for node in nodes:
        _require_plain_table(node)
        states = [_read_id(state) for state in node.find_all("STATE")]
        builder.add_variable(_read_id(node), states, node.line)
    # GeNIe's first parent changes slowest, but pyAgrum's (1.13 to 3.3, at least) changes fastest.
    is_from_pyagrum = any(
        element.tag == "GENIE" and element.attributes.get("APP", "").startswith("aGrUM")
        for element in elements
    )
    for node in nodes:
        parents = " ".join(node.texts("PARENTS")).split()
        if is_from_pyagrum:
            parents.reverse()
        add_table(builder, [*parents, _read_id(node)], node.line, node.find_one("PROBABILITIES"))
    return builder.build(elements[0].line)


def _read_id(element: Element) -> str:
    if not element.attributes.get("ID"):
        raise element.error(f"a {element.tag} needs an id")
    return element.attributes["ID"]


def _require_plain_table(node: Element) -> None:
    name, kind = _read_id(node), node.tag.lower()
    if "DYNAMIC" in node.attributes:
        raise node.error(f"{name!r} is a node of a dynamic network. Unroll the network in GeNIe")
    if kind != "cpt":
        message = f"{name!r} is a node of type {kind!r}. {ONLY_TABLES}"
        if kind in ("deterministic", "noisymax", "noisyadder"):
            message += ". In GeNIe, change its type to a general chance node"
        raise node.error(message)
