"""The families of one number, against scipy.stats."""

import io
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import skseq
from skseq import HMM, HMMClassifier, HMMTagger, NaiveBayes
from skseq.emissions import (
    Bernoulli,
    Gamma,
    Gaussian,
    Mixture,
    NegativeBinomial,
    Poisson,
    StudentT,
    VonMises,
)

CASES = {
    "gamma": (Gamma(shapes=[0.7, 9], scales=[1, 2]), [stats.gamma(0.7), stats.gamma(9, scale=2)]),
    "t": (
        StudentT(locations=[0, 12], scales=[1, 2], dfs=[5, 9]),
        [stats.t(5), stats.t(9, 12, 2)],
    ),
    "negative binomial": (
        NegativeBinomial(means=[2, 40], sizes=[1.5, 10]),
        [stats.nbinom(1.5, 1.5 / 3.5), stats.nbinom(10, 0.2)],
    ),
    "von mises": (
        VonMises(directions=[-1, 1], concentrations=[8, 70]),
        [stats.vonmises(8, -1), stats.vonmises(70, 1)],
    ),
}
NO_SMOOTHING = {"transition_alpha": 0, "random_state": 0}
each_case = pytest.mark.parametrize("name", CASES)


def true_model(family):
    return HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], family)


def draw(name, n, seed=0):
    X, states = true_model(CASES[name][0]).sample(n, random_state=seed)
    return X[0].astype(float), np.array(states[0])


def log_density(peer, x):
    return peer.logpmf(x) if hasattr(peer, "logpmf") else peer.logpdf(x)


def reloaded(model):
    skseq.save(model, file := io.BytesIO())
    return skseq.load(io.BytesIO(file.getvalue()))


@each_case
def test_densities_and_samples_agree_with_scipy(name):
    given_family, peers = CASES[name]
    family, (X, states) = true_model(given_family).distribution_, draw(name, 4000)
    for k, peer in enumerate(peers):
        assert_allclose(family.log_prob(X)[:, k], log_density(peer, X[:, 0]), atol=1e-9)
        lowest = peer.cdf(-np.pi) if name == "von mises" else 0
        assert_allclose(family.cdf(X)[:, k, 0], peer.cdf(X[:, 0]) - lowest, atol=1e-9)
        masses = peer.pmf(X[:, 0]) if hasattr(peer, "pmf") else 0
        assert_allclose(family.point_mass(X)[:, k, 0], masses, atol=1e-12)
        assert_allclose(family.mean()[k], peer.mean(), rtol=1e-4)
        assert_allclose(family.variance()[k], peer.var(), rtol=1e-3)
        own = X[states == k]
        jitter = np.random.default_rng(0).random(len(own))
        uniforms = family.cdf(own)[:, k, 0] - jitter * family.point_mass(own)[:, k, 0]
        assert stats.kstest(uniforms, "uniform").pvalue > 0.001
    assert np.isnan(family.cdf(np.array([[np.nan]]))).all()


@each_case
def test_the_fit_is_the_maximum_likelihood_and_skips_missing_values(name):
    X, states = draw(name, 600)
    x = X[states == 0, 0]
    make = {
        "gamma": lambda a, b, _: stats.gamma(np.exp(a), scale=np.exp(b)),
        "t": lambda a, b, c: stats.t(np.exp(a + 1), b, np.exp(c)),
        "negative binomial": lambda a, b, _: stats.nbinom(np.exp(a), 1 / (1 + np.exp(b))),
        "von mises": lambda a, b, _: stats.vonmises(np.exp(a), b),
    }[name]
    best = optimize.minimize(lambda p: -log_density(make(*p), x).sum(), np.zeros(3))
    hmm = HMM(1, type(CASES[name][0])(), tol=1e-12).fit([np.insert(x, [0, 5, 5], np.nan)])
    assert_allclose(hmm.score_samples([x]), -best.fun, atol=1e-5)


@each_case
def test_states_are_recovered_in_order_and_saved(name):
    X, states = draw(name, 500)
    hmm = HMM(2, type(CASES[name][0])(), n_init=2, random_state=1).fit([X])
    assert np.mean(hmm.predict([X])[0] == states) > 0.97
    assert reloaded(hmm).bic([X]) == hmm.bic([X])


@each_case
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), n=st.integers(3, 60), is_mixture=st.booleans())
def test_em_never_lowers_the_likelihood(name, seed, n, is_mixture):
    X = np.hstack([draw(name, n, seed)[0].round(), np.ones((n, 1))])
    X[np.random.default_rng(seed).random(X.shape) < 0.15] = np.nan
    family = type(CASES[name][0])()
    family = Mixture(2, family) if is_mixture else family
    hmm = HMM(3, family, n_init=1, max_iter=1, tol=0, warm_start=True, **NO_SMOOTHING)
    scores = [hmm.fit([X]).score([X]) for _ in range(12)]
    assert all(later >= earlier - 1e-7 for earlier, later in itertools.pairwise(scores))


@pytest.mark.parametrize(("name", "shift"), [("gamma", 0), ("t", 1e6)])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_change_nothing(name, shift, unit):
    X, _ = draw(name, 200)
    hmm, other = HMM(2, type(CASES[name][0])(), n_init=2, random_state=0), (X + shift) * unit
    expected = hmm.fit([X]).score([X]) - np.log(unit)
    assert_allclose(hmm.fit([other]).score([other]), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["gamma", "negative binomial", "von mises"])
