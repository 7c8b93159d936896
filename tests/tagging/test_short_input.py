"""A few short sequences get the answers, and the errors, of the general route."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skseq import CRF, Corpus

VALUES = st.sampled_from(
    ["a", "b", "z", 0, 1, -2.5, 1e300, float("nan"), True, False, None, ["a"], [0.5], {"w": "a"}]
)
CHANGES = st.dictionaries(st.sampled_from(["w", "v", "cap", "new", "next"]), VALUES, max_size=1)


def token(t):
    return {"w": "ab"[t % 2], "v": t / 3, "cap": t % 3 == 0, "next": {"w": "ab"[t % 3 > 0]}}


X = [[token(s + t) for t in range(6)] for s in range(9)]
Y = [[["B-X", "I-X", "O"][t % 3] for t in range(6)] for _ in range(9)]


@pytest.fixture(scope="module", params=["auto", None])
def crf(request):
    return CRF(scale=request.param).fit(X, Y)


def outcome(crf, X):
    try:
        return crf.predict(X).tolist()
    except (TypeError, ValueError) as error:
        return str(error)


@settings(max_examples=200, deadline=None)
@given(st.lists(st.lists(st.just({}) | CHANGES, max_size=4), max_size=3), st.just({}) | CHANGES)
def test_the_same_labels_or_error(crf, changes, everywhere):
    X = [[token(t) | own | everywhere for t, own in enumerate(sequence)] for sequence in changes]
    assert outcome(crf, X) == outcome(crf, tuple(X))


def test_it_is_used_and_leaves_the_model_unchanged(crf):
    before = pickle.dumps(crf)
    assert crf._predict_short(X[:2]).tolist() == crf.predict(Corpus.from_dicts(X[:2])).tolist()
    assert pickle.dumps(crf) == before


def test_a_new_fit_is_not_answered_by_the_old_weights():
    crf, words = CRF(), [[{"w": "a"}], [{"w": "b"}]]
    for y in ([["A"], ["B"]], [["B"], ["A"]]):
        assert crf.fit(words, y).predict(words).tolist() == y
