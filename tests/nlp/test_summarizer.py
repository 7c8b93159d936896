import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV

from skseq import Summarizer
from skseq.nlp._sentence_features import Documents
from tests.corpora import bbc, first_sentences

NEWS = ["Rain shut the port.", "The port may open when the rain stops.", "...", "Ships wait."]


def meetings(n=40):
    """A sentence is kept if it opens a turn."""
    random = np.random.default_rng(0)
    speakers = random.integers(2, size=(n, 12))
    X = [
        [
            {"text": f"{t} " * random.integers(1, 9), "speaker": f"s{who}", "duration": 1.5}
            for t, who in enumerate(own)
        ]
        for own in speakers
    ]
    return X, (np.diff(speakers, prepend=-1) != 0).astype(int).tolist()


def test_the_features():
    talk = [
        {"text": "a", "speaker": who, "turn": turn}
        for who, turn in zip("AAAB", [1, 1, 2, 3], strict=True)
    ]
    features = Documents.read([NEWS, [], talk]).features
    counts = CountVectorizer(token_pattern=r"\w+").fit_transform(NEWS).toarray()
    weighted = counts * np.log(5 / (counts > 0).sum(axis=0))
    similarity = cosine_similarity(weighted, [weighted.sum(axis=0)]).ravel()
    assert_allclose(features["similarity"][:4], similarity, atol=1e-8)
    nothing = [np.nan] * 4
    for name, expected in {
        "position": [0, 1, 2, 3] * 2,
        "length before": [0, 4, 8, 0, 0, 1, 1, 1],
        "length after": [8, 0, 2, 0, 1, 1, 1, 0],
        "new speaker": [*nothing, 1, 0, 0, 1],
        "speaker's share": [*nothing, 0.75, 0.75, 0.75, 0.25],
        "position in turn": [*nothing, 0, 1, 0, 0],
    }.items():
        assert_allclose(features[name], expected)


def test_speakers_are_learnt_and_may_then_be_missing():
    X, y = meetings()
    model = GridSearchCV(Summarizer(), {"n_bins": [2, 4]}, cv=2, error_score="raise").fit(X, y)
    assert model.best_score_ > 0.95
    batch = model.predict_proba([X[0], [], NEWS, [""]])
    assert [own.shape for own in batch] == [(12, 2), (0, 2), (4, 2), (1, 2)]
    assert_allclose(batch[2], model.predict_proba([NEWS])[0])
    assert model.predict([[]]).tolist() == [[]]
    assert model.best_estimator_.set_params(max_sentences=3).summarize([["a", " ", "a"]])[0] == "a"


@pytest.mark.parametrize(
    ("budget", "kept"),
    [
        ({}, [1, 0, 0, 1]),
        ({"max_sentences": 0.5}, [1, 0, 0, 1]),
        ({"max_sentences": 9}, [1, 1, 1, 1]),
        ({"max_words": 6}, [1, 0, 0, 1]),
        ({"max_words": 15}, [1, 1, 1, 1]),
        ({"max_words": 3, "max_sentences": 1}, [0, 0, 0, 1]),
    ],
)
def test_budgets(budget, kept):
    model = Summarizer(**budget).fit([NEWS] * 5, [[1, 0, 0, 1]] * 5)
    assert model.predict([NEWS])[0] == kept
    assert model.summarize([NEWS])[0] == " ".join(np.compress(kept, NEWS))
    assert model.score([NEWS], [[1, 0, 0, 1]]) == f1_score([1, 0, 0, 1], kept)


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (Summarizer(), ["One text. Not split."], [[1]], "expected a list of sentences"),
        (Summarizer(), [["a", {"words": "b"}]], [[1, 0]], "sequence 0, token 1: .*'text'"),
        (Summarizer(), [["a", {"text": "b", "duration": "1 s"}]], [[1, 0]], "key 'duration'"),
        (Summarizer(), [["a", "b"]], [[1, 2]], "sequence 0, token 1: expected 0 or 1"),
        (Summarizer(), [["a", "b"]], [[1]], "2 tokens in X but 1 in y"),
        (Summarizer(), [["a", "b"]], [[1, 1]], "some with 0"),
        (Summarizer(1.5), [["a", "b"]], [[1, 0]], "max_sentences"),
    ],
)
def test_bad_input(model, X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y)


def test_on_news_it_beats_the_first_sentences(data):
    X, y = bbc(data)
    model = Summarizer(0.4).fit(X[::4], y[::4])
    baseline = f1_score(np.hstack(y[1::4]), np.hstack(first_sentences(model.predict(X[1::4]))))
    assert model.score(X[1::4], y[1::4]) > baseline + 0.1
