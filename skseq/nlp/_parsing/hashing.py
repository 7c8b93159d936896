"""Feature hashing for the parts of trees.

Every possible arc has features, and most of those are never in a gold tree, so they are too many
to name. A feature's bucket is the sum of a hash for each of its words. Its variant, such as the
same feature conjoined with a distance, lies just after it, so one read from memory finds both.

Saved weights are indexed by these hashes: to change them is to change the model format.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.lexicon import OUTSIDE

# The table has a power of two of buckets, and this many more for the last ones' variants.
N_VARIANTS = 16

# A part is a row of six integers: its three words' rows, then the directions of its arcs, its
# variant, and the index of the arc or pair whose score it adds to.
DIRECTIONS, VARIANT, SCORE_INDEX = 3, 4, 5

# Parts whose expected count is this close to their gold count are left out of the gradient.
_NEGLIGIBLE = 1e-4


@inline
def _mix(key: int) -> int:
    key = (key ^ key >> 16) * 0x7FEB352D & 0xFFFFFFFF
    key = (key ^ key >> 15) * 0x346CA68B & 0xFFFFFFFF
    return key ^ key >> 16


@kernel
def hash_words(values: Array, starts: Array, templates: Array, seed: int) -> Array:
    """Hash each word in each slot of each template, to shape (3, n_rows, n_templates)."""
    n_templates = templates.shape[1]
    hashes = np.empty((3, len(values), n_templates), np.uint32)
    for slot in range(3):
        for k in range(n_templates):
            initial = _mix(1 + seed + 8 * (slot + 3 * k))
            for s in range(len(starts) - 1):
                for row in range(starts[s], starts[s + 1]):
                    key = initial
                    for p in range(3):
                        column, at = templates[slot, k, p, 0], row + templates[slot, k, p, 1]
                        if column < 0:
                            break
                        is_inside = at == row or (starts[s] < min(at, row) and at < starts[s + 1])
                        key = _mix(key + (values[at, column] if is_inside else OUTSIDE))
                    hashes[slot, row, k] = key
    return hashes


@inline
def _find_buckets(hashes: Array, part: Array, n_weights: int, buckets: Array) -> None:
    first, second, third = hashes[0, part[0]], hashes[1, part[1]], hashes[2, part[2]]
    directions = np.uint32(_mix(part[DIRECTIONS]))
    mask = np.uint32(n_weights - N_VARIANTS - 1)
    for k in range(len(buckets)):
        buckets[k] = (first[k] + second[k] + third[k] + directions) & mask


@kernel
def add_scores(weights: Array, hashes: Array, parts: Array, scores: Array) -> None:
    """Add the weights of each part's features to the score of its arc or pair."""
    buckets = np.empty(hashes.shape[2], np.uint32)
    for part in parts:
        _find_buckets(hashes, part, len(weights), buckets)
        base_score = variant_score = 0.0
        variant = np.uint32(part[VARIANT])
        for bucket in buckets:
            base_score += weights[bucket]
            variant_score += weights[bucket + variant]
        scores[part[SCORE_INDEX]] += base_score + variant_score


@kernel
def add_gradient(gradient: Array, hashes: Array, parts: Array, residuals: Array) -> None:
    """Add the residual of each part's arc or pair to the gradient of the part's features."""
    buckets = np.empty(hashes.shape[2], np.uint32)
    for part in parts:
        residual = residuals[part[SCORE_INDEX]]
        if abs(residual) >= _NEGLIGIBLE:
            _find_buckets(hashes, part, len(gradient), buckets)
            variant = np.uint32(part[VARIANT])
            for bucket in buckets:
                gradient[bucket] += residual
                gradient[bucket + variant] += residual
