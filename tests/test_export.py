"""An exported package against the model that it came from."""

import importlib.util
import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import BernoulliNB

import skseq
from skseq import (
    CRF,
    CRFCV,
    MEMM,
    CharacterFeatures,
    SpanExtractor,
    StructuredPerceptron,
    TokenFeatures,
    make_pipeline,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
NUMBERS = count()

WORDS = [["Nora", "Quist", "lives", "in", "Oslo"], ["We", "met", "Bo", "in", "San", "Juan"]] * 3
LABELS = [["B-PER", "I-PER", "O", "O", "B-LOC"], ["O", "O", "B-PER", "O", "B-LOC", "I-LOC"]] * 3
TEXTS = ["Nora Quist lives in Oslo.", "We met Bo at Lund University. Bo left."] * 3
SPANS = [
    [(0, 10, "PER"), (20, 24, "LOC")],
    [(7, 9, "PER"), (13, 17, "LOC"), (13, 28, "ORG"), (30, 32, "PER")],
] * 3
words = st.sampled_from([*WORDS[0], *WORDS[1], "", "\0", "\ud800", "<S>"]) | st.text(max_size=4)


def batches(tokens):
    return st.lists(st.lists(tokens, max_size=6), max_size=3)


def exported(model, parent):
    name = f"exported_{next(NUMBERS)}"
    skseq.export(model, parent / name)
    spec = importlib.util.spec_from_file_location(name, parent / name / "__init__.py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def assert_same_spans(ours, theirs):
    for found, expected in zip(ours, theirs, strict=True):
        assert [tuple(span[:3]) for span in found] == [span[:3] for span in expected]
        assert_allclose([span[3] for span in found], [span[3] for span in expected], atol=1e-6)


def assert_same(package, model, X):
    try:
        expected = model.predict(X).tolist()
    except (TypeError, ValueError):
        with pytest.raises((TypeError, ValueError)):
            package.predict(X)
        return
    for ours, theirs in zip(package.predict_proba(X), model.predict_proba(X), strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    assert package.predict(X) == expected
    for threshold in (None, 0.03):
        assert_same_spans(package.predict_spans(X, threshold), model.predict_spans(X, threshold))


def numeric_data():
    random, X = np.random.default_rng(0), []
    for labels in LABELS * 10:
        X.append([])
        for label in labels:
            x = random.normal(label == "O") if random.random() > 0.01 else -999.0
            token = {"w": random.choice([label, "a"]).item(), "x": x, "up": x > 0}
            token["v"] = [random.normal(label == "B-PER"), 1e6 if x == -999 else random.normal()]
            token["heat"] = 300 + x % 1 if random.random() < 0.7 else None
            X[-1].append(token | {"tags": ["p", "q"][: len(label) % 3], "in": {"k": label[0]}})
    return X, LABELS * 10


@pytest.mark.parametrize(
    "tagger",
    [
        CRF(),
        CRF(scale=None, constraints=None, decoder="marginal"),
        CRF(class_weight="balanced"),
        CRFCV(c2s=[1.0], cv=2),
        StructuredPerceptron(),
        MEMM(),
        MEMM(order=0),
        MEMM(decoder="greedy", class_weight="balanced"),
        MEMM(decoder="marginal", class_weight={"O": 0.2}),
    ],
    ids=repr,
)
def test_taggers_on_dicts(tagger, tmp_path):
    X, y = numeric_data()
    model = clone(tagger).fit(X, y)
    assert model.scale is None or model._model.changes_input
    package = exported(model, tmp_path)
    assert package.classes_ == model.classes_.tolist()
    assert_same(package, model, X)
    number = st.floats(-3, 3) | st.sampled_from([-999, 1e4, True, False])
    tokens = st.fixed_dictionaries(
        {"w": st.sampled_from(["a", "O", "new"]), "x": number, "up": st.booleans()}
        | {"v": st.tuples(number, number), "in": st.just({"k": "B"})},
        optional={"heat": st.none() | st.floats(290, 310), "tags": st.sets(st.sampled_from("pqr"))},
    )

    @quick
    @given(batches(tokens))
    def check(X):
        assert_same(package, model, X)

    check()


@pytest.mark.parametrize(
    "features",
    [
        TokenFeatures(),
        TokenFeatures(
            1, prefixes=0, suffixes=1, conjunctions=["auto", [("suffix5", -3), ("caps", 2)]]
        ),
        CharacterFeatures(),
        CharacterFeatures(3, max_ngram=3),
    ],
    ids=repr,
)
def test_words_and_characters_with_integer_labels(features, tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    y = [list(map(names.index, labels)) for labels in LABELS]
    model = make_pipeline(clone(features), CRF(label_names=names)).fit(WORDS, y)
    package = exported(model, tmp_path)

    @quick
    @given(batches(words) | st.lists(st.text("Boo i", max_size=5), max_size=2))
    def check(X):
        assert_same(package, model, X)

    check()


def test_extra_columns(tmp_path):
    X = [
        [{"word": w, "pos": w[0], "n": len(w), "gap": w[1] if len(w) > 2 else None} for w in row]
        for row in WORDS
    ]
    model = make_pipeline(TokenFeatures(), CRF()).fit(X, LABELS)
    package = exported(model, tmp_path)
    tokens = st.fixed_dictionaries(
        {"word": words, "n": st.integers(0, 6), "pos": st.sampled_from(["N", "i", None])},
        optional={"gap": st.sampled_from(["o", "u", None, True])},
    )

    @quick
    @given(batches(tokens) | batches(words))
    def check(X):
        assert_same(package, model, X)

    check()
    assert_same(package, model, X)


@pytest.mark.parametrize(
    "options", [{}, {"tokenizer": "characters", "threshold": 0.2}, {"unique": ["LOC"]}], ids=str
)
def test_extractors(options, tmp_path):
    features = CharacterFeatures() if "tokenizer" in options else TokenFeatures()
    model = SpanExtractor(make_pipeline(features, CRF()), **options).fit(TEXTS, SPANS)
    package = exported(model, tmp_path)
    pieces = words | st.sampled_from([*TEXTS, "Lund", "\n", "."])

    @quick
    @given(st.lists(st.lists(pieces, max_size=5).map(" ".join), max_size=3))
    def check(texts):
        assert_same_spans(package.predict(texts), model.predict(texts))
        assert_same_spans(package.predict_proba(texts), model.predict_proba(texts))
        assert package.predict_fields(texts) == model.predict_fields(texts)

    check()
    with pytest.raises(TypeError, match="list of strings"):
        package.predict("one text")


WITHOUT_LIBRARIES = """
import json, sys
sys.modules.update(dict.fromkeys(["skseq", "scipy", "sklearn", "numba"]))
import shipped
for line in sys.stdin:
    print(json.dumps(shipped.predict(json.loads(line))), flush=True)
"""


def test_it_runs_where_only_numpy_can_be_imported(tmp_path):
    model = SpanExtractor(make_pipeline(TokenFeatures(), CRF())).fit(TEXTS, SPANS)
    skseq.export(model, tmp_path / "shipped")
    command, pipe = [sys.executable, "-c", WITHOUT_LIBRARIES], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as process:

        @quick
        @given(st.lists(st.lists(words, max_size=8).map(" ".join), min_size=1, max_size=3))
        def check(texts):
            print(json.dumps(texts), file=process.stdin, flush=True)
            found = json.loads(process.stdout.readline())
            assert_same_spans(found, model.predict(texts))

        check()


def test_input_that_the_library_refuses_is_refused(tmp_path):
    X, y = numeric_data()
    model = CRF().fit(X, y)
    package, token = exported(model, tmp_path), X[0][0]
    changes = [{"x": np.nan}, {"x": np.inf}, {"x": "1"}, {"x": None}, {"w": 1.5}, {"w": None}]
    changes += [{"w": True}, {"v": [1.0]}, {"v": [1.0, np.nan]}, {"v": None}, {1: "a"}]
    bad = [[[token | change] * 8] for change in changes]
    bad += [X[0], token, [X], [["word"]], "text", None, [[token, token | {"x": None}]]]
    for wrong in bad:
        for predictor in (model, package):
            with pytest.raises((TypeError, ValueError), match="X"):
                predictor.predict(wrong)


def test_features_that_are_all_new_are_refused(tmp_path):
    model = CRF().fit([[{"w": word} for word in row] for row in WORDS], LABELS)
    for predictor in (model, exported(model, tmp_path)):
        with pytest.raises(ValueError, match="knows only"):
            predictor.predict([[{"w": f"new{i}"} for i in range(120)]])


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([TokenFeatures(), CRF(order=2)], "order=2"),
        ([TokenFeatures(), CRF(edge_features=True)], "edge_features"),
        ([TokenFeatures(), MEMM(BernoulliNB())], "estimator"),
        ([TokenFeatures(functions={"length": len}), CRF()], "length"),
        ([TokenFeatures(), skseq.HashedFeatures(), CRF()], "HashedFeatures"),
        ([TokenFeatures(), type("MyCRF", (CRF,), {})()], "MyCRF"),
    ],
)
def test_other_models_are_refused_by_name(steps, named, tmp_path):
    model = make_pipeline(*steps).fit(WORDS, LABELS)
    with pytest.raises((TypeError, ValueError), match=f"cannot export.*{named}"):
        skseq.export(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_only_an_empty_folder_or_an_export_is_replaced(tmp_path, monkeypatch):
    def contents(pattern="*"):
        return {path.name: path.read_bytes() for path in folder.glob(pattern)}

    folder, model = tmp_path / "model", make_pipeline(TokenFeatures(), CRF()).fit(WORDS, LABELS)
    folder.mkdir()
    skseq.export(CRF().fit(*numeric_data()), folder)
    source = contents("*.py")
    skseq.export(model, folder)
    assert contents("*.py") == source
    assert not contents("*vectors*")

    before, rename = contents(), Path.rename
    with pytest.raises(NotFittedError):
        skseq.export(CRF(), folder)

    def fail_on_the_new_folder(path, target):
        if path.name == "new":
            raise OSError("no space")
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", fail_on_the_new_folder)
        with pytest.raises(OSError, match="no space"):
            skseq.export(model, folder)
    (folder / "notes.txt").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="notes"):
        skseq.export(model, folder)
    assert contents() == before | {"notes.txt": b"mine"}
    assert list(tmp_path.iterdir()) == [folder]
