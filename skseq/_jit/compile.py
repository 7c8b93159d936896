"""The decorators that every kernel is compiled with."""

import hashlib
import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile
from numba.core.registry import CPUDispatcher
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


class _Files(IndexDataCacheFile):
    """A kernel's compiled forms, each in a file named after all that it depends on.

    numba numbers them in an index. Two processes can then take one number for different types, and
    a later one runs the wrong code.
    """

    def save(self, key: object, data: object) -> None:
        with suppress(OSError):  # a full disk only costs another compilation
            self._save_data(self._name_of(key), data)

    def load(self, key: object) -> object:
        try:
            return self._load_data(self._name_of(key))
        except OSError:
            return None

    def _name_of(self, key: object) -> str:
        digest = hashlib.sha256(repr((self._version, self._source_stamp, key)).encode()).digest()
        return str(self._data_name(int.from_bytes(digest[:8])))


class _Dispatcher(CPUDispatcher):
    """A kernel that lets Ctrl-C through. One that returns several arrays gives a SystemError."""

    def __call__(self, *arguments: object) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None


def _compile(function: Kernel, nogil: bool) -> Kernel:
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    if is_jitted(compiled):
        compiled.__class__ = _Dispatcher
        with suppress(RuntimeError):  # nowhere to write the cache
            compiled.enable_caching()
            compiled._cache._cache_file.__class__ = _Files
    return compiled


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
