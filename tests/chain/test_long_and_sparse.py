"""The routes for long sequences and sparse transitions agree with the lattice's plain sums."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skseq import HMM
from skseq.chain import Chain, ScoredSequences, WindowedChain, _windowed
from skseq.emissions import Gaussian


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1, 4, 8, 70]), st.sampled_from([1, 30, 300]))
def test_one_sequence_at_a_time(seed, n, scale):
    random = np.random.default_rng(seed)
    transitions, (start, stop) = random.normal(size=(n, n)), random.normal(size=(2, n))
    is_allowed = random.random((n, n)) < (0.7 if n <= 8 else 0.003)
    transitions[~(is_allowed | np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool))] = -np.inf
    offsets, weights = np.array([0, 1, 1, 500, 1100]), np.array([2, 1, 0.5, 1])
    scores = scale * random.normal(size=(1100, n))
    chain = Chain(transitions, start, stop)
    assert chain._suits_sequential(1100, 4)

    found = chain.forward_backward(scores, offsets, weights, count_pairs=True)
    lattice = chain._lattice
    expected = lattice.forward_backward(scores, offsets, weights, count_pairs=True)
    assert_allclose(found.log_z, expected.log_z, rtol=1e-11)
    assert_allclose(found.marginals, expected.marginals, atol=1e-8)
    counts = chain.count_transitions(found, offsets)
    assert_allclose(counts[tuple(lattice.arcs.history.T)], expected.pair_counts, atol=1e-7)
    assert_array_equal(chain.viterbi(scores, offsets), lattice.viterbi(scores, offsets))


@pytest.mark.parametrize(
    ("stay", "evidence", "n_parts"),
    [(2, 1, 4), (12, 0.01, 1), (np.inf, 1, 1)],
    ids=["forgets", "forgets slowly", "never forgets"],
)
def test_windows_are_exact_or_are_not_used(stay, evidence, n_parts, monkeypatch):
    monkeypatch.setattr(_windowed, "_window_size", lambda chain: 700)
    random = np.random.default_rng(0)
    transitions = np.where(np.eye(3), 0, -stay) + evidence * random.normal(size=(3, 3))
    chain, scores = Chain(transitions, [0, 1, -np.inf], [2, 0, 0]), random.normal(size=(3100, 3))
    whole = ScoredSequences(chain, lambda a, b: evidence * scores[a:b], np.array([50, 3050]))
    arguments = np.array([1.5]), lambda low, high, marginals: marginals.copy()
    log_z, counts, parts = WindowedChain(chain, whole, map).expectations(*arguments)
    assert len(parts) == n_parts
    for found, expected in zip(
        (log_z, counts, [np.vstack(parts)]), whole.expectations(*arguments), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_threads_on_one_long_sequence_give_the_same_model():
    family = Gaussian(means=[0, 2], covariances=[1, 1])
    hmm = HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], family, max_iter=3)
    X, _ = hmm.sample(70_000, random_state=0)
    one, two = (hmm.set_params(n_jobs=n).fit(X).transitions_ for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one, [[0.9, 0.1], [0.2, 0.8]], atol=0.01)
