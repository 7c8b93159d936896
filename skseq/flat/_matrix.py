"""Any rows as a matrix, for the estimators that work on one."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skseq._jit import Array
from skseq.corpus import Corpus, RowFormat, Vectoriser, read_later_rows, remember_rows


class MatrixEstimator(BaseEstimator):
    """Base class of estimators that read dicts and categories as `DictVectorizer` would."""

    _vectoriser: Vectoriser | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.dict = tags.input_tags.string = True
        return tags

    @property
    def feature_names_(self) -> Array:
        """The name of each column that the model sees, of shape (n_features,)."""
        if self._vectoriser:
            return np.array(self._vectoriser.feature_names(), dtype=object)
        default = [f"x{j}" for j in range(self.n_features_in_)]
        return np.array(getattr(self, "feature_names_in_", default), dtype=object)

    def _first_matrix(self, X: Any, dtype: Any = np.float64) -> tuple[Any, Any]:
        """Give the training matrix, and what `_remember` needs once the fit has succeeded."""
        row_format, vectoriser = RowFormat.of(X), None
        rows = row_format.read(X, dtype)
        if isinstance(rows, Corpus):
            vectoriser = Vectoriser.of(rows)
            if not (len(vectoriser.vocabulary) or vectoriser.widths):
                raise ValueError("X has no features")
        return _as_matrix(rows, vectoriser), (X, row_format, vectoriser)

    def _remember(self, X: Any, row_format: RowFormat, vectoriser: Vectoriser | None) -> None:
        self._vectoriser = vectoriser
        remember_rows(self, X, row_format)

    def _later_matrix(self, X: Any, dtype: Any = np.float64) -> Any:
        return _as_matrix(read_later_rows(self, X, dtype), self._vectoriser)


def _as_matrix(rows: Any, vectoriser: Vectoriser | None) -> Any:
    if vectoriser:
        rows = vectoriser.matrix(rows)
        rows = rows if len(vectoriser.vocabulary) else rows.toarray()
    if issparse(rows) and rows.indices.dtype != np.int32 and max(*rows.shape, rows.nnz) < 2**31:
        indices = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        rows = csr_array((rows.data, *indices), shape=rows.shape)
    return rows
