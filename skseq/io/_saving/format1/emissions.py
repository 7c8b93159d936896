"""Format 1 of the emission families, and of naive Bayes, mixtures and k-means."""

from typing import Any

import numpy as np

from skseq.io._saving.format1.common import (
    Converter,
    Fields,
    convergence,
    fields,
    input_format,
    matrix_input,
    vectoriser,
    vocabulary,
)
from skseq.io._saving.values import StoredObject

# The keys under which Independent kept the parts that are not vectors.
_SYMBOLS, _NUMBERS = ("symbols",), ("numbers",)


def emission(old: StoredObject) -> Fields:
    """Give the field "emission" of an estimator that holds a fitted family."""
    attributes = fields(old)
    return {
        "name": attributes["emission_"],
        "family": attributes["distribution_"],
        "settings": attributes["_settings"],
    }


def _categorical(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "_rows" not in attributes:
        return None
    # The rows were padded, and the last two were for an unseen and a missing symbol.
    table = attributes["_rows"][:-2, : attributes["_n_components"]]
    return {
        "symbols": list(attributes["_index"]),
        "log_probabilities": table.T,
        "unseen": attributes["unseen_"],
    }


def _words(old: StoredObject) -> Fields | None:
    attributes, state = fields(old), _categorical(old)
    if state is None:
        return None
    *levels, lower_case = (
        {"contexts": list(index), "counts": sums[:-1]} for index, sums in attributes["_levels"]
    )
    return state | {
        "spelling": {"prior": attributes["_overall"], "levels": levels, "lower_case": lower_case},
        "pseudo_counts": attributes["_pseudo_counts"].T,
        "totals": attributes["_totals"],
    }


def _features(old: StoredObject) -> Fields | None:
    columns = fields(old).get("_vectoriser")
    return columns and vectoriser(columns)


def _multinomial(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "_table" not in attributes:
        return None
    return {"log_probabilities": attributes["_table"].T, "features": _features(old)}


def _bernoulli(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "_present" not in attributes:
        return None
    return {
        "log_probabilities": attributes["_present"].T,
        "log_absent": attributes["_absent"].T,
        "features": _features(old),
    }


def _poisson(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    return {"rates": attributes["rates_"]} if "rates_" in attributes else None


def _gaussian(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "means_" not in attributes:
        return None
    data_scale = None
    if "_ground" in attributes:
        mean, variance = attributes["_ground"]
        data_scale = {"mean": mean, "variance": variance}
    return {
        "covariance_type": attributes["covariance_type"],
        "means": attributes["means_"],
        "covariances": attributes["covariances_"],
        "data_scale": data_scale,
    }


def _mixture(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "weights_" not in attributes:
        return None
    return {"weights": attributes["weights_"], "parts": attributes["parts_"]}


def _independent(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "_fitted" not in attributes:
        return None
    parts, fitted = attributes["_parts"], attributes["_fitted"]
    symbols = fields(parts[_SYMBOLS])
    numbers = None
    if _NUMBERS in fitted:
        numbers = {"names": vocabulary(attributes["_numbers"]), "family": parts[_NUMBERS]}
    return {
        "symbols": {
            "names": vocabulary(attributes["_symbols"]),
            "alpha": symbols["alpha"],
            "log_probabilities": symbols["_table"].T,
        },
        "numbers": numbers,
        "vectors": {key: parts[key] for key in attributes["_widths"] if key in fitted},
        "numbers_are_symbols": isinstance(attributes["numbers"], str),
        "n_columns": attributes.get("_n_columns"),
    }


def _statistics(family: StoredObject, old: Any) -> Fields:
    """Convert the sums that naive Bayes kept for a family."""
    attributes = fields(family)
    match family.class_name.rpartition(".")[2]:
        case "Categorical":
            tally = fields(old)
            counts, symbols = tally["_counts"], tally["_symbols"]
            dense = np.zeros((len(attributes["_index"]), counts.shape[1]))
            dense[np.arange(len(counts)) if symbols is None else symbols] = counts
            return {"counts": dense.T}
        case "Multinomial" | "_Grouped":
            return {"counts": old.T}
        case "Bernoulli":
            present, missing, totals = old
            return {"present": present.T, "missing": missing.T, "totals": totals}
        case "Poisson":
            sums, counts = old
            return {"sums": sums.T, "counts": counts.T}
        case "Gaussian":
            moments = fields(old)
            scatter = moments["scatter"]
            return {
                "counts": moments["counts"].T,
                "means": moments["means"].T,
                "scatter": scatter.T if scatter.ndim == 2 else scatter,
            }
        case "Independent":
            parts = {key: _statistics(attributes["_parts"][key], old[key]) for key in old}
            return {
                "symbols": parts[_SYMBOLS],
                "numbers": parts.get(_NUMBERS),
                "vectors": {key: parts[key] for key in attributes["_widths"]},
            }
    raise ValueError(f"naive Bayes cannot hold a {family.class_name}")


def _naive_bayes(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "classes_" not in attributes:
        return None
    return {
        "input": input_format(old),
        "classes": attributes["classes_"],
        "class_prior": attributes["class_prior_"],
        "class_count": attributes["class_count_"],
        "emission": emission(old),
        "statistics": _statistics(attributes["distribution_"], attributes["_statistics"]),
    }


def _gaussian_mixture(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "weights_" not in attributes:
        return None
    return {
        "input": input_format(old),
        "weights": attributes["weights_"],
        "emission": emission(old),
        "convergence": convergence(old),
    }


def _k_means(old: StoredObject) -> Fields | None:
    attributes = fields(old)
    if "cluster_centers_" not in attributes:
        return None
    return {
        **matrix_input(old),
        "metric": "cosine" if attributes["_is_by_angle"] else "euclidean",
        "cluster_centers": attributes["cluster_centers_"],
        "labels": attributes["labels_"],
        "inertia": attributes["inertia_"],
        "variance": attributes["variance_"],
        "convergence": convergence(old),
    }


CONVERTERS: dict[str, Converter] = {
    "skseq.GaussianMixture": _gaussian_mixture,
    "skseq.KMeans": _k_means,
    "skseq.NaiveBayes": _naive_bayes,
    "skseq.emissions.Bernoulli": _bernoulli,
    "skseq.emissions.Categorical": _categorical,
    "skseq.emissions.Gaussian": _gaussian,
    "skseq.emissions.Independent": _independent,
    "skseq.emissions.Mixture": _mixture,
    "skseq.emissions.Multinomial": _multinomial,
    "skseq.emissions.Poisson": _poisson,
    "skseq.emissions.Words": _words,
}
