"""A weight for each token's label, for models whose likelihood has one term for each sequence.

Let a sequence's distinct weights be 0 = v[0] < v[1] < ... Its loss is then

    sum over k of (v[k] - v[k - 1]) * -log P(the labels of weight >= v[k] | x)

where each term is a copy of the sequence with the lighter labels unknown. The terms that hold a
label add up to its weight. So equal weights are a weight for the sequence, a weight of zero is an
unknown label, and independent labels get their usual weighted loss.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skseq._jit import Array, offsets_of

# The most copies of one sequence. With more distinct weights, neighbouring ones are averaged.
MAX_COPIES = 8


class WeightedCopies(NamedTuple):
    """Copies of sequences, end to end.

    Attributes
    ----------
    tokens : ndarray of shape (n_copied_tokens,)
        The original of each token.
    is_hidden : ndarray of shape (n_copied_tokens,)
        Whether its label is unknown in this copy.
    offsets : ndarray of shape (n_copies + 1,)
    sequences, weights : ndarray of shape (n_copies,)
        Each copy's original, and its sample weight.
    """

    tokens: Array
    is_hidden: Array
    offsets: Array
    sequences: Array
    weights: Array


def weighted_copies(token_weights: Array, offsets: Array) -> WeightedCopies:
    """Turn weights for tokens, of which some are positive, into weights for sequences."""
    tokens, is_hidden, sequences, steps = [], [], [], []
    for s, (low, high) in enumerate(pairwise(offsets.tolist())):
        weights = _with_few_values(token_weights[low:high])
        for lighter, weight in pairwise([0.0, *np.unique(weights[weights > 0])]):
            tokens.append(np.arange(low, high))
            is_hidden.append(weights < weight)
            sequences.append(s)
            steps.append(weight - lighter)
    return WeightedCopies(
        np.concatenate(tokens),
        np.concatenate(is_hidden),
        offsets_of(list(map(len, tokens))),
        np.array(sequences),
        np.array(steps),
    )


def _with_few_values(weights: Array) -> Array:
    """Average the positive weights within `MAX_COPIES` ranges of about equal total weight."""
    values, codes, counts = np.unique(weights, return_inverse=True, return_counts=True)
    if np.count_nonzero(values) <= MAX_COPIES:
        return weights
    totals = values * counts
    midpoints = (np.cumsum(totals) - totals / 2) / totals.sum()
    ranges = np.where(values > 0, 1 + (midpoints * MAX_COPIES).astype(int), 0)
    means = np.bincount(ranges, totals)[ranges] / np.bincount(ranges, counts)[ranges]
    return means[codes]
