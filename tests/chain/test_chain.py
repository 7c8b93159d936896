import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from skseq.chain import Chain, NoPathError
from tests import naive

INF = np.inf


@st.composite
def problems(draw, scales=(1, 10, 100, 1000)):
    n_labels, n_tokens = draw(st.integers(1, 3)), draw(st.integers(1, 5))
    scale = draw(st.sampled_from(scales))
    values = st.one_of(
        st.integers(-64, 64).map(lambda n: n * scale / 32), st.sampled_from([0, -INF])
    )
    shapes = (n_tokens, n_labels), (n_labels, n_labels), n_labels, n_labels
    return [draw(arrays(float, shape, elements=values, fill=st.nothing())) for shape in shapes]


def random_problem(seed, n_tokens, n_labels, scale=1.0, forbidden=0.0):
    random = np.random.default_rng(seed)
    shapes = (n_tokens, n_labels), (n_labels, n_labels), n_labels, n_labels
    tables = [scale * random.normal(size=shape) for shape in shapes]
    for table in tables:
        table[random.random(table.shape) < forbidden] = -INF
    return tables


def check_against_enumeration(scores, *tables, dtype=np.float64):
    log_z, marginals, pairs, best = naive.enumerate_chain(scores, *tables)
    chain, tol = Chain(*tables, dtype=dtype), 1e-9 if dtype == np.float64 else 3e-4
    found = chain.forward_backward(scores, count_pairs=True)
    assert_allclose(found.log_z, [log_z], rtol=tol, atol=tol)
    assert_allclose(found.marginals, marginals, atol=tol)
    assert_allclose(found.pair_counts, pairs.sum(axis=0), atol=tol)
    if best is None:
        with pytest.raises(NoPathError):
            chain.pair_marginals(scores)
    else:
        assert_allclose(chain.pair_marginals(scores), pairs, atol=1e-9)
    if best is None:
        with pytest.raises(NoPathError):
            chain.viterbi(scores)
    else:
        path = chain.viterbi(scores)
        assert naive.path_score(scores, *tables, path) == best


@settings(max_examples=300)
@given(problems(), st.sampled_from([np.float64, np.float32]))
def test_inference_agrees_with_enumeration(problem, dtype):
    check_against_enumeration(*problem, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1, 20, 60, 300, 1e4])
def test_random_scores_under_tight_constraints(scale, dtype):
    for seed in range(25):
        problem = random_problem(seed, 5, 3, scale, forbidden=0.2)
        check_against_enumeration(*(t.astype(dtype).astype(float) for t in problem), dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("dip", "gain"), [(100, 10), (800, 10), (800, 100), (5000, 500)])
def test_a_path_that_underflows_at_both_ends_still_wins(dtype, dip, gain):
    scores = np.array([[0, -dip]] + [[0, gain]] * 200 + [[0, -dip]], float)
    log_z, marginals, _ = Chain([[0, -INF], [-INF, 0]], dtype=dtype).forward_backward(scores)
    assert_allclose(log_z, [200 * gain - 2 * dip])
    assert_allclose(marginals[:, 1], 1)


@pytest.mark.parametrize("huge", [1e30, 1e300, 1.7e308])
def test_a_huge_score_does_not_absorb_the_small_ones(huge):
    scores = np.array([[huge, -huge], [0, np.log(3)], [huge, huge], [huge, -huge]])
    chain = Chain(np.zeros((2, 2)))
    expected = [[1, 0], [0.25, 0.75], [0.5, 0.5], [1, 0]]
    assert_allclose(chain.forward_backward(scores).marginals, expected)
    assert chain.viterbi(scores).tolist() == [0, 1, 0, 0]


def test_the_only_path_may_have_the_worst_finite_scores():
    chain, scores = Chain([[0, 0], [-INF, 0]], start=[-INF, 0]), [[1.7e308, -1.7e308]] * 4
    assert chain.viterbi(scores).tolist() == [1, 1, 1, 1]
    assert_allclose(chain.forward_backward(scores).marginals, [[0, 1]] * 4)


def test_dead_ends_have_probability_exactly_zero():
    chain = Chain([[0, 0, -INF], [-INF, -INF, 0], [-INF, -INF, 0]], stop=[0, -INF, -INF])
    assert_array_equal(chain.forward_backward(np.zeros((6, 3))).marginals[:, 1:], 0)


