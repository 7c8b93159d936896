"""Whether input has lost a key. Exported models run this file too, so it uses no scipy."""

from math import lgamma, log

import numpy as np

from skseq._jit import Array

# Input may lack such a key altogether if it is shorter than this, or if chance can explain that.
_MIN_TOKENS_TO_LOSE_KEY = 3
_MIN_CHANCE = 1e-6


def is_key_lost(
    offsets: Array, n_tokens: int, n_sequences: int, n_tokens_with: int, n_sequences_with: int
) -> bool:
    """Say whether chance fails to explain that sequences with these offsets all lack a key.

    The counts are those of the training data: in all, and with the key.
    """
    # A key such as the previous word is absent from as many tokens of each sequence.
    n_excused = round((n_tokens - n_tokens_with) / n_sequences)
    lengths = np.maximum(np.diff(offsets) - n_excused, 0)
    if lengths.sum() < _MIN_TOKENS_TO_LOSE_KEY:
        return False
    n_trials, n_with, n_all = lengths.sum(), n_tokens_with, n_tokens
    if n_sequences_with < n_sequences:  # whole sequences lack it, so tokens are not independent
        n_trials, n_with, n_all = np.count_nonzero(lengths), n_sequences_with, n_sequences
    # The posterior predictive probability of no success, under a uniform prior.
    a, b = n_with + 1, max(n_all - n_with, 0) + 1
    log_chance = lgamma(b + n_trials) - lgamma(a + b + n_trials) + lgamma(a + b) - lgamma(b)
    return log_chance < log(_MIN_CHANCE)
