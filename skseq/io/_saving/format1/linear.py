"""Format 1 of the linear taggers, MaxEnt and the perceptron."""

import numpy as np

from skseq.io._saving.format1.common import (
    Converter,
    Fields,
    constraints,
    convergence,
    fields,
    matrix_input,
    vectoriser,
    vocabulary,
)
from skseq.io._saving.values import StoredObject


def _tagger(old: StoredObject) -> Fields | None:
    tagger = fields(old)
    if "classes_" not in tagger:
        return None
    if tagger.get("_classifier"):
        return _memm_with_estimator(tagger)
    edges, weights, ledger = fields(tagger["_edges"]), fields(tagger["_weights"]), tagger["_ledger"]
    return {
        "classes": tagger["classes_"],
        "constraints": constraints(edges["allowed"], tagger["scheme_"], tagger["_tally"]),
        "weights": _pattern(weights["pattern"]) | {"values": weights["values"]},
        "transitions": _transitions(edges, tagger["_edge_weights"]),
        "temperature": tagger["_divisor"],
        "convergence": convergence(old),
        "validation_scores": tagger.get("validation_scores_"),
        "solver": ledger and _pattern(fields(ledger)["pattern"]) | _solver(ledger),
    }


def _pattern(old: StoredObject) -> Fields:
    pattern = fields(old)
    return {
        "feature_names": vocabulary(pattern["vocabulary"]),
        "indptr": pattern["indptr"],
        "columns": pattern["labels"],
        "vectors": [
            {"key": key, "width": width, "n_columns": n_columns}
            for key, (width, n_columns) in pattern["shapes"].items()
        ],
    }


def _transitions(edges: Fields, weights: np.ndarray) -> Fields:
    if edges["order"] == 0:
        return {"order": 0, "intercepts": weights}
    has_weight, triples = edges["weighted"], np.zeros((0, 3), np.int64)
    if edges["order"] == 2:
        triples = fields(edges["arcs"])["history"][edges["weighted_arcs"]]
    n_pairs = np.count_nonzero(has_weight)
    pair_weights = np.zeros(has_weight.shape)
    pair_weights[has_weight] = weights[:n_pairs]
    return {
        "order": edges["order"],
        "has_edge_features": len(edges["column_pairs"]) > 0,
        "has_weight": has_weight,
        "pair_weights": pair_weights,
        "triples": triples,
        "triple_weights": weights[n_pairs:],
    }


def _solver(old: StoredObject) -> Fields:
    """Convert a ``linear.Ledger``, whose rows were two for a perceptron and three for SGD."""
    ledger = fields(old)
    sizes, (weights, *rows) = fields(ledger["sizes"]), ledger["rows"]
    names = ["timed_updates"] if len(rows) == 1 else ["gradient_norms", "l1_subgradients"]
    tables = {
        key: dict(zip(("max_abs", "sum_log2", "n_nonzero"), table.T, strict=True))
        for key, table in sizes["tables"].items()
    }
    return {
        "weights": weights,
        "accumulators": dict(zip(names, rows, strict=True)),
        "feature_statistics": {
            "features": tables.pop(None),
            "vectors": tables,
            "sum_of_squares": sizes["squares"],
            "n_tokens": sizes["n_tokens"],
        },
        "mean_sample_weight": ledger["unit"],
        "n_updates": ledger["n_steps"],
    }


def _memm_with_estimator(memm: Fields) -> Fields:
    classifier = fields(memm["_classifier"])
    return {
        "classes": memm["classes_"],
        "constraints": constraints(classifier["_allowed"], memm["scheme_"], None),
        "classifier": {
            "estimator": classifier["estimator"],
            "order": classifier["_order"],
            "features": vectoriser(classifier["_vectoriser"]),
            "edge_features": classifier["_edge_features"],
            "edge_pairs": classifier["_joined"],
            "is_dense": classifier["_is_dense"],
            "predicted_labels": classifier["_columns"],
        },
    }


def _linear_classifier(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "coef_" not in model:
        return None
    return {
        **matrix_input(old),
        "classes": model["classes_"],
        "coef": model["coef_"],
        "intercept": model["intercept_"],
        "convergence": convergence(old),
    }


def _perceptron(old: StoredObject) -> Fields | None:
    state, model = _linear_classifier(old), fields(old)
    if state is None:
        return None
    ledger = fields(model["_ledger"])
    pattern = fields(ledger["pattern"])
    if pattern["shapes"]:
        ((width, _),) = pattern["shapes"].values()
        columns = np.arange(model["coef_"].shape[1])[:width]
    else:  # a sparse column was named by its number, in five digits of seven bits
        digits = vocabulary(pattern["vocabulary"])["bytes"].reshape(-1, 5)
        columns = digits @ 128 ** np.arange(5)
    solver = {
        "is_dense": bool(pattern["shapes"]),
        "columns": columns,
        "offsets": np.zeros((1, model["coef_"].shape[1])),
        "enlargements": np.ones(model["coef_"].shape[1]),
        "has_intercept": bool(fields(ledger["edges"])["weighted"].any()),
        **_solver(model["_ledger"]),
    }
    return state | {"temperature": model["temperature_"], "solver": solver}


CONVERTERS: dict[str, Converter] = {
    "skseq.CRF": _tagger,
    "skseq.MEMM": _tagger,
    "skseq.StructuredPerceptron": _tagger,
    "skseq.MaxEnt": _linear_classifier,
    "skseq.Perceptron": _perceptron,
}
