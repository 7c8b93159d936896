import itertools

import numpy as np
import pytest

from skseq import CRF
from skseq.spans import convert

BIO = [["B-X", "I-X", "I-X", "B-X", "O"], ["O", "B-Y", "B-X", "I-X"], ["B-Y", "I-Y", "B-Y", "I-Y"]]


def fit(y, sample_weight=None, **parameters):
    return CRF(**parameters).fit(
        [[{"w": str(label)} for label in row] for row in y], y, sample_weight
    )


def test_an_inside_label_never_follows_outside():
    X, y = [[["a"], ["b"]], [["c"]]] * 20, [["B-X", "I-X"], ["O"]] * 20
    crf, sentence = CRF(fit_boundaries=False).fit(X, y), [[["c"], ["b"]]]
    assert crf.predict(sentence)[0] != ["O", "I-X"]
    assert crf.log_likelihood(sentence, [["O", "I-X"]])[0] == -np.inf
    assert crf.predict_proba([[["b"]]])[0][0, 1] == 0
    free = CRF(constraints=None).fit(X, y)
    assert free.log_likelihood(sentence, [["O", "I-X"]])[0] > -np.inf


@pytest.mark.parametrize("scheme", ["bio", "iob1", "bioes", "bilou"])
@pytest.mark.parametrize("named", [False, True])
def test_exactly_the_well_formed_paths_are_possible(scheme, named):
    crf = fit(convert(BIO, scheme), constraints=scheme if named else "auto")
    assert crf.scheme_ == scheme
    paths = [list(path) for n in (1, 2, 3) for path in itertools.product(crf.classes_, repeat=n)]
    likelihoods = crf.log_likelihood([[{}] * len(path) for path in paths], paths)
    well_formed = [a == b for a, b in zip(paths, convert(paths, scheme), strict=True)]
    assert (likelihoods > -np.inf).tolist() == well_formed
    assert np.exp(likelihoods).sum() == pytest.approx(3)


@pytest.mark.parametrize(
    "y",
    [
        convert(BIO, "io"),
        [["NOUN", "B-X"]],
        [["B", "I", "O"]],
        [[0, 1]],
        [["O"]],
        [["B-X", "I-X"]] * 97 + [["O", "I-X"]] * 2,
    ],
)
def test_auto_takes_no_scheme(y):
    crf = fit(y)
    assert crf.scheme_ is None
    assert np.isfinite(crf.transitions_).all()


def test_a_slip_is_trained_on_in_valid_form():
    y = [["B-X", "I-X"]] * 99 + [["O", "I-Y"]]
    crf = fit(y)
    assert crf.scheme_ == "bio"
    assert crf.classes_.tolist() == ["B-X", "B-Y", "I-X", "O"]
    assert ("w:I-Y", "B-Y") in crf.state_features_
    assert y[-1] == ["O", "I-Y"]


def test_a_named_scheme_takes_bare_prefixes_and_refuses_other_labels():
    assert fit([["B", "I", "O"]], constraints="bio").start_[1] == -np.inf
    with pytest.raises(ValueError, match="sequence 1, token 0"):
        fit([["NOUN"], ["S-X"]], [0, 1], constraints="bio")
    with pytest.raises(ValueError, match="convert"):
        fit(BIO, constraints="bioes")


def test_listed_pairs():
    pairs = [("A", "B"), ("B", "A"), ("B", "absent")]
    crf = fit([["A", "B", "A"], ["C", "C"]], [1, 0], constraints=pairs)
    assert np.isfinite(crf.transitions_).tolist() == [[False, True], [True, False]]
    assert crf.predict([[{"w": "A"}] * 3])[0] == ["A", "B", "A"]
    with pytest.raises(ValueError, match="sequence 1, token 2: 'B' follows 'B'"):
        fit([["A"], ["A", "B", "B"]], constraints=pairs)
    for bad in (["AB"], [("A",)], {"A": "B"}, 3, iter(pairs), np.ones((2, 2), bool)):
        with pytest.raises(ValueError, match="constraints must be"):
            fit([["A", "B"]], constraints=bad)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_sequence_without_any_allowed_labelling_is_named(method):
    crf = fit([["A", "B"]], constraints=[("A", "B")])
    with pytest.raises(ValueError, match="sequence 30000: under the constraints"):
        getattr(crf, method)([[{}]] * 30_000 + [[{}] * 3])
    assert crf.log_likelihood([[{}] * 3], [["A", "B", "A"]])[0] == -np.inf
