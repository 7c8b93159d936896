"""Every question that an HMM answers, against a list of all paths."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import poisson

from skseq import HMM
from skseq.chain import _checkpointed
from skseq.emissions import Categorical, Gaussian, Poisson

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
    patch.setattr(_checkpointed, "LONG_CELLS", 16)
    patch.setattr(_checkpointed, "SEGMENT_CELLS", 16)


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
        by_states = Counter()
        for path, p in paths.items():  # which sums out any state before the first token
            by_states[path[-len(best) :]] += p
        assert sum(alike) == pytest.approx(max(by_states.values()))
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


def posterior_of(tables, sequence, known):
    """Map each possible list of the tokens' states to its probability, given what is known."""
    joint = Counter()
    for path, p in paths_of(tables, sequence).items():
        states = path[-len(sequence) :]  # which sums out any state before the first token
        if p > 0 and all(k is None or s in k for s, k in zip(states, known, strict=True)):
            joint[states] += p
    return {states: p / joint.total() for states, p in joint.items()}


@given(models(), sequences, st.booleans(), st.data())
def test_queries_about_paths_agree_with_enumeration(tables, sequence, in_segments, data):
    hmm, n, length = HMM.from_tables(*tables), len(tables[0]), len(sequence)
    hint = st.none() | st.none() | st.sets(st.integers(0, n - 1), min_size=1)
    hints = data.draw(st.lists(hint, min_size=length, max_size=length))
    posterior = posterior_of(tables, sequence, hints)
    X, known = [[], sequence, sequence], [[], hints, hints]
    with pytest.MonkeyPatch.context() as patch:
        if in_segments:
            cut_into_segments(patch)
        if not posterior:
            for query in (hmm.predict, hmm.predict_pair_proba, hmm.sample_labels, hmm.entropy):
                with pytest.raises(ValueError, match=r"sequence 1: .* probability zero"):
                    query(X, known=known)
            with pytest.raises(ValueError, match=r"sequence 1: .* probability zero"):
                hmm.predict_nbest(X, 2, known)
            return

        ranked = sorted(posterior.values(), reverse=True)
        for n_best in (3, 1000):
            empty, _, best = hmm.predict_nbest(X, n_best, known)
            assert empty == [([], 1.0)]
            assert len({tuple(states) for states, _ in best}) == len(best)
            assert_allclose([p for _, p in best], ranked[:n_best])
            assert_allclose([posterior[tuple(states)] for states, _ in best], ranked[:n_best])

        entropy = -sum(p * np.log(p) for p in ranked)
        assert_allclose(hmm.entropy(X, known), [0, entropy, entropy], atol=1e-10)
        pairs = np.zeros((length - 1, n, n))
        for states, p in posterior.items():
            pairs[range(length - 1), states[:-1], states[1:]] += p
        assert_allclose(hmm.predict_pair_proba(X, known)[2], pairs, atol=1e-12)
        marginals = marginals_of(posterior, length, n)
        assert_allclose(hmm.predict_proba(X, known)[2], marginals, atol=1e-12)
        assert tuple(hmm.predict(X, known)[2]) in posterior

        counts = Counter(map(tuple, hmm.sample_labels(X, 2000, known, random_state=0)[2]))
        assert counts.keys() <= posterior.keys()
        for states, p in posterior.items():
            assert abs(counts[states] - 2000 * p) < 6 * np.sqrt(2000 * p) + 3


def test_the_best_paths_of_numbers_with_one_missing():
    hmm = HMM.from_tables(*H2[:2], Poisson([1, 4]))
    emitted = [poisson.pmf(2, [1, 4]), [1, 1], poisson.pmf(5, [1, 4])]
    joint = np.einsum("i,i,ij,j,jk,k->ijk", H2[0], emitted[0], H2[1], emitted[1], H2[1], emitted[2])
    best = hmm.predict_nbest([[2.0, np.nan, 5.0]], 8)[0]
    assert_allclose([joint[*states] for states, _ in best], np.sort(joint.ravel())[::-1])
    assert_allclose([p for _, p in best], np.sort(joint.ravel())[::-1] / joint.sum())


def test_too_many_long_paths_are_refused():
    with pytest.raises(ValueError, match=r"n .* 5,?000"):
        HMM.from_tables(*H2).predict_nbest([[0, 1] * 10_000], 10_000)


def test_a_known_state_must_exist():
    with pytest.raises(ValueError, match="known, sequence 0, token 1: a state is not"):
        HMM.from_tables(*H2).predict([[0, 1]], known=[[None, 2]])


@pytest.mark.parametrize("on_transitions", [False, True])
def test_a_long_sequence_is_never_scored_whole(monkeypatch, on_transitions):
    hmm = HMM.from_tables(*H2[:2], [H2[2]] * 2 if on_transitions else H2[2], tol=1e9)
    X, known, sizes = [[0, 1, 1] * 20], [[None, {0, 1}, 1] * 20], []
    padded_scores = Categorical.padded_scores

    def record(family, tokens, n_components):
        sizes.append(len(tokens))
        return padded_scores(family, tokens, n_components)

    cut_into_segments(monkeypatch)
    monkeypatch.setattr(Categorical, "padded_scores", record)
    for query in (hmm.predict, hmm.predict_proba, hmm.log_joint):
        query(X, known)
    for method in (hmm.filter, hmm.forecast, hmm.score_samples, hmm.fit):
        method(X)
    hmm.set_params(em="hard").fit(X)
    assert max(sizes) == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(models(), st.lists(sequences, min_size=1, max_size=3), st.booleans(), st.booleans())
def test_an_em_step_agrees_with_enumeration(tables, X, in_segments, is_hard):
    start, _, emissions, end = tables
    X = X if max(map(len, X)) > 1 else X[:1]  # several without a transition are refused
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
