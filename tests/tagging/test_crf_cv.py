"""`CRFCV` chooses as a grid search would, leaks nothing, and calibrates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit

from skseq import CRF, CRFCV, RowClassifier, TokenFeatures
from skseq.datasets import load_sample
from skseq.metrics import span_f1_scorer, token_f1_score

WORDS, Y = (part[:90] for part in load_sample())
X = TokenFeatures(window=1).transform(WORDS)


def noisy(n, seed, n_words=300):
    """Words that say a little about their labels, so that a weak penalty overfits."""
    random = np.random.default_rng(seed)
    words = random.integers(n_words, size=(n, 10, 3))
    y = (words[..., 0] % 2) ^ (random.random((n, 10)) < 0.25)
    X = [
        [{"hint": str(a % 2), "a": str(b), "b": str(c)} for a, b, c in row]
        for row in words.tolist()
    ]
    return X, y.tolist()


def flat_f1(model, X, y):
    return f1_score(np.hstack(y), np.hstack(model.predict(X)), average="macro")


@pytest.mark.parametrize(
    ("scoring", "reference"),
    [
        (None, span_f1_scorer),
        ("accuracy", None),
        ("f1_macro", flat_f1),
        (make_scorer(f1_score, average="macro", pos_label=None), flat_f1),
        (flat_f1, flat_f1),
        ("token_f1", make_scorer(token_f1_score)),
    ],
)
def test_the_scores_are_those_of_a_grid_search(scoring, reference):
    model = CRFCV([0.1, 3], scoring=scoring, calibrate=False, tol=1e-6).fit(X, Y)
    search = GridSearchCV(CRF(tol=1e-6), {"c2": [3, 0.1]}, scoring=reference, cv=3).fit(X, Y)
    for k in range(3):
        name = f"split{k}_test_score"
        assert_allclose(model.cv_results_[name], search.cv_results_[name], atol=0.01)
    assert model.c2_ == search.best_params_["c2"]
    assert model.state_features_ == search.best_estimator_.state_features_
    assert len(pd.DataFrame(model.cv_results_)) == 2


def test_no_fold_has_seen_its_held_out_labels():
    y = np.random.default_rng(0).integers(2, size=(90, 8)).tolist()
    model = CRFCV().fit([[{"id": f"{s}-{t}"} for t in range(8)] for s in range(90)], y)
    assert model.cv_results_["mean_test_score"].max() < 0.56


def test_the_path_stops_once_the_score_has_turned():
    model = CRFCV([10, 1, 0.1, 0.01, 1e-3, 1e-4], scoring="neg_log_loss").fit(*noisy(60, 0))
    assert (model.c2_, model.cv_results_["param_c2"].tolist()) == (1, [10, 1, 0.1, 0.01])


def test_the_temperature_mends_overconfidence_and_keeps_the_labels():
    plain, model = (CRFCV([0.01], calibrate=flag).fit(*noisy(100, 0)) for flag in (False, True))
    X, y = noisy(100, 1)
    assert (plain.temperature_, model.temperature_ > 2) == (1, True)
    assert model.log_likelihood(X, y).sum() > 0.7 * plain.log_likelihood(X, y).sum()
    assert model.predict(X).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize("cv", [3, GroupKFold(3)], ids=str)
def test_groups_stay_whole(cv):
    groups, sizes = np.arange(90) % 3, []
    X = [[{"group": str(group)}] * 2 for group in groups]

    def n_groups(model, X, y):
        sizes.append(len({sequence[0]["group"] for sequence in X}))
        return 0.0

    CRFCV([1], cv=cv, scoring=n_groups).fit(X, [["A", "B"]] * 90, groups=groups)
    assert sizes == [1, 1, 1]


@pytest.mark.parametrize(
    ("cv", "n_folds"),
    [(LeaveOneOut(), 12), (ShuffleSplit(2, random_state=0), 2), (50, 12)],
    ids=str,
)
def test_any_splitter(cv, n_folds):
    results = CRFCV([1, 0.1], [0, 0.1], cv=cv).fit(X[:12], Y[:12]).cv_results_
    assert sum(name.startswith("split") for name in results) == n_folds
    assert results["params"][0] == {"c1": 0.1, "c2": 1}


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_tiny_corpus_is_learnt(n):
    assert CRFCV().fit(X[:n], Y[:n]).predict(X[:n]).tolist() == Y[:n]


def test_one_long_sequence_is_cut_where_its_scheme_allows():
    words, labels = ([item for row in part for item in row] for part in (WORDS, Y))
    model = CRFCV([1, 0.1]).fit(TokenFeatures(window=1).transform([words]), [labels])
    assert model.cv_results_["split2_test_score"].max() > 0.5


def test_unknown_labels_integer_tags_and_rows():
    names = sorted({label for row in Y for label in row})
    tags = [[names.index(label) if t % 7 else -100 for t, label in enumerate(row)] for row in Y]
    assert 0.3 < CRFCV([0.1], label_names=names).fit(X, tags).cv_results_["mean_test_score"] < 0.9
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(400) < 0.05) % 2
    table = np.column_stack([np.arange(400) // 40, 2000 + 2 * y + random.normal(size=400)])
    assert RowClassifier(CRFCV(), 0).fit(table, y).score(table, y) > 0.93


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"c2s": 0.1}, "c2s must be a list"),
        ({"c1s": [-1]}, "each of c1s"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [([0], [])]}, "fold 0"),
        ({"scoring": "f2"}, "scoring must be"),
        ({"scoring": f1_score}, "a metric, not a scorer"),
        ({"pairs": "some"}, "pairs"),
    ],
)
def test_mistakes(parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CRFCV(**parameters).fit(X[:5], Y[:5])
