"""Explicit SIMD for kernels: a 64-byte vector of floats that lives in registers.

Loops over labels are too short for LLVM's loop vectoriser, so kernels work on rows padded to
whole vectors. LLVM lowers these operations for any CPU. Vectors support ``+``, ``-``, ``*`` and
``/``, and wherever a vector is expected after the first, a scalar is broadcast.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skseq._jit.arrays import VECTOR_BYTES
from skseq._jit.codegen import (
    INT16,
    INT32,
    CodeGenerator,
    Context,
    Definition,
    Signature,
    Values,
    array_fields,
    check_index,
)

if TYPE_CHECKING:
    from numba.core.datamodel import DataModelManager


class Vector(types.Type):
    """The numba type of 16 float32 or 8 float64 values."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


Operand: TypeAlias = Vector | types.Number


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: ir.IRBuilder, value: ir.Value, lanes: list[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
    return builder.shuffle_vector(value, value, mask)


def _broadcast(
    context: Context, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type, vector: Vector
) -> ir.Value:
    if value_type == vector:
        return value
    scalar = context.cast(builder, value, value_type, vector.dtype)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, scalar, INT32(0))
    return _shuffle(builder, first, [0] * vector.lanes)


def _lanewise(emit: Callable[..., ir.Value]) -> CodeGenerator:
    """Make a code generator that broadcasts scalars and then calls ``emit(builder, *vectors)``."""

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        vector = signature.return_type
        return emit(builder, *(_broadcast(context, builder, *pair, vector) for pair in pairs))

    return generate


def _forbid_unrolling(builder: ir.IRBuilder) -> None:
    """Emit an empty instruction that LLVM takes for a call, and so leaves the loop alone."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("nounwind",))


@intrinsic
def short_loop(typer: object) -> Definition:
    """Mark the enclosing loop as too short to gain from unrolling. `load` and `store` do too."""
    return types.void(), lambda context, builder, *_: _forbid_unrolling(builder)


def _element_pointer(
    context: Context,
    builder: ir.IRBuilder,
    arg_types: Sequence[types.Type],
    values: Values,
    n_lanes: int,
) -> ir.Value:
    """Point to ``matrix[row, column:column + n_lanes]``; `values` starts with those three."""
    matrix = array_fields(context, builder, arg_types[0], values[0])
    row, column = (context.cast(builder, values[i], arg_types[i], types.intp) for i in (1, 2))
    n_rows, width = matrix.shape
    _forbid_unrolling(builder)
    check_index(context, builder, row, n_rows)
    check_index(context, builder, column, width)
    check_index(context, builder, builder.add(column, column.type(n_lanes - 1)), width)
    return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])


def _vector_pointer(
    context: Context,
    builder: ir.IRBuilder,
    arg_types: Sequence[types.Type],
    values: Values,
    n_lanes: int,
) -> ir.Value:
    """Point to the same elements as `_element_pointer`, as one vector of the matrix's dtype."""
    vector_type = ir.VectorType(context.get_value_type(arg_types[0].dtype), n_lanes)
    pointer = _element_pointer(context, builder, arg_types, values, n_lanes)
    return builder.bitcast(pointer, vector_type.as_pointer())


def _vector_of(matrix: types.Array) -> Vector:
    if matrix.ndim != 2 or matrix.layout != "C":
        raise TypeError(f"vectors need a C-contiguous matrix, got {matrix}")
    return Vector(matrix.dtype)


@intrinsic
def lanes(typer: object, matrix: types.Array) -> Definition:
    """Count the values in one vector of this matrix; a constant to the compiler."""
    count = _vector_of(matrix).lanes
    return types.intp(matrix), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def has_wide_registers(typer: object) -> Definition:
    """Return whether the CPU has AVX-512's 32 vector registers; a constant to the compiler."""

    def generate(context: Context, *_: object) -> ir.Value:
        try:
            has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2]
        except Exception:  # this is private to numba, and the answer affects only speed
            has_avx512 = False
        return context.get_constant(types.bool_, has_avx512)

    return types.bool_(), generate


@intrinsic
def splat(typer: object, matrix: types.Array, scalar: types.Number) -> Definition:
    """Fill a vector of the matrix's dtype with one value."""
    vector = _vector_of(matrix)

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return _broadcast(context, builder, values[1], scalar, vector)

    return vector(matrix, scalar), generate


@intrinsic
def cell(
    typer: object, matrix: types.Array, row: types.Integer, column: types.Integer
) -> Definition:
    """Read ``matrix[row, column]`` without the test for negative indices."""

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.load(_element_pointer(context, builder, signature.args, values, 1))

    return _vector_of(matrix).dtype(matrix, row, column), generate


@intrinsic
def load(
    typer: object, matrix: types.Array, row: types.Integer, column: types.Integer
) -> Definition:
    """Read ``matrix[row, column:column + lanes]``."""
    vector = _vector_of(matrix)

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer = _vector_pointer(context, builder, signature.args, values, vector.lanes)
        return builder.load(pointer, align=1)

    return vector(matrix, row, column), generate


