import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, ShuffleSplit

from skseq import CRF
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


def test_folds_must_be_a_partition():
    with pytest.raises(ValueError, match="exactly one test set"):
        cross_val_predict_proba(CRF(), *naive.tagged([2] * 10), cv=ShuffleSplit(2, random_state=0))
