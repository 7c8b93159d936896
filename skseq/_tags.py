"""scikit-learn's tags for the two kinds of input. List these mixins before `BaseEstimator`."""

from sklearn.utils import Tags


class SequenceInputMixin:
    """`X` is a list of sequences of feature dicts or strings, rather than a 2-D array."""

    _requires_y = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = True
        tags.input_tags.string = True
        tags.target_tags.required = self._requires_y
        return tags


class TableInputMixin:
    """`X` is a table whose columns may hold strings, or a list of feature dicts."""

    _allows_nan = False
    _allows_sparse = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.dict = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = self._allows_nan
        tags.input_tags.sparse = self._allows_sparse
        return tags
