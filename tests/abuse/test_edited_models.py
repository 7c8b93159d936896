"""A model file that was edited and signed again may say anything, but reaches no kernel unchecked.

An index out of range crashes this test, and under NUMBA_BOUNDSCHECK=1 it fails it.
"""

import hashlib
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skseq
from skseq.io._saving.archive import FORMAT
from tests import zoo

STORED = Path(__file__).parents[1] / f"io/stored/format-{FORMAT}"
MODELS = {name: data for name, _, *data in zoo.models()}
EDITS = [
    lambda own: own[:-1],
    lambda own: own[..., :-1],
    lambda own: own[:0],
    lambda own: own[::-1],
    lambda own: own.T,
    lambda own: own[None],
    lambda own: np.concatenate([own, own]),
    lambda own: np.concatenate([own, own], axis=-1),
    lambda own: np.where(own == own.max(), own + 1, own),
    lambda own: np.where(own == own.max(), own * 100, own),
    lambda own: own - 1,
    lambda own: np.zeros_like(own),
    lambda own: np.full_like(own, np.nan if own.dtype.kind == "f" else 2**31 - 1),
]


def leaves(node):
    """List the places of all integers and truth values. Some refer to arrays or objects."""
    for key, own in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(own, dict | list):
            yield from leaves(own)
        elif isinstance(own, int):
            yield node, key


def edit(source, target, random):
    with zipfile.ZipFile(source) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    header, content = json.loads(parts.pop("header.json")), json.loads(parts["model.json"])
    if random.random() < 0.6:
        name = random.choice([name for name in parts if name.endswith(".npy")])
        with suppress(IndexError, OverflowError, TypeError, ValueError):  # not for this array
            np.save(file := io.BytesIO(), random.choice(EDITS)(np.load(io.BytesIO(parts[name]))))
            parts[name] = file.getvalue()
    else:
        node, key = random.choice(list(leaves(content["objects"])))
        node[key] = random.choice([0, -1, node[key] - 1, node[key] + 1, 999, 2**31, 2**40])
        parts["model.json"] = json.dumps(content).encode()
    header["sha256"] = hashlib.sha256(b"".join(parts.values())).hexdigest()
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in (parts | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
@given(seed=st.integers(0, settings().max_examples // 4 - 1))
def test_an_edited_model(name, seed, tmp_path):
    random = Random(f"{name}{seed}")
    edit(STORED / f"{name}.skseq", tmp_path / "model", random)
    try:
        model = skseq.load(tmp_path / "model")
    except ValueError as error:
        assert str(tmp_path) in str(error)  # noqa: PT017
        return
    X = MODELS[name][0]
    calls = [("predict", [X]), ("predict_proba", [X]), ("predict_nbest", [X, 2])]
    for method, arguments in [*calls, ("partial_fit", MODELS[name])]:
        try:
            getattr(model, method)(*arguments)
        except Exception as error:
            if isinstance(error, MemoryError) or str(error) == "index is out of bounds":
                raise
