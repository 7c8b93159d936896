"""Families of distributions over observations, for HMMs, naive Bayes and mixtures."""

from skseq.emissions._arrays import (
    SUM_TOLERANCE,
    as_distributions,
    ascending_order,
    draw_columns,
    given_array,
    log,
    one_hot,
    read_distributions,
    read_only,
)
from skseq.emissions._automatic import refuse_sparse_counts
from skseq.emissions._base import Emission, Encoded, Matrix, Statistics
from skseq.emissions._bayes import BayesClassifier, most_probable, posterior
from skseq.emissions._blocks import (
    initialise_from_clusters,
    iter_blocks,
    reordered,
    row_blocks,
    sample_rows,
    sample_sequences,
    score_in_blocks,
)
from skseq.emissions._categorical import Categorical
from skseq.emissions._choice import (
    check_family_uses,
    has_mixture,
    is_categorical,
    make_family,
    names_columns,
)
from skseq.emissions._counts import Bernoulli, Multinomial, Poisson
from skseq.emissions._gamma import Gamma
from skseq.emissions._gaussian import Gaussian
from skseq.emissions._has_emission import HasEmission
from skseq.emissions._independent import Independent
from skseq.emissions._labelled import fit_to_labels
from skseq.emissions._mixture import Mixture
from skseq.emissions._negative_binomial import NegativeBinomial
from skseq.emissions._regression import Regression
from skseq.emissions._student_t import StudentT
from skseq.emissions._von_mises import VonMises
from skseq.emissions._words import Words

__all__ = [
    "SUM_TOLERANCE",
    "BayesClassifier",
    "Bernoulli",
    "Categorical",
    "Emission",
    "Encoded",
    "Gamma",
    "Gaussian",
    "HasEmission",
    "Independent",
    "Matrix",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Regression",
    "Statistics",
    "StudentT",
    "VonMises",
    "Words",
    "as_distributions",
    "ascending_order",
    "check_family_uses",
    "draw_columns",
    "fit_to_labels",
    "given_array",
    "has_mixture",
    "initialise_from_clusters",
    "is_categorical",
    "iter_blocks",
    "log",
    "make_family",
    "most_probable",
    "names_columns",
    "one_hot",
    "posterior",
    "read_distributions",
    "read_only",
    "refuse_sparse_counts",
    "reordered",
    "row_blocks",
    "sample_rows",
    "sample_sequences",
    "score_in_blocks",
]
