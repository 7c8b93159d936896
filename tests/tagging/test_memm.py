import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import issparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from skseq import CRF, MEMM
from skseq.spans import convert
from tests import naive
from tests.naive import TOY_X, TOY_Y
from tests.tagging.test_enumeration import LocalWeights, data

EXACT = {"C": 0.5, "tol": 1e-10, "max_iter": 10_000}


def test_order_zero_is_logistic_regression():
    X, y = naive.tagged([4, 7, 1] * 10)
    rows = DictVectorizer().fit_transform(map(naive.features, itertools.chain(*X)))
    expected = LogisticRegression(**EXACT).fit(rows, np.hstack(y)).predict_proba(rows)
    built_in = MEMM(order=0, c2=1, pairs="all", tol=0, scale=None)
    for memm in (built_in, MEMM(LogisticRegression(**EXACT), order=0)):
        assert_allclose(np.vstack(memm.fit(X, y).predict_proba(X)), expected, atol=1e-6)


@pytest.mark.parametrize("edge_features", [None, True, ["word"]])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("scheme", [None, "bioes"])
def test_an_estimator_is_asked_what_it_would_be_asked_token_by_token(order, edge_features, scheme):
    X, y = data([3, 5, 1, 4] * 6)
    y = convert(y, "bioes")

    def row(token, history):
        values = naive.features(token)
        keys = [k for k in values if edge_features is True or (edge_features and "word" in k)]
        joined = {f"{history[-1]} {key}": values[key] for key in keys}
        return {**values, **joined, **{str(history[-n:]): 1 for n in range(1, order + 1)}}

    def rows(tokens, labels):
        return [row(token, (None, None, *labels[:t])) for t, token in enumerate(tokens)]

    vectoriser = DictVectorizer()
    matrix = vectoriser.fit_transform(itertools.chain(*map(rows, X, y)))
    local = LogisticRegression(**EXACT).fit(matrix, np.hstack(y))
    memm = MEMM(LogisticRegression(**EXACT), order, edge_features=edge_features, constraints=scheme)
    sequence, classes = data([3], seed=5)[0][0], local.classes_.tolist()

    def may_follow(before, label):
        is_open = before is not None and before[0] in "BI"
        goes_on = label is not None and label[0] in "IE"
        return not scheme or (is_open == goes_on and not (goes_on and before[1:] != label[1:]))

    best = memm.fit(X, y).predict_nbest([sequence], 1000)[0]
    assert sum(p for _, p in best) == pytest.approx(1)
    for path, found in best[:20]:
        expected = 1
        for t, p in enumerate(local.predict_proba(vectoriser.transform(rows(sequence, path)))):
            before = path[t - 1] if t else None
            p *= [may_follow(before, c) and (t < 2 or may_follow(c, None)) for c in classes]
            expected *= p[classes.index(path[t])] / p.sum()
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("edge_features", [False, True])
def test_greedy_takes_the_likeliest_label_that_leaves_a_way_on(order, edge_features):
    memm = MEMM(order=order, decoder="greedy", edge_features=edge_features and order > 0, c2=3)
    weights = LocalWeights(memm.fit(*data([3, 5, 1, 4] * 4)))
    X, _ = data([4] * 12, seed=3)
    known = [[None, None, "I-X" if s % 2 else None, None] for s in range(12)]
    for sequence, given, found in zip(X, known, memm.predict(X, known), strict=True):
        paths = list(weights.scores(sequence, given))
        for t, token in enumerate(sequence):
            before = (None, *paths[0][:t])
            label = max({path[t] for path in paths}, key=lambda c: weights.step(token, before, c))
            paths = [path for path in paths if path[t] == label]
        assert found == list(paths[0])


def test_label_bias():
    y = [["r1", "i", "b"]] * 30 + [["r2", "o", "b"]] * 10
    X = [[{"letter": label[0]} for label in labels] for labels in y]
    paths = [("r1", "i"), ("r2", "o"), ("i", "b"), ("o", "b")]
    assert MEMM(constraints=paths).fit(X, y).predict(X)[-1] == y[0]
    assert CRF(constraints=paths).fit(X, y).predict(X)[-1] == y[-1]


class Counting(LogisticRegression):
    calls = None

    def predict_proba(self, X):
        Counting.calls.append((X.shape[0], issparse(X)))
        return super().predict_proba(X)


@pytest.mark.parametrize(("order", "n_rows"), [(0, 2000), (1, 100 + 1900 * 3), (2, 400 + 1800 * 9)])
def test_prediction_is_one_call(order, n_rows, monkeypatch):
    monkeypatch.setattr(Counting, "calls", [])
    X, y = naive.tagged([20] * 100)
    assert MEMM(Counting(), order).fit(X, y).score(X, y) > 0.9
    assert Counting.calls == [(n_rows, get_tags(Counting()).input_tags.sparse)]


@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(), KNeighborsClassifier(1), HistGradientBoostingClassifier(max_iter=9)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimators_that_give_zeros_or_need_dense_rows(estimator):
    X, y = data([5] * 60)
    memm = MEMM(estimator).fit(X, y)
    assert memm.score(X, y) > 0.8
    assert not hasattr(estimator, "classes_")
    assert memm.estimator_.classes_.tolist() == memm.classes_.tolist()
    assert memm.predict(X, [[None, "I-X"] + [None] * 3] * 60)[0][:2] == ["B-X", "I-X"]


def test_random_state_seeds_the_estimator():
    memm = MEMM(DecisionTreeClassifier(), random_state=3).fit(TOY_X, TOY_Y)
    assert (memm.estimator.random_state, memm.estimator_.random_state) == (None, 3)


def test_an_estimator_trains_on_what_is_certain():
    X, y = naive.tagged([6] * 50)
    partial = [[*labels[:4], None, {"A", "B"}] for labels in y]
    cut = MEMM(LogisticRegression()).fit([s[:4] for s in X], [labels[:4] for labels in y])
    found = MEMM(LogisticRegression()).fit(X, partial)
    assert_allclose(np.vstack(found.predict_proba(X)), np.vstack(cut.predict_proba(X)), atol=1e-6)


def test_the_kind_of_model_can_change_between_fits():
    memm = MEMM().fit(TOY_X, TOY_Y).set_params(estimator=LogisticRegression()).fit(TOY_X, TOY_Y)
    assert not any(hasattr(memm, name) for name in ("coef_", "loss_curve_", "transitions_"))
    assert memm.set_params(estimator=None, warm_start=True).fit(TOY_X, TOY_Y).estimator_ is None
    assert memm.coef_.shape == (2, 2)


@pytest.mark.parametrize(
    ("memm", "message"),
    [
        (MEMM(LinearSVC()), "estimator must be a classifier with predict_proba"),
        (MEMM(LogisticRegression), "estimator must be"),
        (MEMM(LogisticRegression(), c2=3), "c2 does not apply"),
        (MEMM(KNeighborsClassifier()), "takes no sample_weight"),
        (MEMM(order=0, edge_features=True), "edge_features need"),
        (MEMM(order=3), "order"),
        (MEMM(decoder="beam"), "decoder"),
    ],
)
def test_bad_parameters_are_named(memm, message):
    with pytest.raises((TypeError, ValueError), match=message):
        memm.fit(TOY_X, TOY_Y, sample_weight=[1, 2])
