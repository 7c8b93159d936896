"""How input arrives changes no feature, and a column that has gone missing is noticed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import skseq
from skseq import CaseFeatures, Corpus, HashedFeatures, TokenFeatures, TokenUnion
from skseq.corpus import Observations, PartialLabels

TRANSFORMERS = [
    TokenFeatures(),
    CaseFeatures(),
    HashedFeatures(TokenFeatures()),
    TokenUnion([("words", TokenFeatures()), ("case", CaseFeatures())]),
    skseq.GazetteerFeatures({"city": ["Oslo"]}),
    skseq.TriggerFeatures(["in"]),
    skseq.CharacterFeatures(),
    skseq.TemplateFeatures(["U0:%x[-1,0]/%x[0,1]"], columns=["word", "pos"]),
]
TOKEN = st.fixed_dictionaries(
    {"word": st.sampled_from(["in", "Oslo", "we", "We"]), "pos": st.sampled_from("NV")}
)
SENTENCES = st.lists(st.lists(TOKEN, min_size=1, max_size=4), min_size=2, max_size=4)
seeded = settings(derandomize=True, max_examples=10, deadline=None)


def refilling_one_list(X):
    buffer = []
    for sequence in X:
        buffer[:] = sequence
        yield buffer


def refilling_dicts(X):
    dicts = [{} for _ in range(4)]
    for sequence in X:
        for reused, token in zip(dicts, sequence, strict=False):
            reused.update(token)
        yield dicts[: len(sequence)]


def refilling_one_dict(X):
    def tokens(sequence):
        reused = {}
        for token in sequence:
            reused.update(token)
            yield reused

    return [tokens(sequence) for sequence in X]


def with_keys_reversed(X):
    return [[dict(reversed(token.items())) for token in sequence] for sequence in X]


FORMS = [refilling_one_list, refilling_dicts, refilling_one_dict, with_keys_reversed]


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda t: type(t).__name__)
@pytest.mark.parametrize("form", FORMS)
@seeded
@given(X=SENTENCES)
def test_the_form_of_the_input_changes_no_feature(transformer, form, X):
    fitted = clone(transformer)
    assert list(fitted.fit_transform(form(X))) == list(clone(transformer).fit_transform(X))
    assert list(fitted.transform(form(X))) == list(fitted.transform(X))


@pytest.mark.parametrize("form", FORMS)
@seeded
@given(X=SENTENCES)
def test_the_form_of_the_input_changes_no_token(form, X):
    assert list(Corpus.from_dicts(form(X))) == X
    assert list(Observations.read(form(X)).values) == X


def test_labels_and_arrays_may_be_refilled_too():
    y = [["a", "b"], ["c", "a"]]
    assert PartialLabels.encode(refilling_one_list(y)).codes.tolist() == [0, 1, 2, 0]
    buffer = np.zeros((1, 1))
    arrays = (np.add(buffer, 1, out=buffer) for _ in range(3))
    assert Observations.read(arrays).values.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("transformer", [TokenFeatures(), HashedFeatures(TokenFeatures())])
@pytest.mark.parametrize("container", ["list", "generator", "bag"])
@pytest.mark.parametrize("n_sentences", [2, 50])
def test_one_gap_in_training_does_not_excuse_a_lost_column(
    transformer, container, n_sentences, tmp_path
):
    X = [[{"word": word, "pos": "N"} for word in "abc"] for _ in range(n_sentences)]
    X[0][1]["pos"] = None
    if container == "bag":
        X = pytest.importorskip("dask.bag").from_sequence(X, npartitions=2)
    fitted = clone(transformer)
    fitted.fit_transform(iter(X) if container == "generator" else X)
    skseq.save(fitted, tmp_path / "model")
    loaded = skseq.load(tmp_path / "model")
    with pytest.raises(ValueError, match="nearly every training token had the column 'pos'"):
        loaded.transform([["a", "b"]])
    with pytest.raises(ValueError, match="column 'pos'"):
        loaded.transform([[{"word": "a", "pos": None}] * 200])
    assert loaded.transform([[{"word": "a", "pos": None}]]).n_tokens == 1


def test_case_features_keep_no_trace_of_the_order_of_words(tmp_path):
    for name, words in (("one", "so we met Ana"), ("other", "so Ana met we")):
        skseq.save(CaseFeatures().fit([words.split()]), tmp_path / name)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_an_encoding_without_a_file_is_refused():
    with pytest.raises(ValueError, match="encoding applies to a file"):
        skseq.WordVectors({"a": [1.0]}, encoding="latin-1").fit(None)


def test_true_and_one_stay_the_same_once_hashed():
    def hashed(bias):
        return HashedFeatures().transform([[{"bias": bias, "w": w} for w in "ab" * 30]])

    y = [list("AB" * 30)]
    assert skseq.CRF().fit(hashed(1), y).predict(hashed(True)).tolist() == y
