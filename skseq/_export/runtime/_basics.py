"""The few names that the modules shared with skseq import from the rest of that library."""

import reprlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Settings: TypeAlias = dict[str, Any]

# The kinds of value under a key. None of these bytes occurs in UTF-8.
STRING, MEMBER, NUMBER, TRUE, FALSE = range(0xF8, 0xFD)


def to_bytes(text: str) -> bytes:
    """Encode as UTF-8, letting lone surrogates through."""
    return text.encode("utf-8", "surrogatepass")


def to_text(name: bytes) -> str:
    """Undo `to_bytes`."""
    return name.decode("utf-8", "surrogatepass")


def describe(value: object) -> str:
    """Name a value in an error message, briefly."""
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"


def open_array(prefix: Path, name: str) -> Array:
    """Map one of a tagger's arrays into memory, so that only the parts in use are read."""
    return np.asarray(np.load(f"{prefix}_{name}.npy", mmap_mode="r", allow_pickle=False))
