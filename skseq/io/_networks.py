"""Reading a network from a file of any supported format."""

import re

from skseq._files import FilePath, read_lines
from skseq.graph import BayesianNetwork, MarkovNetwork
from skseq.io._bif import parse_bif
from skseq.io._uai import parse_uai
from skseq.io._xmlbif import parse_xmlbif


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
        evidence already applied, which leaves variables with one state and tables that sum to less
        than 1. Such a file gives a `MarkovNetwork`, with the same product of tables.

    Raises
    ------
    ValueError
        With the line, if the file is damaged.
    """
    text = "\n".join(line for _, line in read_lines(path, encoding))
    if re.match(r"\s*(BAYES|MARKOV)(?!\S)", text, re.IGNORECASE):
        return parse_uai(path, text)
    if re.match(r"\s*<", text):
        return parse_xmlbif(path, text)
    return parse_bif(path, text)
