"""The marginal decoder and `class_weight`, which both decide by marginal probabilities."""

import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skseq
from skseq import CRF, HMM, MEMM, HMMTagger, MaxEnt, RowClassifier, StructuredPerceptron
from skseq.chain import Chain, CheckpointedChain, ScoredSequences, _checkpointed
from skseq.spans import labels_to_spans

CYCLE = [(i, j) for i in range(3) for j in (i, (i + 1) % 3)]
LINEAR = [CRF(), MEMM(), StructuredPerceptron()]


def cycles(n_sequences, length, seed=0):
    """Give noisy readings of labels that stay, or go on to the next of three."""
    random = np.random.default_rng(seed)
    y = (random.random((n_sequences, length)) < 0.8).cumsum(axis=1)
    y = (y + random.integers(3, size=(n_sequences, 1))) % 3
    return list((y + 2 * random.normal(size=y.shape))[:, :, None]), y.tolist()


def rare_runs(seed):
    """Give long runs, of which those of the label 1 hold an eighth of the tokens."""
    random = np.random.default_rng(seed)
    y = ((random.random((40, 200)) < 0.05).cumsum(axis=1) + np.arange(40)[:, None]) % 8 == 0
    readings = y + 1.5 * random.normal(size=y.shape)
    return [[{"bias": 1, "v": v} for v in row] for row in readings.tolist()], y.astype(int)


def assert_best_product(model, X):
    answers = model.predict(X), model.predict_proba(X), model.predict_nbest(X, 3**5)
    for predicted, marginals, ranking in zip(*answers, strict=True):
        products = {tuple(path): marginals[range(5), path].prod() for path, _ in ranking}
        assert products[tuple(predicted)] == pytest.approx(max(products.values()))


def assert_best_expected_gain(model, X, weights):
    """Compare `predict` with a search of all the labellings that have any probability."""
    for known in (None, [[None, {0, 2}, None, None, None]] * len(X)):
        rankings = model.predict_nbest(X, 3**5, known)
        for predicted, ranking in zip(model.predict(X, known), rankings, strict=True):
            paths, probabilities = map(np.array, zip(*ranking, strict=True))
            is_right = paths[:, None] == paths
            gains = (is_right * weights[paths]).sum(axis=2) @ probabilities
            assert gains[paths.tolist().index(predicted)] == pytest.approx(gains.max())


