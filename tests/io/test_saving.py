import gzip
import hashlib
import inspect
import io
import json
import pickle
import re
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import skseq
from skseq import CRF, load, save
from skseq.io._saving import format1
from skseq.io._saving.archive import FORMAT
from skseq.io._saving.classes import BUILT_IN, CONTAINERS, built_in_name
from tests import zoo
from tests.naive import TOY_X, TOY_Y

STORED = Path(__file__).with_name("stored")
MODELS = {name: rest for name, *rest in zoo.models()}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, tmp_path):
    model, *data = MODELS[name]
    save(model, tmp_path / "unfitted")
    expected = zoo.answer(model.fit(*data), data[0])
    save(model, path := tmp_path / "modèle 雪")
    loaded = load(str(path))
    assert_array_equal(zoo.answer(loaded, data[0]), expected)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(getattr(loaded, "classes_", None)) == repr(getattr(model, "classes_", None))
    if hasattr(model, "partial_fit"):
        for item in (model, loaded):
            item.partial_fit(*data)
        assert_array_equal(zoo.answer(loaded, data[0]), zoo.answer(model, data[0]))
    assert_allclose(zoo.answer(load(tmp_path / "unfitted").fit(*data), data[0]), expected)


@pytest.mark.parametrize("name", MODELS)
def test_the_stored_model_of_this_format_opens_and_goes_on_training(name):
    model, *data = MODELS[name]
    stored, expected = load(STORED / f"format-{FORMAT}/{name}.skseq", return_notes=True)
    assert_allclose(zoo.answer(stored, data[0]), expected, rtol=1e-5, atol=1e-9)
    if hasattr(model, "partial_fit"):
        # A new model, since fitting one advances a RandomState among its parameters.
        (unfitted,) = (other for key, other, *_ in zoo.models() if key == name)
        fresh = unfitted.fit(*data).partial_fit(*data)
        stored.partial_fit(*data)
        assert_allclose(zoo.answer(stored, data[0]), zoo.answer(fresh, data[0]), atol=1e-3)


def entries_of(model):
    save(model, file := io.BytesIO())
    return json.loads(zipfile.ZipFile(file).read("model.json"))["objects"]


@pytest.mark.parametrize("name", MODELS)
def test_a_file_holds_only_public_classes_and_documented_fields(name):
    model, *data = MODELS[name]
    manual = Path(__file__).parents[2] / "docs/saving.md"
    if not manual.exists():
        pytest.skip("needs the docs")
    for entry in entries_of(clone(model).fit(*data)):
        assert entry["class"] in BUILT_IN
        for field in entry.get("state", {}):
            assert f"`{field}`" in manual.read_text("utf-8"), entry["class"]


def test_the_converter_of_format_1_uses_nothing_else_of_the_library():
    for path in Path(format1.__file__).parent.glob("*.py"):
        imports = re.findall(r"^\s*(?:from|import) (skseq\S*)", path.read_text(), re.MULTILINE)
        assert all(re.match(r"skseq.io._saving.(format1|values)", name) for name in imports), path


def test_every_class_has_a_stored_model():
    texts = (zipfile.ZipFile(path).read("model.json") for path in STORED.glob(f"format-{FORMAT}/*"))
    stored = {entry["class"] for text in texts for entry in json.loads(text)["objects"]}
    assert BUILT_IN - stored - CONTAINERS == {
        "skseq.graph.FactorGraph",  # no estimator, and covered by tests/releases
        "skseq.neural.EncoderFeatures",
    }
    kinds = {item for _, item in inspect.getmembers(skseq, inspect.isclass)}
    left = {
        item for item in kinds if issubclass(item, BaseEstimator) and built_in_name(item) is None
    }
    assert left == {skseq.SentenceFeatures}  # which always holds a function


PLAIN = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.dates()
    | st.decimals(allow_nan=False)
)
KEYS = st.integers() | st.text() | st.tuples(st.text(), st.none())
VALUES = st.recursive(
    PLAIN, lambda item: st.lists(item) | st.tuples(item) | st.dictionaries(KEYS, item), max_leaves=8
)


@given(VALUES)
def test_plain_values_keep_their_types(tmp_path, notes):
    save(CRF(), tmp_path / "model", notes)
    assert repr(load(tmp_path / "model", return_notes=True)[1]) == repr(notes)


def test_other_values_containers_and_routing(tmp_path):
    notes = [
        {"a\0", "\ud800"},
        range(3),
        Path("x"),
        np.float32(2),
        np.arange(6).reshape(2, 3).T,
        date.min,
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        frozen = FrozenEstimator(skseq.KMeans(2).fit(zoo.ROWS))
        last = skseq.MaxEnt().set_fit_request(sample_weight="w")
        model = make_pipeline(make_union(frozen), last).fit(zoo.ROWS, zoo.KINDS)
        save(model, tmp_path / "model", notes)
        loaded, found = load(tmp_path / "model", return_notes=True)
        assert_array_equal(loaded.predict_proba(zoo.ROWS), model.predict_proba(zoo.ROWS))
        assert loaded[-1].get_metadata_routing().fit.requests == {"sample_weight": "w"}
    assert found[0] == notes[0]
    assert repr(found[1:]) == repr(notes[1:])


def test_the_choice_of_output_is_kept():
    model = skseq.KMeans(2).set_output(transform="pandas").fit(zoo.ROWS)
    assert list(round_trip(model).transform(zoo.ROWS).columns) == ["kmeans0", "kmeans1"]


def round_trip(model, **options):
    save(model, file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()), **options)


