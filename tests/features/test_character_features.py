"""Features of characters, and gazetteers on them."""

import runpy
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skseq import CharacterFeatures, GazetteerFeatures, TokenFeatures, TokenUnion
from skseq.features import _characters
from skseq.features._characters import character_class, character_templates

seeded = settings(derandomize=True, max_examples=60, deadline=None)


def naive(text, t, templates):
    normal = [unicodedata.normalize("NFKC", character) for character in text]

    def value(name, at):
        if not 0 <= at < len(text):
            return "<S>" if at < 0 else "</S>"
        if name.startswith("same"):
            earlier = at - int(name[-1])
            return "yes" if earlier >= 0 and normal[earlier] == normal[at] else "no"
        return normal[at] if name == "char" else character_class(normal[at])

    return {"bias": True} | {
        "|".join(f"{name}[{k}]" for name, k in template): "|".join(
            value(name, t + k) for name, k in template
        )
        for template in templates
        if template
    }


@seeded
@given(
    st.lists(st.text("看AＡ1 。😀\u0301", max_size=6), max_size=3),
    st.integers(0, 3),
    st.integers(1, 4),
)
def test_against_a_naive_expansion(texts, window, max_ngram):
    templates = character_templates(window, max_ngram)
    assert all(abs(k) <= window for template in templates for _, k in template)
    expected = [[naive(text, t, templates) for t in range(len(text))] for text in texts]
    features = CharacterFeatures(window, max_ngram=max_ngram)
    dicts = [[{"word": character} for character in text] for text in texts]
    for X in (texts, iter(texts), list(map(list, texts)), dicts):
        assert list(features.transform(X)) == expected


def test_full_width_and_decomposed_forms_agree_with_the_usual_ones():
    odd, usual = CharacterFeatures().transform([[*"ＡA１，\u3000ｶ", "e\u0301"], "AA1, カé"])
    assert odd == usual
    assert odd[1]["same1[0]"] == "yes"


def test_classes():
    expected = "upper lower digit numeral numeral cjk cjk hiragana katakana katakana thai"
    expected += " punctuation symbol mark space other"
    assert list(map(character_class, "Éñ٣三〇山々のカーก。😀\u0301\n\ud800")) == expected.split()
    assert character_class("") == "other"


def test_the_functions_of_one_character_need_only_the_standard_library(monkeypatch):
    for name in list(sys.modules):
        if name.partition(".")[0] in ("skseq", "numpy", "numba", "scipy", "sklearn"):
            monkeypatch.setitem(sys.modules, name, None)
    assert runpy.run_path(_characters.__file__)["character_class"]("山") == "cjk"


def test_bad_input():
    with pytest.raises(TypeError, match="list of sequences"):
        CharacterFeatures().transform("one text")
    with pytest.raises(TypeError, match="sequence 1, token 0"):
        CharacterFeatures().transform(["a", [1]])
    for name, value in (("window", -1), ("window", 51), ("max_ngram", 0), ("max_ngram", 11)):
        with pytest.raises(ValueError, match=name):
            CharacterFeatures(**{name: value}).transform(["a"])


def places(gazetteer, tokens):
    return ["".join(token.get("x", "-")) for token in gazetteer.transform([tokens])[0]]


@seeded
@given(
    st.lists(st.text("北京大", min_size=1, max_size=3), max_size=4), st.text("北京大", max_size=8)
)
def test_a_gazetteer_finds_every_substring(phrases, text):
    expected = [set() for _ in text]
    for phrase in phrases:
        tags = "S" if len(phrase) == 1 else "B" + "I" * (len(phrase) - 2) + "E"
        for start in (t for t in range(len(text)) if text.startswith(phrase, t)):
            for t, tag in enumerate(tags, start):
                expected[t].add(tag)
    found = places(GazetteerFeatures({"x": phrases}), list(text))
    assert found == ["".join(sorted(tags)) or "-" for tags in expected]


def test_a_gazetteer_tells_characters_from_words():
    gazetteer = GazetteerFeatures({"x": ["a b", "ße\u0301", "into"]}, ignore_case=True)
    assert places(gazetteer, list("A B,ab")) == list("BIE-BE")
    assert places(gazetteer, ["ß", "e\u0301", "\r\n", "👍🏽"]) == list("BE--")
    assert places(gazetteer, ["in", "to", "into"]) == list("--S")
    assert places(gazetteer.set_params(tokens="words"), list("into")) == list("----")
    assert places(gazetteer.set_params(tokens="characters"), "into") == list("BIIE")
    with pytest.raises(ValueError, match="tokens"):
        gazetteer.set_params(tokens="letters").transform([["a"]])


def test_a_union_leaves_strings_to_its_parts():
    union = TokenUnion([("c", CharacterFeatures())])
    assert list(union.fit_transform(iter(["ab"]))) == list(union.transform([["a", "b"]]))
    for part in (TokenFeatures(), GazetteerFeatures({"x": ["a"]}), "passthrough"):
        with pytest.raises(TypeError, match="sequence 0: expected a list"):
            TokenUnion([("part", part)]).fit_transform(["ab"])
