"""Any rows as a matrix, for the estimators that work on one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._jit import Array
from skseq._state import State, StateReader
from skseq.corpus import Corpus, Vectoriser
from skseq.tables import RowFormat, input_state, read_later_rows, record_input, restore_input


class TrainingInput(NamedTuple):
    """Training rows as they were given, and how they became a matrix of `width` columns."""

    X: Any
    row_format: RowFormat
    vectoriser: Vectoriser | None
    width: int

    def names(self) -> Array:
        """Name the matrix's columns."""
        return _names(
            self.row_format, self.vectoriser, getattr(self.X, "columns", None), self.width
        )


class MatrixEstimator(BaseEstimator):
    """Base class of estimators that read dicts and categories as `DictVectorizer` would."""

    _row_format: RowFormat
    _vectoriser: Vectoriser | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.dict = tags.input_tags.string = True
        return tags

    @property
    def feature_names_(self) -> Array:
        """The name of each column that the model sees, of shape (n_features,)."""
        check_is_fitted(self)
        columns = getattr(self, "feature_names_in_", None)
        return _names(
            self._row_format, self._vectoriser, columns, getattr(self, "n_features_in_", 0)
        )

    def _read_training_matrix(self, X: Any, dtype: Any = np.float64) -> tuple[Any, TrainingInput]:
        """Give the training matrix, and what to `_record_input` once the fit has succeeded."""
        row_format = RowFormat.infer(X)
        return _training_matrix(X, row_format, row_format.read(X, dtype), None)

    def _read_more_training_matrix(self, X: Any) -> tuple[Any, TrainingInput]:
        """Do the same for more rows of a stream, in which dicts may have new features."""
        return _training_matrix(X, self._row_format, read_later_rows(self, X), self._vectoriser)

    def _record_input(self, source: TrainingInput) -> None:
        self._vectoriser = source.vectoriser
        record_input(self, source.X, source.row_format)

    def _input_state(self) -> State:
        """Give the fields "input" and "features" of a saved state."""
        features = self._vectoriser.to_state() if self._vectoriser else None
        return {"input": input_state(self), "features": features}

    def _restore_input(self, state: StateReader) -> int:
        """Undo `_input_state`, and give the number of columns that the model sees."""
        restore_input(self, state.section("input"))
        self._vectoriser = None
        if self._row_format.has_dicts or self._row_format.categories:
            self._vectoriser = Vectoriser.from_state(state.section("features"))
            return self._vectoriser.n_columns
        return self.n_features_in_

    def _read_matrix(self, X: Any, dtype: Any = np.float64) -> Any:
        return _as_matrix(read_later_rows(self, X, dtype), self._vectoriser)


def finite_scores(score: Callable[[Any], Array], X: Any) -> Array:
    """Give ``score(X)``, which has a number or a row for each row, unless it overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = score(X)
    if not (is_finite := np.isfinite(scores)).all():
        row = np.argwhere(~is_finite)[0, 0]
        raise ValueError(f"X, row {row}: values are so large that a score overflows")
    return scores


def _training_matrix(
    X: Any, row_format: RowFormat, rows: Any, earlier: Vectoriser | None
) -> tuple[Any, TrainingInput]:
    vectoriser = Vectoriser.from_corpus(rows, earlier) if isinstance(rows, Corpus) else None
    if vectoriser and not (len(vectoriser.vocabulary) or vectoriser.widths):
        raise ValueError("X has no features")
    matrix = _as_matrix(rows, vectoriser)
    return matrix, TrainingInput(X, row_format, vectoriser, matrix.shape[1])


def _names(row_format: RowFormat, vectoriser: Vectoriser | None, columns: Any, width: int) -> Array:
    if vectoriser:
        width = (
            0
            if row_format.has_dicts
            else len(row_format.categories) + sum(vectoriser.widths.values())
        )
    is_named = columns is not None and all(isinstance(name, str) for name in columns)
    given = list(columns) if is_named else [f"x{j}" for j in range(width)]
    names = [name for j, name in enumerate(given) if j not in row_format.categories]
    names = vectoriser.feature_names(names) if vectoriser else names
    return np.array(names, dtype=object)


def _as_matrix(rows: Any, vectoriser: Vectoriser | None) -> Any:
    if vectoriser:
        rows = vectoriser.matrix(rows)
        rows = rows if len(vectoriser.vocabulary) else rows.toarray()
    if issparse(rows) and rows.indices.dtype != np.int32 and max(*rows.shape, rows.nnz) < 2**31:
        indices = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        rows = csr_array((rows.data, *indices), shape=rows.shape)
    return rows
