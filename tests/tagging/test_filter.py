"""`filter` on every tagger: probabilities without look-ahead."""

from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skseq import CRF, MEMM, HMMTagger, StackedTagger, StructuredPerceptron

RANDOM = np.random.default_rng(0)
Y = [["S-X", "O", "B-X", "E-X", "O"], ["B-X", "I-X", "E-X"], ["O", "O", "S-X", "S-X"]] * 4
X = [[{"v": "BEIOS".index(label[0]) + RANDOM.normal()} for label in labels] for labels in Y]

MEMMS = [MEMM(), MEMM(order=2, edge_features=True), MEMM(LogisticRegression(), order=2)]
OPEN_ENDED = [
    CRF(fit_boundaries=False, class_weight={"O": 3}),
    CRF(fit_boundaries=False, edge_features=True),
    MEMM(order=0),
    MEMM(LogisticRegression(), order=0),
    *MEMMS,
    StackedTagger(LogisticRegression()),
]
TAGGERS = [
    *OPEN_ENDED,
    CRF(),
    CRF(order=2),
    StructuredPerceptron(),
    HMMTagger(),
    HMMTagger(order=2),
]
if find_spec("torch"):
    from skseq.neural import NeuralTagger

    SMALL = {"embedding_size": 4, "hidden_size": 4, "tol": 10, "n_iter_no_change": 1}
    TAGGERS += [NeuralTagger(*kinds, **SMALL) for kinds in [("birnn", "crf"), ("window", "crf")]]
    TAGGERS.append(NeuralTagger("rnn", "memm", **SMALL))
    OPEN_ENDED.append(NeuralTagger("birnn", "memm", **SMALL))


@pytest.mark.parametrize("tagger", TAGGERS, ids=repr)
def test_neither_later_tokens_nor_the_end_change_it(tagger):
    tagger = clone(tagger).fit(X, Y)
    changed = X[0][:3] + [{"v": -9.0}] * 4
    whole, empty, other, prefix = tagger.filter([X[0], [], changed, X[0][:3]])
    assert empty.shape == (0, 5)
    assert_allclose(whole.sum(axis=1), 1)
    assert_allclose(other[:3], whole[:3], atol=1e-6)
    assert_allclose(prefix, whole[:3], atol=1e-6)
    assert prefix[-1, 0] > 0  # B-X, although no sequence may end in it


@pytest.mark.parametrize("tagger", OPEN_ENDED, ids=repr)
def test_without_stop_weights_it_is_the_last_marginal_of_each_prefix(tagger):
    tagger = clone(tagger).set_params(constraints=None).fit(X, Y)
    marginals = tagger.predict_proba([X[0][: t + 1] for t in range(5)])
    assert_allclose(tagger.filter(X)[0], [table[-1] for table in marginals], atol=1e-6)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("size", [1, 300])
def test_a_crf_against_enumeration(order, size):
    crf = CRF(order=order, scale=None).fit(X, Y)
    values, labels = size * np.array([0.5, 2.0, -1.0, 3.0]), crf.classes_
    scores, triples = np.outer(values, crf.coef_.toarray()), crf.transition_features_
    filtered = crf.filter([[{"v": value} for value in values]])[0]
    paths = np.array(list(product(range(5), repeat=4)))
    totals = crf.start_[paths[:, 0]] + scores[np.arange(4), paths].sum(axis=1)
    totals += crf.transitions_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    for k, path in enumerate(labels[paths].tolist()):
        totals[k] += sum(triples.get(tuple(path[t : t + 3]), 0) for t in range(2))
    assert_allclose(filtered[-1], np.bincount(paths[:, -1], softmax(totals)), atol=1e-12)
