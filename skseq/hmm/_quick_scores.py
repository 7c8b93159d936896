"""Scores of one ordinary observation under the commonest families, without the general reader.

A scorer gives None for whatever it is not sure of, such as a missing, unseen or invalid value.
The general reader then takes that observation, so all checks and errors remain the reader's.
"""

import math
from typing import Protocol

import numpy as np

from skseq._jit import Array, kernel
from skseq.emissions import Categorical, Emission, Gaussian, Poisson, StudentT

_NUMBER_TYPES = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_SYMBOL_TYPES = _NUMBER_TYPES | {str, bool, np.str_, np.bool_}

# Larger values are left to the family, since their squares may overflow or their digits be lost.
_MAX_VALUE = 1e15


class QuickScorer(Protocol):
    """Gives log P(observation | component), of shape (n_components,), or None."""

    def scores(self, observation: object) -> Array | None: ...


def quick_scorer(family: Emission) -> QuickScorer | None:
    """Give a fitted family's scorer, if it has one. A subclass may score in another way."""
    if type(family) is Categorical:
        return _SymbolScorer(family)
    if type(family) is Gaussian:
        return _GaussianScorer(family)
    if type(family) is StudentT:
        return _StudentScorer(family)
    if type(family) is Poisson:
        return _PoissonScorer(family)
    return None


class _SymbolScorer:
    def __init__(self, family: Categorical) -> None:
        self._codes = {symbol: code for code, symbol in enumerate(family.symbols_)}
        self._log_probs = np.array(family.log_prob(np.arange(len(self._codes))), order="C")

    def scores(self, observation: object) -> Array | None:
        code = self._codes.get(observation) if type(observation) in _SYMBOL_TYPES else None
        return None if code is None else self._log_probs[code]


class _GaussianScorer:
    def __init__(self, family: Gaussian) -> None:
        self._means = np.array(family.means_, order="C")
        n_components, n_values = self._means.shape
        covariances = family.covariances_
        if family._fitted_type in ("spherical", "diag"):
            variances = np.broadcast_to(covariances.reshape(n_components, -1), self._means.shape)
            diagonals = 1 / np.sqrt(variances)
            factors = diagonals[:, :, None]
        else:
            factors = np.linalg.inv(np.linalg.cholesky(covariances.reshape(-1, n_values, n_values)))
            diagonals = np.diagonal(factors, axis1=1, axis2=2)
        self._factors = np.array(factors, order="C")
        log_norms = np.log(diagonals).sum(axis=1) - 0.5 * n_values * np.log(2 * np.pi)
        self._log_norms = np.full(n_components, log_norms)

    def scores(self, observation: object) -> Array | None:
        row = _as_row(observation, self._means.shape[1])
        if row is None:
            return None
        scores = np.empty(len(self._means))
        is_scored = _gaussian_scores(row, self._means, self._factors, self._log_norms, scores)
        return scores if is_scored else None


class _StudentScorer:
    def __init__(self, family: StudentT) -> None:
        self._locations = np.array(family.locations_, order="C")
        self._dfs = np.array(family.dfs_, order="C")
        self._widths = np.array(family.scales_ * np.sqrt(family.dfs_), order="C")
        self._log_norms = np.diagonal(family.log_prob(self._locations)).copy()  # at the modes

    def scores(self, observation: object) -> Array | None:
        row = _as_row(observation, self._locations.shape[1])
        if row is None:
            return None
        scores = self._log_norms.copy()
        is_scored = _add_student_scores(row, self._locations, self._widths, self._dfs, scores)
        return scores if is_scored else None


class _PoissonScorer:
    def __init__(self, family: Poisson) -> None:
        self._rates = np.array(family.rates_, np.float64, order="C")

    def scores(self, observation: object) -> Array | None:
        row = _as_row(observation, self._rates.shape[1])
        if row is None:
            return None
        scores = np.zeros(len(self._rates))
        return scores if _add_poisson_scores(row, self._rates, scores) else None


def _as_row(observation: object, n_values: int) -> Array | None:
    """Copy a number, or a plain vector of numbers, if it has `n_values` values."""
    if type(observation) is np.ndarray:
        is_row = observation.shape == (n_values,) and observation.dtype.kind in "fiu"
        return observation.astype(np.float64) if is_row else None
    values = observation if type(observation) is list else [observation]
    if len(values) != n_values or not _NUMBER_TYPES.issuperset(map(type, values)):
        return None
    try:
        return np.array(values, np.float64)
    except OverflowError:
        return None


@kernel
def _gaussian_scores(
    row: Array, means: Array, factors: Array, log_norms: Array, scores: Array
) -> bool:
    """Fill in ``log_norms[k] - |factors[k] @ (row - means[k])|**2 / 2``, if the row is ordinary.

    A factor is lower triangular, or one column that holds its diagonal. Components may share one.
    """
    for x in row:
        if not abs(x) < _MAX_VALUE:
            return False
    for k in range(len(means)):
        factor = factors[min(k, len(factors) - 1)]
        squared_distance = 0.0
        for i in range(len(row)):
            if factor.shape[1] == 1:
                whitened = factor[i, 0] * (row[i] - means[k, i])
            else:
                whitened = 0.0
                for j in range(i + 1):
                    whitened += factor[i, j] * (row[j] - means[k, j])
            squared_distance += whitened * whitened
        scores[k] = log_norms[k] - 0.5 * squared_distance
    return True


@kernel
def _add_student_scores(
    row: Array, locations: Array, widths: Array, dfs: Array, scores: Array
) -> bool:
    """Add each component's log density less that at its mode, if the row is ordinary."""
    for i, x in enumerate(row):
        if not abs(x) < _MAX_VALUE:
            return False
        for k in range(len(locations)):
            gap = (x - locations[k, i]) / widths[k, i]
            scores[k] -= (dfs[k, i] + 1) * math.log(math.hypot(1.0, gap))
    return True


@kernel
def _add_poisson_scores(row: Array, rates: Array, scores: Array) -> bool:
    """Add each component's log probability, if the row holds ordinary counts."""
    for i, count in enumerate(row):
        if not (0 <= count < _MAX_VALUE and count == np.floor(count)):
            return False
        log_factorial = math.lgamma(count + 1)
        for k in range(len(rates)):
            scores[k] += count * math.log(rates[k, i]) - rates[k, i] - log_factorial
    return True
