"""What must not change the answers of the parser, the ranker, the summariser or the metrics."""

import io
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skseq
from skseq import DependencyParser, MRFRanker, Summarizer, metrics
from skseq.nlp import Index

few_seeds = settings(max_examples=4, deadline=None, derandomize=True)
SEEDS = st.integers(0, 1000)


def treebank(seed, n_sentences=40):
    """Sentences of an adjective, a noun and a verb, with twelve morphological features."""
    random, X = np.random.default_rng(seed), []
    for _ in range(n_sentences):
        X.append(
            [
                {
                    "word": f"{tag}{random.integers(30)}",
                    "upos": tag,
                    "xpos": tag[:2],
                    "feats": f"F{random.integers(12)}=1",
                }
                for tag in ("ADJ", "NOUN", "VERB")
            ]
        )
    return X, [[(2, "amod"), (3, "nsubj:pass"), (0, "root")]] * n_sentences


def with_tokens(X, change):
    return [[change(token) for token in sentence] for sentence in X]


def reverse_keys(token):
    return dict(reversed(token.items()))


def parser(X, y):
    return DependencyParser(1, random_state=0).fit(X, y)


def probabilities(model, X):
    return np.vstack(model.predict_proba(X))


@few_seeds
@given(SEEDS)
def test_a_parser_ignores_the_order_of_columns_and_the_names_of_relations(seed):
    X, y = treebank(seed)
    names = {"amod": 7, "nsubj:pass": 5, "root": 6}
    renamed = [[(head, names[relation]) for head, relation in tree] for tree in y]
    first, second = parser(X, y), parser(with_tokens(X, reverse_keys), renamed)
    assert_array_equal(probabilities(first, X), probabilities(second, X))
    assert second.predict(X).tolist() == renamed


@few_seeds
@given(SEEDS)
def test_a_parsers_lexicon_tells_nothing_of_the_order_of_the_text(seed):
    X, y = treebank(seed)
    first, second = (parser(own, y).__skseq_getstate__()["lexicon"] for own in (X, X[::-1]))
    np.testing.assert_equal(first, second)


def test_a_warm_start_takes_the_same_sentences_in_any_order():
    X, y = treebank(0)
    model = parser(X, y).set_params(warm_start=True)
    first_loss = model.loss_curve_[0]
    model.fit(with_tokens(X[::-1], reverse_keys), y)
    assert model.loss_curve_[0] < first_loss / 2
    with pytest.raises(ValueError, match="same columns and words"):
        model.fit(*treebank(1))
    with pytest.raises(ValueError, match="needs order=1"):
        model.set_params(order=2).fit(X, y)


def test_a_parser_refuses_columns_unlike_those_of_training():
    X, y = treebank(0)
    model = parser(X, y)
    with pytest.raises(ValueError, match="key 'xpos': every value is '_'"):
        model.predict(with_tokens(X, lambda token: token | {"xpos": "_"}))
    with pytest.raises(ValueError, match=r"key 'upos': .* 'adj'"):
        model.predict(with_tokens(X, lambda token: token | {"upos": token["upos"].lower()}))
    assert model.score(with_tokens(X, lambda token: token | {"word": "new"}), y) == 1
    assert model.score(X, [[(2, "amod"), (3, "nsubj"), (0, "root")]] * len(X)) == 1


def collection(seed):
    random, words = np.random.default_rng(seed), list("abcdefghijkl")
    texts = [" ".join(random.choice(words, random.integers(5, 30))) for _ in range(30)]
    queries = [text[: 2 * random.integers(1, 5)] for text in texts[:6]]
    return texts, queries, [[q, q + 10] for q in range(6)]


@few_seeds
@given(SEEDS)
def test_a_ranker_takes_weights_as_repeats_and_ignores_ids_and_containers(seed):
    texts, X, y = collection(seed)
    weights = np.random.default_rng(seed).permutation([0, 1, 1, 2, 3, 5])
    repeats = np.repeat(np.arange(6), weights)
    weighted = MRFRanker(texts).fit(X, y, weights)
    named = pd.Series(texts, [f"text {99 - d}" for d in range(len(texts))])
    repeated = MRFRanker(named).fit(np.array(X)[repeats], [set(named.index[y[q]]) for q in repeats])
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [("weights_", [0, 1, 0]), ("smoothing_", [1, 2, 3]), ("background_", "tokens")],
)
def test_a_rankers_attributes_take_effect_and_are_saved(name, value):
    texts, X, _ = collection(0)
    ranker, file = MRFRanker(texts).fit(), io.BytesIO()
    before = ranker.decision_function(X)
    setattr(ranker, name, value)
    assert not np.allclose(ranker.decision_function(X), before)
    skseq.save(ranker, file)
    file.seek(0)
    assert_array_equal(skseq.load(file).decision_function(X), ranker.decision_function(X))


def test_an_index_sorts_its_terms():
    assert Index(["we sail at dawn"]).terms(["at dawn sail we"])[0].tolist() == [0, 1, 2, 3]


def test_nothing_is_accepted_and_ignored():
    with pytest.raises(ValueError, match="needs y"):
        MRFRanker(["a"]).fit(["a"], sample_weight=[2])
    with pytest.raises(ValueError, match="background_"):
        MRFRanker(["a"]).fit().background_ = "banana"
    with pytest.raises(ValueError, match="strip_accents has no effect beside a preprocessor"):
        Index(["a"], preprocessor=str.lower, strip_accents="ascii")
    with pytest.raises(ValueError, match="token_pattern has no effect beside a tokenizer"):
        Index(["a"], tokenizer=str.split, token_pattern="a")
    summarizer = Summarizer().fit([["a", "b"]], [[1, 0]])
    with pytest.raises(AttributeError, match="fit"):
        summarizer.classes_ = [1, 0]
    with pytest.raises(ValueError, match="read-only"):
        summarizer.classes_[0] = 1


@few_seeds
@given(SEEDS, st.sampled_from([1e-3, 1000]))
def test_a_summariser_ignores_units_dtypes_and_the_names_of_speakers(seed, unit):
    random = np.random.default_rng(seed)
    X = [
        [
            {"text": "a " * random.integers(1, 9), "speaker": speaker, "duration": random.random()}
            for speaker in random.integers(3, size=6).tolist()
        ]
        for _ in range(12)
    ]
    y = [[int(sentence["duration"] > 0.6) for sentence in document] for document in X]
    other = deepcopy(X)
    for sentence in (sentence for document in other for sentence in document):
        sentence.update(speaker="cab"[sentence["speaker"]], duration=unit * sentence["duration"])
    first, second = Summarizer().fit(X, y), Summarizer().fit(other, np.array(y, bool))
    assert_allclose(probabilities(first, X), probabilities(second, other))


@pytest.mark.parametrize(
    "metric",
    [
        metrics.token_accuracy_score,
        metrics.sequence_accuracy_score,
        metrics.token_f1_score,
        metrics.span_f1_score,
        metrics.span_precision_score,
        metrics.span_recall_score,
    ],
)
@few_seeds
@given(seed=SEEDS)
def test_a_metric_takes_weights_as_repeats_and_ignores_names_and_containers(metric, seed):
    random = np.random.default_rng(seed)
    true, predicted = random.choice(["O", "B-X", "I-X", "B-Y"], (2, 30, 2))
    weights = random.integers(1, 4, 30)
    renamed = (np.char.replace(own, "X", "Z").repeat(weights, 0) for own in (true, predicted))
    expected = metric(*(own.tolist() for own in renamed))
    assert metric(true, predicted, sample_weight=weights) == pytest.approx(expected)
