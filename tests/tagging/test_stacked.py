import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import skseq
from skseq import MaxEnt, RowClassifier, StackedTagger


def readings(seed, n_sequences=6):
    random = np.random.default_rng(seed)
    states = (random.random(1200) < 0.03).cumsum() % 2
    rows = (2 * states + random.normal(size=1200))[:, None]
    return np.split(rows, n_sequences), np.split(states, n_sequences)


@pytest.mark.parametrize("n_sequences", [1, 6])
def test_it_smooths_a_classifier_that_memorises(n_sequences):
    # On in-sample probabilities the CRF would trust the neighbour wholly, and gain nothing.
    (X, y), (X_test, y_test) = readings(0, n_sequences), readings(1)
    tagger = StackedTagger(KNeighborsClassifier(1)).fit(X, y)
    alone = tagger.estimator_.score(np.vstack(X_test), np.hstack(y_test))
    assert tagger.score(X_test, y_test) > alone + 0.1


class Spy(DecisionTreeClassifier):
    """Refuses rows whose first column it has seen in training."""

    def fit(self, X, y, sample_weight=None):
        self.seen_, self.weights_ = X[:, 0], sample_weight
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        assert not np.isin(X[:, 0], self.seen_).any()
        return super().predict_proba(X)


@pytest.mark.parametrize(
    ("cv", "ids", "groups"),
    [(3, range(6), None), (TimeSeriesSplit(2), range(6), None), (2, [0, 1] * 3, [0, 1] * 3)],
)
def test_folds_keep_sequences_and_groups_whole(cv, ids, groups):
    X, y = readings(0)
    X = [np.insert(rows, 0, i, axis=1) for i, rows in zip(ids, X, strict=True)]
    assert np.diag(StackedTagger(Spy(), cv).fit(X, y, groups=groups).transitions_).min() > 0


def test_blocks_of_the_only_labelled_sequence():
    (rows,), (labels,) = readings(0, 1)
    tagger = StackedTagger(Spy())
    expected = tagger.fit([rows], [labels]).coef_
    assert_array_equal(
        tagger.fit([rows[:7], rows], [[None] * 7, labels]).coef_.round(6), expected.round(6)
    )


def test_a_class_of_one_sequence_is_still_predicted():
    X, y = readings(0)
    X[0][:30], y[0][:30] = 20, 2
    tagger = StackedTagger(DecisionTreeClassifier(min_samples_leaf=10)).fit(X, y)
    assert tagger.predict(X)[0][:30] == [2] * 30


def test_constraints_and_partial_labels():
    X = [[{"w": w} for w in ["in", "new", "york"]]] * 6
    y = [["O", "B-X", "I-X"]] * 4 + [[None, {"B-X", "O"}, None], [None] * 3]
    tagger = StackedTagger(LogisticRegression()).fit(X, y)
    assert tagger.scheme_ == "bio"
    assert tagger.predict_spans(X)[0][0][:3] == (1, 3, "X")
    assert tagger.predict([[{"w": "york"}]])[0] != ["I-X"]


@pytest.mark.parametrize(
    "estimator",
    [HistGradientBoostingClassifier(max_iter=5), make_pipeline(SimpleImputer(), MaxEnt())],
    ids=["trees", "imputer"],
)
def test_a_table_with_gaps(estimator):
    (rows,), (y,) = readings(0, 1)
    table = pd.DataFrame({"level": np.where(np.arange(1200) % 9, rows[:, 0], np.nan)})
    model = RowClassifier(StackedTagger(estimator)).fit(table, y)
    assert model.score(table, y) > 0.93
    assert model.tagger_.feature_names_.tolist() == ["level"]


def test_the_classifier_gets_each_rows_weight():
    (rows,), (y,) = readings(0, 1)
    weights = np.arange(1200) / 100
    model = RowClassifier(StackedTagger(Spy())).fit(rows, y, weights)
    assert_array_equal(model.tagger_.estimator_.weights_, weights[1:])


def test_it_is_saved_if_its_estimator_can_be(tmp_path):
    X, y = readings(0)
    tagger = StackedTagger(MaxEnt(), class_weight={1: 3}).fit(X, y)
    skseq.save(tagger, tmp_path / "model")
    assert_array_equal(skseq.load(tmp_path / "model").filter(X)[0], tagger.filter(X)[0])
    with pytest.raises(TypeError, match="DecisionTreeClassifier"):
        skseq.save(StackedTagger(DecisionTreeClassifier()).fit(X, y), tmp_path / "model")


@pytest.mark.parametrize(
    ("tagger", "message"),
    [
        (StackedTagger(LinearSVC()), "predict_proba"),
        (StackedTagger(MaxEnt(), cv=1), "cv must be"),
        (StackedTagger(MaxEnt(), c2=-1), "c2 must be"),
        (StackedTagger(MaxEnt(), cv=[([0, 1], [1])]), "both trained on and held out"),
    ],
)
def test_bad_parameters(tagger, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tagger.fit(*readings(0))
