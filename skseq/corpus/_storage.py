"""A corpus's arrays in one file that can be mapped into memory."""

import json
import math
import os
import zlib

import numpy as np

from skseq._files import FilePath, replacing
from skseq._jit import VECTOR_BYTES, Array

_MAGIC = b"skseq corpus 1\n"


def write_arrays(path: FilePath, keys: list[str], arrays: list[Array]) -> None:
    """Write a line of JSON with keys, types, shapes and a checksum, and then aligned arrays."""
    arrays = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([keys, layouts, _checksum(keys, arrays)])
    with replacing(path) as file:
        at = file.write(_MAGIC + header.encode() + b"\n")
        for array in arrays:
            at += file.write(bytes(-at % VECTOR_BYTES))
            at += file.write(array.reshape(-1).view(np.uint8).data)


def read_arrays(path: FilePath, mmap: bool) -> tuple[list[str], list[Array]]:
    """Read the keys and arrays that `write_arrays` wrote, and verify their checksum."""
    with open(path, "rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it was not written by this version's Corpus.save")
        keys, layouts, checksum = json.loads(file.readline(1 << 24))
        at = file.tell()
        size = os.fstat(file.fileno()).st_size
        file.seek(0)
        data = np.memmap(file, mode="r") if mmap else np.fromfile(file, np.uint8)
    arrays = []
    for dtype, shape in layouts:
        if dtype not in ("|u1", "<i4", "<i8", "<f4", "<f8"):
            raise ValueError("an array has an unknown type")
        at += -at % VECTOR_BYTES
        arrays.append(np.ndarray(shape, dtype, data, at))
        at += math.prod(shape) * np.dtype(dtype).itemsize
    if at != size:
        raise ValueError(f"it has {size:,} bytes rather than {at:,}")
    if checksum != _checksum(keys, arrays):
        raise ValueError("its contents do not match their checksum")
    return keys, arrays


def _checksum(keys: list[str], arrays: list[Array]) -> int:
    checksum = zlib.crc32(json.dumps([keys, [(a.dtype.str, a.shape) for a in arrays]]).encode())
    for array in arrays:
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum
