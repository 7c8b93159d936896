"""Explicit SIMD for kernels: a 64-byte vector of floats that lives in registers.

Loops over labels are too short for LLVM's loop vectoriser, so kernels work on rows padded to
whole vectors. LLVM lowers these operations for any CPU. Vectors support ``+``, ``-``, ``*`` and
``/``, and wherever a vector is expected after the first, a scalar is broadcast.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skseq._jit.arrays import VECTOR_BYTES


class Vector(types.Type):
    """The numba type of 16 float32 or 8 float64 values."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(value, value, mask)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * vector.lanes)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator that broadcasts scalars and then calls ``emit(builder, *vectors)``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        vector = signature.return_type
        return emit(builder, *(_broadcast(context, builder, *pair, vector) for pair in pairs))

    return generate


def _forbid_unrolling(builder: Any) -> None:
    """Emit an empty instruction that LLVM takes for a call, and so leaves the loop alone."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("nounwind",))


@intrinsic
def short_loop(typer: Any) -> Any:
    """Mark the enclosing loop as too short to gain from unrolling. `load` and `store` do too."""
    return types.void(), lambda context, builder, *_: _forbid_unrolling(builder)


def _address(context: Any, builder: Any, signature: Any, values: Any, n_lanes: int) -> Any:
    """Point to ``matrix[row, column]``, checking `n_lanes` cells if numba checks bounds."""
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    n_rows, width = cgutils.unpack_tuple(builder, matrix.shape)
    _forbid_unrolling(builder)
    if context.enable_boundscheck:
        last = builder.add(column, column.type(n_lanes - 1))
        for index, size in ((row, n_rows), (column, width), (last, width)):
            cgutils.do_boundscheck(context, builder, index, size)
    return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])


def _vector_of(matrix: Any) -> Vector:
    if matrix.ndim != 2 or matrix.layout != "C":
        raise TypeError(f"vectors need a C-contiguous matrix, got {matrix}")
    return Vector(matrix.dtype)


@intrinsic
def lanes(typer: Any, matrix: Any) -> Any:
    """Count the values in one vector of this matrix; a constant to the compiler."""
    count = _vector_of(matrix).lanes
    return types.intp(matrix), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def has_wide_registers(typer: Any) -> Any:
    """Say whether the CPU holds 32 vectors, rather than 8 or fewer; a constant to the compiler."""

    def generate(context: Any, *_: Any) -> Any:
        return context.get_constant(types.bool_, "+avx512f" in context.codegen().magic_tuple()[2])

    return types.bool_(), generate


@intrinsic
def splat(typer: Any, matrix: Any, scalar: Any) -> Any:
    """Fill a vector of the matrix's dtype with one value."""
    vector = _vector_of(matrix)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], scalar, vector)

    return vector(matrix, scalar), generate


@intrinsic
def cell(typer: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read ``matrix[row, column]`` without the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, 1))

    return _vector_of(matrix).dtype(matrix, row, column), generate


