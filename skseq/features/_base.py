"""What the transformers share."""

from typing import Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, get_tags

from skseq._tags import SequenceInputMixin
from skseq._typing import LabelsLike, SequencesLike


class SequenceTransformer(
    SequenceInputMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Turns sequences into a `Corpus` with the same tokens. By default it learns nothing."""

    _requires_fit = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self._requires_fit
        return tags

    def fit(self, X: SequencesLike, y: LabelsLike | None = None) -> Self:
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


def needs_fit(transformer: object) -> bool:
    """Say whether a transformer learns anything. Functions, strings and None do not."""
    if hasattr(transformer, "steps"):  # a Pipeline's tags do not say
        return any(needs_fit(step) for _, step in transformer.steps)
    has_tags = hasattr(transformer, "__sklearn_tags__") and not isinstance(transformer, type)
    return has_tags and get_tags(transformer).requires_fit