def test_file_objects(tmp_path):
    model = CRF().fit(TOY_X, TOY_Y)
    with (tmp_path / "model").open("wb") as file:
        file.write(b"ahead")
        save(model, file, notes="kept")
        assert not file.closed
    with (tmp_path / "model").open("rb") as file:
        file.read(5)
        loaded, notes = load(file, return_notes=True)
    assert (loaded.state_features_, notes) == (model.state_features_, "kept")
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        save(model, file)
    with gzip.open(tmp_path / "model.gz") as file:
        assert load(file).state_features_ == model.state_features_
    for call in (lambda file: save(model, file), load):
        with pytest.raises(TypeError, match="binary mode"):
            call(io.StringIO())
    with pytest.raises(ValueError, match="the file was not written by"):
        load(io.BytesIO())


class Shouting(CRF):
    def predict(self, X, known=None):
        return [[label + "!" for label in labels] for labels in super().predict(X, known)]


class Counting(CRF):
    def fit(self, X, y, sample_weight=None):
        self.n_sequences_ = len(X)
        return super().fit(X, y, sample_weight)


class CountingWithHook(Counting):
    def __skseq_getstate__(self):
        state = super().__skseq_getstate__()
        return state and state | {"n_sequences": self.n_sequences_}

    def __skseq_setstate__(self, state):
        super().__skseq_setstate__(state)
        self.n_sequences_ = state["n_sequences"]


def test_a_users_class_is_built_only_if_it_is_passed():
    model = make_pipeline(Shouting(c2=0.1)).fit(TOY_X, TOY_Y)
    with pytest.raises(ValueError, match=r"classes=\[Shouting\]"):
        round_trip(model)
    with pytest.raises(ValueError, match=r"classes=\[Shouting\]"):
        round_trip(model, classes=[Counting])
    assert round_trip(model, classes=[Shouting]).predict(TOY_X) == [["J!", "N!"], ["N!"]]
    for classes in (Shouting, [dict], ["Shouting"]):
        with pytest.raises(TypeError, match="classes must"):
            round_trip(model, classes=classes)


def test_a_subclass_keeps_its_own_attributes_through_the_hook():
    model = CountingWithHook().fit(TOY_X, TOY_Y)
    loaded = round_trip(model, classes=[CountingWithHook])
    assert (loaded.n_sequences_, loaded.state_features_) == (2, model.state_features_)
    assert not hasattr(round_trip(CountingWithHook(), classes=[CountingWithHook]), "classes_")


def test_a_fault_outside_the_file_is_not_blamed_on_it(monkeypatch):
    def fail(*_):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(skseq.corpus.Vocabulary, "add", fail)
    with pytest.raises(RuntimeError, match="no compiler"):
        load(WHOLE)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (skseq.SentenceFeatures(len), "joblib"),
        (
            make_pipeline(skseq.TokenFeatures(functions={"n": len})),
            "TokenFeatures.functions.*joblib",
        ),
        (skseq.MEMM(LogisticRegression()), "MEMM.estimator.*sklearn LogisticRegression.*joblib"),
        (lambda: Counting().fit(TOY_X, TOY_Y), "Counting.*n_sequences_.*__skseq_getstate__"),
        (lambda: GridSearchCV(CRF(), {}, cv=2).fit(TOY_X, TOY_Y), "best_estimator_"),
    ],
)
def test_what_is_refused_leaves_the_old_file(model, message, tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(TypeError, match=message):
        save(model() if callable(model) else model, path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match=r"No space.*model"):
        save(CRF().fit(TOY_X, TOY_Y), path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


WHOLE = STORED / "format-1/crf_order_2.skseq"


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_any_cut_or_changed_byte_is_an_error_or_harmless(tmp_path, place, change):
    data = bytearray(WHOLE.read_bytes())
    data[at := int(place * len(data))] ^= change
    (tmp_path / "model").write_bytes(data if change else data[:at])
    try:
        model, expected = load(tmp_path / "model", return_notes=True)
    except ValueError as error:
        assert str(tmp_path / "model") in str(error)  # noqa: PT017
    else:
        assert_allclose(zoo.answer(model, zoo.DICTS), expected)


def rewritten(path, change, is_signed=True, **header):
    with zipfile.ZipFile(WHOLE) as archive:
        parts = {name: change(name, archive.read(name)) for name in archive.namelist()}
    header = json.loads(parts.pop("header.json")) | header
    if is_signed:
        header["sha256"] = hashlib.sha256(b"".join(parts.values())).hexdigest()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (parts | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, data)
    return path


def arrays_become(function):
    def change(name, data):
        if name.endswith(".npy"):
            np.save(file := io.BytesIO(), function(np.load(io.BytesIO(data))))
            return file.getvalue()
        return data

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda _, data: data, {"version": FORMAT + 1}, "Upgrade skseq"),
        (arrays_become(np.zeros_like), {"is_signed": False}, "checksum"),
        (lambda _, data: data.replace(b"skseq.CRF", b"os.system"), {}, "os.system"),
        (arrays_become(lambda item: item.astype(object)), {}, "does not match its header"),
        (
            arrays_become(lambda item: item * 999 if item.dtype == np.uint16 else item),
            {},
            "columns must",
        ),
        (
            arrays_become(lambda item: item[:5] if item.dtype == np.uint8 else item),
            {},
            "offsets must",
        ),
    ],
)
def test_an_edited_file_is_refused(tmp_path, change, options, message):
    with pytest.raises(ValueError, match=message):
        load(rewritten(tmp_path / "model", change, **options))


def test_other_kinds_of_file(tmp_path):
    np.savez(tmp_path / "a.npz", [1])
    (tmp_path / "pickle").write_bytes(pickle.dumps(CRF()))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"not written by skseq\.save"):
            load(path)
