"""The input of estimators that make one decision for each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq._validation import describe
from skseq.corpus import Corpus
from skseq.tables._table import Table, as_table, is_missing


class RowFormat(NamedTuple):
    """How a model's training rows were given, so that later ones are read in the same way.

    `categories` has the key of each column of categories. A `generative` model sums NaN out.
    """

    has_dicts: bool
    categories: dict[int, str]
    generative: bool

    @classmethod
    def infer(cls, X: Any, generative: bool = False, with_bools: bool = False) -> "RowFormat":
        """Look at the types in `X`, and if asked take bools for categories."""
        if holds_dicts(X):
            return cls(True, {}, generative)
        check_column_names(X)
        kinds = _kinds(X)
        is_mixed = not kinds <= set("iuf" if with_bools else "biuf") and "c" not in kinds
        return cls(False, Table(X).category_keys(with_bools) if is_mixed else {}, generative)

    def read(self, X: Any, dtype: Any = np.float64) -> Array | csr_array | Corpus:
        """Check rows, and give a dense matrix, a sparse one, or a corpus of one-token sequences."""
        if holds_dicts(X) != self.has_dicts:
            given = "feature dicts" if self.has_dicts else "columns"
            raise TypeError(f"the model was fitted on {given}, but X does not hold those")
        if self.has_dicts:
            return self._dicts(X)
        if self.categories or "O" in _kinds(X):
            table = Table(X)
            order, offsets = np.arange(table.n_rows), np.arange(table.n_rows + 1)
            corpus = table.to_corpus(self.categories, order, offsets, self.generative)
            if self.categories:
                return corpus
            X = next(iter(corpus.vectors.values())).rows
        finite = "allow-nan" if self.generative else True
        X = check_array(X, "csr", dtype=dtype, ensure_all_finite=finite, input_name="X")
        if not issparse(X):
            return X
        X = csr_array(X)
        X.check_format()  # kernels trust the indices
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X

    def _dicts(self, X: Any) -> Corpus:
        try:
            corpus = Corpus.from_dicts(X if isinstance(X, Corpus) else [[row] for row in X])
            if not self.generative:
                corpus.refuse_nan()
        except (TypeError, ValueError) as error:
            message = str(error).replace("sequence ", "row ", 1).replace(", token 0", "", 1)
            raise type(error)(message) from None
        if corpus.n_tokens != len(corpus) or not np.diff(corpus.offsets).all():
            raise ValueError("a Corpus of rows must have one token in each sequence")
        return corpus


def check_column_names(X: Any) -> None:
    """Refuse now what scikit-learn would refuse at the end of a fit, when the old model is gone."""
    if hasattr(X, "columns"):
        validate_data(BaseEstimator(), X, skip_check_array=True)


def record_input(estimator: Any, X: Any, row_format: RowFormat) -> None:
    """At the end of a fit, note the format and scikit-learn's facts about the columns."""
    estimator._row_format = row_format
    if row_format.has_dicts:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    else:
        validate_data(estimator, X, skip_check_array=True)


def input_state(estimator: Any) -> State:
    """Give what `record_input` noted, as the field "input" of a saved state."""
    return {
        "has_dicts": estimator._row_format.has_dicts,
        "n_columns": getattr(estimator, "n_features_in_", None),
        "column_names": getattr(estimator, "feature_names_in_", None),
        "category_columns": estimator._row_format.categories,
    }


def restore_input(estimator: Any, state: StateReader, generative: bool = False) -> None:
    """Undo `input_state`, given that field."""
    has_dicts, categories = state.flag("has_dicts"), state.instance("category_columns", dict)
    n_columns = 0
    if not has_dicts:
        n_columns = estimator.n_features_in_ = state.integer("n_columns", 0, 2**31)
        if state.has("column_names"):
            estimator.feature_names_in_ = state.array("column_names", (n_columns,), "O")
    is_valid = all(j in range(n_columns) and isinstance(key, str) for j, key in categories.items())
    state.require("category_columns", is_valid, "a dict from positions of columns to strings")
    estimator._row_format = RowFormat(has_dicts, categories, generative)


