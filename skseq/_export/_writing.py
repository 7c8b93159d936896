"""Assembling the exported package, and putting it in place."""

import json
import re
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator

from skseq._export._model_data import model_data
from skseq._files import FilePath

_FORMAT = "skseq-export"

# The library's own modules that an exported package runs.
_SHARED_MODULES = (
    "corpus._lost_keys",
    "corpus._tokens",
    "extraction._agreement",
    "extraction._selection",
    "extraction._splitting",
    "extraction._tokenizer",
    "features._characters",
    "features._conjunctions",
    "features._spelling",
)

# These need numba or scipy. `runtime/_basics.py` has the few names that are imported from them.
_REPLACED_MODULES = ("_jit", "_validation", "corpus._names")


def export(model: BaseEstimator, folder: FilePath) -> None:
    """Write a fitted model as a Python package that needs only numpy.

    The package has `predict`, `predict_proba` and `predict_spans`, and for an extractor
    `predict_fields`. Its source is the same for every model, and its data are JSON and arrays.

    Parameters
    ----------
    model : tagger, Pipeline or SpanExtractor
        A first-order `CRF`, `CRFCV`, `StructuredPerceptron` or `MEMM`, alone or after one
        `TokenFeatures` or `CharacterFeatures`, or a `SpanExtractor` of those.
    folder : str or path
        Its name is the package's. It must be new, empty or an earlier export, which is replaced.
        If the export fails, it stays as it was.

    Raises
    ------
    TypeError, ValueError
        If the package could not reproduce a part of the model. The message names that part.
    FileExistsError
        If `folder` holds anything but an earlier export.
    """
    target = Path(folder).resolve()
    _check_replaceable(target)
    settings, arrays = model_data(model)
    sources = _sources()
    names = sorted([*sources, *(f"{name}.npy" for name in arrays), "model.json"])

    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".skseq-", dir=target.parent))
    new, old = staging / "new", staging / "old"
    try:
        new.mkdir()
        for name, source in sources.items():
            (new / name).write_text(source, encoding="utf-8")
        for name, array in arrays.items():
            np.save(new / f"{name}.npy", array, allow_pickle=False)
        manifest = {"format": _FORMAT, "files": names, **settings}
        (new / "model.json").write_text(json.dumps(manifest), encoding="utf-8")
        if target.exists():
            _check_replaceable(target)
            shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)
    finally:
        # If even this fails, the earlier export is kept in the folder that the error names.
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)


def _check_replaceable(target: Path) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise FileExistsError(f"{target} is a file, but export writes a folder")
    present = {path.name for path in target.iterdir()} - {"__pycache__"}
    if others := present - _exported_files(target):
        raise FileExistsError(
            f"{target} holds {min(others)!r}, which is no part of an export. "
            "Name a new folder, an empty one or an earlier export"
        )


def _exported_files(folder: Path) -> set[str]:
    """Name the files that an earlier export wrote here, if there was one."""
    try:
        manifest = json.loads((folder / "model.json").read_bytes())
        return set(manifest["files"]) if manifest["format"] == _FORMAT else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _sources() -> dict[str, str]:
    """Give each module's source by its file name, changed only to import from its new folder."""
    package = files("skseq")
    paths = [p for p in (package / "_export" / "runtime").iterdir() if p.name.endswith(".py")]
    paths += [package / f"{module.replace('.', '/')}.py" for module in _SHARED_MODULES]
    imports = re.compile(r"^( *)from skseq\.([\w.]+) import", re.MULTILINE)
    return {path.name: imports.sub(_relative_import, path.read_text("utf-8")) for path in paths}


def _relative_import(match: re.Match[str]) -> str:
    indent, module = match.groups()
    name = "_basics" if module in _REPLACED_MODULES else module.rpartition(".")[2]
    return f"{indent}from .{name} import"
