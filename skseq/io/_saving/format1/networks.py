"""Format 1 of the factors and networks."""

from skseq.io._saving.format1.common import Converter, Fields, convergence, fields
from skseq.io._saving.values import StoredObject


def _factor(old: StoredObject) -> Fields:
    factor = fields(old)
    return {
        "variables": list(factor["variables"]),
        "states": factor["states"],
        "values": factor["values"],
    }


def _factor_graph(old: StoredObject) -> Fields:
    graph = fields(old)
    return {
        "factors": list(graph["factors"]),
        "states": graph["states"],
        "max_memory": graph["max_memory"],
    }


def _network(old: StoredObject) -> Fields | None:
    network = fields(old)
    if "_product" not in network:
        return None
    graph = fields(network["_product"])
    return {
        "factors": list(graph["factors"]),
        "states": graph["states"],
        "total_sample_weight": network.get("_n_rows", 0.0),
        "bin_medians": {},
        "convergence": convergence(old),
    }


def _classifier(old: StoredObject) -> Fields | None:
    classifier = fields(old)
    if "network_" not in classifier:
        return None
    return {
        "classes": classifier["classes_"],
        "network": classifier["network_"],
        "bin_edges": classifier["bin_edges_"],
        "input": {
            "has_dicts": classifier["_has_dicts"],
            "column_names": classifier.get("feature_names_in_"),
        },
    }


CONVERTERS: dict[str, Converter] = {
    "skseq.graph.Factor": _factor,
    "skseq.graph.FactorGraph": _factor_graph,
    "skseq.BayesianNetwork": _network,
    "skseq.MarkovNetwork": _network,
    "skseq.BayesianNetworkClassifier": _classifier,
}
