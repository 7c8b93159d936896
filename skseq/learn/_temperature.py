"""Temperature scaling, which turns scores that only rank into calibrated probabilities."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from skseq._jit import Array


def fit_temperature(loss: Callable[[float], float], scores: Array) -> float:
    """Find the temperature T that minimises the held-out negative log-likelihood ``loss(1 / T)``.

    `scores` has a row for each held-out decision. As in Platt scaling, one imaginary mistake of
    the mean margin keeps T above zero when no real one was made. 1 / T is rounded to ten bits,
    so integer scores that tie still do when multiplied by it.
    """
    if scores.shape[1] < 2:
        return 1.0
    second_best, best = np.partition(scores, -2, axis=1)[:, -2:].T
    mean_margin = float(np.mean(best - second_best)) or 1.0
    result = minimize_scalar(
        lambda log_margin: loss(math.exp(log_margin) / mean_margin) + math.exp(log_margin),
        bounds=(-12, 12),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return 1 / _round_to_ten_bits(math.exp(result.x) / mean_margin)


def adjust_temperature(loss: Callable[[float], float]) -> float:
    """Do the same for scores that are log-odds already, so that T is likely to be near 1.

    A normal prior on log T, with a deviation of a half, keeps it there when data is scarce.
    """
    result = minimize_scalar(
        lambda log_factor: loss(math.exp(log_factor)) + 2 * log_factor**2,
        bounds=(-2, 2),
        method="bounded",
        options={"xatol": 0.01},
    )
    return 1 / _round_to_ten_bits(math.exp(result.x))


def apply_temperature(weights: Array, temperature: float) -> Array:
    """Divide by a temperature from `fit_temperature`, keeping ties."""
    return weights * _round_to_ten_bits(1 / temperature)


def _round_to_ten_bits(number: float) -> float:
    mantissa, exponent = math.frexp(number)
    return math.ldexp(round(mantissa * 1024), exponent - 10)
