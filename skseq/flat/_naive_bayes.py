"""Naive Bayes: an emission family with a prior over classes."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skseq._calls import atomic
from skseq._jit import Array
from skseq._validation import check_number, check_sample_weight
from skseq.corpus import Observations
from skseq.emissions import (
    BayesClassifier,
    Emission,
    Gaussian,
    HasEmission,
    Multinomial,
    as_distributions,
    by_block,
    given_array,
    is_categorical,
    log,
    make_family,
    one_hot,
)
from skseq.learn import add
from skseq.tables import RowFormat, read_classes, read_later_rows, record_input


class NaiveBayes(HasEmission, BayesClassifier, BaseEstimator):
    """Naive Bayes classifier, for counts, presence, numbers, categories or a mix.

    `X` is an array, a sparse matrix, a DataFrame or a list of feature dicts. None and NaN are
    missing values, and are summed out.

    Parameters
    ----------
    emission : str or Emission, default="auto"
        ``"multinomial"`` (counts), ``"bernoulli"`` (presence), ``"gaussian"``, ``"categorical"``,
        ``"poisson"``, or a family from `skseq.emissions`. ``"auto"`` goes by type: a sparse matrix
        holds counts and a dense one is Gaussian, while each key of a dict or column of a DataFrame
        is Gaussian if it holds numbers, and categorical if it holds strings or bools.
    alpha : float, default=1.0
        Added to every count, if `emission` is a name.
    priors : array-like of shape (n_classes,), optional
        By default the classes' weighted shares of the rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_prior_ : ndarray of shape (n_classes,)
    emission_ : str
        The name of the family.
    distribution_ : Emission
        The fitted family, with a component for each class. Its attributes, such as `means_` or
        `probabilities_`, can be read from the model too.

    Examples
    --------
    >>> X = [{"sky": "grey", "wind": 30.0}, {"sky": "grey", "wind": 21.0}, {"sky": "blue"}]
    >>> NaiveBayes().fit(X, ["rain", "rain", "dry"]).predict([{"sky": "grey"}]).tolist()
    ['rain']
    """

    def __init__(self, emission: Any = "auto", alpha: float = 1.0, *, priors: Any = None) -> None:
        self.emission = emission
        self.alpha = alpha
        self.priors = priors

    def __sklearn_tags__(self) -> Tags:
        tags, name = super().__sklearn_tags__(), str(self.emission)
        tags.input_tags.allow_nan = tags.input_tags.dict = tags.input_tags.string = True
        tags.input_tags.sparse = getattr(self.emission, "takes_sparse", name != "categorical")
        are_counts = isinstance(self.emission, Multinomial) or name in ("multinomial", "poisson")
        tags.input_tags.positive_only = are_counts
        tags.classifier_tags.poor_score = name not in ("auto", "gaussian")
        return tags

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Count. If this fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_columns), or list of dicts
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        return self._begin(X, y, None, sample_weight)

    @atomic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Count more rows, which may bring new symbols and keys. The model is that of all so far.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like of shape (n_classes,), optional
            All the classes that will occur. The first call needs it, unless its `y` has them all.

        Returns
        -------
        self
        """
        if "classes_" not in vars(self):
            return self._begin(X, y, classes, sample_weight)
        self._check_same_family("partial_fit")
        observations, family = Observations(read_later_rows(self, X)), self.distribution_.copy()
        codes = read_classes(y, observations.n_tokens, declared=classes, earlier=self.classes_)[1]
        weights = check_sample_weight(sample_weight, len(codes), "row")
        family.fit_encoding(_weighted(observations, weights))
        earlier = self.class_count_, deepcopy(self._statistics)
        self._count(family, observations, self.classes_, codes, weights, earlier)
        return self

    def _begin(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        check_number("alpha", self.alpha, 0)
        row_format = RowFormat.infer(
            X, True, str(self.emission) == "auto" or is_categorical(self.emission)
        )
        observations = Observations(row_format.read(X))
        classes, codes = read_classes(y, observations.n_tokens, declared=classes)
        weights = check_sample_weight(sample_weight, len(codes), "row")
        name, family = make_family(
            self.emission, _weighted(observations, weights), self.alpha, Gaussian()
        )
        if family.has_initial_values:
            raise ValueError("NaiveBayes only counts, so its emission can hold no starting values")
        if family.is_iterative:
            raise ValueError(f"NaiveBayes only counts, which does not fit {name} emissions")
        self._count(family, observations, classes, codes, weights, None)
        self.emission_, self._settings = name, self._family_settings()
        record_input(self, X, row_format)
        return self

    def _count(
        self,
        family: Emission,
        observations: Observations,
        classes: Array,
        codes: Array,
        weights: Array,
        total: tuple[Array, Any] | None,
    ) -> None:
        def of_block(X: Any, rows: slice) -> tuple[Array, Any]:
            shares = one_hot(codes[rows], len(classes), weights[rows])
            return np.bincount(codes[rows], weights[rows], len(classes)), family.summarise(
                X, shares
            )

        for part in by_block(of_block, family.encode(observations), len(classes)):
            total = add(total, part)
        assert total is not None
        family.update(total[1])
        priors = total[0] / total[0].sum()
        if self.priors is not None:
            priors = as_distributions("priors", given_array("priors", self.priors, priors.shape))
        self.distribution_, self.classes_, self.class_prior_ = family, classes, priors
        self.class_count_: Array = total[0]
        self._statistics: Any = total[1]

    def _joint(self, X: Any) -> Array:
        check_is_fitted(self)
        family, n_classes = self.distribution_, len(self.classes_)
        encoded = family.encode(Observations(read_later_rows(self, X)))
        scores = by_block(lambda rows, _: family.scores(rows, n_classes), encoded, n_classes)
        return np.concatenate(list(scores)) + log(self.class_prior_)


def _weighted(observations: Observations, weights: Array) -> Observations:
    """Leave out the rows of weight zero, whose symbols would count in the smoothing."""
    return observations if weights.all() else Observations(observations.values[weights > 0])
