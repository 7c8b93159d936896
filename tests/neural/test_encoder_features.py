import pickle
import string

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skseq import CRF, TokenFeatures, TokenUnion
from skseq.datasets import load_sample
from skseq.neural import EncoderFeatures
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
