import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import skseq
from skseq import CRF, CRFCV, MEMM, SpanExtractor, StructuredPerceptron, TokenFeatures
from skseq.datasets import load_sample
from tests.naive import TOY_X, TOY_Y

WORDS, Y = load_sample()
X = [[{"w": w, "end": w[-2:], "title": w.istitle()} for w in own] for own in WORDS]


def marginals(model, X):
    return np.concatenate(model.predict_proba(X))


def with_numbers(unit, offset=0.0):
    """Give tokens whose "signal" decides the label, and whose "noise" does not, and the labels."""
    values = np.random.default_rng(0).normal(size=(60, 5, 2))
    X = [[{"signal": a * unit + offset, "noise": b / unit + offset} for a, b in s] for s in values]
    return X, np.where(values[..., 0] > 0, "A", "B").tolist()


@pytest.mark.parametrize(
    "tagger",
    [
        CRF(),
        CRF(order=2, edge_features=["title"]),
        CRFCV(c2s=[0.5, 1]),
        MEMM(),
        StructuredPerceptron(random_state=0),
    ],
    ids=repr,
)
def test_only_the_weights_below_the_threshold_go(tagger, tmp_path):
    before = marginals(tagger.fit(X, Y), X)
    threshold = np.median(np.abs(tagger.coef_.data)) * 1.01
    pruned = tagger.prune(threshold)
    assert type(pruned) is type(tagger)
    for name in ("state_features_", "edge_features_"):
        weights = getattr(tagger, name)
        assert getattr(pruned, name) == {k: w for k, w in weights.items() if abs(w) >= threshold}
    used = {key[0] for key in pruned.state_features_ | pruned.edge_features_}
    assert set(pruned.feature_names_) == used < set(tagger.feature_names_)
    assert_allclose(marginals(tagger, X), before, rtol=0)
    assert_allclose(marginals(tagger.prune(0), X), before, atol=1e-12)
    skseq.save(pruned, tmp_path / "model")
    loaded = skseq.load(tmp_path / "model")
    assert_allclose(marginals(loaded, X), marginals(pruned, X), atol=1e-12)
    with pytest.raises(ValueError, match="no token has the key 'w'"):
        loaded.predict([[{"W": "a", "end": "a", "title": False}] * 9])


def test_the_default_drops_a_small_share_of_the_squared_weights():
    model = skseq.make_pipeline(TokenFeatures(), CRF()).fit(WORDS, Y)
    pruned = model.prune()
    whole, kept = model[-1].coef_.data, pruned[-1].coef_.data
    assert len(kept) < 0.9 * len(whole)
    assert kept @ kept >= 0.995 * (whole @ whole)
    assert pruned.score(WORDS, Y) >= model.score(WORDS, Y) - 0.005
    assert CRF().fit(TOY_X, TOY_Y).prune().predict(TOY_X).tolist() == TOY_Y


@pytest.mark.parametrize("threshold", [1, 1e9])
def test_heavy_pruning_refuses_no_ordinary_input(threshold):
    pruned = CRF().fit(X, Y).prune(threshold)
    assert list(map(len, pruned.predict(X))) == list(map(len, Y))
    assert len(pruned.predict(X[:1])[0]) == len(Y[0])


def test_real_values_are_judged_in_standardised_units(tmp_path):
    results = []
    for unit, offset in [(1, 0), (1e6, 0), (1e-3, 500)]:
        X, y = with_numbers(unit, offset)
        skseq.save(CRF().fit(X, y).prune(1), tmp_path / "model")
        pruned = skseq.load(tmp_path / "model")
        assert pruned.feature_names_.tolist() == ["signal"]
        assert pruned.score(X, y) > 0.95
        results.append(marginals(pruned, X))
    assert_allclose(results[1:], [results[0]] * 2, atol=1e-3)


def test_unscaled_real_values_are_kept():
    X, y = with_numbers(100)
    X = [[token | {"w": str(t)} for t, token in enumerate(tokens)] for tokens in X]
    assert CRF(scale=None).fit(X, y).prune(1e9).feature_names_.tolist() == ["noise", "signal"]


def test_a_pruned_model_is_trained_only_afresh(tmp_path):
    crf = CRF(solver="sgd", random_state=0).fit(X, Y)
    skseq.save(crf.prune(), tmp_path / "model")
    for pruned in (skseq.load(tmp_path / "model"), pickle.loads(pickle.dumps(crf.prune()))):
        with pytest.raises(ValueError, match="pruned model"):
            pruned.partial_fit(X, Y)
        with pytest.raises(ValueError, match="pruned model"):
            pruned.set_params(warm_start=True).fit(X, Y)
        pruned.set_params(warm_start=False).fit(X, Y)
        assert pruned.state_features_ == crf.state_features_
    assert pruned.partial_fit(X, Y).state_features_ == crf.partial_fit(X, Y).state_features_


def test_what_cannot_be_pruned():
    with pytest.raises(ValueError, match="not fitted"):
        CRF().prune()
    with pytest.raises(ValueError, match="threshold"):
        CRF().fit(TOY_X, TOY_Y).prune(-1)
    with pytest.raises(AttributeError, match="no weights of its own"):
        MEMM(LogisticRegression()).fit(TOY_X, TOY_Y).prune()
    given = CRF.from_weights(["A", "B"], ["f", "g"], [[1, 0.1], [0, 0]], np.zeros((2, 2)))
    with pytest.raises(ValueError, match="Pass a threshold"):
        given.prune()
    assert given.prune(0.5).feature_names_.tolist() == ["f"]


def test_a_span_extractor(tmp_path):
    texts = ["Nora Quist lives in Oslo.", "We met Bo Ek in Lund."]
    spans = [[(0, 10, "PER"), (20, 24, "LOC")], [(7, 12, "PER"), (16, 20, "LOC")]]
    model = SpanExtractor().fit(texts, spans)
    skseq.save(model.prune(), tmp_path / "model")
    assert skseq.load(tmp_path / "model").score(texts, spans) == 1
    assert model.prune(1e9).taggers_[0][-1].coef_.nnz == 0 < model.taggers_[0][-1].coef_.nnz
