"""The parts of format 1 that several kinds of model share."""

from collections.abc import Callable
from typing import Any, TypeAlias

from skseq.io._saving.values import StoredObject

Fields: TypeAlias = dict[str, Any]
Converter: TypeAlias = Callable[[StoredObject], Fields | None]


def fields(old: StoredObject) -> Fields:
    """Give all of an old object's attributes, whether its constructor set them or not."""
    return old.parameters | (old.state or {})


def names(old: StoredObject) -> Fields:
    """Convert a ``corpus.Names``, whose bytes ended in padding."""
    data, offsets = fields(old)["data"], fields(old)["offsets"]
    return {"bytes": data[: offsets[-1]], "offsets": offsets}


def vocabulary(old: StoredObject) -> Fields:
    """Convert a ``corpus.Vocabulary``."""
    return names(fields(old)["names"])


def convergence(old: StoredObject) -> Fields | None:
    """Convert what an iterative fit recorded, if there was one."""
    attributes = fields(old)
    if "n_iter_" not in attributes:
        return None
    return {
        "n_iter": attributes["n_iter_"],
        "converged": attributes["converged_"],
        "loss_curve": attributes.get("loss_curve_"),
    }


def input_format(old: StoredObject) -> Fields:
    """Convert how a one-row estimator's training rows were given."""
    attributes = fields(old)
    row_format = fields(attributes["_row_format"])
    return {
        "has_dicts": row_format["has_dicts"],
        "n_columns": attributes.get("n_features_in_"),
        "column_names": attributes.get("feature_names_in_"),
        "category_columns": row_format["categories"],
    }


def vectoriser(old: StoredObject) -> Fields:
    """Convert a ``corpus.Vectoriser``."""
    attributes = fields(old)
    return {
        "feature_names": vocabulary(attributes["vocabulary"]),
        "vector_widths": attributes["widths"],
        "first_vector_column": attributes["n_first"],
    }


def matrix_input(old: StoredObject) -> Fields:
    """Give the fields "input" and "features" of an estimator that works on a matrix."""
    columns = fields(old)["_vectoriser"]
    return {"input": input_format(old), "features": columns and vectoriser(columns)}


def constraints(allowed: Any, scheme: str | None, tally: Any) -> Fields:
    """Convert a tagger's allowed transitions, scheme, and counts of spans. Those may be None."""
    columns = [[0, 0, 0]] * 4 if tally is None else tally.T.tolist()
    # Format 1 counted only the first four schemes, so its spans are taken to break the others.
    columns += [[columns[0][0]] * 3] * 4
    schemes = ("bio", "iob1", "bioes", "bilou", "bmes", "bmeo", "ioe2", "ioe1")
    counts = {
        name: dict(
            zip(("spans", "violations", "malformed_spans", "evidence"), [*column, 0], strict=True)
        )
        for name, column in zip(schemes, columns, strict=True)
    }
    return {"allowed": allowed, "scheme": scheme, "violation_counts": counts}
