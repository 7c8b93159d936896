"""Format 1 of the hidden Markov models."""

import numpy as np

from skseq.io._saving.format1.common import Converter, Fields, convergence, fields
from skseq.io._saving.format1.emissions import emission
from skseq.io._saving.values import StoredObject


def _hmm(old: StoredObject) -> Fields | None:
    hmm = fields(old)
    if "_model" not in hmm:
        return None
    model = fields(hmm["_model"])
    rules = fields(model["rules"])
    return {
        "emit_on": "transitions" if model["on_steps"] else "states",
        "transitions": model["steps"],
        "emission": emission(old),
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
