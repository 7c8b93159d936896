"""Python objects for kernels, which see them as integer addresses.

The functions belong to CPython's stable ABI. They borrow their references from a container that
the caller keeps alive, so only the GIL stops another thread from freeing an object in use.
Call them from a `kernel_with_gil`, and only if `can_read_objects`.
"""

import ctypes
import functools
import sys
import sysconfig

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skseq._jit.codegen import INT64, Context, Definition, Signature, Values, call_function

# An object starts with its reference count, and then a pointer to its type.
_TYPE_OFFSET = 8

_ADDRESS = types.int64


@functools.cache
def can_read_objects() -> bool:
    """Return whether this is a 64-bit CPython with a GIL, and with the expected object header."""
    if sys.implementation.name != "cpython" or sys.maxsize != 2**63 - 1:
        return False
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    samples: list[object] = ["text", 1, 1.5, True, None, [], {}]
    return all(
        ctypes.c_int64.from_address(id(sample) + _TYPE_OFFSET).value == id(type(sample))
        for sample in samples
    )


@intrinsic
def type_of(typer: object, obj: types.Integer) -> Definition:
    """Return ``id(type(obj))``."""

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        field = builder.add(values[0], INT64(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, INT64.as_pointer()))

    return _ADDRESS(_ADDRESS), generate


def _define_call(name: str, c_signature: Signature) -> Definition:
    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return call_function(builder, name, context.get_value_type(signature.return_type), values)

    return c_signature, generate


@intrinsic
def list_size(typer: object, obj: types.Integer) -> Definition:
    """Return the length of a list."""
    return _define_call("PyList_Size", types.int64(_ADDRESS))


@intrinsic
def list_item(typer: object, obj: types.Integer, index: types.Integer) -> Definition:
    """Return an item of a list."""
    return _define_call("PyList_GetItem", _ADDRESS(_ADDRESS, types.int64))


@intrinsic
def dict_next(
    typer: object,
    obj: types.Integer,
    position: types.Integer,
    key: types.Integer,
    value: types.Integer,
) -> Definition:
    """Advance `position` in a dict, and write the next key and value. Return 0 at the end."""
    return _define_call("PyDict_Next", types.int32(_ADDRESS, _ADDRESS, _ADDRESS, _ADDRESS))


@intrinsic
def as_utf8(typer: object, obj: types.Integer, size: types.Integer) -> Definition:
    """Return the address of a string's UTF-8 bytes, or 0 on error. Write their count to `size`."""
    return _define_call("PyUnicode_AsUTF8AndSize", _ADDRESS(_ADDRESS, _ADDRESS))


@intrinsic
def as_double(typer: object, obj: types.Integer) -> Definition:
    """Return ``float(obj)``, or -1 on error."""
    return _define_call("PyFloat_AsDouble", types.float64(_ADDRESS))


@intrinsic
def is_true(typer: object, obj: types.Integer) -> Definition:
    """Return ``bool(obj)`` as 0 or 1."""
    return _define_call("PyObject_IsTrue", types.int32(_ADDRESS))


@intrinsic
def error_occurred(typer: object) -> Definition:
    """Return the type of the pending exception, or 0 if there is none."""
    return _define_call("PyErr_Occurred", _ADDRESS())


@intrinsic
def clear_error(typer: object) -> Definition:
    """Discard the pending exception."""

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        call_function(builder, "PyErr_Clear", ir.VoidType(), [])

    return types.void(), generate
