"""The file that holds a model."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from skseq._files import FilePath, replacing
from skseq._jit import Array
from skseq.io._saving.values import ARRAY_KINDS, Reader, Writer

FORMAT = 1


def save(model: Any, path: FilePath, notes: Any = None) -> None:
    """Write a model to one file that later versions can open. A failure leaves what was there.

    Parameters
    ----------
    model : estimator, transformer or Pipeline
        Of skseq's own classes, fitted or not.
    path : str or path-like
    notes : plain values, optional
        Anything of your own to keep with it, such as a dict that says what it was trained on.

    Raises
    ------
    TypeError
        If the model holds a function or a foreign object. joblib can store those.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first, and then the path")
    writer = Writer()
    content = {"model": writer.encode(model, "the model"), "notes": writer.encode(notes, "notes")}
    content |= {"objects": writer.objects, "n_arrays": len(writer.arrays)}
    digest = hashlib.sha256()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in zip(
            _names(len(writer.arrays)), _members(content, writer.arrays), strict=True
        ):
            archive.writestr(zipfile.ZipInfo(name), data)
            digest.update(data)
        header = {"format": "skseq", "version": FORMAT, "sha256": digest.hexdigest()}
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))


def load(path: FilePath, return_notes: bool = False) -> Any:
    """Open a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
    return_notes : bool, default=False

    Returns
    -------
    model
        With `return_notes`, a pair of it and its notes.

    Raises
    ------
    ValueError
        If the file is of another kind, cut short, damaged, or from a later version.
    """
    with open(path, "rb") as file:
        if (start := file.read(4)) != b"PK\3\4":
            hint = ". Open a CRFsuite model with skseq.crfsuite.read_model" * (start == b"lCRF")
            raise ValueError(f"{path} was not written by skseq.save{hint}")
        try:
            with zipfile.ZipFile(file) as archive:
                content, arrays = _read(archive, os.fstat(file.fileno()).st_size, path)
            reader = Reader(content["objects"], arrays)
            model, notes = reader.decode(content["model"]), reader.decode(content["notes"])
        except (_Unreadable, ImportError, MemoryError):
            raise
        except Exception as error:  # whatever fails here, the cause is in the file
            raise ValueError(f"{path} is cut short or damaged: {error}") from error
    return (model, notes) if return_notes else model


class _Unreadable(ValueError):
    """The file is whole, but not for this version."""


def _names(n_arrays: int) -> Iterable[str]:
    yield "model.json"
    yield from (f"{k}.npy" for k in range(n_arrays))


def _members(content: dict[str, Any], arrays: list[Array]) -> Iterable[bytes]:
    yield json.dumps(content, allow_nan=False).encode()
    for array in arrays:
        npy.write_array(buffer := io.BytesIO(), array, (1, 0), allow_pickle=False)
        yield buffer.getvalue()


def _read(
    archive: zipfile.ZipFile, size: int, path: FilePath
) -> tuple[dict[str, Any], list[Array]]:
    if "header.json" not in archive.namelist():
        raise _Unreadable(f"{path} was not written by skseq.save, or has lost its header")
    members = archive.infolist()
    # So a small file cannot stand for a large one.
    if (
        any(own.compress_type for own in members)
        or sum(own.compress_size for own in members) > size
    ):
        raise ValueError("its parts must lie side by side, without compression")
    header = json.loads(archive.read("header.json"))
    if header["version"] > FORMAT:
        raise _Unreadable(
            f"{path} has format {header['version']}, and this version reads up to {FORMAT}. "
            "Upgrade skseq"
        )
    digest, arrays = hashlib.sha256(text := archive.read("model.json")), []
    content = json.loads(text)
    for k in range(content["n_arrays"]):
        digest.update(data := archive.read(f"{k}.npy"))
        arrays.append(_array_of(data))
    if digest.hexdigest() != header["sha256"]:
        raise ValueError("its contents do not match their checksum")
    return content, arrays


def _array_of(data: bytes) -> Array:
    """Do as `numpy.load`, which would allocate whatever the header claims."""
    npy.read_magic(buffer := io.BytesIO(data))
    shape, is_fortran, dtype = npy.read_array_header_1_0(buffer)
    if (
        dtype.kind not in ARRAY_KINDS
        or math.prod(shape) * dtype.itemsize != len(data) - buffer.tell()
    ):
        raise ValueError("an array does not match its header")
    array = np.ndarray(shape, dtype, data, buffer.tell(), order="F" if is_fortran else "C")
    return array.astype(dtype.newbyteorder("="))
