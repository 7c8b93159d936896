"""Families of distributions over observations, for HMMs, naive Bayes and mixtures."""

from skseq.emissions._base import (
    SUM_TOLERANCE,
    Emission,
    as_distributions,
    given_array,
    log,
    one_hot,
)
from skseq.emissions._bayes import BayesClassifier, most_probable, posterior
from skseq.emissions._categorical import Categorical
from skseq.emissions._choice import (
    HasEmission,
    by_block,
    initialise_from_clusters,
    is_categorical,
    make_family,
    row_blocks,
    sample_rows,
)
from skseq.emissions._counts import Bernoulli, Multinomial, Poisson
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._independent import Independent
from skseq.emissions._mixture import Mixture
from skseq.emissions._words import Words

__all__ = [
    "SUM_TOLERANCE",
    "BayesClassifier",
    "Bernoulli",
    "Categorical",
    "Emission",
    "Gaussian",
    "HasEmission",
    "Independent",
    "Mixture",
    "Multinomial",
    "Poisson",
    "Words",
    "as_distributions",
    "by_block",
    "given_array",
    "initialise_from_clusters",
    "is_categorical",
    "log",
    "make_family",
    "most_probable",
    "one_hot",
    "posterior",
    "row_blocks",
    "sample_rows",
]
