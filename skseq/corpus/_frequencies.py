"""Which keys and features are common enough to be expected in later input."""

from heapq import nsmallest

import numpy as np
from scipy.special import betaln

from skseq._jit import Array
from skseq.corpus._corpus import Corpus
from skseq.corpus._names import FALSE, Names, Vocabulary, to_text

# A key or feature that this share of the training tokens had is expected in later input.
NEARLY_ALL = 0.95

# Input may lack such a key altogether if it is shorter than this, or if chance can explain that.
_MIN_TOKENS_TO_LOSE_KEY = 3
_MIN_CHANCE = 1e-6

# A schema keeps this many of the commonest features, and of the keys that are not expected.
_N_KEPT = 100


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
    return bool(betaln(a, b + n_trials) - betaln(a, b) < np.log(_MIN_CHANCE))


def count_features(corpus: Corpus) -> tuple[Names, Array]:
    """Give the distinct plain names, and how often each has a value other than zero."""
    names, marks = corpus.names.plain()
    ids = corpus.ids[np.abs(corpus.values) > 0] if len(corpus.values) else corpus.ids
    by_name = np.bincount(ids, minlength=len(names)) * (marks != FALSE)
    vocabulary = Vocabulary()
    codes = vocabulary.add(names)
    return vocabulary.names, np.bincount(codes, by_name, len(vocabulary)).astype(np.int64)


def commonest_indices(names: Names, counts: Array, n_tokens: int) -> list[int]:
    """Do as `commonest_names` on arrays, and give indices."""
    n_kept = _N_KEPT + np.count_nonzero(counts >= NEARLY_ALL * n_tokens)
    least = np.partition(counts, -n_kept)[-n_kept] if len(counts) > n_kept else 0
    candidates = np.flatnonzero(counts >= max(least, 1))
    index = dict(zip(map(to_text, names.take(candidates)), candidates.tolist(), strict=True))
    by_name = dict(zip(index, counts[candidates].tolist(), strict=True))
    return [index[name] for name in commonest_names(by_name, n_tokens)]


def commonest_names(counts: dict[str, int], n_tokens: int) -> list[str]:
    """List the names that nearly all tokens have, and the commonest others. Ties go by name."""
    n_kept = _N_KEPT + sum(count >= NEARLY_ALL * n_tokens for count in counts.values())
    return nsmallest(n_kept, counts, key=lambda name: (-counts[name], name))
