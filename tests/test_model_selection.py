import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from skseq import CRF, HMMTagger, Summarizer, TokenFeatures
from skseq.model_selection import cross_val_predict_proba
from tests import naive


def test_columns_line_up_when_a_fold_lacks_a_label():
    X, y = naive.tagged([3, 0, 5] * 4)
    y[0][0] = "AA"
    groups = np.arange(12) % 2
    proba, classes = cross_val_predict_proba(
        CRF(), iter(X), iter(y), GroupKFold(2), groups=groups, return_classes=True
    )
    assert classes.tolist() == ["A", "AA", "B", "C"]
    even, odd = np.vstack(proba[::2]), np.vstack(proba[1::2])
    assert_array_equal(even[:, 1], 0)
    assert_array_equal(
        even[:, [0, 2, 3]], np.vstack(CRF().fit(X[1::2], y[1::2]).predict_proba(X[::2]))
    )
    assert_array_equal(odd, np.vstack(CRF().fit(X[::2], y[::2]).predict_proba(X[1::2])))


def test_with_metadata_routing():
    X, y = naive.tagged([3] * 9)
    expected = np.vstack(cross_val_predict_proba(CRF(), X, y, cv=3))
    with config_context(enable_metadata_routing=True):
        assert_array_equal(np.vstack(cross_val_predict_proba(CRF(), X, y, cv=3)), expected)


@pytest.mark.parametrize(
    ("model", "labels", "n_jobs"),
    [
        (make_pipeline(TokenFeatures(), CRF()), ["ABC", "BCC", "CCA"], None),
        (HMMTagger(), ["AB", "CC"], 2),  # each position has two of the three labels
        (Summarizer(), [[1, 0], [1, 1]], None),
    ],
)
def test_scikit_learns_function_is_refused_where_it_would_mix_labels_up(model, labels, n_jobs):
    y = list(map(list, labels)) * 6
    X = [list(map(str, row)) for row in y]
    with pytest.raises(ValueError, match="cross_val_predict_proba"):
        cross_val_predict(model, X, y, cv=3, method="predict_proba", n_jobs=n_jobs)
    proba, classes = cross_val_predict_proba(model, X, y, cv=3, return_classes=True)
    assert [table.shape for table in proba] == [(len(y[0]), len(classes))] * len(y)


def test_sequences_as_long_as_there_are_classes_are_otherwise_ordinary():
    y = np.array([[0, 1, 2], [1, 2, 2], [2, 2, 0]] * 3)
    X = y.astype(str).tolist()
    model = HMMTagger().fit(X, y)
    proba = model.predict_proba(X)
    for tokens in (np.concatenate(proba), np.vstack(proba), np.stack(proba).reshape(-1, 3)):
        assert_array_equal(tokens.argmax(axis=1), y.ravel())
    assert len(np.concatenate([proba, model.predict_proba([["0"]])])) == len(X) + 1
    assert len(np.concatenate([np.asarray(proba)] * 2)) == 2 * len(X)
    assert cross_val_predict(model, X, y, cv=3).tolist() == y.tolist()


def test_folds_must_be_a_partition():
    with pytest.raises(ValueError, match="exactly one test set"):
        cross_val_predict_proba(CRF(), *naive.tagged([2] * 10), cv=ShuffleSplit(2, random_state=0))
