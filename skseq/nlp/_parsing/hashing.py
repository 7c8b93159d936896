"""Features of parts as places in one table of weights.

Every possible arc has features, and most of those are never in a right tree, so they are too many
to name. A feature's place is the sum of a key for each of its words. Its variant, such as the same
feature at one distance, lies just after it, where the same read from memory finds it.
"""

import numpy as np

from skseq._jit import Array, inline, kernel
from skseq.nlp._parsing.words import OUTSIDE

# The table has a power of two of places, and this many more for the last ones' variants.
N_VARIANTS = 16

# A part is a row of these: its three words, its shape, its variant, and the score that it adds to.
SHAPE, VARIANT, OWNER = 3, 4, 5

# Parts that deviate less than this from their right count are left out of the gradient.
_NEGLIGIBLE = 1e-4


@inline
def _mixed(key: int) -> int:
    key = (key ^ key >> 16) * 0x7FEB352D & 0xFFFFFFFF
    key = (key ^ key >> 15) * 0x346CA68B & 0xFFFFFFFF
    return key ^ key >> 16


@kernel
def keys_of(values: Array, starts: Array, templates: Array, salt: int) -> Array:
    """Give the key of each slot, word and template."""
    n_templates = templates.shape[1]
    keys = np.empty((3, len(values), n_templates), np.uint32)
    for slot in range(3):
        for k in range(n_templates):
            first = _mixed(1 + salt + 8 * (slot + 3 * k))
            for s in range(len(starts) - 1):
                for row in range(starts[s], starts[s + 1]):
                    key = first
                    for p in range(3):
                        column, at = templates[slot, k, p, 0], row + templates[slot, k, p, 1]
                        if column < 0:
                            break
                        is_inside = at == row or (starts[s] < min(at, row) and at < starts[s + 1])
                        key = _mixed(key + (values[at, column] if is_inside else OUTSIDE))
                    keys[slot, row, k] = key
    return keys


@inline
def _locate(keys: Array, part: Array, size: int, places: Array) -> None:
    first, second, third = keys[0, part[0]], keys[1, part[1]], keys[2, part[2]]
    shape, mask = np.uint32(_mixed(part[SHAPE])), np.uint32(size - N_VARIANTS - 1)
    for k in range(len(places)):
        places[k] = (first[k] + second[k] + third[k] + shape) & mask


@kernel
def add_scores(weights: Array, keys: Array, parts: Array, scores: Array) -> None:
    """Add each part's weights to its owner's score."""
    places = np.empty(keys.shape[2], np.uint32)
    for part in parts:
        _locate(keys, part, len(weights), places)
        plain = varied = 0.0
        variant = np.uint32(part[VARIANT])
        for at in places:
            plain, varied = plain + weights[at], varied + weights[at + variant]
        scores[part[OWNER]] += plain + varied


@kernel
def add_gradient(gradient: Array, keys: Array, parts: Array, residuals: Array) -> None:
    """Add its owner's residual at each of a part's weights."""
    places = np.empty(keys.shape[2], np.uint32)
    for part in parts:
        residual = residuals[part[OWNER]]
        if abs(residual) >= _NEGLIGIBLE:
            _locate(keys, part, len(gradient), places)
            variant = np.uint32(part[VARIANT])
            for at in places:
                gradient[at] += residual
                gradient[at + variant] += residual