@pytest.mark.parametrize("n_labels", [7, 8, 9, 16, 17, 33, 48, 49, 100])
def test_many_labels(n_labels):
    scores, *tables = random_problem(n_labels, 2, n_labels, 2, forbidden=0.1)
    check_against_enumeration(scores, *tables)
    scores, *tables = random_problem(n_labels, 30, n_labels, 2, forbidden=0.1)
    for dtype, rtol in ((np.float64, 1e-12), (np.float32, 1e-6)):
        log_z = Chain(*tables, dtype=dtype).forward_backward(scores).log_z
        assert_allclose(log_z, naive.log_partition(scores, *tables), rtol=rtol)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_batch_is_its_sequences_one_by_one(dtype):
    random = np.random.default_rng(0)
    lengths = np.r_[0, random.integers(0, 30, 100), np.ones(150, int), 1500, 0]
    offsets, weights = np.r_[0, lengths.cumsum()], random.random(len(lengths))
    scores, transitions, *ends = random_problem(1, offsets[-1], 4)
    transitions[[0, 1, 2], [1, 2, 3]] = -INF
    scores[random.random(len(scores)) < 0.05] *= 1000  # sends some sequences to logarithms
    chain = Chain(transitions, *ends, dtype=dtype)
    batch = chain.forward_backward(scores, offsets, weights, count_pairs=True)
    padded = np.pad(scores, [(0, 0), (0, chain.width - 4)]).astype(dtype)
    assert np.shares_memory(
        chain.forward_backward(padded, offsets, weights, overwrite=True)[1], padded
    )
    assert_array_equal(padded[:, :4], batch.marginals)
    parts = np.split(scores, offsets[1:-1])
    alone = [chain.forward_backward(part) for part in parts]
    assert_array_equal(batch.log_z, [one.log_z[0] for one in alone])
    expected = np.vstack([w * one.marginals for w, one in zip(weights, alone, strict=True)])
    assert_allclose(batch.marginals, expected, atol=1e-6)
    pairs = [
        w * chain.pair_marginals(part).sum(axis=0) for w, part in zip(weights, parts, strict=True)
    ]
    assert_allclose(batch.pair_counts, sum(pairs), rtol=1e-4)
    assert_array_equal(chain.viterbi(scores, offsets), np.hstack(list(map(chain.viterbi, parts))))


def test_a_long_sequence_keeps_its_precision():
    start, transitions = np.log([0.6, 0.4]), np.log([[0.7, 0.3], [0.4, 0.6]])
    scores = np.log([[0.9, 0.2], [0.1, 0.8]] * 5000)
    assert_allclose(
        Chain(transitions, start).forward_backward(scores).log_z, -8479.344028, atol=1e-6
    )
    found = Chain(transitions, start, dtype=np.float32).forward_backward(np.tile(scores, (30, 1)))
    assert_allclose(found.marginals.sum(axis=1), 1, atol=1e-3)


def test_ties_go_to_the_lowest_label():
    assert Chain(np.zeros((3, 3))).viterbi(np.zeros((4, 3))).tolist() == [0, 0, 0, 0]


def test_an_impossible_sequence_is_named_and_spoils_no_other():
    chain, scores = Chain(np.zeros((2, 2))), [[0, 0], [0, 0], [-INF, -INF], [0, 0], [0, 0], [0, 0]]
    found = chain.forward_backward(scores, [0, 2, 4, 6], count_pairs=True)
    assert_allclose(found.log_z, [np.log(4), -INF, np.log(4)])
    assert_allclose(found.pair_counts, 0.5)
    with pytest.raises(NoPathError, match="sequence 1") as caught:
        chain.viterbi(scores, [0, 2, 4, 6])
    assert pickle.loads(pickle.dumps(caught.value)).sequence == 1


@pytest.mark.parametrize("method", ["forward_backward", "viterbi"])
@pytest.mark.parametrize(
    ("scores", "offsets", "message"),
    [
        ([[0, np.nan]], None, "NaN"),
        ([[np.nan, 0], [0, 0]], None, "NaN"),
        ([[0, INF]], None, "inf"),
        ([[0, 0, 0]], None, "shape"),
        ([0, 0], None, "shape"),
        ([[0, 0]], [0, 2], "offsets"),
        ([[0, 0]], [0, 5, 1], "offsets"),
        ([[0, 0]], [-1, 1], "offsets"),
        ([[0, 0]], [], "offsets"),
    ],
)
def test_bad_scores_and_offsets_are_refused(method, scores, offsets, message):
    with pytest.raises(ValueError, match=message):
        getattr(Chain(np.zeros((2, 2))), method)(scores, offsets)


def test_bad_tables_and_weights_are_refused():
    with pytest.raises(ValueError, match="transitions"):
        Chain(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="stop"):
        Chain(np.zeros((2, 2)), stop=[0, np.nan])
    chain = Chain(np.zeros((2, 2)))
    with pytest.raises(ValueError, match="weights"):
        chain.forward_backward([[0, 0]], weights=[])
