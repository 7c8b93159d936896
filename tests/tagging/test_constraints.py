import itertools
import re

import numpy as np
import pytest

from skseq import CRF, MEMM, HMMTagger, StructuredPerceptron
from skseq.spans import convert
from skseq.tagging import SCHEMES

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


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("named", [False, True])
def test_exactly_the_well_formed_paths_are_possible(scheme, named):
    crf = fit(convert(BIO, scheme), constraints=scheme if named else "auto")
    assert crf.scheme_ == scheme
    paths = [list(path) for n in (1, 2, 3) for path in itertools.product(crf.classes_, repeat=n)]
    likelihoods = crf.log_likelihood([[{"w": "O"}] * len(path) for path in paths], paths)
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
    ],
)
def test_auto_takes_no_scheme(y):
    crf = fit(y)
    assert crf.scheme_ is None
    assert np.isfinite(crf.transitions_).all()


def test_a_slip_is_trained_on_in_valid_form():
    y = [["B-X", "I-X"]] * 95 + [["O", "I-Y"]] * 5
    crf = fit(y)
    assert crf.scheme_ == "bio"
    assert crf.classes_.tolist() == ["B-X", "B-Y", "I-X", "I-Y", "O"]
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
    token = {"w": "A"}
    with pytest.raises(ValueError, match="sequence 30000: under the constraints"):
        getattr(crf, method)([[token]] * 30_000 + [[token] * 3])
    assert crf.log_likelihood([[token] * 3], [["A", "B", "A"]])[0] == -np.inf


@pytest.mark.parametrize(
    "names",
    [
        ("U-turn", "L-turn"),
        ("B-cell", "T-cell"),
        ("S-phase", "E-mail"),
        ("B-road", "I-95"),
        ("vitamin-B", "vitamin-E"),
        ("B-grade", "E-grade"),
        ("E-type", "I-type"),
        ("size_M", "size_L"),
        ("e-mail", "e-book"),
    ],
)
@pytest.mark.parametrize("before", ["O", None])
def test_class_names_that_look_like_span_labels_stay_as_they_are(names, before):
    common, rare = names
    crf = fit([["O", common]] * 300 + [[before, rare]] * 2)
    assert crf.scheme_ is None
    assert crf.classes_.tolist() == sorted(["O", *names])
    assert (f"w:{rare}", rare) in crf.state_features_


@pytest.mark.parametrize("kind", [CRF, MEMM, StructuredPerceptron, HMMTagger])
@pytest.mark.parametrize("hidden", [[], [["O", None]]])
@pytest.mark.parametrize("scheme", ["bio", "bioes"])
def test_a_label_that_occurs_only_in_violations_is_still_learnt(kind, hidden, scheme):
    y = convert([["B-X", "I-X", "O", "B-X"]], scheme) * 30 + [["O", "I-Y"]] * 4 + hidden
    X = [[{"w": str(label)} for label in labels] for labels in y]
    tagger = kind().fit(X, y)
    assert tagger.scheme_ == scheme
    assert "I-Y" in tagger.classes_
    assert tagger.predict(X[29:31]).tolist() == convert(y[29:31], scheme)


@pytest.mark.parametrize("stray", ["o", "-", "B-X\xa0", "B-X ", "I-X\u200b", "BX", "S-X", "U-turn"])
@pytest.mark.parametrize("n_copies", [1, 100])
def test_a_stray_label_is_named(stray, n_copies):
    clean = BIO * n_copies
    message = re.escape(f"sequence {len(clean)}, token 1: {stray!r} is not a")
    with pytest.raises(ValueError, match=message):
        fit([*clean, ["O", stray]])
    assert stray in fit([*clean, ["O", stray]], constraints=None).classes_
    with pytest.raises(ValueError, match="sequence 0, token 0"):
        fit(clean, solver="sgd").partial_fit([[{}]], [[stray]])
    with pytest.raises(ValueError, match=f"sequence {len(clean)}, token 1"):
        fit([*clean, ["O", stray]], constraints="bio")


def test_many_labels_of_another_kind_are_classes():
    assert fit([["B-X", "N-X", "E-X", "O", "O", "O"]] * 20).scheme_ is None


@pytest.mark.parametrize("tagger", [CRF(), MEMM(), StructuredPerceptron(), HMMTagger()], ids=repr)
def test_the_scheme_cannot_be_assigned(tagger):
    assert not hasattr(tagger, "scheme_")
    tagger.fit([[{"w": "a"}, {"w": "b"}]] * 5, [["B-X", "I-X"]] * 5)
    with pytest.raises(AttributeError, match="scheme_"):
        tagger.scheme_ = "bioes"


def test_many_broken_spans_are_explained():
    y = [["B-X", "I-X"]] * 80 + [["O", "I-X"]] * 20
    with pytest.warns(UserWarning, match=r"20 of the 100 spans .*convert\(y, 'bio'\)"):
        crf = fit(y)
    assert crf.scheme_ is None
    assert np.isfinite(crf.transitions_).all()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("spell", [str.lower, lambda label: label[::-1], lambda label: label[0]])
def test_auto_finds_any_spelling(scheme, spell):
    one_type = convert([["B-X", "I-X", "I-X", "B-X", "O", "B-X", "I-X", "O"]] * 5, scheme)
    y = [list(map(spell, labels)) for labels in one_type]
    crf = fit(y)
    assert crf.scheme_ == scheme
    assert crf.classes_.tolist() == sorted(set(y[0]))
    assert np.isinf(crf.transitions_).any()


@pytest.mark.parametrize("hidden", [[], [["o", None]]])
def test_repairs_keep_the_spelling(hidden):
    crf = fit([["x_b", "x_i", "o"]] * 30 + [["o", "y_i"]] + hidden)
    assert crf.classes_.tolist() == ["o", "x_b", "x_i", "y_b", "y_i"]


def test_one_sequence_shows_bare_bmes():
    assert fit([list("BMES")]).scheme_ == "bmes"


@pytest.mark.parametrize("letters", ["ABCE", "SML", "BE", "BI", "IE", "BES", "BIO", "BMES"])
@pytest.mark.parametrize(("n_sequences", "run"), [(1, 1), (1, 20), (30, 1), (30, 20)])
def test_letters_in_no_order_are_ordinary_classes(letters, n_sequences, run):
    y = np.random.default_rng(0).choice(list(letters), (n_sequences, 30)).repeat(run, axis=1)
    tagger = HMMTagger().fit(y.tolist(), y.tolist())
    assert tagger.scheme_ is None
    assert tagger.classes_.tolist() == sorted(letters)
