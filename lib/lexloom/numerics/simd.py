"""512-bit SIMD vectors in compiled code, for loops that the compiler does not vectorize.

LLVM lowers them to the widest registers that the CPU has. Indices are into the flat array, without bounds checks.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from lexloom.numerics.numba_adapter import emit_element_pointer, emit_llvm_call

FLOAT32_LANE_COUNT = 16
UINT64_LANE_COUNT = 8
_FASTMATH_FLAGS = ("contract", "reassoc", "nsz")


class _VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a SIMD vector."""


_FLOAT32_VECTOR = _VectorType("Float32Vector")
_UINT64_VECTOR = _VectorType("UInt64Vector")
_VECTOR_TYPE_BY_DTYPE = {types.float32: _FLOAT32_VECTOR, types.uint64: _UINT64_VECTOR}
_LLVM_TYPES = {
    _FLOAT32_VECTOR: ir.VectorType(ir.FloatType(), FLOAT32_LANE_COUNT),
    _UINT64_VECTOR: ir.VectorType(ir.IntType(64), UINT64_LANE_COUNT),
}


@register_model(_VectorType)
def _create_data_model(model_manager: Any, vector_type: _VectorType) -> Any:
    return models.PrimitiveModel(model_manager, vector_type, _LLVM_TYPES[vector_type])


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Read the vector that starts at `array.flat[index]`."""
    vector_type = _VECTOR_TYPE_BY_DTYPE[array.dtype]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = emit_element_pointer(context, builder, signature, arguments, _LLVM_TYPES[vector_type])
        return builder.load(pointer, align=4)

    return vector_type(array, types.intp), generate_code


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector`, starting at `array.flat[index]`."""
    vector_type = _VECTOR_TYPE_BY_DTYPE[array.dtype]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_element_pointer(context, builder, signature, arguments, _LLVM_TYPES[vector_type])
        builder.store(arguments[2], pointer, align=4)

    return types.void(array, types.intp, vector_type), generate_code


def _emit_prefix_mask(builder: Any, count: Any) -> Any:
    int32_vector = ir.VectorType(ir.IntType(32), FLOAT32_LANE_COUNT)
    counts = emit_broadcast(builder, builder.trunc(count, ir.IntType(32)))
    return builder.icmp_signed("<", int32_vector(list(range(FLOAT32_LANE_COUNT))), counts)


