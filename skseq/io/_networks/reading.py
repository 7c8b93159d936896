"""Reading a network from a file of any supported format."""

import re

from skseq._files import FilePath, open_bytes
from skseq.graph import BayesianNetwork, MarkovNetwork
from skseq.io._networks.bif import parse_bif
from skseq.io._networks.elements import parse_elements
from skseq.io._networks.net import parse_net
from skseq.io._networks.uai import parse_uai
from skseq.io._networks.xdsl import parse_xdsl
from skseq.io._networks.xmlbif import parse_xmlbif

# The bytes before "<" may be a byte order mark, white space, and the zeros of UTF-16.
_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*<")
_UAI_START = re.compile(r"\s*(BAYES|MARKOV)(?!\S)", re.IGNORECASE)
_NET_START = re.compile(r"\s*(%|net\s*[{%]|(class|node|discrete|continuous)\s)", re.IGNORECASE)


def read_network(path: FilePath, encoding: str | None = None) -> BayesianNetwork | MarkovNetwork:
    """Read a network that is ready to use, from a BIF, XMLBIF, Hugin NET, GeNIe XDSL or UAI file.

    Parameters
    ----------
    path : str or path
        Its first word shows the format. A name that ends in ``.gz`` means gzip.
    encoding : str, optional
        By default the encoding that an XML file declares, and otherwise UTF-8.

    Returns
    -------
    BayesianNetwork or MarkovNetwork
        In UAI files, variables and states are the integers from 0. Some of type ``BAYES`` have
        evidence already applied, which leaves variables with one state and tables that sum to less
        than 1. Such a file gives a `MarkovNetwork`, with the same product of tables.

    Raises
    ------
    ValueError
        With the line, if the file is damaged or has a node that is not a discrete variable with a
        table of probabilities.
    """
    with open_bytes(path) as file:
        data = file.read()
    if _XML_START.match(data):
        elements = parse_elements(path, data if encoding is None else _decode(path, data, encoding))
        parse = parse_xdsl if elements[0].tag == "SMILE" else parse_xmlbif
        return parse(path, elements)
    text = _decode(path, data, encoding or "utf-8")
    if _UAI_START.match(text):
        return parse_uai(path, text)
    if _NET_START.match(text):
        return parse_net(path, text)
    return parse_bif(path, text)


def _decode(path: FilePath, data: bytes, encoding: str) -> str:
    """Give the text with plain line feeds, and without byte order marks."""
    wrong_encoding = ValueError(
        f"{path} is not {encoding} text. Pass its encoding, such as encoding='latin-1' or "
        "encoding='utf-16'; a gzipped file's name must end in .gz"
    )
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        raise wrong_encoding from error
    if "\0" in text:  # UTF-16 without a byte order mark is valid UTF-8
        raise wrong_encoding
    return re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff").replace("\n\ufeff", "\n")
