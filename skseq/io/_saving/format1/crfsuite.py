"""Format 1 of the estimator with sklearn-crfsuite's interface."""

from skseq.io._saving.format1.common import Converter, Fields, fields
from skseq.io._saving.values import StoredObject


def _crf(old: StoredObject) -> Fields | None:
    crf = fields(old)
    if "_fitted" not in crf:
        return None
    model, labels = crf["_fitted"]
    training_log = None
    if "_log" in crf:
        iterations, n_weights = crf["_log"]
        training_log = {"iterations": iterations, "n_weights": n_weights}
    return {"model": model, "labels": labels, "training_log": training_log}


CONVERTERS: dict[str, Converter] = {"skseq.crfsuite.CRF": _crf}