# A uint16 stores a bfloat16, the upper half of a float32: the same range, and two decimal digits.
_WORDS = ir.VectorType(INT32, VECTOR_BYTES // 4)


@intrinsic
def load_like(
    typer: object, like: types.Array, matrix: types.Array, row: types.Integer, column: types.Integer
) -> Definition:
    """Read as `load` does, into a vector of the dtype of `like`, which may be wider."""
    vector = _vector_of(like)
    _vector_of(matrix)  # checks its layout

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer = _vector_pointer(context, builder, signature.args[1:], values[1:], vector.lanes)
        value, result_type = builder.load(pointer, align=1), context.get_value_type(vector)
        if matrix.dtype == types.uint16:
            words = builder.shl(builder.zext(value, _WORDS), _WORDS([16] * vector.lanes))
            return builder.bitcast(words, result_type)
        return value if matrix.dtype == vector.dtype else builder.fpext(value, result_type)

    return vector(like, matrix, row, column), generate


@intrinsic
def store_rounded(
    typer: object, matrix: types.Array, row: types.Integer, column: types.Integer, value: Vector
) -> Definition:
    """Write a vector into a matrix of the same dtype, or round float32 to bfloat16."""

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        pointer = _vector_pointer(context, builder, signature.args, values, value.lanes)
        stored = values[3]
        if matrix.dtype == types.uint16:
            words = builder.add(builder.bitcast(stored, _WORDS), _WORDS([0x8000] * value.lanes))
            words = builder.lshr(words, _WORDS([16] * value.lanes))
            stored = builder.trunc(words, ir.VectorType(INT16, value.lanes))
        builder.store(stored, pointer, align=1)

    return types.void(matrix, row, column, value), generate


@intrinsic
def store(
    typer: object, matrix: types.Array, row: types.Integer, column: types.Integer, value: Operand
) -> Definition:
    """Write ``matrix[row, column:column + lanes]``."""
    vector = _vector_of(matrix)

    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        pointer = _vector_pointer(context, builder, signature.args, values, vector.lanes)
        builder.store(_broadcast(context, builder, values[3], value, vector), pointer, align=1)

    return types.void(matrix, row, column, value), generate


def _fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _zero_below(builder: ir.IRBuilder, value: ir.Value, limit: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", value, limit), value.type(None), value)


@intrinsic
def fma(typer: object, a: Vector, b: Operand, c: Operand) -> Definition:
    """Compute ``a * b + c``, fused where the CPU can."""
    return a(a, b, c), _lanewise(_fma)


@intrinsic
def maximum(typer: object, a: Vector, b: Operand) -> Definition:
    """Take the larger value in each lane."""
    return a(a, b), _lanewise(_maximum)


@intrinsic
def zero_below(typer: object, value: Vector, limit: Operand) -> Definition:
    """Set the lanes that are less than `limit` to zero."""
    return value(value, limit), _lanewise(_zero_below)


def _reduction(combine: Callable[..., ir.Value]) -> CodeGenerator:
    def generate(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            high = _shuffle(builder, value, list(range(half, 2 * half)))
            value = combine(builder, low, high)
        return builder.extract_element(value, INT32(0))

    return generate


@intrinsic
def total(typer: object, value: Vector) -> Definition:
    """Sum the lanes."""
    return value.dtype(value), _reduction(ir.IRBuilder.fadd)


@intrinsic
def largest(typer: object, value: Vector) -> Definition:
    """Take the largest lane."""
    return value.dtype(value), _reduction(_maximum)


@intrinsic
def exp(typer: object, value: Vector) -> Definition:
    """Exponentiate lanes that are at most 0. Results near the subnormal range become 0."""
    bits = value.dtype.bitwidth
    mantissa, bias, degree, lowest = (23, 127, 7, -86.0) if bits == 32 else (52, 1023, 13, -707.0)
    ln2_high, ln2_low = 0.693145751953125, 1.4286068203094173e-06  # n * ln2_high is exact

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        # exp(x) = 2^n exp(r), with n = round(x / ln 2) and Taylor's series for the remainder r.
        def constant(number: float, like: ir.VectorType = x.type) -> ir.Value:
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


def _type_operator(typer: object) -> Callable[[types.Type, types.Type], Vector | None]:
    return lambda a, b: a if isinstance(a, Vector) else None


_OPERATORS = {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}
for _operator, _emit in _OPERATORS.items():
    type_callable(_operator)(_type_operator)
    lower_builtin(_operator, Vector, Vector)(_lanewise(_emit))
    lower_builtin(_operator, Vector, types.Number)(_lanewise(_emit))

# Kernels use these through numba's registries, not by name, so the cache adds them to every key.
VECTOR_IMPLEMENTATION = (_VectorModel, _OPERATORS, _type_operator, _lanewise)
