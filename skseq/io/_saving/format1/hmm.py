"""Format 1 of the hidden Markov models."""

import numpy as np

from skseq.io._saving.format1.common import Converter, Fields, convergence, fields
from skseq.io._saving.format1.emissions import emission
from skseq.io._saving.values import StoredObject


def _hmm(old: StoredObject) -> Fields | None:
    # Starts were smoothed like transitions, and "full" was the default even where it had no use.
    old.parameters["start_alpha"] = old.parameters.get("transition_alpha", 1e-6)
    if str(old.parameters.get("covariance_type")) == "full":
        old.parameters["covariance_type"] = "auto"
    hmm = fields(old)
    if "_model" not in hmm:
        return None
    family = emission(old)
    if family["settings"].get("covariance_type") == "'full'":
        family["settings"] = family["settings"] | {"covariance_type": "'auto'"}
    model = fields(hmm["_model"])
    rules = fields(model["rules"])
    return {
        "emit_on": "transitions" if model["on_steps"] else "states",
        "transitions": model["steps"],
        "emission": family,
        "n_transition_parameters": int(np.maximum(rules["free"].sum(axis=1) - 1, 0).sum()),
        "is_emission_fixed": not rules["learns_emission"],
        "convergence": convergence(old),
    }


def _tagger(old: StoredObject) -> Fields | None:
    tagger = fields(old)
    if "_steps" not in tagger:
        return None
    return {
        "classes": tagger["classes_"],
        "scheme": tagger["scheme_"],
        "order": tagger["_steps"].ndim - 1,
        "transitions": tagger["_steps"],
        "emission": emission(old),
        "convergence": convergence(old),
    }


def _classifier(old: StoredObject) -> Fields | None:
    classifier = fields(old)
    if "hmms_" not in classifier:
        return None
    return {
        "classes": classifier["classes_"],
        "class_prior": classifier["class_prior_"],
        "hmms": classifier["hmms_"],
    }


CONVERTERS: dict[str, Converter] = {
    "skseq.HMM": _hmm,
    "skseq.HMMClassifier": _classifier,
    "skseq.HMMTagger": _tagger,
}