def test_naive_bayes_goes_on_after_loading(name):
    (X, y), family = draw(name, 200), type(CASES[name][0])()
    whole = NaiveBayes(family).fit(X, y)
    halves = reloaded(NaiveBayes(family).fit(X[:100], y[:100])).partial_fit(X[100:], y[100:])
    assert_allclose(halves.predict_proba(X), whole.predict_proba(X), atol=1e-7)
    assert whole.score(X, y) > 0.95


@each_case
def test_taggers_and_classifiers_take_the_family(name):
    (X, y), family = draw(name, 300), type(CASES[name][0])()
    assert HMMTagger(emission=family).fit([X], [y.tolist()]).score([X], [y.tolist()]) > 0.97
    pieces = [piece for k in (0, 1) for piece in np.array_split(X[y == k], 4)]
    labels = [0] * 4 + [1] * 4
    assert HMMClassifier(HMM(1, family)).fit(pieces, labels).score(pieces, labels) == 1


def test_naive_bayes_fits_student_t_by_em():
    X, y = draw("t", 400)
    model = reloaded(NaiveBayes(StudentT()).fit(X, y))
    for k in (0, 1):
        own, fitted = X[y == k, 0], (model.dfs_[k], model.locations_[k], model.scales_[k])
        best = stats.t.logpdf(own, *stats.t.fit(own)).sum()
        assert_allclose(stats.t.logpdf(own, *fitted).sum(), best, atol=0.01)
    with pytest.raises(ValueError, match="partial_fit cannot add rows"):
        model.partial_fit(X, y)


def test_gamma_has_a_mass_at_zero_only_where_there_are_zeros():
    x = np.random.default_rng(0).gamma(2, 3, 80)
    X = np.column_stack([np.append(x, np.zeros(20)), np.append(x, x[:20])])
    family = HMM(1, Gamma()).fit([X]).distribution_
    shape, _, scale = stats.gamma.fit(x, floc=0)
    assert_allclose(family.zero_masses_, [[0.2, 0]], atol=1e-11)
    assert_allclose([family.shapes_[0, 0], family.scales_[0, 0]], [shape, scale])
    assert family.n_parameters() == 5
    rows = np.array([[0, np.nan], [2, np.nan]])
    densities = [0.2, 0.8 * stats.gamma.pdf(2, shape, scale=scale)]
    assert_allclose(np.exp(family.log_prob(rows)[:, 0]), densities)
    assert_allclose(family.cdf(rows)[0, 0, 0], family.point_mass(rows)[0, 0, 0])
    draws = family.sample(np.zeros(100_000, int), np.random.RandomState(0))
    assert_allclose(draws.var(axis=0), family.variance()[0], rtol=0.03)


def test_angles_wrap_round():
    x = stats.vonmises(4, np.pi).rvs(300, random_state=0)
    fits = [HMM(1, VonMises()).fit([angles]) for angles in (x, x % (2 * np.pi))]
    assert_allclose(fits[0].directions_, fits[1].directions_)
    assert abs(fits[0].directions_[0, 0]) > 3


@pytest.mark.parametrize(
    "family",
    [
        *(Gaussian(kind) for kind in ("spherical", "diag", "tied", "full")),
        Poisson(),
        Bernoulli(),
        Mixture(2, Poisson()),
    ],
    ids=str,
)
def test_variances_and_distribution_functions_agree_with_samples(family):
    X = np.random.default_rng(0).poisson([[1, 4]] * 50 + [[9, 2]] * 50).astype(float)
    fitted = HMM(2, family, n_init=1, random_state=0).fit([X]).distribution_
    draws = fitted.sample(np.ones(50_000, int), np.random.RandomState(0))
    point = np.array([[1.0, 1.0]])
    assert_allclose(fitted.variance()[1], draws.var(axis=0), rtol=0.03, atol=0.003)
    assert_allclose(fitted.cdf(point)[0, 1], (draws <= 1).mean(axis=0), atol=0.01)
    assert_allclose(fitted.point_mass(point)[0, 1], (draws == 1).mean(axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("family", "x", "message"),
    [
        (Gamma(), [1.0, -2.0], "token 1: expected a number from 0 up"),
        (VonMises(), [1.0, 90.0], "token 1: expected an angle in radians"),
        (NegativeBinomial(), [1.0, 2.5], "token 1: expected a whole count"),
        (Gamma(shapes=[1, 2]), [1.0, 2.0], "needs scales too"),
        (Gamma([1, -2], [1, 1]), [1.0, 2.0], "shapes must be from"),
        (StudentT(df=0), [1.0, 2.0], "df must be"),
    ],
)
def test_bad_input_is_refused(family, x, message):
    with pytest.raises(ValueError, match=message):
        HMM(2, family).fit([x])


def test_one_crash_gets_no_state_of_its_own_under_student_t():
    calm_and_wild = Gaussian(means=[0.05, -0.05], covariances=[0.7**2, 2.0**2])
    truth = HMM.from_tables([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], calm_and_wild)
    X, _ = truth.sample(1000, random_state=0)
    X[0][500] = -22
    bics = [HMM(n, StudentT(), **NO_SMOOTHING).fit(X).bic(X) for n in (1, 2, 3)]
    assert np.argmin(bics) == 1
