import io
import json
import pickle
import shutil
import string

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skseq
from skseq import CRF, HashedFeatures, TokenFeatures, TokenUnion
from skseq.datasets import load_sample
from skseq.neural import EncoderFeatures, _pretrained
from skseq.neural._pretrained import PretrainedEncoder

transformers = pytest.importorskip("transformers")

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY = [
    *SPECIAL,
    "[",
    "]",
    *string.ascii_lowercase,
    *(f"##{c}" for c in string.ascii_lowercase),
]


def build(folder, seed):
    """A BERT with random weights that spells words out, and reads ten subwords at once."""
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }
    config = transformers.BertConfig(
        vocab_size=len(VOCABULARY), max_position_embeddings=12, **sizes
    )
    torch.manual_seed(seed)
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder)
    numbers = {name: k for k, name in enumerate(VOCABULARY)}
    transformers.BertTokenizer(numbers, model_max_length=12).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("bert"), 0)


def vectors(transformer, X):
    return [np.array([token["vector"] for token in own]) for own in transformer.fit_transform(X)]


def states(folder, subwords):
    ids = torch.tensor([[VOCABULARY.index(own) for own in ["[CLS]", *subwords, "[SEP]"]]])
    return transformers.AutoModel.from_pretrained(folder)(ids)[0][0, 1:-1].detach().numpy()


def test_words_get_their_own_subwords(folder):
    X = [["Ab", "\u200b", {"word": "c d"}, "", "\ud800"], [], ["[SEP]"]]
    first = states(folder, ["a", "##b", "[UNK]", "c", "d", "[UNK]", "[UNK]"])
    last = states(folder, ["[", "s", "##e", "##p", "]"])
    found = vectors(EncoderFeatures(folder, layers=-1), X)
    assert_allclose(
        found[0], [first[:2].mean(0), first[2], first[3:5].mean(0), *first[5:]], atol=1e-5
    )
    assert_allclose(found[2][0], last.mean(0), atol=1e-5)
    found = vectors(EncoderFeatures(str(folder), layers=[2], pooling="first"), X)
    assert_allclose(found[0], first[[0, 2, 3, 5, 6]], atol=1e-5)
    assert len(EncoderFeatures(folder).transform([])) == 0


def test_a_long_sentence_is_read_in_overlapping_windows(folder):
    letters = list(string.ascii_lowercase[:18])
    parts = [(0, slice(7)), (5, slice(2, 6)), (8, slice(3, 10))]
    expected = np.vstack([states(folder, letters[k : k + 10])[kept] for k, kept in parts])
    found = vectors(EncoderFeatures(folder, layers=-1), [letters, ["x" * 50]])
    assert_allclose(found[0], expected, atol=1e-5)
    assert np.isfinite(found[1]).all()


def test_a_search_encodes_each_sentence_once(folder, tmp_path, monkeypatch):
    (X, y), seen, encode = load_sample(), [], PretrainedEncoder.vectors
    monkeypatch.setattr(
        PretrainedEncoder, "vectors", lambda self, *a: seen.extend(a[0]) or encode(self, *a)
    )
    parts = [("words", TokenFeatures()), ("bert", EncoderFeatures(folder, cache=tmp_path / "new"))]
    model = make_pipeline(TokenUnion(parts), CRF())
    search = GridSearchCV(model, {"crf__c2": [0.1, 1]}, cv=2, error_score="raise").fit(
        X[:60], y[:60]
    )
    assert sorted(map(tuple, seen)) == sorted(set(map(tuple, X[:60])))
    assert pickle.loads(pickle.dumps(search)).score(X[:60], y[:60]) > 0.95


def test_the_cache_tells_models_and_settings_apart(tmp_path):
    X, found = [["a", "bc"], ["ab", "c"]], []
    for seed, settings in [(1, {}), (1, {"layers": 0}), (1, {"pooling": "first"}), (2, {})]:
        plain = EncoderFeatures(build(tmp_path / "model", seed), **settings)
        state = torch.get_rng_state()
        found.append(np.array(vectors(plain, X)))
        assert torch.equal(state, torch.get_rng_state())
        for _ in range(2):
            assert_array_equal(vectors(plain.set_params(cache=tmp_path), X), found[-1])
    assert len({own.tobytes() for own in found}) == 4
    (tmp_path / "vectors.sqlite").write_text("damaged" * 99)
    with pytest.raises(OSError, match="safe to delete"):
        plain.transform(X)


@pytest.mark.parametrize(
    "bad", [{"layers": 3}, {"layers": []}, {"pooling": "max"}, {"cache": True}], ids=str
)
def test_mistakes(folder, bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        EncoderFeatures(folder, **bad).transform([["a"]])


def test_a_folder_must_exist_and_have_a_tokenizer(tmp_path):
    with pytest.raises(ValueError, match="no such folder"):
        EncoderFeatures(tmp_path / "none").transform([["a"]])
    for path in build(tmp_path, 0).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ValueError, match="Save its tokenizer"):
        EncoderFeatures(tmp_path).transform([["a"]])


