"""Every question that an HMM answers, against a list of all paths."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skseq import HMM
from skseq.emissions import Gaussian, Poisson
from skseq.hmm import _markov

H2 = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.9, 0.1], [0.2, 0.8]]


def test_the_known_values():
    hmm = HMM.from_tables(*H2)
    assert_allclose(
        np.exp(hmm.score_samples([[0, 1], [0, None, 1], [0, np.nan, 1], []])),
        [0.209, 0.2363, 0.2363, 1],
    )
    joint = hmm.log_joint([[0, 1]] * 4, [[0, 1], [1, 1], [0, 0], [1, 0]])
    assert_allclose(np.exp(joint), [0.1296, 0.0384, 0.0378, 0.0032])
    assert hmm.predict([[0, 1]]).tolist() == [[0, 1]]
    assert_allclose(hmm.predict_proba([[0, 1]])[0][:, 0], [0.800957, 0.196172], atol=1e-6)
    assert_allclose(hmm.filter([[0]])[0], [[0.870968, 0.129032]], atol=1e-6)
    assert_allclose(hmm.forecast([[0]], 1)[0], [[0.662903, 0.337097]], atol=1e-6)
    assert hmm.score_samples([[0, 1] * 5000])[0] == pytest.approx(-8479.344028, abs=1e-6)
    assert hmm.score([[0, 1], [0, 1]]) == pytest.approx(np.log(0.209) / 2)
    assert hmm.aic([[0, 1]]) == pytest.approx(2 * 5 - 2 * np.log(0.209))
    assert hmm.bic([[0, 1]]) == pytest.approx(np.log(2) * 5 - 2 * np.log(0.209))


@pytest.mark.parametrize("symbol", [2, -1, -2, 10**30, "new", 0.5])
def test_an_unseen_symbol_tells_nothing(symbol):
    for hmm in (HMM.from_tables(*H2), HMM(random_state=0).fit([[0, 0, 0, 1, 1, 1] * 5])):
        assert np.isfinite(hmm.score_samples([[0, symbol, 1]])).all()
        assert_allclose(*(hmm.predict_proba([[0, x, 1]])[0] for x in (symbol, None)))


@st.composite
def models(draw):
    random, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(1, 3))

    def rows(*shape):
        table = random.random(shape) * (random.random(shape) < 0.8) + 0.1 * (
            np.arange(shape[-1]) == 0
        )
        return table / table.sum(axis=-1, keepdims=True)

    has_end, on_steps = draw(st.booleans()), draw(st.booleans())
    steps = rows(n, n + has_end)
    end = steps[:, n] if has_end and steps[:, n].any() else None
    return rows(n), steps[:, :n], rows(*[n] * (1 + on_steps), 3), end


def paths_of(tables, sequence, with_end=True):
    """Map each path to its joint probability. On transitions, it has a state before the first."""
    start, transitions, emissions, end = tables
    found = {}
    for path in itertools.product(range(len(start)), repeat=len(sequence) + emissions.ndim - 2):
        p = start[path[0]] * np.prod([transitions[step] for step in itertools.pairwise(path)])
        for t, x in enumerate(sequence):
            p *= 1 if x is None else emissions[*path[t : t + emissions.ndim - 1], x]
        found[path] = p * (end[path[-1]] if with_end and end is not None else 1)
    return found


def marginals_of(paths, n_tokens, n_states):
    table = np.zeros((n_tokens, n_states))
    for path, p in paths.items():
        table[range(n_tokens), path[-n_tokens:]] += p
    return table / table.sum(axis=1, keepdims=True)


sequences = st.lists(st.sampled_from([0, 1, 2, None]), min_size=1, max_size=5)


def cut_into_segments(patch):
    patch.setattr(_markov, "LONG_CELLS", 16)
    patch.setattr(_markov, "SEGMENT_CELLS", 16)


@given(models(), sequences, st.booleans())
def test_inference_agrees_with_enumeration(tables, sequence, in_segments):
    hmm, paths, n = HMM.from_tables(*tables), paths_of(tables, sequence), len(tables[0])
    X, total = [[], sequence], sum(paths.values())
    with pytest.MonkeyPatch.context() as patch:
        if in_segments:
            cut_into_segments(patch)
        assert np.exp(hmm.score_samples(X)[1]) == pytest.approx(total)
        if total == 0:
            for method in (hmm.predict, hmm.predict_proba):
                with pytest.raises(
                    ValueError, match="sequence 1: the model gives it probability zero"
                ):
                    method(X)
            return
        assert_allclose(hmm.predict_proba(X)[1], marginals_of(paths, len(sequence), n), atol=1e-12)
        best = tuple(hmm.predict(X)[1])
        alike = [p for path, p in paths.items() if path[-len(best) :] == best]
        assert max(alike) == pytest.approx(max(paths.values()))
        assert np.exp(hmm.log_joint(X, [[], best])[1]) == pytest.approx(sum(alike))
        for t, row in enumerate(hmm.filter(X)[1], 1):
            assert_allclose(
                row, marginals_of(paths_of(tables, sequence[:t], False), t, n)[-1], atol=1e-12
            )
        for before in ([], sequence[:3]):
            ahead = [sum(paths_of(tables, [*before, None, x], False).values()) for x in range(3)]
            assert_allclose(
                hmm.forecast([before], 2)[0][1], np.divide(ahead, sum(ahead)), atol=1e-12
            )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(models(), st.lists(sequences, min_size=1, max_size=3), st.booleans(), st.booleans())
def test_an_em_step_agrees_with_enumeration(tables, X, in_segments, is_hard):
    start, _, emissions, end = tables
    n, weights, loss = len(start), np.arange(1.0, len(X) + 1), 0
    steps, emitted = np.zeros((n + 1, n + 1)), np.zeros(emissions.shape)
    for sequence, weight in zip(X, weights, strict=True):
        paths = paths_of(tables, sequence)
        first, second, *_ = [*sorted(paths.values(), reverse=True), 0]
        if first == 0 or (is_hard and second > first * (1 - 1e-9)):
            return
        paths = {path: p for path, p in paths.items() if p == first or not is_hard}
        total = sum(paths.values())
        loss -= weight * np.log(total)
        for path, p in paths.items():
            for step in itertools.pairwise((n, *path, *[n] * (end is not None))):
                steps[step] += weight * p / total
            for t, x in enumerate(sequence):
                if x is not None:
                    emitted[*path[t : t + emissions.ndim - 1], x] += weight * p / total
    options = {
        "alpha": 0,
        "transition_alpha": 0,
        "max_iter": 1,
        "em": "hard" if is_hard else "soft",
    }
    with pytest.MonkeyPatch.context() as patch:
        if in_segments:
            cut_into_segments(patch)
        hmm = HMM.from_tables(*tables, **options).fit(X, sample_weight=weights)
    assert hmm.loss_curve_.tolist() == pytest.approx([loss])
    found = np.column_stack([hmm.transitions_, np.zeros(n) if hmm.end_ is None else hmm.end_])
    for ours, counts in (
        (found, steps[:n]),
        (hmm.start_[None], steps[n:, :n]),
        (hmm.probabilities_, emitted.reshape(-1, 3)),
    ):
        assert_allclose(ours.sum(axis=1), 1)
        assert_allclose(ours * counts.sum(axis=1, keepdims=True), counts, atol=1e-9)


def test_evidence_can_revive_a_state_that_seemed_lost(monkeypatch):
    family = Gaussian(means=[0.0, 50.0], covariances=[1.0, 1.0])
    hmm = HMM.from_tables([0.5, 0.5], np.eye(2), family)
    X = [[0.0] * 4 + [50.0] * 5]
    for _ in range(2):
        assert hmm.filter(X)[0].argmax(axis=1).tolist() == [0] * 8 + [1]
        assert_allclose(hmm.predict_proba(X)[0], [[0, 1]] * 9, atol=1e-12)
        assert hmm.score_samples(X)[0] == pytest.approx(
            np.log(0.5) - 5000 - 4.5 * np.log(2 * np.pi)
        )
        cut_into_segments(monkeypatch)


@pytest.mark.parametrize("on_steps", [False, True])
def test_samples_have_their_probabilities(on_steps):
    emissions = np.array([H2[2], [[0.5, 0.5], [0.7, 0.3]]] if on_steps else H2[2])
    tables = np.array(H2[0]), np.array(H2[1]) * [[0.5], [0.8]], emissions, np.array([0.5, 0.2])
    hmm = HMM.from_tables(*tables, symbols="ab")
    X, states = hmm.sample(50, 20_000, random_state=0)
    assert (X, states) == hmm.sample(50, 20_000, random_state=0)
    common = Counter((tuple(x), tuple(s)) for x, s in zip(X, states, strict=True) if x).most_common(
        12
    )
    for (sequence, path), count in common:
        expected = 20_000 * np.exp(hmm.log_joint([sequence], [path])[0])
        assert abs(count - expected) < 5 * np.sqrt(expected)


def test_forecasts_of_numbers_are_expected_values():
    hmm = HMM.from_tables(*H2[:2], Poisson([1, 100]))
    assert_allclose(hmm.forecast([[95]], 1, states=True)[0], [[0.4, 0.6]])
    assert_allclose(hmm.forecast([[95]], 300)[0][[0, -1], 0], [60.4, 304 / 7])
    assert hmm.sample(7, random_state=0)[0][0].shape == (7, 1)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (([0.5, 0.3], *H2[1:]), "start: expected probabilities that sum to 1"),
        ((H2[0], [[0.7, 0.3], [1.4, -0.4]], H2[2]), "transitions, row 1"),
        ((H2[0], np.eye(3), H2[2]), r"transitions must have shape \(2, 2\)"),
        ((*H2[:2], [[1.0]]), "emissions must have shape"),
        ((*H2[:2], [[0.9, np.nan]] * 2), "finite"),
        ((*H2, [0.1, 0.1]), "transitions with end, row 0"),
        ((*H2, None, "abc"), "shape"),
        ((*H2[:2], Poisson()), "given or fitted"),
        ((*H2[:2], Gaussian(means=[0, 1])), "both means and covariances"),
        ((*H2[:2], Gaussian(means=[0, 1], covariances=[1, 0])), "positive definite"),
    ],
)
def test_bad_tables(tables, message):
    with pytest.raises(ValueError, match=message):
        HMM.from_tables(*tables)
