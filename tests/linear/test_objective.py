"""The loss and its gradient, against a dense reference that shares no code with the library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skseq.corpus import Corpus, PartialLabels
from skseq.learn import Workers, _workers
from skseq.linear import LogLinearLoss, TrainingData, TransitionStructure, WeightIndex
from skseq.linear._preconditioner import DiagonalPreconditioner
from tests import naive


def make_data(n_labels, with_numbers):
    """Give sequences, label numbers from 0, weights, and masks of allowed and weighted steps."""
    X, y = naive.tagged([4, 0, 1, 9, 25, 3] * 3, range(n_labels))
    classes = sorted({label for labels in y for label in labels})
    y = [[classes.index(label) for label in labels] for labels in y]
    random = np.random.default_rng(1)
    for t, token in enumerate(token for sequence in X for token in sequence):
        token["bias"] = True
        if not with_numbers:
            del token["noise"]
        elif t % 3:
            token |= {"v": random.normal(size=3) * [1, 50, 0.1], "year": 2000 + t, "zero": 0}
    allowed = random.random((len(classes) + 1, len(classes) + 1)) < 0.5
    for labels in filter(None, y):
        allowed[[-1, *labels], [*labels, -1]] = True
    weighted = allowed & (random.random(allowed.shape) < 0.8)
    return X, y, random.random(len(X)) + 0.5, allowed, weighted


class Reference:
    """A CRF as dense matrices, with forward-backward on logarithms."""

    def __init__(self, X, y, sample_weight, allowed, weighted, all_pairs):
        self.y, self.sample_weight = y, sample_weight
        self.allowed, self.weighted, n_labels = allowed, weighted, len(allowed) - 1
        tokens = [[naive.features(token) for token in sequence] for sequence in X]
        self.names = sorted({k for row in tokens for t in row for k, value in t.items() if value})
        self.matrices = [
            np.array([[t.get(name, 0) for name in self.names] for t in row], float)
            for row in tokens
        ]
        self.has_weight = np.full((len(self.names), n_labels), all_pairs)
        self.has_weight[[name.startswith("v[") for name in self.names]] = True
        for matrix, labels in zip(self.matrices, y, strict=True):
            for row, label in zip(matrix, labels, strict=True):
                self.has_weight[row != 0, label] = True

    def loss_gradient(self, coef, transitions):
        table = np.where(self.allowed, transitions, -np.inf)
        start, inner, stop = table[-1, :-1], table[:-1, :-1], table[:-1, -1]
        loss, coef_gradient, table_gradient = 0, np.zeros(coef.shape), np.zeros(table.shape)
        for matrix, labels, weight in zip(self.matrices, self.y, self.sample_weight, strict=True):
            if not labels:
                continue
            scores = matrix @ coef
            alpha, beta = [start + scores[0]], [stop]
            for row, later_row in zip(scores[1:], scores[:0:-1], strict=True):
                alpha.append(logsumexp(alpha[-1][:, None] + inner, axis=0) + row)
                beta.insert(0, logsumexp(inner + later_row + beta[0], axis=1))
            log_z = logsumexp(alpha[-1] + stop)
            loss += weight * (log_z - naive.path_score(scores, inner, start, stop, labels))

            marginals = np.exp(np.add(alpha, beta) - log_z)
            coef_gradient += weight * matrix.T @ (marginals - np.eye(len(inner))[labels])
            counts = np.zeros(table.shape)
            counts[-1, :-1], counts[:-1, -1] = marginals[0], marginals[-1]
            for t in range(1, len(labels)):
                counts[:-1, :-1] += np.exp(
                    alpha[t - 1][:, None] + inner + scores[t] + beta[t] - log_z
                )
            np.subtract.at(counts, ([-1, *labels], [*labels, -1]), 1)
            table_gradient += weight * counts
        return loss, coef_gradient, table_gradient


def make_loss(X, y, sample_weight, allowed, weighted, all_pairs, dtype):
    data = TrainingData(Corpus.from_dicts(X), PartialLabels.encode(y), sample_weight)
    index = WeightIndex.build(data, TransitionStructure(allowed, weighted), all_pairs=all_pairs)
    return LogLinearLoss(data, index, dtype, Workers())


def find_places(index, reference):
    """Give the place in the library's vector of each of the reference's weights.

    Only the names are taken on trust: each weight is set to its place, and read back by name.
    """
    numbered = index.feature_weights(np.arange(1.0, index.size + 1))
    rows = dict(zip(numbered.feature_names(), numbered.to_matrix().toarray(), strict=True))
    assert sorted(rows) == reference.names
    table = np.array([rows[name] for name in reference.names])
    assert ((table > 0) == reference.has_weight).all()
    pairs = index.structure.pair_scores(np.arange(index.pattern.size, index.size, dtype=float))
    places = np.append(table[reference.has_weight] - 1, pairs[reference.weighted]).astype(int)
    assert sorted(places) == list(range(index.size))
    return places


@pytest.mark.parametrize("block_tokens", [30, 10_000])
@pytest.mark.parametrize("with_numbers", [False, True])
@pytest.mark.parametrize("all_pairs", [False, True])
@pytest.mark.parametrize("n_labels", [2, 9, 20, 40, 70])
def test_loss_and_gradient(n_labels, all_pairs, with_numbers, block_tokens, monkeypatch):
    monkeypatch.setattr(_workers, "BLOCK_TOKENS", block_tokens)
    data = make_data(n_labels, with_numbers)
    reference, random = Reference(*data, all_pairs), np.random.default_rng(2)
    sizes = np.abs(np.vstack([matrix for matrix in reference.matrices if len(matrix)])).max(axis=0)
    coef = random.normal(size=reference.has_weight.shape) * reference.has_weight
    coef /= np.maximum(sizes, 1)[:, None]
    transitions = random.normal(size=reference.weighted.shape) * reference.weighted
    expected_loss, coef_gradient, table_gradient = reference.loss_gradient(coef, transitions)
    expected = np.append(coef_gradient[reference.has_weight], table_gradient[reference.weighted])

    for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 1e-4)):
        loss = make_loss(*data, all_pairs, dtype)
        places, scales = find_places(loss.index, reference), loss.index.scales()
        weights, gradient = np.zeros(len(places)), np.zeros(len(places))
        weights[places] = np.append(coef[reference.has_weight], transitions[reference.weighted])
        value, curvature = loss.loss_gradient(weights / scales, gradient, with_curvature=True)
        assert_allclose(value, expected_loss, rtol=tolerance / 10)
        assert_allclose(gradient[places], expected * scales[places], atol=tolerance)
        preconditioner = DiagonalPreconditioner(loss.index, c2=0, scale_floor=1e-2)
        assert (preconditioner.inverse_hessian_diagonal(curvature) > 0).all()


@pytest.mark.parametrize("n_labels", [2, 20])
def test_the_gradient_is_the_derivative_of_the_loss(n_labels):
    loss = make_loss(*make_data(n_labels, with_numbers=True), all_pairs=False, dtype=np.float64)
    x, *directions = np.random.default_rng(3).normal(size=(5, loss.index.size))
    gradient = np.zeros(len(x))
    loss.loss_gradient(x, gradient)
    for direction in directions:
        up, _ = loss.loss_gradient(x + 1e-6 * direction, np.zeros(len(x)))
        down, _ = loss.loss_gradient(x - 1e-6 * direction, np.zeros(len(x)))
        assert_allclose(gradient @ direction, (up - down) / 2e-6, rtol=1e-5, atol=1e-5)
