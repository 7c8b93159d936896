import numpy as np
import pytest

from skseq.corpus import Labels


@pytest.mark.parametrize("y", [[["a", "a\0"], [], ["形", ":"]], [[3, -1], [3]], [[]], []])
def test_labels_come_back_unchanged(y):
    labels = Labels.encode(y)
    assert repr(labels.to_lists().tolist()) == repr(y)
    assert labels.classes.tolist() == sorted({label for row in y for label in row})


def test_numpy_labels_become_plain():
    assert repr(Labels.encode(np.array([["a"], ["b"]])).to_lists().tolist()) == "[['a'], ['b']]"
    assert repr(Labels.encode([np.array([[0, 1]])[0]]).to_lists().tolist()) == "[[0, 1]]"


@pytest.mark.parametrize(
    ("first", "label"),
    [("a", 1), (1, "1"), (1, 1.0), (1, True), ("a", None), ("a", np.nan), ("a", ["a"])],
)
def test_bad_labels_are_located(first, label):
    with pytest.raises(TypeError, match="y, sequence 1, token 1: labels must be"):
        Labels.encode([[first], [first, label]])


def test_histories_stay_within_sequences():
    history = Labels.encode([["a", "a", "b"], [], ["b"]]).history(3)
    assert history.tolist() == [[2, 2, 0], [2, 0, 0], [0, 0, 1], [2, 2, 1]]
