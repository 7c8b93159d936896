"""The decorators that every kernel is compiled with."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import numba
from numba.extending import is_jitted

Kernel = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}

_PRIMITIVES = sorted((p for p in files("skseq._jit").iterdir() if p.name.endswith(".py")), key=str)


@cache
def _checksum(module: str | None) -> int:
    """Sum up the code that a module's kernels embed: this package, and kernels that it imports.

    numba's cache watches only a kernel's own file. With this in its name, a kernel is compiled
    again when any of the rest changes.
    """
    if module is None:
        return zlib.crc32(b"".join(source.read_bytes() for source in _PRIMITIVES))
    imported = filter(is_jitted, vars(sys.modules[module]).values())
    checksum = _checksum(None)
    for other in sorted({kernel.py_func.__module__ for kernel in imported} - {module}):
        source = f"{_checksum(other)}{inspect.getsource(sys.modules[other])}"
        checksum = zlib.crc32(source.encode(), checksum)
    return checksum


def _compile(function: Kernel, nogil: bool) -> Kernel:
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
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
