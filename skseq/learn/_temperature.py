"""Turning scores that only rank into probabilities."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from skseq._jit import Array


def fit_temperature(loss: Callable[[float], float], scores: Array) -> float:
    """Find the T at which held-out labels are likeliest, given their ``loss(1 / T)``.

    `scores` has a row for each held-out decision. As in Platt's scaling, one made-up mistake of
    the mean margin keeps T above zero when no real one was made. 1 / T has only ten binary digits,
    so whole-numbered scores that tie still do when multiplied by it.
    """
    if scores.shape[1] < 2:
        return 1.0
    best = np.partition(scores, -2, axis=1)[:, -2:]
    margin = float(np.mean(best[:, 1] - best[:, 0])) or 1.0
    found = minimize_scalar(
        lambda log: loss(math.exp(log) / margin) + math.exp(log),
        bounds=(-12, 12),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return 1 / _rounded(math.exp(found.x) / margin)


def cooled(values: Array, temperature: float) -> Array:
    """Divide by a temperature from `fit_temperature`, keeping ties."""
    return values * _rounded(1 / temperature)


def _rounded(number: float) -> float:
    mantissa, exponent = math.frexp(number)
    return math.ldexp(round(mantissa * 1024), exponent - 10)
