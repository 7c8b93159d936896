"""TemplateFeatures against a naive expansion, and Python's own regular expressions."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skseq
from skseq import CRF, CRFCV, MEMM, TemplateFeatures, crfsuite
from skseq.io import read_conll

seeded = settings(derandomize=True, max_examples=150, deadline=None)
ASCII = {"a": "a-zA-Z", "d": "0-9", "l": "a-z", "u": "A-Z", "w": "a-zA-Z0-9", "s": r"\s"}
ASCII["p"] = r"!-/:-@\[-`{-~"


def python_regex(pattern):
    def translate(match):
        piece = match[0]
        if len(piece) == 2 and piece[1].lower() in ASCII:
            return f"[{'^' if piece[1].isupper() else ''}{ASCII[piece[1].lower()]}]"
        if (piece, match.start()) == ("^", 0) or (piece, match.end()) == ("$", len(pattern)):
            return piece
        return {"*": "*?", "?": "?", ".": "."}.get(piece, re.escape(piece[-1]))

    return re.sub(r"\\.|.", translate, pattern)


def naive(lines, rows, t):
    """Expand each line at one token, into the names of its features."""

    def expand(macro):
        command, is_absolute, row, column, pattern = macro.groups()
        at = t + int(row)
        if is_absolute:
            at = len(rows) + int(row) if int(row) < 0 else int(row) - 1
        if 0 <= at < len(rows):
            value = rows[at][int(column)]
        else:
            beyond = f"{at if at < 0 else at - len(rows) + 1:+}"
            far = beyond if abs(int(beyond)) < 5 else beyond[0] + "#"
            value = f"_B{beyond}" if command == "x" else f"_x{far}"
        if command in "tTmM":
            match = re.search(python_regex(pattern), value)
            value = str(bool(match)).lower() if command in "tT" else match[0] if match else ""
        return value.lower() if command.isupper() else value

    lines = [line.replace("=%", ":%", 1) for line in lines if line[:1] in ("U", "*")]
    return Counter(re.sub(r'%(\w)\[(@?) *(-?\d+),(\d+)(?:,"(.*?)")?\]', expand, x) for x in lines)


def names(token):
    return Counter(
        key if value is True else f"{key}:{value}"
        for key, values in token.items()
        for value in (values if isinstance(values, list) else [values])
    )


def assert_is_naive(lines, X):
    corpus = TemplateFeatures(lines, edge_features=False).transform(X)
    expected = [[naive(lines, rows, t) for t in range(len(rows))] for rows in X]
    assert [list(map(names, tokens)) for tokens in corpus] == expected


ATOM = st.sampled_from([*"aB.$^", r"\.", r"\*", *(f"\\{c}" for c in "adlpsuwADLPSUW")])
ITEMS = st.lists(st.tuples(ATOM, st.sampled_from(["", "?", "*"])).map("".join), max_size=4)
REGEX = st.tuples(st.sampled_from(["^", ".?"]), ITEMS.map("".join), st.sampled_from(["", "$"]))
REGEX = REGEX.map("".join) | st.sampled_from(["", r"\d*", r"\u\l*$", r"B.*\p"])
PLACE = st.builds(
    "{}{},{}".format, st.sampled_from(["", " ", "@"]), st.integers(-6, 6), st.integers(0, 1)
)
MACRO = st.builds("%{}[{}]".format, st.sampled_from("xX"), PLACE) | st.builds(
    '%{}[{},"{}"]'.format, st.sampled_from("tTmM"), PLACE, REGEX
)
BODY = st.lists(
    st.tuples(MACRO, st.sampled_from(["", "/", "#", "_é_"])).map("".join), min_size=1, max_size=3
)
LINE = st.builds("{}:{}".format, st.sampled_from(["U0", "U1", "U", "*2"]), BODY.map("".join))
CELL = st.text("aB7 .*/$", max_size=5)


@seeded
@given(
    st.lists(LINE, min_size=1, max_size=4),
    st.lists(st.lists(st.tuples(CELL, CELL), max_size=4), max_size=3),
)
def test_random_templates(lines, X):
    assert_is_naive(lines, X)


@pytest.mark.parametrize(
    "name",
    [f"crfpp_{name}.template" for name in ("basenp", "chunking", "seg", "JapaneseNE")]
    + ["wapiti_chpattern.txt", "wapiti_pattern.txt"],
)
def test_the_makers_own_files(name, data):
    path = data / "formats/templates" / name
    X = [[("U.S.", "NNP", "a"), ("up", "RB", "b"), ("4.5", "CD", "a"), ("%", "NN", "c")]]
    assert_is_naive(path.read_text().splitlines(), X)
    y = [["B", "O", "B", "I"]]
    assert make_pipeline(TemplateFeatures(path), CRF(c2=0.01)).fit(X, y).score(X, y) == 1


def test_classes_and_dots_read_characters_rather_than_bytes():
    lines = [r'U0:%M[0,0,"^\u.?"]', r'U1:%m[0,0,"\p$"]']
    assert TemplateFeatures(lines).transform([["Éñe。"]])[0] == [{"U0": "éñ", "U1": "。"}]


def test_a_pattern_that_would_hang_a_backtracking_matcher():
    lines = ['U:%t[0,0,"' + "a*" * 200 + "a?" * 200 + 'b"]']
    tokens = TemplateFeatures(lines).transform([["a" * 5000, "a" * 5000 + "b"]])[0]
    assert tokens == [{"U": "false"}, {"U": "true"}]


def test_comments_blank_lines_and_line_endings():
    text = '# a\r\n\r\nU0:%x[0,0]#%m[0,0," #"] # %b\r\n*\r\nB\r\n'
    for templates in (text, text.splitlines(), text.splitlines(keepends=True)):
        assert TemplateFeatures(templates).transform([["a #"]])[0] == [{"U0": "a ## #", "*": True}]


def test_every_form_of_token_gives_the_same(tmp_path):
    (path := tmp_path / "a.conll").write_text("He PRP B\nruns VBZ O\n")
    dicts, _ = read_conll(path, columns=("word", "pos", "label"))
    features = TemplateFeatures(["U:%x[0,0]/%x[1,1]"]).fit(dicts)
    rows = [("He", "PRP"), ["runs", "VBZ"]]
    reordered = [dict(sorted(token.items())) for token in dicts[0]]
    for sequence in (dicts[0], rows, np.array(rows), reordered, [rows[0], reordered[1]]):
        assert features.transform([sequence])[0] == [{"U": "He/VBZ"}, {"U": "runs/_B+1"}]
    named = TemplateFeatures(["U:%x[0,0]"], columns=["pos"])
    assert named.fit_transform(iter(dicts))[0] == [{"U": "PRP"}, {"U": "VBZ"}]


@pytest.mark.parametrize(
    ("token", "error"),
    [("b", ValueError), (("b",), ValueError), ({"w": "b"}, ValueError), (("b", 1), TypeError)],
)
def test_a_missing_column_is_located(token, error):
    with pytest.raises(error, match=r"sequence 1, token 0: .* column 1"):
        TemplateFeatures(["U:%x[0,1]"]).transform([[{"w": "a", "p": "N"}], [token]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("X:%x[0,0]", "starts with U, B or"),
        ("U:%x[0]", "expected a macro"),
        ("U:%y[0,0]", "expected a macro"),
        ("U:%x[51,0]", "the row must be"),
        ("U:%x[0,100]", "the column below"),
        ("U:%t[0,0]", "take a regular expression"),
        ('U:%x[0,0,"a"]', "takes none"),
        ('U:%m[0,0,"a**"]', "nothing to apply to"),
        ("U:" + "%x[0,0]" * 21, "the limit is 20"),
        ("U" * 1001, "longer than"),
    ],
)
def test_a_bad_line_is_located(line, message):
    with pytest.raises(ValueError, match=f"templates, line 2: .*{message}"):
        TemplateFeatures(["# first", line]).fit(None)


def test_bad_parameters():
    for templates, message in ((["B", "# no more"], "no template"), (["U"] * 1001, "the limit")):
        with pytest.raises(ValueError, match=message):
            TemplateFeatures(templates).fit(None)
    for bad in (TemplateFeatures(iter(["U"])), TemplateFeatures(["U"], columns="word")):
        with pytest.raises(TypeError, match="must be"):
            bad.fit(None)


# Each label is the last one, flipped at a "flip". Only edge features can learn that.
FLIPS = np.random.default_rng(0).integers(2, size=(40, 8))
X = np.array(["keep", "flip"])[FLIPS].tolist()
Y = np.array(["even", "odd"])[FLIPS.cumsum(axis=1) % 2].tolist()
BIGRAMS = ["U0:%x[0,0]", "B1:%x[0,0]", "B"]


@pytest.mark.parametrize("tagger", [CRF(), CRFCV([1, 0.1], cv=2), MEMM()], ids=repr)
def test_bigram_templates_become_edge_features(tagger):
    union = skseq.TokenUnion([("mine", TemplateFeatures(BIGRAMS))])
    assert make_pipeline(union, tagger).fit(X, Y).score(X, Y) == 1
    assert {name.split(":")[0] for name, *_ in tagger.edge_features_} == {"mine__B1@edge"}
    unigrams = TemplateFeatures(BIGRAMS, edge_features=False)
    assert make_pipeline(unigrams, tagger).fit(X, Y).score(X, Y) < 0.8
    assert not tagger.edge_features_


def test_they_are_the_edge_features_that_the_parameter_gives():
    plain = TemplateFeatures(BIGRAMS, edge_features=False).transform(X)
    marked = list(TemplateFeatures(BIGRAMS).transform(X))
    for also in ([], ["U0"]):
        expected = CRF(edge_features=["B1", *also]).fit(plain, Y).predict_proba(plain)
        actual = CRF(edge_features=also).fit(marked, Y).predict_proba(marked)
        np.testing.assert_allclose(np.vstack(actual), np.vstack(expected), atol=1e-4)
    assert CRF(solver="sgd").partial_fit(marked, Y).edge_features_


@pytest.mark.parametrize(
    "step",
    [
        skseq.StructuredPerceptron(),
        MEMM(order=0),
        MEMM(skseq.MaxEnt(), order=0),
        crfsuite.CRF(),
        make_pipeline(skseq.HashedFeatures(), CRF()),
    ],
    ids=repr,
)
def test_what_has_no_edge_features_refuses_them(step):
    with pytest.raises(ValueError, match="edge_features=False"):
        step.fit(TemplateFeatures(BIGRAMS).transform(X), Y)


def test_templates_with_one_name_share_their_weights():
    corpus = TemplateFeatures(["U:%x[-1,0]", "U:%x[0,0]"]).transform(X)
    lists = [[[f"U:{x[t - 1] if t else '_B-1'}", f"U:{x[t]}"] for t in range(8)] for x in X]
    expected = CRF(scale=None).fit(lists, Y).predict_proba(lists)
    actual = CRF(scale=None).fit(corpus, Y).predict_proba(corpus)
    np.testing.assert_allclose(np.vstack(actual), np.vstack(expected), atol=1e-4)


def test_a_saved_model_needs_no_template_file(tmp_path):
    (path := tmp_path / "template").write_text("\n".join(BIGRAMS))
    model = make_pipeline(TemplateFeatures(["U"]), CRF())
    search = GridSearchCV(model, {"templatefeatures__templates": [["U"], path]}, cv=2).fit(X, Y)
    assert clone(search.best_estimator_)[0].templates == path
    skseq.save(search.best_estimator_, tmp_path / "model")
    path.unlink()
    assert skseq.load(tmp_path / "model").score(X, Y) == 1
