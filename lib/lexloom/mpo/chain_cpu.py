"""The logarithm of a chain of small matrices and its derivative, in numba. A matrix may occur at many positions.

Arrays are flat float32, with a complex number as two consecutive values. A size counts values, and `max_size` is that
of the longest vector. A matrix is stored transposed, and is identified by its offset in `matrices`. Each position has a
record in `records`: the row vector before it, then the column vector after it. Their outer product is its derivative.
"""

from typing import Any

import numpy as np
from numba import float32, njit

from lexloom.arrays import Array
from lexloom.mpo.gradient import EPSILON
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.numba_adapter import njit_inline
from lexloom.numerics.simd import (
    FLOAT32_LANE_COUNT,
    broadcast_scalar,
    conjugate,
    load,
    load_prefix,
    store,
    store_prefix,
    sum_lanes,
    swap_pairs,
)

_PREFETCH_DISTANCE = 4
_MAX_PREFETCH_SIZE = 512
_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def propagate_vectors(
    matrices: Array,
    matrix_offsets: Array,
    left_sizes: Array,
    record_offsets: Array,
    chunk_offsets: Array,
    max_size: int,
    is_complex: bool,
    smoothing: float,
    records: Array,
) -> float:
    """Fill the records of these chunks, and return the sum of ln|u·M₁…Mₙ·v| over them."""
    log_sum, component_count = 0.0, 1 + is_complex
    scratch = np.zeros(2 * max_size, np.float32)
    last_position = chunk_offsets[-1] - 1
    for chunk in range(len(chunk_offsets) - 1):
        start, stop = chunk_offsets[chunk], chunk_offsets[chunk + 1]
        boundary_size = left_sizes[start]
        _fill_uniform(records, record_offsets[start], boundary_size, component_count)
        squared_scale = 1.0
        for position in range(start, stop):
            ahead = min(position + _PREFETCH_DISTANCE, last_position)
            ahead_right_size = record_offsets[ahead + 1] - record_offsets[ahead] - left_sizes[ahead]
            _prefetch_range(matrices, matrix_offsets[ahead], left_sizes[ahead] * ahead_right_size >> is_complex)
            left, left_size, next_left = record_offsets[position], left_sizes[position], record_offsets[position + 1]
            right = left + left_size
            right_size = next_left - right
            # The slot of the right vector holds left·M until the backward pass.
            squared_norm = float32(EPSILON)
            for row in range(right_size >> is_complex):
                row_offset = matrix_offsets[position] + row * left_size
                real, imaginary = _compute_dot_product(matrices, row_offset, records, left, left_size, is_complex)
                records[np.uintp(right + (row << is_complex) + is_complex)] = imaginary
                records[np.uintp(right + (row << is_complex))] = real
                squared_norm += real * real + imaginary * imaginary
            if position + 1 < stop:
                _scale_vector(records, right, right_size, 1 / np.sqrt(squared_norm), records, next_left)
                squared_scale *= squared_norm
                if not 1e-200 < squared_scale < 1e200:
                    log_sum += np.log(squared_scale) / 2
                    squared_scale = 1.0

        current, following = 0, len(scratch) // 2
        _fill_uniform(scratch, current, boundary_size, component_count)
        for position in range(stop - 1, start - 1, -1):
            left_size = left_sizes[position]
            right = record_offsets[position] + left_size
            right_size = record_offsets[position + 1] - right
            real, imaginary = _compute_dot_product(records, right, scratch, current, right_size, is_complex)
            squared_product = real * real + imaginary * imaginary + float32(EPSILON)
            if position == stop - 1:
                log_sum += np.log(squared_scale * squared_product) / 2
            denominator = squared_product + float32(smoothing) * _sum_squares(records, right, right_size)
            weight = broadcast_scalar(float32(smoothing) / denominator)
            for lane in range(0, right_size, FLOAT32_LANE_COUNT):
                product = load_prefix(records, right + lane, right_size - lane)
                values = load_prefix(scratch, current + lane, right_size - lane)
                values = _multiply_by_scalar(values, real / denominator, -imaginary / denominator)
                values = values + weight * (conjugate(product) if is_complex else product)
                store_prefix(records, right + lane, right_size - lane, values)

            for lane in range(0, left_size, FLOAT32_LANE_COUNT):
                by_real = by_imaginary = broadcast_scalar(0)
                for row in range(right_size >> is_complex):
                    values = load_prefix(matrices, matrix_offsets[position] + row * left_size + lane, left_size - lane)
                    coefficient = np.uintp(current + (row << is_complex))
                    by_real = by_real + broadcast_scalar(scratch[coefficient]) * values
                    by_imaginary = by_imaginary + broadcast_scalar(scratch[coefficient + is_complex]) * values
                product = by_real - conjugate(swap_pairs(by_imaginary)) if is_complex else by_real
                store_prefix(scratch, following + lane, left_size - lane, product)
            scale = 1 / np.sqrt(_sum_squares(scratch, following, left_size) + float32(EPSILON))
            _scale_vector(scratch, following, left_size, scale, scratch, current)
    return log_sum


