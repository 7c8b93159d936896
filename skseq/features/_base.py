"""What the transformers share."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags


class SequenceTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns sequences into a `Corpus` with the same tokens. By default it learns nothing."""

    _requires_fit = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.string = True
        tags.requires_fit = self._requires_fit
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing: a sequence's features depend on that sequence alone.

        Parameters
        ----------
        X, y
            Ignored.

        Returns
        -------
        self
        """
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that `Pipeline.set_output` works: the output is always a `Corpus`.

        Parameters
        ----------
        transform : str, optional
            Ignored.

        Returns
        -------
        self
        """
        return self
