"""Turn any answer into JSON's types, and find where two such answers differ."""

import math
from collections.abc import Mapping
from pathlib import PurePath

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from skseq import Corpus
from skseq.graph import Factor
from skseq.nlp import Index


class Parameters(dict):
    """An estimator's parameters. A later release may have more."""


def plain(value):
    """Convert a value. Mappings get the reprs of their keys, so that 1 and "1" stay apart."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype != object:
            return value.tolist()
        case np.ndarray() | list() | range() | Corpus():
            return [plain(item) for item in value]
        case tuple() if hasattr(value, "_asdict"):
            return plain(value._asdict())
        case tuple():
            return {"tuple": plain(list(value))}
        case Mapping():
            return {_key(key): plain(item) for key, item in value.items()}
        case pd.DataFrame():
            return plain(value.to_dict("list"))
        case PurePath():
            return {"path": str(value)}
        case np.random.RandomState():
            _, words, position, *_ = value.get_state()
            return {"RandomState": [int(words[0]), position]}
        case nx.Graph():
            edges = value.edges if value.is_directed() else value.to_directed().edges
            return sorted(map(_key, edges))
        case Factor():
            return plain({"variables": value.variables, "table": value.to_dict()})
        case _ if type(value).__name__ == "Interval":  # 0.1.0 has no such class to import
            return {"interval": [value.left, value.right]}
        case Index():
            return plain({"ids": value.ids, "lengths": value.lengths, "size": value.n_postings})
        case BaseEstimator():
            return {type(value).__name__: Parameters(plain(value.get_params(deep=False)))}
        case _ if sparse.issparse(value):
            return value.toarray().tolist()
    raise NotImplementedError(f"no plain form for {type(value)}")


def _key(key):
    if isinstance(key, tuple):
        return f"({', '.join(map(_key, key))})"
    return repr(key.item() if isinstance(key, np.generic) else key)


def first_difference(found, expected, tolerance):
    """Describe the first place at which two plain values differ, or return None.

    The tolerance is relative for floats above 1, and absolute below.
    """
    if isinstance(found, Parameters) and isinstance(expected, dict):
        found, expected = {key: found[key] for key in found.keys() & expected}, dict(expected)
    if type(found) is not type(expected):
        return f": {found!r:.150}, expected {expected!r:.60}"
    if isinstance(expected, dict):
        if found.keys() != expected.keys():
            missing, extra = sorted(expected.keys() - found), sorted(found.keys() - expected)
            return f": {len(missing)} keys missing {missing[:2]}, {len(extra)} extra {extra[:2]}"
        places = expected.keys()
    elif isinstance(expected, list):
        if len(found) != len(expected):
            return f": length {len(found)}, expected {len(expected)}"
        places = range(len(expected))
    else:
        is_same = _is_same(found, expected, tolerance)
        return None if is_same else f": {found!r:.150}, expected {expected!r:.60}"
    for place in places:
        if difference := first_difference(found[place], expected[place], tolerance):
            return f"[{place}]{difference}"
    return None


def _is_same(found, expected, tolerance):
    if not isinstance(expected, float):
        return found == expected
    if math.isnan(expected):
        return math.isnan(found)
    return math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance)