def read_later_rows(estimator: Any, X: Any, dtype: Any = np.float64) -> Array | csr_array | Corpus:
    """Read rows for a fitted model, which must have the columns that it was trained on."""
    check_is_fitted(estimator)
    row_format: RowFormat = estimator._row_format
    # Categories are read by position, so columns are counted first. But 1-D is best told so.
    is_early = hasattr(X, "columns") or bool(row_format.categories)
    if is_early and not row_format.has_dicts and not holds_dicts(X):
        table = X if hasattr(X, "columns") else as_table(X)
        validate_data(estimator, table, skip_check_array=True, reset=False)
    rows = row_format.read(X, dtype)
    if not (is_early or row_format.has_dicts):
        validate_data(estimator, X, skip_check_array=True, reset=False)
    return rows


def read_classes(
    y: Any, n_rows: int, unit: str = "row", declared: Any = None, earlier: Array | None = None
) -> tuple[Array, Array]:
    """Check flat labels, and give the sorted classes and each row's index into them.

    In a stream the classes are those `declared` in its first call, which later are `earlier`.
    """
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    y = column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} {unit}s but y has {len(y)}")
    if y.dtype.kind == "O" and not all(issubclass(kind, str) for kind in set(map(type, y))):
        if (missing := is_missing(y)).any():
            raise ValueError(f"y, {unit} {missing.argmax()}: the label is missing")
        row = next(k for k, label in enumerate(y) if not isinstance(label, str))
        raise ValueError(
            f"Unknown label type in y, {unit} {row}: {describe(y[row])}. Give all strings, or "
            "numbers in an array of their own dtype"
        )
    if y.dtype.kind == "f" and (huge := np.abs(y) >= 2.0**63).any():
        raise ValueError(f"Unknown label type in y, {unit} {huge.argmax()}: {y[huge][0]}")
    classes, codes = np.unique(y, return_inverse=True)
    check_classification_targets(np.append(classes, classes[:1].repeat(len(classes))))
    if declared is None and earlier is None:
        return classes, codes
    every = np.unique(declared) if earlier is None else earlier
    if declared is not None and not np.array_equal(np.unique(declared), every):
        raise ValueError(f"classes must be those of the first call, {every.tolist()}")
    index = {label: i for i, label in enumerate(every.tolist())}
    for label in classes.tolist():
        if label not in index:
            raise ValueError(
                f"y has the class {label!r}, which the first call did not name in classes"
            )
    return every, np.array([index[label] for label in classes.tolist()])[codes]


def holds_dicts(X: Any) -> bool:
    """Say whether rows are given as dicts."""
    if isinstance(X, Corpus):
        return True
    is_column = getattr(X, "ndim", 1) == 1 or len(getattr(X, "shape", ())) == 1
    if not is_column or issparse(X) or hasattr(X, "columns") or isinstance(X, Mapping):
        return False
    return (
        hasattr(X, "__len__")
        and hasattr(X, "__iter__")
        and isinstance(next(iter(X), None), Mapping)
    )


def _kinds(X: Any) -> set[str]:
    """Give the kinds of dtype in a table, with "O" for any that numpy lacks."""
    if hasattr(X, "columns"):
        return {
            d.kind
            if isinstance(d, np.dtype)
            else "f"
            if str(d).startswith(("Float", "Int", "UInt"))
            else "O"
            for d in X.dtypes
        }
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple):
        types = {type(value) for row in X if isinstance(row, list | tuple) for value in row}
        return {
            "f" if issubclass(kind, float | int | np.number) and kind is not bool else "O"
            for kind in types
        }
    return {X.dtype.kind if isinstance(X, np.ndarray) else "f"}