@intrinsic
def load(typer: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read ``matrix[row, column:column + lanes]``."""
    vector = _vector_of(matrix)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, vector.lanes)
        pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(matrix, row, column), generate


def _stored(context: Any, builder: Any, signature: Any, values: Any, n_lanes: int) -> Any:
    """Point to so many cells of the matrix's own dtype."""
    cells = ir.VectorType(context.get_value_type(signature.args[0].dtype), n_lanes)
    address = _address(context, builder, signature, values, n_lanes)
    return builder.bitcast(address, cells.as_pointer())


# A uint16 holds the upper half of a float32: all of its range, and two digits.
_WORDS = ir.VectorType(ir.IntType(32), VECTOR_BYTES // 4)


@intrinsic
def load_like(typer: Any, like: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read as `load` does, into a vector of the dtype of `like`, which may be wider."""
    vector, _ = _vector_of(like), _vector_of(matrix)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, wanted = signature.replace(args=signature.args[1:]), context.get_value_type(vector)
        value = builder.load(_stored(context, builder, place, values[1:], vector.lanes), align=1)
        if matrix.dtype == types.uint16:
            words = builder.shl(builder.zext(value, _WORDS), _WORDS([16] * vector.lanes))
            return builder.bitcast(words, wanted)
        return value if matrix.dtype == vector.dtype else builder.fpext(value, wanted)

    return vector(like, matrix, row, column), generate


@intrinsic
def store_rounded(typer: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write a vector into a matrix of its own dtype or, from float32, of uint16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, stored = _stored(context, builder, signature, values, value.lanes), values[3]
        if matrix.dtype == types.uint16:
            words = builder.add(builder.bitcast(stored, _WORDS), _WORDS([0x8000] * value.lanes))
            words = builder.lshr(words, _WORDS([16] * value.lanes))
            stored = builder.trunc(words, ir.VectorType(ir.IntType(16), value.lanes))
        builder.store(stored, pointer, align=1)

    return types.void(matrix, row, column, value), generate


@intrinsic
def store(typer: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write ``matrix[row, column:column + lanes]``."""
    vector = _vector_of(matrix)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.lanes)
        stored = _broadcast(context, builder, values[3], value, vector)
        builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=1)

    return types.void(matrix, row, column, value), generate


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _zero_below(builder: Any, value: Any, limit: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, limit), value.type(None), value)


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, fused where the CPU can."""
    return a(a, b, c), _lanewise(_fma)


@intrinsic
def maximum(typer: Any, a: Any, b: Any) -> Any:
    """Take the larger value in each lane."""
    return a(a, b), _lanewise(_maximum)


@intrinsic
def zero_below(typer: Any, value: Any, limit: Any) -> Any:
    """Set the lanes that are less than `limit` to zero."""
    return value(value, limit), _lanewise(_zero_below)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            high = _shuffle(builder, value, list(range(half, 2 * half)))
            value = combine(builder, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return generate


@intrinsic
def total(typer: Any, value: Any) -> Any:
    """Sum the lanes."""
    return value.dtype(value), _reduction(ir.IRBuilder.fadd)


@intrinsic
def largest(typer: Any, value: Any) -> Any:
    """Take the largest lane."""
    return value.dtype(value), _reduction(_maximum)


@intrinsic
def exp(typer: Any, value: Any) -> Any:
    """Exponentiate lanes that are at most 0. Results near the subnormal range become 0."""
    bits = value.dtype.bitwidth
    mantissa, bias, degree, lowest = (23, 127, 7, -86.0) if bits == 32 else (52, 1023, 13, -707.0)
    ln2_high, ln2_low = 0.693145751953125, 1.4286068203094173e-06  # n * ln2_high is exact

    def emit(builder: Any, x: Any) -> Any:
        # exp(x) = 2^n exp(r), with n = round(x / ln 2) and Taylor's series for the small rest r.
        def constant(number: float, like: Any = x.type) -> Any:
            return like([number] * like.count)

        rounder = constant(1.5 * 2.0**mantissa + bias)  # leaves n + bias in the lowest bits
        shifted = _fma(builder, x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(shifted, rounder)
        r = _fma(builder, n, constant(-ln2_low), _fma(builder, n, constant(-ln2_high), x))
        series = constant(1 / math.factorial(degree))
        for k in reversed(range(degree)):
            series = _fma(builder, series, r, constant(1 / math.factorial(k)))
        integers = ir.VectorType(ir.IntType(bits), x.type.count)
        power = builder.shl(builder.bitcast(shifted, integers), constant(mantissa, integers))
        result = builder.fmul(series, builder.bitcast(power, x.type))
        return builder.select(builder.fcmp_ordered("<", x, constant(lowest)), x.type(None), result)

    return value(value), _lanewise(emit)


def _type_operator(context: Any) -> Any:
    return lambda a, b: a if isinstance(a, Vector) else None


for _operator, _emit in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    type_callable(_operator)(_type_operator)
    lower_builtin(_operator, Vector, Vector)(_lanewise(_emit))
    lower_builtin(_operator, Vector, types.Number)(_lanewise(_emit))
