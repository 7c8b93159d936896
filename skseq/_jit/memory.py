"""Raw bytes and Python objects, as kernels see them: through integer addresses.

The functions on objects belong to CPython's stable ABI. They need the GIL, and borrow their
references from a container that the caller keeps alive.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)

# The type pointer is the last field of the object header in every build of CPython.
TYPE_OFFSET = object.__basicsize__ - 8


def _span(context: Any, builder: Any, array_type: Any, array: Any, start: Any, size: Any) -> Any:
    """Point to ``array[start]``, checking `size` bytes from there if numba checks bounds."""
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, size)):
            cgutils.do_boundscheck(context, builder, index, builder.add(array.nitems, _WORD(1)))
    return builder.gep(array.data, [start])


@intrinsic
def load_word(typer: Any, data: Any, start: Any) -> Any:
    """Read the bytes ``data[start:start + 8]`` as one unsigned integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _span(context, builder, data, values[0], values[1], _WORD(8))
        return builder.load(builder.bitcast(pointer, _WORD.as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def copy_bytes(typer: Any, data: Any, start: Any, source: Any, size: Any) -> Any:
    """Copy `size` bytes from the address `source` to ``data[start:]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _span(context, builder, data, values[0], values[1], values[3])
        origin = builder.inttoptr(values[2], _BYTE.as_pointer())
        cgutils.raw_memcpy(builder, target, origin, values[3], 1)

    return types.void(data, types.int64, types.int64, types.int64), generate


@intrinsic
def address_of(typer: Any, array: Any, index: Any) -> Any:
    """Give the address of ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(
            _span(context, builder, array, values[0], values[1], _WORD(0)), _WORD
        )

    return types.int64(array, types.int64), generate


def _prefetching(array: Any, locality: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), _BYTE.as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(locality), flag(1)])  # a read of data

    return types.void(array, types.int64), generate


@intrinsic
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Start loading ``array.flat[index]`` into the cache, without waiting. Any index is safe."""
    return _prefetching(array, 3)


@intrinsic
def prefetch_stream(typer: Any, array: Any, index: Any) -> Any:
    """Prefetch only as far as the second cache, which can wait for many more lines at once."""
    return _prefetching(array, 2)


@intrinsic
def type_of(typer: Any, obj: Any) -> Any:
    """Give ``id(type(obj))``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = builder.add(values[0], _WORD(TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, _WORD.as_pointer()))

    return types.int64(types.int64), generate


list_size = types.ExternalFunction("PyList_Size", types.int64(types.int64))
list_item = types.ExternalFunction("PyList_GetItem", types.int64(types.int64, types.int64))
dict_next = types.ExternalFunction("PyDict_Next", types.int32(*[types.int64] * 4))
as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", types.int64(types.int64, types.int64))
as_double = types.ExternalFunction("PyFloat_AsDouble", types.float64(types.int64))
is_true = types.ExternalFunction("PyObject_IsTrue", types.int32(types.int64))
error_occurred = types.ExternalFunction("PyErr_Occurred", types.int64())
clear_error = types.ExternalFunction("PyErr_Clear", types.void())
