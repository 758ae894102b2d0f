"""Scalar CPU instructions that numba does not expose. They can be called only from compiled code."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lexloom.numerics.numba_adapter import emit_element_pointer, emit_llvm_call


def emit_prefetch(builder: Any, byte_pointer: Any) -> None:
    int32 = ir.IntType(32)
    read_access, max_locality, data_cache = int32(0), int32(3), int32(1)
    emit_llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), [byte_pointer, read_access, max_locality, data_cache])


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the CPU cache. An index out of range is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, emit_element_pointer(context, builder, signature, arguments, ir.IntType(8)))

    return types.void(array, types.intp), generate_code


@intrinsic
def load_eight_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    """Read `array[index:index + 8]` of a byte array as one uint64, in native byte order."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(emit_element_pointer(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return types.uint64(array, types.intp), generate_code


@intrinsic
def count_bits(typing_context: Any, value: Any) -> Any:
    """Return the number of set bits in a uint64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, value: Any) -> Any:
    """Return the index of an integer's lowest set bit, or its bit width if it is 0. The result has the same type."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_zero_undefined = ir.IntType(1)(0)
        return builder.cttz(arguments[0], is_zero_undefined)

    return value(value), generate_code
