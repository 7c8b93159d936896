"""Where EM starts. Restarts differ in how long they expect a state to last."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.emissions import Emission, Encoded, initialise_from_clusters, one_hot, sample_rows
from skseq.hmm._covariate_input import covariates_of
from skseq.hmm._covariates import CovariateScaler
from skseq.hmm._data import HMMData
from skseq.hmm._distributed import DistributedHMMData


class StartStrategy(NamedTuple):
    """How one restart initialises a model.

    Attributes
    ----------
    emissions_from : {"clusters", "windows", "segments"}
        Each state's first emissions are fitted to a cluster of single tokens, to a window of
        consecutive tokens, or to an equal segment of every sequence.
    mean_duration : float or None
        How many tokens a state lasts. With None, staying is as likely as any other transition.
    """

    emissions_from: Literal["clusters", "windows", "segments"]
    mean_duration: float | None


# Restarts take these in turn.
START_STRATEGIES = (
    StartStrategy("clusters", None),
    StartStrategy("windows", 20),
    StartStrategy("clusters", 1.1),
    StartStrategy("windows", 200),
    StartStrategy("clusters", 10),
    StartStrategy("windows", None),
    StartStrategy("segments", 5),
)

_N_WINDOWS = 40


def covariate_scaler(data: HMMData | DistributedHMMData) -> CovariateScaler:
    """Measure the covariates' weighted means and mean absolute deviations."""
    total_weight = data.total_weight()
    means = data.total(_mean_covariates, total_weight, None)
    deviations = data.total(_mean_covariates, total_weight, means)
    varies = deviations > np.maximum(1e-12 * np.abs(means), 1e-300)  # by more than rounding
    return CovariateScaler(means, varies / np.where(varies, deviations, 1))


def _mean_covariates(part: HMMData, total_weight: float, means: Array | None) -> Array:
    """Give a part's share of the covariates' means, or given those, of their deviations'."""
    covariates = covariates_of(part.X, 0, part.X.n_tokens)
    assert covariates is not None
    values = covariates if means is None else np.abs(covariates - means)
    weights = np.repeat(part.weights / total_weight, np.diff(part.offsets))
    return np.array([(weights * column).sum() for column in values.T])


def initialise_emission(
    family: Emission,
    X: Encoded,
    offsets: Array,
    n_components: int,
    strategy: StartStrategy,
    random: RandomState,
) -> None:
    """Give a family its first parameters, from tokens that it has encoded."""
    if family.has_initial_values or strategy.emissions_from == "clusters":
        initialise_from_clusters(family, X, n_components, random)
    elif strategy.emissions_from == "segments":
        tokens = sample_rows(X.shape[0], n_components, random)
        sequences = np.searchsorted(offsets, tokens, "right") - 1
        segments = (tokens - offsets[sequences]) * n_components // np.diff(offsets)[sequences]
        family.initialise(X[tokens], one_hot(segments, n_components) + 0.01 / n_components, random)
    else:
        length = round(strategy.mean_duration or 1)
        _initialise_from_windows(family, X, n_components, length, random)


def _initialise_from_windows(
    family: Emission, X: Encoded, n_components: int, length: int, random: RandomState
) -> None:
    """Give each component a window of tokens that the components before it explain badly.

    This is k-means++ with lost log-likelihood for distance. Unlike single tokens, windows show
    regimes that overlap, or differ only in spread.
    """
    n_windows = max(_N_WINDOWS, 2 * n_components)
    length = max(min(length, X.shape[0] // (2 * n_components)), 1)
    first_tokens = random.randint(X.shape[0] - length + 1, size=n_windows)
    sample = X[(first_tokens[:, None] + np.arange(length)).ravel()]
    weights = one_hot(np.repeat(np.arange(n_windows), length), n_windows)
    # A little weight on all the other tokens keeps a short window's variance from collapsing.
    weights += min(2 / length, 0.3) / n_windows
    per_window = family.copy()
    per_window.initialise(sample, weights, random)
    scores = np.maximum(per_window.scores(sample, n_windows), -1e6)
    # [i, j] is the log-likelihood of window i under the component that was fitted to window j.
    log_likelihoods = scores.reshape(n_windows, length, n_windows).sum(axis=1)

    chosen = [random.randint(n_windows)]
    for _ in range(n_components - 1):
        distances = np.maximum(np.diag(log_likelihoods) - log_likelihoods[:, chosen].max(axis=1), 0)
        odds = (distances / max(distances.max(), 1e-300)) ** 2 + 1e-12
        chosen.append(random.choice(n_windows, p=odds / odds.sum()))
    family.initialise(sample, weights[:, chosen], random)