def reloaded(model, library):
    file = io.BytesIO()
    (skseq.save if library is skseq else library.dump)(model, file)
    file.seek(0)
    return library.load(file)


def edit_json(path, edit):
    contents = json.loads(path.read_text())
    edit(contents)
    path.write_text(json.dumps(contents))


def change(folder, part):
    if part == "weights":  # as cp -p would, keeping the time of modification
        other = build(folder.with_name("other"), 1) / "model.safetensors"
        shutil.copystat(folder / other.name, other)
        shutil.copy2(other, folder)
    elif part == "tokenizer":
        swapped = {"a": VOCABULARY.index("b"), "b": VOCABULARY.index("a")}
        edit_json(folder / "tokenizer.json", lambda own: own["model"]["vocab"].update(swapped))
    else:
        edit_json(folder / "config.json", lambda own: own.update(num_attention_heads=1))


# How to wrap the transformer, and how to find the fitted one.
WRAPPERS = {
    "alone": (lambda own: own, lambda step: step),
    "union": (lambda own: TokenUnion([("bert", own)]), lambda step: step.transformers_[0][1]),
    "hashed": (HashedFeatures, lambda step: step.transformer_),
    "both": (
        lambda own: HashedFeatures(TokenUnion([("bert", own)])),
        lambda step: step.transformer_.transformers_[0][1],
    ),
}


@pytest.mark.parametrize("part", ["weights", "tokenizer", "setting 'num_attention_heads'"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_pipeline_takes_only_the_encoder_that_it_was_fitted_with(tmp_path, wrapper, part):
    (wrap, find), X, y = WRAPPERS[wrapper], [["a", "b"], ["b"]], [["A", "B"], ["B"]]
    folder = build(tmp_path / "model", 0)
    model = make_pipeline(wrap(EncoderFeatures(folder, cache=tmp_path)), CRF()).fit(X, y)
    expected = np.vstack(model.predict_proba(X))
    original = shutil.copytree(folder, tmp_path / "moved")
    change(folder, part)
    for copy in (reloaded(model, skseq), reloaded(model, joblib), model):
        with pytest.raises(ValueError, match=f"differs in its {part}\\."):
            copy.predict(X)
        find(copy[0]).set_params(model="absent")
        with pytest.raises(ValueError, match=r"no such folder.*set_params"):
            copy.predict(X)
        find(copy[0]).set_params(model=original, cache=None)
        assert_array_equal(np.vstack(copy.predict_proba(X)), expected)
    refitted = make_pipeline(wrap(EncoderFeatures(folder, cache=tmp_path)), CRF()).fit(X, y)
    assert not np.array_equal(np.vstack(refitted.predict_proba(X)), expected)  # no stale vectors


def test_hashing_a_bag_pins_the_encoder_too(folder):
    X = pytest.importorskip("dask.bag").from_sequence([["a"], ["b"]])
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        hashed = HashedFeatures(TokenUnion([("bert", EncoderFeatures(folder))])).fit(X)
    expected = EncoderFeatures(folder).fit(None).fingerprint_
    assert hashed.transformer_.transformers_[0][1].fingerprint_ == expected


def test_an_encoder_that_was_saved_again_is_the_same(folder, tmp_path):
    fitted = EncoderFeatures(folder).fit(None)
    expected = fitted.transform([["ab"]])[0][0]["vector"]
    transformers.AutoModel.from_pretrained(folder).save_pretrained(tmp_path)  # now with a pooler
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", lambda own: own.update(transformers_version="9", new=1))
    fitted.set_params(model=tmp_path)
    assert_array_equal(fitted.transform([["ab"]])[0][0]["vector"], expected)


def test_a_model_from_the_hub_keeps_its_revision(tmp_path, monkeypatch):
    repository = tmp_path / "models--someone--bert"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(commit, seed):
        build(repository / "snapshots" / commit, seed)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)
        _pretrained._latest_revision.cache_clear()  # as in a new process

    def vector(transformer):
        return transformer.transform([["ab"]])[0][0]["vector"]

    publish("a" * 40, 0)
    first = EncoderFeatures("someone/bert").fit(None)
    expected = vector(first)
    publish("b" * 40, 1)
    second = EncoderFeatures("someone/bert").fit(None)
    assert (first.revision_, second.revision_) == ("a" * 40, "b" * 40)
    assert not np.allclose(vector(second), expected)
    for library in (skseq, joblib):
        assert_array_equal(vector(reloaded(first, library)), expected)


def test_a_public_model_tells_senses_apart():
    X = ["we sat on the river bank", "he fished from the muddy bank", "she paid cash into the bank"]
    try:
        found = vectors(
            EncoderFeatures("sentence-transformers/all-MiniLM-L6-v2"), map(str.split, X)
        )
    except OSError:
        pytest.skip("needs the Hugging Face hub")
    river, muddy, money = (own[-1] / np.linalg.norm(own[-1]) for own in found)
    assert river @ muddy > river @ money
