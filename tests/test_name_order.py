"""Training in batches leaves names sorted, so their order shows nothing of any batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skseq import HMM, HMMTagger, NaiveBayes, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TEXTS = [["zebra", "yak"], ["mole", "zebra"], ["ant", "yak", "owl"], ["bee", "mole"]]
WORDS = sorted({word for text in TEXTS for word in text})
ROWS = [{word: 1.0 + i + t for t, word in enumerate(text)} for i, text in enumerate(TEXTS)]
CLASSES = [0, 1, 1, 0]


def streamed(model, X):
    for row, label in zip(X, CLASSES, strict=True):
        model.partial_fit([row], [label], classes=[0, 1])
    return model


@pytest.mark.parametrize(
    ("emission", "X", "names"),
    [
        ("multinomial", ROWS, lambda model: model.feature_names_),
        ("bernoulli", ROWS, lambda model: model.feature_names_),
        ("independent", ROWS, lambda model: model.number_keys_),
        ("auto", [{"w": text} for text in TEXTS], lambda model: [w for _, w in model.symbols_]),
    ],
)
def test_naive_bayes_in_batches_is_one_fit_of_all(emission, X, names):
    model, whole = streamed(NaiveBayes(emission), X), NaiveBayes(emission).fit(X, CLASSES)
    assert list(names(model)) == WORDS
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_the_perceptron_keeps_each_weight_with_its_name():
    matrix = np.array([[word in text for word in WORDS] for text in TEXTS], float)
    model = streamed(Perceptron(fit_intercept=False), [dict.fromkeys(text, 1) for text in TEXTS])
    assert model.feature_names_.tolist() == WORDS
    assert model.coef_.any()
    assert_allclose(model.coef_, streamed(Perceptron(fit_intercept=False), matrix).coef_)


@pytest.mark.parametrize("model", [HMM(2, n_init=1, random_state=0), HMMTagger()], ids=repr)
def test_a_warm_start_sorts_new_symbols_among_the_old(model):
    y = [[0, 1], [1, None], [None, 1, 0], [0, 1]]
    model = clone(model).set_params(warm_start=True).fit(TEXTS[:1], y[:1]).fit(TEXTS[2:], y[2:])
    assert model.symbols_.tolist() == WORDS
    assert model.probabilities_.sum(axis=0).argmin() == WORDS.index("zebra")


@pytest.mark.parametrize("X", [TEXTS, [[{word: 2.5} for word in text] for text in TEXTS]])
def test_a_neural_tagger_keeps_each_embedding_with_its_name(X):
    pytest.importorskip("torch")
    from skseq.neural import NeuralTagger

    y = [[t % 2 for t in range(len(text))] for text in TEXTS]
    tagger = NeuralTagger(embedding_size=4, hidden_size=4, max_iter=5, random_state=0)
    expected = tagger.fit(X[:1], y[:1]).predict_proba(X[:1])[0]
    tagger.set_params(learning_rate=1e-12).partial_fit(X[1:], y[1:])
    indexer = tagger._model.indexer
    vocabulary = indexer.words if X is TEXTS else indexer.vectoriser.vocabulary
    assert [name.decode() for name in vocabulary.names] == WORDS
    assert_allclose(tagger.predict_proba(X[:1])[0], expected, atol=0.02)
    assert tagger._model.counts.tolist() == [sum(w in text for text in TEXTS) for w in WORDS]