@pytest.mark.parametrize(
    "tagger",
    [
        *LINEAR,
        CRF(order=2, edge_features=True),
        MEMM(order=0),
        MEMM(order=2),
        MEMM(MaxEnt()),
        HMMTagger(),
        HMMTagger(order=2),
    ],
    ids=repr,
)
def test_the_marginal_decoder_gives_the_best_allowed_path(tagger):
    X, _ = cycles(60, 5, seed=1)
    tagger = clone(tagger).set_params(constraints=CYCLE, decoder="marginal").fit(*cycles(60, 5))
    assert_best_expected_gain(tagger, X, np.ones(3))
    if hasattr(tagger, "class_weight"):
        tagger.set_params(
            class_weight={1: 3, 2: 0.5},
        ).fit(*cycles(60, 5))
        assert_best_expected_gain(tagger, X, np.array([1, 3, 0.5]))
        assert_best_product(tagger.set_params(decoder="viterbi"), X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("emit_on", ["states", "transitions"])
def test_an_hmm_takes_no_impossible_transition(emit_on):
    allowed = np.roll(np.eye(3, dtype=bool), 1, axis=1)
    allowed[0, 0] = True
    hmm = HMM(3, allowed=allowed, emit_on=emit_on, decoder="marginal", max_iter=2, random_state=0)
    X = np.random.default_rng(0).choice(list("abc"), (60, 5)).tolist()
    assert_best_expected_gain(hmm.fit(X), X, np.ones(3))
    if emit_on == "states":  # here the tokens' likeliest states are no path
        arg_max = np.stack(hmm.predict_proba(X)).argmax(axis=2)
        assert not allowed[arg_max[:, :-1], arg_max[:, 1:]].all()


def test_a_long_sequence_is_decoded_alike_in_segments(monkeypatch):
    monkeypatch.setattr(_checkpointed, "SEGMENT_CELLS", 56)
    random = np.random.default_rng(0)
    allowed = np.eye(3, dtype=bool) | np.roll(np.eye(3, dtype=bool), 1, axis=1)
    chain = Chain(np.where(allowed, random.normal(size=(3, 3)), -np.inf), stop=[0, -np.inf, 0])
    scores = random.normal(size=(500, 3))
    scores[::9, 1] = -np.inf
    blocks = [
        kind(chain, lambda low, high: scores[low:high].copy(), np.array([20, 500]))
        for kind in (ScoredSequences, CheckpointedChain)
    ]
    whole, in_segments = (block.max_gain_path(np.copy) for block in blocks)
    assert_array_equal(in_segments, whole)
    assert allowed[whole[:-1], whole[1:]].all()
    assert (whole != blocks[0].marginals(np.copy).argmax(axis=1)).any()


@pytest.mark.parametrize("decoder", ["marginal", "viterbi", "greedy"])
def test_rows_obey_the_constraints(decoder):
    X, y = cycles(50, 40)
    table = np.column_stack([np.repeat(np.arange(50), 40), np.vstack(X)])
    memm = MEMM(constraints=CYCLE)
    paths = [
        RowClassifier(tagger, 0, decoder=decoder).fit(table, np.ravel(y)).predict(table)
        for tagger in (memm, make_pipeline(memm), GridSearchCV(memm, {"c2": [0.5]}, cv=2))
    ]
    assert_array_equal(paths, [paths[0]] * 3)
    for path in paths[0].reshape(50, 40).tolist():
        assert set(itertools.pairwise(path)) <= set(CYCLE)


@pytest.mark.parametrize("tagger", LINEAR, ids=repr)
@pytest.mark.parametrize("is_stream", [False, True])
def test_class_weight_balances_recall_on_long_runs(tagger, is_stream):
    (X, y), (X_test, y_test) = rare_runs(0), rare_runs(1)
    recalls = []
    for class_weight in (None, {1: 7} if is_stream else "balanced"):
        model = clone(tagger).set_params(class_weight=class_weight)
        if is_stream and hasattr(model, "partial_fit"):
            for low in [*range(0, 40, 5)] * 5:
                model.partial_fit(X[low : low + 5], y[low : low + 5])
        else:
            model.fit(X, y)
        predicted = np.concatenate(model.predict(X_test))
        recalls.append(recall_score(y_test.ravel(), predicted, average=None))
    plain, weighted = recalls
    assert weighted.mean() > plain.mean() + 0.02
    assert weighted.min() > plain.min() + 0.1


@pytest.mark.parametrize("tagger", [*LINEAR, MEMM(MaxEnt()), MEMM(decoder="greedy")], ids=repr)
def test_the_queries_of_a_weighted_tagger_agree(tagger):
    X, codes = rare_runs(0)
    y = np.array(["O", "I-X"])[codes]
    plain = clone(tagger).fit(X, y)
    file = io.BytesIO()
    weighted = clone(tagger).set_params(class_weight={"I-X": 20}).fit(X, y)
    skseq.save(weighted.set_params(class_weight=None), file)  # the weights are fitted state
    weighted = skseq.load(io.BytesIO(file.getvalue()))

    expected = np.stack(plain.predict_proba(X)) * [20, 1]
    assert_allclose(np.stack(weighted.predict_proba(X)), expected / expected.sum(2, keepdims=True))
    predicted = np.stack(weighted.predict(X))
    assert (predicted == "I-X").sum() > (np.stack(plain.predict(X)) == "I-X").sum()
    if tagger.decoder != "greedy":
        assert_array_equal(predicted, weighted.classes_[expected.argmax(axis=2)])
    assert weighted.score(X, y) == pytest.approx((predicted == y).mean())
    for spans, labels in zip(weighted.predict_spans(X), predicted, strict=True):
        assert [span[:3] for span in spans] == [span[:3] for span in labels_to_spans(labels)]


def test_weighted_rows_are_the_arg_max_of_their_probabilities():
    X, y = rare_runs(0)
    table = [[s, token["v"]] for s, sequence in enumerate(X) for token in sequence]
    model = RowClassifier(CRF(class_weight="balanced"), 0).fit(table, y.ravel())
    assert_array_equal(model.predict(table), model.predict_proba(table).argmax(axis=1))
    assert recall_score(y.ravel(), model.predict(table), average=None).min() > 0.7


def test_class_weight_needs_a_calibrated_perceptron():
    with pytest.raises(ValueError, match="needs calibrate=True"):
        StructuredPerceptron(class_weight={1: 2}, calibrate=False).fit(*cycles(3, 5))
