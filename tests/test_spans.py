import pytest
from hypothesis import given
from hypothesis import strategies as st

from skseq.spans import SCHEMES, Span, convert, detect_scheme, labels_to_spans, spans_to_labels
from tests import naive

WRITTEN = {
    "io": "I-A I-A I-A I-A O I-B I-A",
    "iob1": "I-A I-A I-A B-A O I-B I-A",
    "bio": "B-A I-A I-A B-A O B-B B-A",
    "bioes": "B-A I-A E-A S-A O S-B S-A",
    "bilou": "B-A I-A L-A U-A O U-B U-A",
}
SPANS = [Span(0, 3, "A"), Span(3, 4, "A"), Span(5, 6, "B"), Span(6, 7, "A")]

any_labels = st.lists(
    st.sampled_from(["O"] + [p + t for p in "BIESLU" for t in ("", "-X", "-Y-Z")])
)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme(scheme):
    labels = WRITTEN[scheme].split()
    assert spans_to_labels(SPANS[::-1], 7, scheme) == labels
    assert detect_scheme([labels]) == scheme
    assert convert([[], WRITTEN["bilou"].split()], scheme) == [[], labels]
    expected = SPANS if scheme != "io" else [Span(0, 4, "A"), *SPANS[2:]]
    assert labels_to_spans(labels) == labels_to_spans(labels, True, scheme) == expected


@given(any_labels)
def test_any_labels_are_read_by_conllevals_rules(labels):
    assert [span[:3] for span in labels_to_spans(labels)] == naive.spans(labels)


@given(st.lists(any_labels), st.sampled_from(["iob1", "bio", "bioes", "bilou"]))
def test_conversion_keeps_the_spans_and_makes_them_well_formed(y, scheme):
    for labels, written in zip(y, convert(y, scheme), strict=True):
        assert labels_to_spans(written, strict=True, scheme=scheme) == labels_to_spans(labels)


def test_bare_prefixes():
    assert labels_to_spans(["B", "I", "O", "B"]) == [Span(0, 2, ""), Span(3, 4, "")]


def test_strict_reading_drops_only_the_broken_spans():
    labels = ["B-X", "I-X", "O", "E-X", "B-X", "E-X", "B-X", "E-Y", "S-Y"]
    assert labels_to_spans(labels, True, "bioes") == [Span(4, 6, "X"), Span(8, 9, "Y")]
    assert labels_to_spans(labels, True) == labels_to_spans(labels, True, "bioes")
    assert labels_to_spans(["O", "I-X", "I-X"], strict=True) == []


@pytest.mark.parametrize("label", ["NOUN", "B-", "O-X", "BI-X", "b-X", "-X", ""])
def test_other_labels_are_located(label):
    with pytest.raises(ValueError, match="sequence 1, token 1"):
        convert([["O"], ["O", label]], "bio")


@pytest.mark.parametrize(
    "spans",
    [[(0, 2, "A"), (1, 3, "A")], [(1, 1, "A")], [(-1, 1, "A")], [(2, 4, "A")], [("A", 0, 1)]],
)
def test_bad_spans_are_refused(spans):
    with pytest.raises((TypeError, ValueError), match="span"):
        spans_to_labels(spans, 3)


def test_bad_arguments():
    with pytest.raises(TypeError, match="list of labels"):
        convert(["B-X", "O"], "bio")
    with pytest.raises(ValueError, match="scheme"):
        convert([["O"]], "iob2")
