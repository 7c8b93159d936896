"""Estimating an HMM's parameters from the labels that are known."""

import numpy as np
from numpy.random import RandomState

from skseq._jit import Array
from skseq.emissions import Emission, Words, sample_rows
from skseq.hmm._data import HMMData
from skseq.hmm._distributed import DistributedHMMData
from skseq.hmm._transitions import (
    FirstOrder,
    SecondOrder,
    TransitionModel,
    TransitionPrior,
    normalise_rows,
)

# With alpha=1, what each distinct successor of a history adds to the weight of the order below.
INTERPOLATION = 16.0


def estimate_transitions(
    counts: Array, allowed: Array, alpha: float, earlier: Array | None
) -> TransitionModel:
    """Smooth a bordered table of counts by Witten-Bell interpolation with the lower orders.

    The smoothing is kept as a prior, which these counts fix once and for all. So EM has one
    objective throughout. If `earlier` probabilities are given, EM goes on from those.
    """
    allowed = allowed.copy()
    allowed[-1, -1] = False  # an empty sequence is no event
    bigrams = counts.reshape(-1, *allowed.shape).sum(axis=0)
    unigrams = bigrams.sum(axis=0) + 1e-3 * bigrams.sum() / len(bigrams) + 1e-300
    lower_order = normalise_rows(unigrams * allowed, 0)
    if counts.ndim == 3:
        smoothed_bigrams = bigrams + _pseudo_counts(bigrams, lower_order, alpha)
        lower_order = normalise_rows(smoothed_bigrams, lower_order)
    prior = TransitionPrior(_pseudo_counts(counts, lower_order, alpha), fallback=lower_order)

    probabilities = normalise_rows(counts + prior.pseudo_counts, lower_order)
    if earlier is not None:
        # What earlier constraints forbade starts from its estimate, as EM cannot raise a zero.
        merged = np.where(earlier > 0, earlier * allowed, probabilities)
        probabilities = normalise_rows(merged, lower_order)
    if counts.ndim == 3:
        return SecondOrder(probabilities, allowed, prior)
    return FirstOrder(probabilities, has_end=True, prior=prior)


def _pseudo_counts(counts: Array, lower_order: Array, alpha: float) -> Array:
    n_successors = np.maximum(np.count_nonzero(counts, axis=-1, keepdims=True), 1)
    return alpha * INTERPOLATION * n_successors * lower_order


def estimate_emission(
    family: Emission,
    data: HMMData | DistributedHMMData,
    n_classes: int,
    random: RandomState,
    is_warm_start: bool,
) -> None:
    """Fit a family to the labelled tokens. In a warm start, they set only its prior."""
    if family.is_iterative and not is_warm_start:
        assert data.encoded is not None
        tokens = sample_rows(int(data.offsets[-1]), n_classes, random)
        family.initialise(data.encoded[tokens], data.label_weights(tokens), random)
    statistics = data.emission_statistics(family)
    if isinstance(family, Words):
        family.fit_spelling(statistics)
    if not is_warm_start:
        family.update(statistics)
