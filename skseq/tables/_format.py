"""What an estimator records about its training table, so that it reads later ones alike."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skseq._state import State, StateReader
from skseq._typing import Matrix, TableLike
from skseq.corpus import Corpus
from skseq.tables._table import DTypes, Table
from skseq.tables._tokens import table_to_corpus


class RowFormat(NamedTuple):
    """How a model's training rows were given.

    Attributes
    ----------
    has_dicts : bool
    categories : dict
        The feature key of each column of categories, by position.
    allow_nan : bool
        Whether numbers may be missing, as for a generative model, which marginalises them out.
    """

    has_dicts: bool
    categories: dict[int, str]
    allow_nan: bool = False

    @classmethod
    def infer(cls, X: TableLike, allow_nan: bool = False, with_bools: bool = False) -> "RowFormat":
        """Look at the types in `X`. With `with_bools`, a column of bools holds categories."""
        table = Table.wrap(X)
        table.check_header()
        if table.has_dicts or not table.may_hold_categories(with_bools):
            return cls(table.has_dicts, {}, allow_nan)
        return cls(False, table.find_categories(with_bools), allow_nan)

    def read(self, X: TableLike, dtype: DTypes = np.float64) -> Matrix | Corpus:
        """Check rows. Numbers give a matrix; dicts or categories, sequences of one token."""
        table = Table.wrap(X)
        if table.has_dicts != self.has_dicts:
            expected = "feature dicts" if self.has_dicts else "columns"
            raise TypeError(f"the model was fitted on {expected}, but X does not hold those")
        if self.has_dicts:
            return table.dicts_to_corpus(self.allow_nan)
        if self.categories:
            offsets = np.arange(table.n_rows + 1)
            return table_to_corpus(table, self.categories, offsets[:-1], offsets, self.allow_nan)
        return table.to_matrix(dtype, self.allow_nan)


def record_input(estimator: BaseEstimator, X: TableLike, row_format: RowFormat) -> None:
    """At the end of a fit, set the format, ``n_features_in_`` and ``feature_names_in_``."""
    estimator._row_format = row_format
    Table.wrap(X).record_columns(estimator)


def read_later_rows(
    estimator: BaseEstimator, X: TableLike, dtype: DTypes = np.float64
) -> Matrix | Corpus:
    """Read rows for a fitted model, which must have the columns that it was trained on."""
    check_is_fitted(estimator)
    row_format: RowFormat = estimator._row_format
    table = Table.wrap(X)
    if row_format.has_dicts or table.has_dicts:
        return row_format.read(table)
    if row_format.categories or table.header is not None:
        # Categories are read by position, so the columns are compared first.
        table.check_is_2d()
        table.check_columns(estimator)
        return row_format.read(table, dtype)
    matrix = row_format.read(table, dtype)  # which has the better message for a 1-D array
    table.check_columns(estimator)
    return matrix


def input_state(estimator: BaseEstimator) -> State:
    """Give what `record_input` set, as the field "input" of a saved state."""
    return {
        "has_dicts": estimator._row_format.has_dicts,
        "n_columns": getattr(estimator, "n_features_in_", None),
        "column_names": getattr(estimator, "feature_names_in_", None),
        "category_columns": estimator._row_format.categories,
    }


def restore_input(estimator: BaseEstimator, state: StateReader, allow_nan: bool = False) -> None:
    """Undo `input_state`, given that field."""
    has_dicts = state.flag("has_dicts")
    n_columns = 0
    if not has_dicts:
        n_columns = estimator.n_features_in_ = state.integer("n_columns", 0, 2**31)
        if state.has("column_names"):
            names = state.array("column_names", (n_columns,), "O")
            state.require("column_names", all(isinstance(name, str) for name in names), "strings")
            estimator.feature_names_in_ = names
    categories = state.instance("category_columns", dict)
    is_valid = all(
        isinstance(j, int) and 0 <= j < n_columns and isinstance(key, str)
        for j, key in categories.items()
    )
    state.require("category_columns", is_valid, "a dict from positions of columns to strings")
    estimator._row_format = RowFormat(has_dicts, categories, allow_nan)