@intrinsic
def load_prefix(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Read up to `count` float32 values from `array.flat[index]`. The other lanes are 0, and are not read."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        llvm_type = _LLVM_TYPES[_FLOAT32_VECTOR]
        pointer = emit_element_pointer(context, builder, signature, arguments, llvm_type)
        operands = [pointer, _emit_prefix_mask(builder, arguments[2]), llvm_type(None)]
        return emit_llvm_call(builder, f"llvm.masked.load.v{FLOAT32_LANE_COUNT}f32.p0", llvm_type, operands)

    return _FLOAT32_VECTOR(array, types.intp, types.intp), generate_code


@intrinsic
def store_prefix(typing_context: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write up to `count` lanes of a float32 vector, starting at `array.flat[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_element_pointer(context, builder, signature, arguments, _LLVM_TYPES[_FLOAT32_VECTOR])
        operands = [arguments[3], pointer, _emit_prefix_mask(builder, arguments[2])]
        emit_llvm_call(builder, f"llvm.masked.store.v{FLOAT32_LANE_COUNT}f32.p0", ir.VoidType(), operands)

    return types.void(array, types.intp, types.intp, _FLOAT32_VECTOR), generate_code


def _emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def emit_broadcast(builder: Any, value: Any) -> Any:
    undefined = ir.VectorType(value.type, FLOAT32_LANE_COUNT)(ir.Undefined)
    vector = builder.insert_element(undefined, value, ir.IntType(32)(0))
    return _emit_shuffle(builder, vector, vector, [0] * FLOAT32_LANE_COUNT)


@intrinsic
def broadcast_scalar(typing_context: Any, value: Any) -> Any:
    """Return a float32 vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, arguments[0])

    return _FLOAT32_VECTOR(types.float32), generate_code


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the sum of a float32 vector's lanes, added in an unspecified order."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{FLOAT32_LANE_COUNT}f32"
        return emit_llvm_call(builder, name, ir.FloatType(), [ir.FloatType()(0), arguments[0]], _FASTMATH_FLAGS)

    return types.float32(_FLOAT32_VECTOR), generate_code


@intrinsic
def sum_lanes_of_four(typing_context: Any, vectors: Any) -> Any:
    """Return a vector whose first four lanes are the sums of four float32 vectors, in half the time of `sum_lanes`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add_shuffles(first: Any, second: Any, lanes: list[int], distance: int) -> Any:
            low = _emit_shuffle(builder, first, second, lanes)
            return builder.fadd(low, _emit_shuffle(builder, first, second, [lane ^ distance for lane in lanes]))

        a, b, c, d = (builder.extract_value(arguments[0], index) for index in range(4))
        lanes = range(FLOAT32_LANE_COUNT)
        alternating = [lane + FLOAT32_LANE_COUNT * (lane & 1) for lane in lanes]
        alternating_pairs = [lane + FLOAT32_LANE_COUNT * (lane >> 1 & 1) for lane in lanes]
        sums = add_shuffles(
            add_shuffles(a, b, alternating, 1), add_shuffles(c, d, alternating, 1), alternating_pairs, 2
        )
        for distance in 4, 8:
            sums = add_shuffles(sums, sums, list(lanes), distance)
        return sums

    return _FLOAT32_VECTOR(types.UniTuple(_FLOAT32_VECTOR, 4)), generate_code


@intrinsic
def conjugate(typing_context: Any, vector: Any) -> Any:
    """Negate the odd lanes, which hold the imaginary parts of interleaved complex numbers."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(arguments[0], _LLVM_TYPES[_FLOAT32_VECTOR]([1.0, -1.0] * (FLOAT32_LANE_COUNT // 2)))

    return _FLOAT32_VECTOR(_FLOAT32_VECTOR), generate_code


@intrinsic
def swap_pairs(typing_context: Any, vector: Any) -> Any:
    """Exchange the real and imaginary parts of interleaved complex numbers."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_shuffle(builder, arguments[0], arguments[0], [lane ^ 1 for lane in range(FLOAT32_LANE_COUNT)])

    return _FLOAT32_VECTOR(_FLOAT32_VECTOR), generate_code


@intrinsic
def has_any_bit(typing_context: Any, vector: Any) -> Any:
    """Return whether any bit of a uint64 vector is set."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int64 = ir.IntType(64)
        union = emit_llvm_call(builder, f"llvm.vector.reduce.or.v{UINT64_LANE_COUNT}i64", int64, arguments)
        return builder.icmp_unsigned("!=", union, int64(0))

    return types.boolean(_UINT64_VECTOR), generate_code


def _overload_operator(operation: Any, instruction: str, vector_type: _VectorType, **options: Any) -> None:
    """Implement `operation` on two vectors of `vector_type` with the IR builder's method `instruction`."""

    @intrinsic
    def apply_instruction(typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, **options)

        return vector_type(vector_type, vector_type), generate_code

    def apply_operator(left: Any, right: Any) -> Any:
        return apply_instruction(left, right)

    @overload(operation)
    def select_implementation(left: Any, right: Any) -> Any:
        return apply_operator if left == right == vector_type else None


_overload_operator(operator.add, "fadd", _FLOAT32_VECTOR, flags=_FASTMATH_FLAGS)
_overload_operator(operator.sub, "fsub", _FLOAT32_VECTOR, flags=_FASTMATH_FLAGS)
_overload_operator(operator.mul, "fmul", _FLOAT32_VECTOR, flags=_FASTMATH_FLAGS)
_overload_operator(operator.and_, "and_", _UINT64_VECTOR)
_overload_operator(operator.or_, "or_", _UINT64_VECTOR)
_overload_operator(operator.xor, "xor", _UINT64_VECTOR)
