import hashlib
import io
import json
import pickle
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import skseq
from skseq import CRF, load, save
from skseq.io._saving.archive import FORMAT
from skseq.io._saving.classes import CONTAINERS, PLACES, name_of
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
        for own in (model, loaded):
            own.partial_fit(*data)
        assert_array_equal(zoo.answer(loaded, data[0]), zoo.answer(model, data[0]))
    assert_allclose(zoo.answer(load(tmp_path / "unfitted").fit(*data), data[0]), expected)


@pytest.mark.parametrize("name", MODELS)
def test_stored_models_of_every_format_still_open(name):
    assert (STORED / f"format-{FORMAT}/{name}.skseq").exists()
    for path in STORED.glob(f"*/{name}.skseq"):
        model, expected = load(path, return_notes=True)
        data = MODELS[name][1:]
        assert_allclose(zoo.answer(model, data[0]), expected, rtol=1e-5, atol=1e-9)
        getattr(model, "partial_fit", model.fit)(*data)


def test_every_class_has_a_stored_model():
    texts = (zipfile.ZipFile(path).read("model.json") for path in STORED.glob("*/*.skseq"))
    stored = {entry["class"] for text in texts for entry in json.loads(text)["objects"]}
    assert PLACES.keys() - stored - CONTAINERS.keys() == {"skseq.neural.EncoderFeatures"}
    kinds = {own for own in vars(skseq).values() if isinstance(own, type)}
    left = {own for own in kinds if issubclass(own, BaseEstimator) and name_of(own) is None}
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
    PLAIN, lambda own: st.lists(own) | st.tuples(own) | st.dictionaries(KEYS, own), max_leaves=8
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


class Mine(CRF):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (skseq.SentenceFeatures(len), "joblib"),
        (
            make_pipeline(skseq.TokenFeatures(functions={"n": len})),
            "TokenFeatures.functions.*joblib",
        ),
        (skseq.MEMM(LogisticRegression()), "MEMM.estimator.*sklearn LogisticRegression.*joblib"),
        (Mine(), "Mine.*joblib"),
        (None, "best_estimator_"),
    ],
    ids=str,
)
def test_what_is_refused_leaves_the_old_file(model, message, tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(TypeError, match=message):
        save(GridSearchCV(CRF(), {}, cv=2).fit(TOY_X, TOY_Y) if model is None else model, path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match=r"No space.*model"):
        save(CRF().fit(TOY_X, TOY_Y), path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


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
        (arrays_become(lambda own: own.astype(object)), {}, "does not match its header"),
        (arrays_become(lambda own: own * 999 if own.dtype == np.uint16 else own), {}, "do not fit"),
        (arrays_become(lambda own: own[:5] if own.dtype == np.uint8 else own), {}, "do not fit"),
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