@_kernel
def sum_outer_products(
    records: Array,
    sorted_record_offsets: Array,
    group_starts: Array,
    matrix_offsets: Array,
    left_sizes: Array,
    max_size: int,
    is_complex: bool,
    derivatives: Array,
) -> None:
    """Write the derivative with respect to each matrix, from the records `group_starts[i]:group_starts[i + 1]`."""
    # The rows are padded, since a load after a partial store stalls.
    sums = np.zeros(max_size * (max_size + FLOAT32_LANE_COUNT), np.float32)
    last_index = group_starts[-1] - 1
    for group in range(len(left_sizes)):
        left_size = left_sizes[group]
        row_count = (matrix_offsets[group + 1] - matrix_offsets[group]) // left_size
        for index in range(group_starts[group], group_starts[group + 1]):
            ahead = sorted_record_offsets[min(index + 2 * _PREFETCH_DISTANCE, last_index)]
            _prefetch_range(records, ahead, left_size + 3 * FLOAT32_LANE_COUNT)
            left = sorted_record_offsets[index]
            for lane in range(0, left_size, FLOAT32_LANE_COUNT):
                values = load_prefix(records, left + lane, left_size - lane)
                rotated = swap_pairs(conjugate(values)) if is_complex else broadcast_scalar(0)  # times i
                for row in range(row_count):
                    coefficient = np.uintp(left + left_size + (row << is_complex))
                    target = lane * row_count + row * FLOAT32_LANE_COUNT
                    total = load(sums, target) + broadcast_scalar(records[coefficient]) * values
                    store(sums, target, total + broadcast_scalar(records[coefficient + is_complex]) * rotated)
        for lane in range(0, left_size, FLOAT32_LANE_COUNT):
            for row in range(row_count):
                source = lane * row_count + row * FLOAT32_LANE_COUNT
                target = matrix_offsets[group] + row * left_size + lane
                store_prefix(derivatives, target, left_size - lane, load(sums, source))
                store(sums, source, broadcast_scalar(0))


@njit_inline
def _prefetch_range(array: Array, start: int, size: int) -> None:
    for offset in range(0, min(size + FLOAT32_LANE_COUNT, _MAX_PREFETCH_SIZE), FLOAT32_LANE_COUNT):
        prefetch(array, start + offset)


@njit_inline
def _fill_uniform(array: Array, start: int, size: int, component_count: int) -> None:
    for index in range(size):
        array[start + index] = 0 if index % component_count else np.sqrt(component_count / size)


@njit_inline
def _compute_dot_product(
    first: Array, first_offset: int, second: Array, second_offset: int, size: int, is_complex: bool
) -> tuple[float, float]:
    direct = crossed = broadcast_scalar(0)
    for lane in range(0, size, FLOAT32_LANE_COUNT):
        a, b = (
            load_prefix(first, first_offset + lane, size - lane),
            load_prefix(second, second_offset + lane, size - lane),
        )
        direct, crossed = direct + a * b, crossed + a * swap_pairs(b)
    if is_complex:
        return sum_lanes(conjugate(direct)), sum_lanes(crossed)
    return sum_lanes(direct), float32(0)


@njit_inline
def _sum_squares(array: Array, start: int, size: int) -> float:
    squares = broadcast_scalar(0)
    for lane in range(0, size, FLOAT32_LANE_COUNT):
        values = load_prefix(array, start + lane, size - lane)
        squares = squares + values * values
    return sum_lanes(squares)


@njit_inline
def _multiply_by_scalar(values: Any, real: float, imaginary: float) -> Any:
    return broadcast_scalar(real) * values + broadcast_scalar(imaginary) * swap_pairs(conjugate(values))


@njit_inline
def _scale_vector(
    source: Array, source_offset: int, size: int, scale: float, target: Array, target_offset: int
) -> None:
    for lane in range(0, size, FLOAT32_LANE_COUNT):
        values = load_prefix(source, source_offset + lane, size - lane)
        store_prefix(target, target_offset + lane, size - lane, broadcast_scalar(scale) * values)
