"""Arithmetic on weights, so that one routine serves for sums, their logarithms and maxima.

`mode` is a constant where these are inlined, so the other branches cost nothing.
"""

import math

import numpy as np

from skseq._jit import Array, inline

PLAIN, LOGS, MAXIMA = np.arange(3)

# An underflow loses under 1e-307. While no derivative of log Z is above this, that cannot show.
STEEPEST = 1e200


@inline
def zero(mode: int) -> float:
    """Give the weight of nothing."""
    return 0.0 if mode == PLAIN else -np.inf


@inline
def one(mode: int) -> float:
    """Give the weight that changes no product."""
    return 1.0 if mode == PLAIN else 0.0


@inline
def times(a: float, b: float, mode: int) -> float:
    """Multiply."""
    return a * b if mode == PLAIN else a + b


@inline
def inverse(a: float, mode: int) -> float:
    """Give one over a weight."""
    return 1 / a if mode == PLAIN else -a


@inline
def plus(a: float, b: float, mode: int) -> float:
    """Add."""
    if mode == PLAIN:
        return a + b
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if mode == LOGS and low > high - 40 else high


@inline
def minus(a: float, b: float, mode: int) -> float:
    """Subtract, where only rounding can make `b` the larger."""
    if b >= a:
        return zero(mode)
    return a - b if mode == PLAIN else a + math.log1p(-math.exp(b - a))


@inline
def log_of(a: float, mode: int) -> float:
    """Give a weight's logarithm."""
    return math.log(a) if mode == PLAIN else a


@inline
def fill(table: Array, value: float) -> None:
    """Set every cell of a matrix."""
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[i, j] = value


@inline
def steepest_of(slopes: Array) -> float:
    """Give a matrix's sum, which is too large or NaN if any of its cells is."""
    total = 0.0
    for i in range(slopes.shape[0]):
        for j in range(slopes.shape[1]):
            total += slopes[i, j]
    return total
