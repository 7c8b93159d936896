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
    choose,
    cut_rows,
    start_from_clusters,
    start_rows,
    wants_symbols,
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
    "choose",
    "cut_rows",
    "given_array",
    "log",
    "most_probable",
    "one_hot",
    "posterior",
    "start_from_clusters",
    "start_rows",
    "wants_symbols",
]
