"""Forward-backward on logarithms: slow, and right for any scores."""

import math

import numpy as np

from skseq._jit import Array, inline, kernel

# Logarithms are held times this power of two, so that no sum of finite scores overflows.
SHRINK = 2.0**-40


@inline
def _normalise(logs: Array) -> float:
    """Subtract the log of the sum from shrunken logarithms, and give it."""
    peak = -np.inf
    for value in logs:
        peak = max(peak, value)
    if peak == -np.inf:
        return peak
    mass = 0.0
    for value in logs:
        if value - peak > -50 * SHRINK:  # less cannot show beside the peak's 1
            mass += math.exp((value - peak) / SHRINK)
    rest = math.log(mass) * SHRINK
    for i in range(len(logs)):
        logs[i] = (logs[i] - peak) - rest  # in two steps, as a huge peak would absorb the rest
    return peak + rest


@kernel
def log_forward_backward(
    scores: Array, transitions: Array, start: Array, stop: Array, marginals: Array, pairs: Array
) -> float:
    """Give log Z of one sequence that is not empty, and fill `marginals` unless Z is 0.

    `pairs` has shape (n, n_labels, n_labels): with n = n_tokens - 1 it gains each pair's
    marginals, with n = 1 their sum, and with n = 0 they are skipped.
    """
    n_tokens, n_labels = len(scores), len(transitions)
    unary = np.empty((n_tokens, n_labels))
    alpha = np.empty((n_tokens, n_labels))
    beta = np.empty((n_tokens, n_labels))
    terms = np.empty(n_labels)
    joint = np.empty(n_labels * n_labels)

    log_z = 0.0
    for t in range(n_tokens):
        for j in range(n_labels):
            unary[t, j] = scores[t, j] * SHRINK
        log_z += _normalise(unary[t])
        for j in range(n_labels):
            for i in range(n_labels if t else 0):
                terms[i] = alpha[t - 1, i] + transitions[i, j] * SHRINK
            alpha[t, j] = unary[t, j] + (_normalise(terms) if t else start[j] * SHRINK)
        log_z += _normalise(alpha[t])
    for j in range(n_labels):
        beta[-1, j] = stop[j] * SHRINK
        terms[j] = alpha[-1, j] + beta[-1, j]
    log_z += _normalise(terms)
    if log_z == -np.inf:
        return log_z

    for t in range(n_tokens - 1, -1, -1):
        _normalise(beta[t])
        for j in range(n_labels):
            terms[j] = alpha[t, j] + beta[t, j]
        _normalise(terms)
        for j in range(n_labels):
            marginals[t, j] = math.exp(terms[j] / SHRINK)
        if t == 0:
            break
        for i in range(n_labels):
            for j in range(n_labels):
                terms[j] = transitions[i, j] * SHRINK + (unary[t, j] + beta[t, j])
                joint[i * n_labels + j] = alpha[t - 1, i] + terms[j]
            beta[t - 1, i] = _normalise(terms)
        if len(pairs):
            _normalise(joint)
            for k in range(len(joint)):
                i, j = divmod(k, n_labels)
                pairs[min(t, len(pairs)) - 1, i, j] += math.exp(joint[k] / SHRINK)
    return log_z / SHRINK
