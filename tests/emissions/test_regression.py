"""Switching regressions, against least squares and published likelihoods."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from skseq import HMM, NaiveBayes
from skseq.corpus import Observations
from skseq.emissions import Mixture, Regression
from tests.emissions.test_columnwise import NO_SMOOTHING, reloaded


def series(n, seed=0):
    """Columns y and x, where y's dependence on x and on its past switches every 40 rows."""
    rows = np.random.default_rng(seed).normal(size=(n, 2))
    for t in range(1, n):
        rows[t, 0] += 0.6 * rows[t - 1, 0] + (5 + 2 * rows[t, 1] if t // 40 % 2 else -rows[t, 1])
    return rows


def test_one_state_is_least_squares_on_the_complete_rows_of_each_sequence():
    X = [pd.DataFrame(series(n, n), columns=["y", "x"]) for n in (30, 1, 25)]
    X[0].loc[7, "y"] = X[2].loc[3, "x"] = np.nan
    table = pd.concat([f.assign(one=1, a=f.y.shift(1), b=f.y.shift(2)) for f in X]).dropna()
    design = table[["one", "a", "b", "x"]].to_numpy()
    coef = np.linalg.lstsq(design, table.y, rcond=None)[0]
    residuals = table.y - design @ coef
    peer = stats.norm(0, residuals.std(ddof=0))

    hmm = reloaded(HMM(1, Regression("y", ["x"], lags=2)).fit(X))
    assert_allclose([*hmm.intercepts_, *hmm.coef_[0]], coef)
    assert_allclose(hmm.score_samples(X).sum(), peer.logpdf(residuals).sum())
    assert_allclose(hmm.aic(X), 2 * 5 - 2 * peer.logpdf(residuals).sum())
    cdf = hmm.distribution_.cdf(hmm.distribution_.encode(Observations.read(X)))
    assert_allclose(cdf[~np.isnan(cdf)], peer.cdf(residuals))


@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e7)])
def test_units_and_redundant_inputs_change_nothing(unit, shift):
    X = series(160)
    expected = HMM(2, Regression(0, [1], 1), n_init=2, random_state=0).fit([X])
    other = np.column_stack([(X[:, 0] + shift) * unit, X[:, 1] / unit, X[:, 1], np.full(160, 0.1)])
    hmm = HMM(2, Regression(0, [1, 2, 3], 1), n_init=2, random_state=0).fit([other])
    found = hmm.score_samples([other]) + 159 * np.log(unit)
    assert_allclose(found, expected.score_samples([X]), atol=1e-3)
    assert np.mean(hmm.predict([other])[0] == np.arange(160) // 40 % 2) > 0.95


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(4, 90), st.booleans(), st.booleans())
def test_em_never_lowers_the_likelihood(seed, n, is_shared, is_mixture):
    X, family = [series(n, seed)], Regression(0, [1], 1, is_shared)
    family = Mixture(2, family) if is_mixture else family
    hmm = HMM(3, family, n_init=1, max_iter=1, tol=0, warm_start=True, **NO_SMOOTHING)
    scores = [hmm.fit(X).score(X) for _ in range(12)]
    assert all(later >= earlier - 1e-7 for earlier, later in itertools.pairwise(scores))


def test_samples_follow_the_lags_and_continue_from_earlier_values():
    hmm = HMM(1, Regression(lags=2)).fit([series(200)[:, 0]])
    X, _ = hmm.sample(2000, 2, random_state=0)
    assert_allclose(HMM(1, Regression(lags=2)).fit(X).coef_, hmm.coef_, atol=0.05)
    earlier, random = Observations.read([[0.0, 1e6, -1e6]]), np.random.RandomState(0)
    first = hmm.distribution_.sample_after(earlier, np.zeros(1, int), random)
    assert_allclose(first[0], hmm.coef_ @ [-1e6, 1e6], atol=20)


def test_sampled_sequences_do_not_continue_one_another():
    walk = np.random.default_rng(0).normal(size=2000).cumsum()
    hmm = HMM(1, Regression(lags=1)).fit([walk])
    X, _ = hmm.sample(100, 50, random_state=0)
    assert np.std([x[0, 0] for x in X]) < 1.5


def test_naive_bayes_tells_slopes_apart():
    random = np.random.default_rng(0)
    y, x = np.arange(200) % 2, random.uniform(1, 2, 200) * random.choice([-1, 1], 200)
    X = pd.DataFrame({"x": x, "z": x * (2 * y - 1) + random.normal(0, 0.1, 200)})
    model = reloaded(NaiveBayes(Regression("z", ["x"])).fit(X[:100], y[:100]))
    assert_allclose(model.partial_fit(X[100:], y[100:]).coef_[:, 0], [-1, 1], atol=0.05)
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="lags need sequences"):
        NaiveBayes(Regression("z", lags=1)).fit(X, y)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (Regression(), "needs a target"),
        (Regression(2), "no column 2"),
        (Regression(0, [0]), "cannot be one of the inputs"),
        (Regression(0, "x"), "inputs must be a list"),
        (Regression(0, lags=-1), "lags must be"),
        (Regression(0, lags=9), "nothing to regress"),
    ],
)
def test_bad_input_is_refused(family, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HMM(2, family).fit([series(9)])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "family", "expected"),
    [
        ("fedfunds", Regression(shared_variance=True), -508.63592),
        ("fedfunds", Regression(lags=1, shared_variance=True), -264.71069),
        ("areturns", Regression(lags=1), -745.7977),
    ],
)
def test_statas_likelihoods_are_reached(data, name, family, expected, seed):
    X = [pd.read_csv(data / f"regimes/{name}.csv")[name].to_numpy()]
    hmm = HMM(2, family, start="stationary", transition_alpha=0, random_state=seed).fit(X)
    assert_allclose(hmm.score_samples(X), expected, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("emission", ["gaussian", Regression()], ids=str)
@pytest.mark.parametrize(
    ("means", "expected"), [([59.15, 82.48], -1092.3995), ([55.31, 75.34, 84.95], -1050.3262)]
)
def test_no_state_collapses_on_the_geysers_waits(data, emission, means, expected, seed):
    X = [pd.read_csv(data / "geyser/geyser.csv").waiting.to_numpy(float)]
    hmm = HMM(len(means), emission, transition_alpha=0, random_state=seed).fit(X)
    assert_allclose(hmm.score_samples(X), expected, atol=0.01)
    assert_allclose(hmm.distribution_.mean()[:, 0], means, atol=0.1)
