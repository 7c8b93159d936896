"""Kernels for weighted least squares with a few regressors, one fit for each component."""

import numpy as np

from skseq._jit import Array, kernel


@kernel
def row_moments(X: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Give the counts, means and scatter of ``X[:, 1:]``, shaped as `Moments` holds them.

    Row t has the weight ``X[t, 0] * weights[t, k]`` in component k.
    """
    n_values, n_components = X.shape[1] - 1, weights.shape[1]
    counts, means = np.zeros((n_values, n_components)), np.zeros((n_values, n_components))
    scatter = np.zeros((n_components, n_values, n_values))
    for k in range(n_components):
        for t in range(len(X)):
            weight = X[t, 0] * weights[t, k]
            for i in range(n_values):
                counts[i, k] += weight
                means[i, k] += weight * X[t, 1 + i]
        for i in range(n_values):
            means[i, k] /= max(counts[i, k], 1e-300)
        for t in range(len(X)):
            for i in range(n_values):
                weighted = X[t, 0] * weights[t, k] * (X[t, 1 + i] - means[i, k])
                for j in range(n_values):
                    scatter[k, i, j] += weighted * (X[t, 1 + j] - means[j, k])
    return counts, means, scatter


@kernel
def least_squares(
    counts: Array,
    means: Array,
    scatter: Array,
    shared_variance: bool,
    min_variance: float,
    earlier_variances: Array,
) -> tuple[Array, Array, Array, Array]:
    """Regress the last value on the others. Give intercepts, coefficients, variances and its means.

    No floor exceeds the earlier variance, since a floor that rose could lower the likelihood.
    A component without weight gets the mean and variance of all the targets.
    """
    n_components, last = len(counts), len(means) - 1
    total, mean, variance = 1e-300, 0.0, 0.0
    for k in range(n_components):
        total += counts[k]
    for k in range(n_components):
        mean += counts[k] / total * means[last, k]
    for k in range(n_components):
        variance += (scatter[k, last, last] + counts[k] * (means[last, k] - mean) ** 2) / total
    if variance <= (1e-14 * mean) ** 2:  # constant, but for rounding
        variance = max(1e-6 * abs(mean), 1.0) ** 2

    intercepts, target_means = np.empty(n_components), np.empty(n_components)
    coef, variances = np.zeros((n_components, last)), np.empty(n_components)
    pooled = 0.0
    for k in range(n_components):
        intercepts[k], target_means[k], variances[k] = mean, mean, variance
        if counts[k] > 1e-100:
            squares = _solve(scatter[k], means[:, k], counts[k], coef[k])
            pooled += squares / total
            variances[k] = squares / counts[k]
            intercepts[k] = target_means[k] = means[last, k]
            for i in range(last):
                intercepts[k] -= coef[k, i] * means[i, k]

    floor = min_variance * max(pooled, 1e-9 * variance)
    for k in range(n_components):
        estimate = pooled if shared_variance else variances[k]
        variances[k] = max(estimate, min(floor, earlier_variances[k]), 1e-300)
    return intercepts, coef, variances, target_means


@kernel
def _solve(scatter: Array, means: Array, count: float, coef: Array) -> float:
    """Solve the normal equations into `coef`, and give the residual sum of squares.

    This is Gauss-Jordan elimination. A regressor that is constant, or collinear with those before
    it, keeps a coefficient of zero.
    """
    last, table = len(coef), scatter.copy()
    is_used = np.zeros(last, np.bool_)
    for i in range(last):
        is_used[i] = table[i, i] > 1e-12 * scatter[i, i] + count * (1e-13 * means[i]) ** 2 + 1e-300
        if not is_used[i]:
            continue
        for row in range(last + 1):
            if row != i:
                factor = table[row, i] / table[i, i]
                for j in range(i, last + 1):
                    table[row, j] -= factor * table[i, j]
    for i in range(last):
        if is_used[i]:
            coef[i] = table[i, last] / table[i, i]
    return max(table[last, last], 0.0)
