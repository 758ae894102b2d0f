"""Finds the entries of a matrix product that reach their column's threshold, without storing the product.

BLAS repacks both operands for each call and writes every entry, which is much of its time for a narrow product.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import emit_prefetch
from lexloom.numerics.numba_adapter import (
    emit_data_pointer,
    emit_llvm_call,
    emit_range_loop,
    emit_variable,
    has_cpu_feature,
)
from lexloom.numerics.simd import FLOAT32_LANE_COUNT, emit_broadcast

_TILE_ROWS = 6
_ROWS_PER_PASS = 16 * _TILE_ROWS  # they stay in the L2 cache while each panel is multiplied with them
_MAX_PANEL_VECTORS = 4
_MULTIPLY_ADD = f"llvm.fmuladd.v{FLOAT32_LANE_COUNT}f32"
_REDUCE_OR = f"llvm.vector.reduce.or.v{FLOAT32_LANE_COUNT}i1"


class ColumnPanels:
    """The right operand (dim, columns), split into panels that are as wide as the CPU's registers allow."""

    def __init__(self, columns: Array) -> None:
        self._column_count = columns.shape[1]
        vector_count = -(-self._column_count // FLOAT32_LANE_COUNT)
        # A tile's sums must fit in registers: 24 of AVX-512's 32, 12 of AVX2's 16, or 24 of NEON's 32.
        panel_count = -(-vector_count // _MAX_PANEL_VECTORS) if has_cpu_feature("avx512f") else vector_count
        self._offsets = FLOAT32_LANE_COUNT * (np.arange(panel_count + 1) * vector_count // panel_count)
        padded_columns = np.pad(columns, [(0, 0), (0, self._offsets[-1] - self._column_count)])
        panels = [panel.ravel() for panel in np.split(padded_columns, self._offsets[1:-1], axis=1)]
        # A load that crosses a cache line takes twice as long.
        buffer = np.empty(padded_columns.size + FLOAT32_LANE_COUNT, np.float32)
        self._values = buffer[-buffer.ctypes.data % 64 // 4 :][: padded_columns.size]
        np.concatenate(panels, out=self._values)

    def find_entries(self, matrix: Array, rows: Array, thresholds: Array, max_count: int) -> Array | None:
        """Return the rows and columns (2, entries) at which `matrix @ columns >= thresholds`, among `rows`.

        Return None as soon as there are more than `max_count`. `matrix` is float32 and C-contiguous.
        """
        padded_thresholds = np.full(self._offsets[-1], np.inf, np.float32)
        padded_thresholds[: self._column_count] = thresholds
        entries = np.empty((2, max_count), np.int64)
        matrix = matrix.view()
        matrix.flags.writeable = False  # numba would compile again for a read-only matrix
        count = _find_entries(matrix, rows, self._values, self._offsets, padded_thresholds, entries)
        return entries[:, :count] if count >= 0 else None


@njit(cache=True, nogil=True)
def _find_entries(matrix: Array, rows: Array, panels: Array, offsets: Array, thresholds: Array, entries: Array) -> int:
    dim, count = matrix.shape[1], 0
    products = np.empty(_TILE_ROWS * _MAX_PANEL_VECTORS * FLOAT32_LANE_COUNT, np.float32)
    row_offsets = np.empty(_TILE_ROWS + 1, np.int64)  # of this tile's rows, and of the next tile's first row
    for first_index in range(0, len(rows), _ROWS_PER_PASS):
        for panel_index in range(len(offsets) - 1):
            first_column, width = offsets[panel_index], offsets[panel_index + 1] - offsets[panel_index]
            panel, panel_thresholds = panels[first_column * dim :], thresholds[first_column:]
            for index in range(first_index, min(first_index + _ROWS_PER_PASS, len(rows)), _TILE_ROWS):
                for row in range(_TILE_ROWS + 1):
                    row_offsets[row] = rows[min(index + row, len(rows) - 1)] * dim
                if not _multiply_tile(matrix, row_offsets, panel, panel_thresholds, products, dim, width):
                    continue
                for row in range(min(_TILE_ROWS, len(rows) - index)):
                    for column in range(width):
                        if products[row * width + column] >= panel_thresholds[column]:
                            if count == entries.shape[1]:
                                return -1
                            entries[0, count], entries[1, count] = rows[index + row], first_column + column
                            count += 1
    return count


@intrinsic
def _multiply_tile(
    typing_context: Any, matrix: Any, row_offsets: Any, panel: Any, thresholds: Any, products: Any, dim: Any, width: Any
) -> Any:
    """Write the `products` (_TILE_ROWS, width) of some rows and a panel, and return whether any reaches its threshold.

    It is written in LLVM IR because numba cannot unroll a tile whose width is a parameter.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            emit_data_pointer(context, builder, array_type, array)
            for array_type, array in zip(signature.args[:5], arguments, strict=False)
        ]
        end_block = builder.append_basic_block()
        switch, results = builder.switch(arguments[6], end_block), [(ir.IntType(1)(0), builder.block)]
        for vector_count in range(1, _MAX_PANEL_VECTORS + 1):
            switch.add_case(vector_count * FLOAT32_LANE_COUNT, block := builder.append_basic_block())
            builder.position_at_end(block)
            results.append((_emit_tile(builder, pointers, arguments[5], vector_count), builder.block))
            builder.branch(end_block)
        builder.position_at_end(end_block)
        result = builder.phi(ir.IntType(1))
        for value, block in results:
            result.add_incoming(value, block)
        return result

    return types.boolean(matrix, row_offsets, panel, thresholds, products, types.int64, types.int64), generate_code


def _emit_tile(builder: Any, pointers: list[Any], dim: Any, vector_count: int) -> Any:
    """Emit `_multiply_tile` for a panel of `vector_count` SIMD vectors, with all sums in registers."""
    matrix, row_offsets, panel, thresholds, products = pointers
    int64, vector_type = ir.IntType(64), ir.VectorType(ir.FloatType(), FLOAT32_LANE_COUNT)

    def get_vector_pointers(array: Any, row: Any) -> list[Any]:
        start = builder.gep(array, [builder.mul(row, int64(vector_count * FLOAT32_LANE_COUNT))])
        starts = (builder.gep(start, [int64(index * FLOAT32_LANE_COUNT)]) for index in range(vector_count))
        return [builder.bitcast(pointer, vector_type.as_pointer()) for pointer in starts]

    def load_vectors(array: Any, row: Any) -> list[Any]:
        return [builder.load(pointer, align=4) for pointer in get_vector_pointers(array, row)]

    offsets = [builder.load(builder.gep(row_offsets, [int64(row)])) for row in range(_TILE_ROWS + 1)]
    *row_pointers, next_tile = (builder.gep(matrix, [offset]) for offset in offsets)
    sums = [[emit_variable(builder, vector_type(None)) for _ in range(vector_count)] for _ in row_pointers]
    with emit_range_loop(builder, dim) as loop:
        upcoming_value = builder.gep(next_tile, [builder.mul(loop.index, int64(_TILE_ROWS))])
        emit_prefetch(builder, builder.bitcast(upcoming_value, ir.IntType(8).as_pointer()))
        column_vectors = load_vectors(panel, loop.index)
        for row_pointer, row_sums in zip(row_pointers, sums, strict=True):
            value = emit_broadcast(builder, builder.load(builder.gep(row_pointer, [loop.index])))
            for columns, total in zip(column_vectors, row_sums, strict=True):
                operands = [value, columns, builder.load(total)]
                builder.store(emit_llvm_call(builder, _MULTIPLY_ADD, vector_type, operands), total)

    threshold_vectors, lane_flags = load_vectors(thresholds, int64(0)), []
    for row, row_sums in enumerate(sums):
        for total, pointer, threshold in zip(
            map(builder.load, row_sums), get_vector_pointers(products, int64(row)), threshold_vectors, strict=True
        ):
            builder.store(total, pointer, align=4)
            lane_flags.append(builder.fcmp_ordered(">=", total, threshold))
    return emit_llvm_call(builder, _REDUCE_OR, ir.IntType(1), [reduce(builder.or_, lane_flags)])
