import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from skseq import SVM


def data(n_classes, n_rows=150):
    X, y = make_classification(n_rows, 8, n_informative=5, n_classes=n_classes, random_state=0)
    return X * (np.abs(X) > 0.7), y


def dual_objective(model, gram):
    table, total = sparse.csr_array(model.dual_coef_).toarray(), 0
    codes = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    for i, j in itertools.combinations(range(len(model.classes_)), 2):
        beta = np.where(codes == i, table[j - 1], 0) + np.where(codes == j, table[i], 0)
        total += np.abs(beta).sum() - beta @ gram[np.ix_(model.support_, model.support_)] @ beta / 2
    return total


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_it_solves_svcs_problem(form, n_classes, kernel):
    X, y = data(n_classes)
    options = {
        "C": 2,
        "kernel": kernel,
        "coef0": 1,
        "tol": 1e-9,
        "class_weight": {1: 2},
        "decision_function_shape": "ovo",
    }
    weights = 0.5 + np.arange(len(y)) % 3
    ours, theirs = SVM(**options).fit(form(X), y, weights), SVC(**options).fit(X, y, weights)
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=1 / (8 * X.var()), coef0=1)
    assert dual_objective(ours, gram) == pytest.approx(dual_objective(theirs, gram), rel=1e-8)
    assert ours.loss_curve_[-1] == pytest.approx(-dual_objective(ours, gram))
    for other in (np.array, sparse.csr_matrix):
        assert_allclose(ours.decision_function(other(X)), theirs.decision_function(X), atol=1e-3)
    has_winner = True
    if n_classes > 2:  # else the pairs' winners form a cycle, which SVC settles by order
        has_winner = (
            ours.set_params(decision_function_shape="ovr").decision_function(X).max(axis=1) > 0
        )
        ours.set_params(decision_function_shape="ovo")
    assert np.mean(has_winner) > 0.85
    assert_array_equal(ours.predict(X)[has_winner], theirs.predict(X)[has_winner])
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    else:
        assert_array_equal(ours.support_, theirs.support_)
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    given_gram = SVM(**options | {"kernel": "precomputed"}).fit(gram, y, weights)
    assert_allclose(
        given_gram.decision_function(gram[:9]), ours.decision_function(X[:9]), atol=1e-6
    )


@settings(max_examples=60)
@given(st.integers(2, 40), st.floats(0.01, 100), st.sampled_from([0, 200]))
def test_the_solution_meets_the_conditions_of_the_optimum(n_rows, C, cache_size):
    random = np.random.default_rng(n_rows)
    X, y = random.integers(3, size=(n_rows, 2)), np.arange(n_rows) % 2  # with many equal rows
    model = SVM(C, gamma=0.7, tol=1e-8, cache_size=cache_size).fit(X, y)
    alpha, margins = np.zeros(n_rows), model.decision_function(X) * (2 * y - 1)
    alpha[model.support_] = model.dual_coef_[0] * (2 * y[model.support_] - 1)
    assert 0 <= alpha.min() <= alpha.max() <= C * (1 + 1e-15)
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)
    assert margins[alpha < C * (1 - 1e-12)].min(initial=1) > 1 - 1e-6
    assert margins[alpha > 0].max() < 1 + 1e-6


def test_the_cache_threads_and_offsets_change_nothing():
    X, y = data(3, 400)
    expected = SVM(gamma=0.1, tol=1e-9).fit(X, y).decision_function(X)
    assert_array_equal(SVM(gamma=0.1, tol=1e-9, n_jobs=2).fit(X, y).decision_function(X), expected)
    assert_allclose(
        SVM(gamma=0.1, tol=1e-9, cache_size=0.02).fit(X, y).decision_function(X),
        expected,
        atol=1e-7,
    )
    assert_allclose(
        SVM(gamma=0.1, tol=1e-9).fit(X + 1e8, y).decision_function(X + 1e8), expected, atol=1e-5
    )


def test_classes_without_weight_are_never_predicted():
    X, y = data(4)
    assert set(SVM().fit(X, y, sample_weight=y % 2).predict(X)) == {1, 3}


def test_running_out_of_steps():
    with pytest.warns(ConvergenceWarning, match="SVM did not converge"):
        assert not SVM(max_iter=3).fit(*data(2)).converged_
