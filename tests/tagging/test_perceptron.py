import itertools
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from skseq import StructuredPerceptron
from tests import naive
from tests.naive import TOY_X, TOY_Y


def counts(sequence, path):
    found = Counter(itertools.pairwise((None, *path, None)))
    for token, label in zip(sequence, path, strict=True):
        found.update({(name, label): x for name, x in naive.features(token).items()})
    return found


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("hidden", [False, True])
def test_it_is_collins_perceptron(average, hidden):
    random, classes = np.random.default_rng(0), ["A", "B", "C"]
    tagger = StructuredPerceptron(average, pairs="all", scale=None)
    weights, sums = Counter(), Counter()
    X, y = naive.tagged([3, 1, 4, 2] * 5)
    for step, (sequence, labels) in enumerate(zip(X, y, strict=True)):
        for token in sequence:
            token |= {"noise": random.uniform(-1, 1), "v": random.uniform(-1, 1, 2)}
            token |= {"u": random.uniform(-1, 1, 1)} if step % 3 else {}
        if hidden and len(labels) > 2 and step > 3:
            labels[:2] = None, {"A", labels[1]}
        sets = [set(classes) if c is None else set(c) for c in labels]

        def score(path, sequence=sequence, sets=sets):
            tie = sum(c in own for c, own in zip(path, sets, strict=True)) * 2.0**-20
            return sum(weights[key] * x for key, x in counts(sequence, path).items()) - tie

        # Of equal paths, the one with the lowest labels from the last token back is taken.
        paths = [path[::-1] for path in itertools.product(classes, repeat=len(sequence))]
        guess = max(paths, key=score)
        right = max((p for p in paths if all(map(set.__contains__, sets, p))), key=score)
        for path, sign in ((right, 1 + step % 2), (guess, -1 - step % 2)):
            weights.update({key: sign * x for key, x in counts(sequence, path).items()})
        sums.update(weights)
        tagger.partial_fit([sequence], [labels], classes, [1 + step % 2])

    expected = {key: w / len(X) for key, w in sums.items()} if average else weights
    found = tagger.state_features_ | tagger.transition_features_
    for label, start, stop in zip(classes, tagger.start_, tagger.stop_, strict=True):
        found |= {(None, label): start, (label, None): stop}
    for key in {*expected, *found}:
        assert found.get(key, 0) == pytest.approx(expected.get(key, 0), rel=1e-6, abs=1e-9)
    assert tagger.temperature_ == 1


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_temperature_calibrates_and_changes_no_label(average, early_stopping):
    def noisy(seed):
        X, y = naive.tagged([6] * 400, seed=seed)
        rare = iter(np.random.default_rng(seed).integers(1500, size=2400))
        return [[{"word": t["word"], "rare": str(next(rare))} for t in s] for s in X], y

    (X, y), (X_new, y_new) = noisy(0), noisy(1)
    plain, apply_temperature = (
        StructuredPerceptron(average, calibrate, early_stopping=early_stopping).fit(X, y, [8] * 400)
        for calibrate in (False, True)
    )
    assert plain.temperature_ == 1 != apply_temperature.temperature_
    assert plain.predict(X_new).tolist() == apply_temperature.predict(X_new).tolist()
    assert_allclose(
        apply_temperature.transitions_ * apply_temperature.temperature_, plain.transitions_
    )
    assert (
        apply_temperature.log_likelihood(X_new, y_new).sum()
        > plain.log_likelihood(X_new, y_new).sum()
    )
    confidence = np.vstack(apply_temperature.predict_proba(X_new)).max(axis=1).mean()
    assert confidence == pytest.approx(apply_temperature.score(X_new, y_new), abs=0.04)


def test_the_temperature_is_sane_with_little_or_perfect_data():
    assert StructuredPerceptron().fit(TOY_X, TOY_Y).temperature_ == 1
    proba = StructuredPerceptron().fit(TOY_X * 20, TOY_Y * 20).predict_proba(TOY_X)[0]
    assert 0.6 < proba[0, 0] < 0.999


def test_warm_start_goes_on_with_the_same_average():
    X, y = naive.tagged([60])
    whole = StructuredPerceptron(max_iter=6)
    halves = StructuredPerceptron(max_iter=3, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        whole.fit(X, y), halves.fit(X, y).fit(X, y)
    assert halves.state_features_ == pytest.approx(whole.state_features_)
    assert (whole.n_iter_, whole.converged_) == (6, False)


def test_warm_start_keeps_the_temperature():
    X, y = naive.tagged([5] * 60)
    tagger = StructuredPerceptron(warm_start=True).fit(X, y)
    assert 1 != tagger.temperature_ == tagger.fit(X[:3], y[:3]).temperature_


def test_early_stopping_keeps_the_most_accurate_weights():
    X, y = naive.tagged([5] * 100)
    tagger = StructuredPerceptron(early_stopping=True, n_iter_no_change=2).fit(X, y)
    held = np.random.RandomState(0).choice(100, 10, replace=False)
    assert tagger.score([X[i] for i in held], [y[i] for i in held]) == max(
        tagger.validation_scores_
    )
    assert tagger.n_iter_ == tagger.validation_scores_.argmax() + 3


def test_an_overflow_is_an_error():
    with pytest.raises(ValueError, match=r"sequence 0: .* up to 1e\+100"):
        StructuredPerceptron().fit(*naive.tagged([9] * 4), sample_weight=[1e308] * 4)
