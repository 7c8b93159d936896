import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as flat

from skseq import metrics
from tests import naive

LENGTHS = [3, 0, 5, 1, 8] * 4
TRUE, PREDICTED = naive.tagged(LENGTHS)[1], naive.tagged(LENGTHS, "ABD", seed=1)[1]
FLAT = [[label for row in y for label in row] for y in (TRUE, PREDICTED)]
PAIRWISE = [name for name in metrics.__all__ if name.startswith(("span", "token", "sequence"))]
PAIRWISE = [name for name in PAIRWISE if not name.endswith(("_scorer", "_loss"))]
PAIRWISE = [name for name in PAIRWISE if "_error" not in name]  # which take the texts too


@pytest.mark.parametrize("weights", [None, np.arange(20) / 4])
@pytest.mark.parametrize("labels", [None, ["C", "A", "absent"]])
def test_token_metrics_are_scikit_learns_on_flat_labels(weights, labels):
    ours = {"sample_weight": weights}
    theirs = {"sample_weight": None if weights is None else np.repeat(weights, LENGTHS)}
    accuracy = metrics.token_accuracy_score(TRUE, PREDICTED, **ours)
    assert accuracy == pytest.approx(flat.accuracy_score(*FLAT, **theirs))
    ours["labels"] = theirs["labels"] = labels
    matrix = metrics.token_confusion_matrix(TRUE, PREDICTED, **ours)
    assert_allclose(matrix, flat.confusion_matrix(*FLAT, **theirs))
    for average in ("macro", "micro", "weighted", None):
        expected = flat.f1_score(*FLAT, average=average, zero_division=0, **theirs)
        assert_allclose(metrics.token_f1_score(TRUE, PREDICTED, average=average, **ours), expected)


def test_sequence_accuracy():
    true, predicted = [list("ABC"), list("ABC")], [list("ABC"), list("ABX")]
    assert metrics.sequence_accuracy_score(true, predicted) == 0.5
    assert metrics.sequence_accuracy_score(true, predicted, sample_weight=[3, 1]) == 0.75


def test_log_loss():
    true, proba = [["a", "b"], [], ["b"]], [[[0.5, 0.5], [0.2, 0.8]], [], [[1, 0]]]
    clipped = -np.log([0.5, 0.8, np.finfo(float).eps])
    assert metrics.token_log_loss(true, proba) == pytest.approx(clipped.mean())
    loss = metrics.token_log_loss(true, proba, labels=["b", "a"], sample_weight=[1, 1, 2])
    assert loss == pytest.approx(-np.log([0.5, 0.2]).sum() / 4)
    assert metrics.token_log_loss([["z"]], [[[0, 1]]], labels=["a", "b"]) == clipped[2]


@pytest.mark.parametrize(
    ("proba", "message"),
    [
        ([[[1, 0, 0], [1, 0, 0]]], "labels="),
        ([[[1, 0]], [[1, 0]]], "sequences"),
        ([[[1, 0], [0.7, 0.7]]], "token 1"),
        ([[[1, 0], [np.nan, 1]]], "token 1"),
        ([["a", "b"]], "predict_proba"),
    ],
)
def test_log_loss_refuses(proba, message):
    with pytest.raises((TypeError, ValueError), match=message):
        metrics.token_log_loss([["a", "b"]], proba)


@pytest.mark.parametrize("name", PAIRWISE)
@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([["O", "B"], ["O"]], [["O"], ["B", "O"]], "sequence 0 has 2 tokens in y_true but 1"),
        ([["O"], ["O"]], [["O"]], "2 sequences"),
        (["O", "B"], ["O", "B"], "list of labels"),
        ([["O"]], [[0]], "integer|span label"),
        ([[]], [[]], "no tokens"),
    ],
)
def test_every_metric_refuses_mismatched_input(name, true, predicted, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(metrics, name)(true, predicted)
