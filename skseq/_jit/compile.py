"""The decorators that every kernel is compiled with."""

import zlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numba

Kernel = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}

# numba's cache watches only a kernel's own file, yet kernels embed the primitives of this
# package. With their checksum in its name, a kernel is compiled again when they change.
_SOURCES = sorted((p for p in files("skseq._jit").iterdir() if p.name.endswith(".py")), key=str)
_CHECKSUM = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def _compile(function: Kernel, nogil: bool) -> Kernel:
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    try:
        return numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
    except RuntimeError:  # nowhere to write the cache
        return numba.njit(nogil=nogil, **_OPTIONS)(function)


def kernel(function: Kernel) -> Kernel:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _compile(function, nogil=True)


def kernel_with_gil(function: Kernel) -> Kernel:
    """Like `kernel`, for code that reads Python objects and so must hold the GIL."""
    return _compile(function, nogil=False)


def inline(function: Kernel) -> Kernel:
    """Mark a helper that only kernels call. It may not allocate, so it counts no references."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**options, **_OPTIONS)(function)
