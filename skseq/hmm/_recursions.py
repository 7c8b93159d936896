"""The forward recursion, one token at a time, for streams and pseudo-residuals.

A `table` holds P(next component | component), from row to column. Distributions are kept as
logarithms, so that a state which has become very unlikely can still come back.
"""

import math

import numpy as np

from skseq._jit import Array, kernel

# A sum of probabilities above this has lost no digits to underflow.
_SAFE_SUM = 1e-250


@kernel
def log_product(log_weights: Array, table: Array) -> Array:
    """Give ``log(exp(log_weights) @ table)``, for log weights of at most 0."""
    n_rows, n_columns = table.shape
    result = np.zeros(n_columns)
    for i in range(n_rows):
        weight = math.exp(log_weights[i])
        if weight > 0:
            for j in range(n_columns):
                result[j] += weight * table[i, j]
    for j in range(n_columns):
        if result[j] > _SAFE_SUM:
            result[j] = math.log(result[j])
            continue
        result[j] = -np.inf
        for i in range(n_rows):
            if table[i, j] > 0 and log_weights[i] > -np.inf:
                result[j] = np.logaddexp(result[j], log_weights[i] + math.log(table[i, j]))
    return result


@kernel
def condition(log_weights: Array, scores: Array) -> float:
    """Add `scores` to `log_weights` and normalise, in place. Give the log of the normaliser.

    That is -inf for an impossible token, and NaN if a score is NaN or +inf.
    """
    top = -np.inf
    for j in range(len(log_weights)):
        if not scores[j] < np.inf:
            return np.nan
        log_weights[j] += scores[j]
        top = max(top, log_weights[j])
    if top == -np.inf:
        return top
    total = 0.0
    for j in range(len(log_weights)):
        log_weights[j] -= top
        total += math.exp(log_weights[j])
    for j in range(len(log_weights)):
        log_weights[j] -= math.log(total)
    return top + math.log(total)


@kernel
def filter_step(
    log_previous: Array,
    table: Array,
    scores: Array,
    emissions: Array,
    states: Array,
    probabilities: Array,
) -> tuple[Array, float]:
    """Give the components' log probabilities after one more token, and log P(token | earlier).

    Component j has the score ``scores[emissions[j]]``, and adds to ``probabilities[states[j]]``.
    """
    log_filtered = log_product(log_previous, table)
    component_scores = np.empty(len(emissions))
    for j in range(len(emissions)):
        component_scores[j] = scores[emissions[j]]
    log_likelihood = condition(log_filtered, component_scores)
    for j in range(len(log_filtered)):
        probabilities[states[j]] += math.exp(log_filtered[j])
    return log_filtered, log_likelihood


@kernel
def log_predictions(log_first: Array, tables: Array, scores: Array) -> Array:
    """Give log P(component at t | tokens before t) for one sequence, which must be possible.

    ``tables[t]`` leads from token t to the next; a single table serves every token.
    """
    log_predicted = np.empty(scores.shape)
    log_weights = log_first.copy()
    for t in range(len(scores)):
        if t > 0:
            log_weights = log_product(log_weights, tables[min(t, len(tables)) - 1])
        for j in range(len(log_weights)):
            log_predicted[t, j] = log_weights[j]
        condition(log_weights, scores[t])
    return log_predicted
