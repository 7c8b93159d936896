"""Stochastic gradient, and learning from a stream."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from skseq import CRF, StructuredPerceptron, TokenFeatures
from skseq.datasets import load_sample
from tests import naive
from tests.naive import TOY_X, TOY_Y
from tests.tagging.test_enumeration import Weights, data


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"c2": 0.1, "pairs": "all"},
        {"c1": 1},
        {"order": 2, "edge_features": True},
        {"class_weight": {"O": 3}, "transitions": "seen"},
    ],
    ids=str,
)
@pytest.mark.parametrize("hidden", [False, True])
def test_sgd_nears_the_optimum_of_lbfgs(parameters, hidden):
    X, y = data([3, 5, 1, 4] * 20)
    y = [[None, *labels[1:]] if hidden and s % 3 else labels for s, labels in enumerate(y)]
    weights, options = np.arange(80) % 3 * 2.0, {"c2": 1, **parameters}
    exact = CRF(tol=1e-9, **options).fit(X, y, weights)
    crf = CRF(solver="sgd", tol=2e-4, random_state=0, **options).fit(X, y, weights)
    assert 1 <= crf.loss_curve_[-1] / exact.loss_curve_[-1] < 1.01
    assert len(crf.state_features_) == pytest.approx(len(exact.state_features_), abs=3)


def test_the_last_loss_is_the_objective():
    X, y = data([3, 2, 1, 3] * 4)
    crf = CRF(c2=0.3, solver="sgd", scale=None, random_state=0).fit(X, y)
    assert crf.loss_curve_[-1] == pytest.approx(Weights(crf).objective(X, y, 0.3), rel=1e-5)


@pytest.mark.parametrize("tagger", [CRF(solver="sgd", random_state=0), StructuredPerceptron()])
def test_sorted_data_and_raw_numbers_do_no_harm(tagger):
    X, y = load_sample()
    X = list(TokenFeatures(window=1).transform(X))
    expected = clone(tagger).fit(X[:200], y[:200]).score(X[200:], y[200:])
    for t, token in enumerate(token for sequence in X for token in sequence):
        token |= {"year": 2000 + t % 25, "time": 1.7e9 + t}
    order = sorted(range(200), key=y.__getitem__)
    tagger.fit([X[s] for s in order], [y[s] for s in order])
    assert tagger.score(X[200:], y[200:]) > expected - 0.015 > 0.9


@pytest.fixture(
    params=[
        CRF(solver="sgd", random_state=0),
        CRF(0.01, solver="sgd", order=2, edge_features=True, transitions="seen", random_state=0),
        StructuredPerceptron(),
    ],
    ids=repr,
)
def learner(request):
    return clone(request.param)


def test_a_stream_is_nearly_as_good_as_a_fit(learner):
    X, y = load_sample()
    X = TokenFeatures(window=1).transform(X)
    for low in list(range(0, 200, 20)) * 3:
        learner.partial_fit(X[low : low + 20], y[low : low + 20])
    whole = CRF().fit(X[:200], y[:200])
    assert learner.score(X[200:], y[200:]) > whole.score(X[200:], y[200:]) - 0.03
    assert (learner.scheme_, learner.n_iter_, len(learner.loss_curve_)) == ("bio", 30, 30)


def test_new_features_labels_and_vectors_leave_the_old_ones(learner):
    old = [[{"w": "red", "n": 300, "u": [1.0, 2.0]}, {"w": "fox"}]]
    learner.set_params(**{"average": False} if hasattr(learner, "average") else {})
    before = learner.fit(old, [["J", "N"]]).state_features_
    new = [[{"w": "ran", "v": [1.0]}, {"w": "and"}]] * 5
    learner = pickle.loads(pickle.dumps(learner)).partial_fit(new, [["V", "C"]] * 5)
    assert learner.classes_.tolist() == ["C", "J", "N", "V"]
    assert learner.predict(new[:1])[0] == ["V", "C"]
    after = learner.state_features_
    assert {key: after[key] for key in before} == pytest.approx(before)


def test_a_batch_of_small_values_is_measured_against_the_earlier_ones(learner):
    X, y = naive.tagged([6] * 160)
    for t, token in enumerate(token for sequence in X for token in sequence):
        token["price"] = 1.0 if 600 <= t < 660 else 4000.0 + t
    for low in range(0, 110, 10):
        learner.partial_fit(X[low : low + 10], y[low : low + 10])
    assert learner.score(X[110:], y[110:]) > 0.88


@pytest.mark.parametrize("scale", [1e-12, 1e90])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_scale_of_sample_weights_does_not_matter(learner, method, scale):
    X, y = naive.tagged([6] * 30)
    scaled = clone(learner)
    if isinstance(learner, CRF):
        scaled.set_params(c1=learner.c1 * scale, c2=learner.c2 * scale)
    expected = getattr(learner, method)(X, y).score(X, y)
    found = getattr(scaled, method)(X, y, sample_weight=[scale] * 30).score(X, y)
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("tagger", [CRF(c2=0, solver="sgd", tol=0.01), StructuredPerceptron()])
def test_tiny_values_are_learnt_from(tagger):
    random = np.random.default_rng(0)
    y = random.integers(3, size=(50, 6))
    X = (4 * np.eye(3)[y] + random.normal(size=(50, 6, 3))) * 1e-5
    assert tagger.set_params(random_state=0).fit(X, y).score(X, y) > 0.97


def test_edge_keys_may_come_later():
    crf = CRF(solver="sgd", edge_features=["cap"]).partial_fit(TOY_X, TOY_Y)
    assert crf.partial_fit([[{}, {"cap": True}]], [["J", "N"]]).edge_features_["cap", "J", "N"] > 0


def test_the_scheme_is_that_of_all_labels_so_far(learner):
    def scheme_after(y):
        return learner.partial_fit([[{}] * len(labels) for labels in y], y).scheme_

    assert scheme_after([["O", "O"]]) is None
    assert scheme_after([["B-X", "I-X", "O"]] * 200) == "bio"
    assert scheme_after([["O", "I-Y"]]) == "bio"
    assert learner.classes_.tolist() == ["B-X", "B-Y", "I-X", "I-Y", "O"]
    with pytest.raises(ValueError, match="'NOUN' is not a span label"):
        scheme_after([["NOUN"]])


def test_classes_can_be_declared(learner):
    learner.partial_fit(TOY_X, TOY_Y, classes=np.array(["V", "J"]))
    assert learner.predict_proba(TOY_X)[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, [[{"v": [1.0]}]], [["O"]], "expected a vector of 2 values"),
        ({}, [[{"w": "a"}]], [[1]], "string labels with integer"),
        ({}, [[{"w": np.nan}]], [["A"]], "NaN"),
        ({"class_weight": "balanced"}, [[{"w": "a"}]], [["O"]], "balanced"),
        ({"early_stopping": True}, TOY_X, TOY_Y, "early_stopping"),
    ],
)
def test_a_failed_call_says_why_and_changes_nothing(learner, parameters, X, y, message):
    learner.partial_fit(*data([3, 3])).set_params(**parameters)
    before = pickle.dumps(learner)
    with pytest.raises((TypeError, ValueError), match=message):
        learner.partial_fit(X, y)
    assert pickle.dumps(learner) == before


def test_only_sgd_has_partial_fit_and_it_can_follow_lbfgs():
    X, y = naive.tagged([5] * 60)
    crf = CRF().fit(X, y)
    assert not hasattr(crf, "partial_fit")
    assert crf.set_params(solver="sgd", random_state=0).partial_fit(X[:2], y[:2]).score(X, y) > 0.9


def test_warm_start_of_sgd_begins_near_the_optimum():
    X, y = naive.tagged([5] * 200)
    crf = CRF(solver="sgd", warm_start=True, random_state=0).fit(X, y)
    first, last = crf.loss_curve_[[0, -1]]
    assert crf.fit(X, y).loss_curve_[0] < 1.1 * last < first
