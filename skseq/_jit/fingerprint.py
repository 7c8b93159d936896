"""A hash of everything that numba compiles into a kernel.

numba freezes the globals that a kernel names into its machine code, along with every function that
it calls. So the hash covers the kernel's bytecode and the values of those globals, and then the
same for each function among them. It reads no source text, path, line number or docstring.

It cannot see code that is only registered with numba, as by `overload` or `lower_builtin`.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from enum import Enum
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, is_jitted

# A name is enough to identify their objects, because the cache's key holds their versions.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}

_LITERAL_TYPES = {type(None), type(...), bool, int, float, complex, str, bytes, range}


def short_hash(description: object) -> str:
    """Hash the `repr` of nested built-in values, to 16 hexadecimal digits."""
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


class Fingerprinter:
    """Hashes kernels, constants and numba types. It reads each function's globals only once."""

    def __init__(self) -> None:
        self._summaries: dict[FunctionType, tuple[str, list[FunctionType]]] = {}

    def fingerprint(self, value: object) -> str:
        """Hash a value and all that it refers to, identically in every process.

        Raises TypeError if it refers to an object whose effect on compiled code is unknown.
        """
        functions: list[FunctionType] = []
        description = [_describe(value, functions)]
        for function in functions:  # breadth-first search: the list grows as callees are found
            body_hash, callees = self._summarize(function)
            description.append((body_hash, [_describe(callee, functions) for callee in callees]))
        return short_hash(description)

    def _summarize(self, function: FunctionType) -> tuple[str, list[FunctionType]]:
        """Return a hash of one function's code and constants, and the functions it refers to."""
        if function not in self._summaries:
            namespace = function.__globals__
            names = _names_in(function.__code__)
            contents = (
                function.__module__,
                function.__code__,
                function.__defaults__,
                function.__kwdefaults__,
                [cell.cell_contents for cell in function.__closure__ or ()],
                {name: namespace[name] for name in names if name in namespace},
            )
            callees: list[FunctionType] = []
            self._summaries[function] = short_hash(_describe(contents, callees)), callees
        return self._summaries[function]


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of the globals and attributes that code uses, in nested functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _describe(value: object, functions: list[FunctionType]) -> object:
    """Reduce a value to built-in values. A function becomes its index in `functions`."""
    kind = type(value)
    if kind in _LITERAL_TYPES:
        return value
    if isinstance(value, tuple | list):
        items = [_describe(item, functions) for item in value]
        return kind.__name__ if kind in (tuple, list) else _describe(kind, functions), items
    if isinstance(value, FunctionType):
        return _describe_function(value, functions)
    if isinstance(value, CodeType):
        return _describe_code(value, functions)
    if isinstance(value, dict):
        return "dict", _describe([*value.keys(), *value.values()], functions)
    if isinstance(value, frozenset):
        return "frozenset", sorted(repr(_describe(item, functions)) for item in value)
    if isinstance(value, slice):
        return "slice", _describe((value.start, value.stop, value.step), functions)
    if isinstance(value, Enum):
        return _describe((kind, value.name), functions)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return kind.__name__, repr(value.dtype), value.shape, value.strides, value.tobytes()
    if isinstance(value, np.dtype | np.ufunc | ir.Type):
        return kind.__name__, str(value)
    if isinstance(value, types.Type):  # its name alone omits the fields of a named tuple
        return kind.__name__, value.name, _describe(value.key, functions)
    if name := _library_name(value):
        return "library", name
    if isinstance(value, type):
        return _describe_class(value, functions)
    if is_jitted(value):
        parts = attrgetter("py_func", "targetoptions", "locals")(value)
        return "jitted", _describe(parts, functions)
    if kind.__module__ == intrinsic.__module__ and hasattr(value, "__wrapped__"):
        return "intrinsic", _describe(value.__wrapped__, functions)
    raise TypeError(f"cannot tell how {value!r} affects compiled code")


def _describe_function(function: FunctionType, functions: list[FunctionType]) -> object:
    if name := _library_name(function):
        return "library", name
    if function not in functions:
        functions.append(function)
    return "function", functions.index(function)


def _describe_code(code: CodeType, functions: list[FunctionType]) -> object:
    # A docstring is the first constant, and no instruction loads it.
    loads_first = any(bytes([opcode, 0]) in code.co_code for opcode in dis.hasconst)
    constants = code.co_consts if loads_first else code.co_consts[1:]
    flags = code.co_flags & ~inspect.CO_OPTIMIZED  # numba clears this one under a profiler
    return (
        code.co_qualname,
        code.co_code,
        code.co_exceptiontable,
        (flags, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        [_describe(constant, functions) for constant in constants],
    )


def _describe_class(cls: type, functions: list[FunctionType]) -> object:
    members: object
    if issubclass(cls, tuple):
        members = attrgetter("_fields", "_field_defaults")(cls)
    elif issubclass(cls, Enum):
        members = {name: member.value for name, member in cls.__members__.items()}
    else:
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, FunctionType) or not name.startswith("_")
        }
    return cls.__module__, cls.__qualname__, _describe((cls.__bases__, members), functions)


def _library_name(value: object) -> str | None:
    """Return the full name of a module, function or class of the `_LIBRARIES`, or else None."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__.partition(".")[0] in _LIBRARIES else None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not module or not name or module.partition(".")[0] not in _LIBRARIES:
        return None
    if "<locals>" in name:  # a closure depends on more than its name
        return None
    return f"{module}.{name}"
