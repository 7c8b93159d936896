"""Format 1 of the neural tagger."""

from skseq.io._saving.format1.common import (
    Converter,
    Fields,
    constraints,
    convergence,
    fields,
    vectoriser,
    vocabulary,
)
from skseq.io._saving.values import StoredObject

_WEIGHT_NAMES = {
    "characters": "character_embeddings",
    "table": "transitions",
    "projection.weight": "vector_projection.weight",
    "filters.weight": "character_filters.weight",
    "filters.bias": "character_filters.bias",
    "labels.weight": "output.weight",
    "labels.bias": "output.bias",
}
_CELL_WEIGHT_NAMES = {
    "weight_ih_l0": "input_weight",
    "weight_hh_l0": "hidden_weight",
    "bias_ih_l0": "input_bias",
    "bias_hh_l0": "hidden_bias",
}


def _tagger(old: StoredObject) -> Fields | None:
    tagger = fields(old)
    if "classes_" not in tagger:
        return None
    model = fields(tagger["_model"])
    architecture, reader = fields(model["design"]), model["reader"]
    has_words = reader.class_name == "neural.Words"

    # Each weight was a stack of four arrays.
    average, latest, first_moments, second_moments = {}, {}, {}, {}
    for old_name, stack in model["weights"].items():
        name = _weight_name(old_name, architecture["encoder"])
        average[name], latest[name], first_moments[name], second_moments[name] = stack
    squared_gradients, counts, is_pretrained = model["notes"].T
    return {
        "classes": tagger["classes_"],
        "constraints": constraints(model["allowed"], tagger["scheme_"], tagger["_tally"]),
        "architecture": architecture,
        "vocabulary": _words(reader) if has_words else None,
        "features": None if has_words else _features(reader),
        "embeddings": model["embeddings"],
        "weights": average,
        "convergence": convergence(old),
        "validation_scores": tagger["validation_scores_"],
        "solver": {
            "weights": latest,
            "first_moments": first_moments,
            "second_moments": second_moments,
            "n_steps": model["n_steps"],
            "embeddings": {
                "squared_gradients": squared_gradients.copy(),
                "counts": counts.copy(),
                "is_pretrained": is_pretrained != 0,
            },
        },
    }


def _weight_name(old_name: str, encoder: str) -> str:
    if old_name in _WEIGHT_NAMES:
        return _WEIGHT_NAMES[old_name]
    _, number, name = old_name.split(".")  # such as "layers.1.bias"
    if encoder == "window":
        return f"hidden{number}.{name}"
    directions = ("forward", "backward") if encoder == "birnn" else ("forward",)
    depth, direction = divmod(int(number), len(directions))
    return f"hidden{depth}.{directions[direction]}.{_CELL_WEIGHT_NAMES[name]}"


def _words(old: StoredObject) -> Fields:
    words = fields(old)
    return {"words": vocabulary(words["vocabulary"]), "characters": vocabulary(words["characters"])}


def _features(old: StoredObject) -> Fields:
    features = fields(old)
    centres, scales = features["scales"]
    return {
        **vectoriser(features["vectoriser"]),
        "scaling": {"centres": centres, "scales": scales},
        "vector_scaling": {
            key: {"centres": centres, "scales": scales}
            for key, (centres, scales) in features["vector_scales"].items()
        },
    }


CONVERTERS: dict[str, Converter] = {"skseq.neural.NeuralTagger": _tagger}
