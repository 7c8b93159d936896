"""Format 1 of the SVM, linear regression and RowClassifier."""

import numpy as np

from skseq.io._saving.format1.common import Converter, Fields, convergence, fields, matrix_input
from skseq.io._saving.values import StoredObject


def _svm(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "dual_coef_" not in model:
        return None
    kernel = fields(model["_function"])
    return {
        **matrix_input(old),
        "classes": model["classes_"],
        "kernel": {key: kernel[key] for key in ("name", "gamma", "degree", "coef0")},
        "support": model["support_"],
        "n_support": model["n_support_"],
        "support_vectors": model["support_vectors_"],
        "dual_coef": model["dual_coef_"],
        "intercept": model["intercept_"],
        "temperature": model["temperature_"],
        "convergence": convergence(old),
    }


def _linear_regression(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "coef_" not in model:
        return None
    return {
        **matrix_input(old),
        "coef": model["coef_"],
        "intercept": np.atleast_1d(model["intercept_"]),
        "n_iter": model["n_iter_"],
        "converged": model["converged_"],
    }


def _row_classifier(old: StoredObject) -> Fields | None:
    model = fields(old)
    if "tagger_" not in model:
        return None
    schema = fields(model["_schema"])
    return {
        "input": {
            "has_dicts": False,
            "n_columns": model["n_features_in_"],
            "column_names": model.get("feature_names_in_"),
            "category_columns": schema["categories"],
        },
        "sequence_column": schema["sequence"],
        "is_sparse": schema["is_sparse"],
        "classes": model["classes_"],
        "tagger": model["tagger_"],
    }


CONVERTERS: dict[str, Converter] = {
    "skseq.LinearRegression": _linear_regression,
    "skseq.RowClassifier": _row_classifier,
    "skseq.SVM": _svm,
}
