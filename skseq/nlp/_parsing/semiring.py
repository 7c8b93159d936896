"""Semiring arithmetic, so that one routine serves for sums, sums in log space, and maxima.

`ring` is a constant where these are inlined, so the other branches cost nothing.
"""

import math

import numpy as np

from skseq._jit import Array, inline

# (+, *), (logaddexp, +) and (max, +).
REAL, LOG, MAX = np.arange(3)


@inline
def zero(ring: int) -> float:
    """Give the identity of `plus`."""
    return 0.0 if ring == REAL else -np.inf


@inline
def one(ring: int) -> float:
    """Give the identity of `times`."""
    return 1.0 if ring == REAL else 0.0


@inline
def times(a: float, b: float, ring: int) -> float:
    """Multiply."""
    return a * b if ring == REAL else a + b


@inline
def inverse(a: float, ring: int) -> float:
    """Give the reciprocal."""
    return 1 / a if ring == REAL else -a


@inline
def plus(a: float, b: float, ring: int) -> float:
    """Add."""
    if ring == REAL:
        return a + b
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if ring == LOG and low > high - 40 else high


@inline
def minus(a: float, b: float, ring: int) -> float:
    """Subtract, where only rounding can make `b` the larger."""
    if b >= a:
        return zero(ring)
    return a - b if ring == REAL else a + math.log1p(-math.exp(b - a))


@inline
def log_of(a: float, ring: int) -> float:
    """Give a weight's logarithm."""
    return math.log(a) if ring == REAL else a


@inline
def fill(table: Array, value: float) -> None:
    """Set every cell of a matrix."""
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[i, j] = value
