"""Pools rows of a table for many texts at once."""

import numpy as np
from numba import int32, njit, uint64

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.numba_adapter import njit_without_refcounts

_PREFETCH_DISTANCE = 3  # rows
_FLOATS_PER_CACHE_LINE = 16
_INT16_PREFETCH_DISTANCE = 8  # rows
_CACHED_ROW_COUNT = 200  # the rows of the most frequent words stay in the CPU cache
_INT32_BLOCK_ROWS = 8192  # their sum cannot overflow


@njit(cache=True, nogil=True, error_model="numpy")
def average_rows(table: Array, rows: Array, offsets: Array, block_size: int, means: Array) -> None:
    """Set `means[i]` to the mean of `table[rows[offsets[i]:offsets[i + 1]]]`, or to zeros. Negative rows are skipped.

    Each `block_size` rows are added in order in float32, and those sums in float64.
    """
    dim = table.shape[1]
    total = np.empty(dim, np.float64)
    for text_index in range(len(offsets) - 1):
        block_sum, row_count = means[text_index], 0
        block_sum[:] = 0
        for index in range(offsets[text_index], offsets[text_index + 1]):
            upcoming_row = rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)]
            for column in range(0, dim, _FLOATS_PER_CACHE_LINE):
                prefetch(table, upcoming_row * dim + column)
            if rows[index] < 0:
                continue
            if row_count and row_count % block_size == 0:
                for column in range(dim):
                    total[column] = (total[column] if row_count > block_size else 0) + block_sum[column]
                block_sum[:] = 0
            vector = table[rows[index]]
            for column in range(dim):
                block_sum[column] += vector[column]
            row_count += 1
        if row_count > block_size:
            for column in range(dim):
                block_sum[column] = (total[column] + block_sum[column]) / row_count
        elif row_count:
            for column in range(dim):
                block_sum[column] /= np.float32(row_count)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
def sum_and_normalize_rows(
    table: Array,
    mixture_rows: Array,
    mixture_weights: Array,
    code_offsets: Array,
    code_amplitudes: Array,
    code_signs: Array,
    weight_bits: int,
    rows: Array,
    offsets: Array,
    output: Array,
) -> None:
    """The kernel of `lexloom.spaces.token_table.sum_and_normalize_rows`, for an int16 table."""
    row_count, dim = table.shape
    total, block_sum, mixed_row = np.empty(dim, np.float64), np.empty(dim, np.int32), np.empty(dim, np.int32)
    group = np.empty(4, np.int64)
    for text_index in range(len(offsets) - 1):
        total[:] = 0
        for start in range(offsets[text_index], offsets[text_index + 1], _INT32_BLOCK_ROWS):
            block_sum[:] = 0
            stop, group_size = min(start + _INT32_BLOCK_ROWS, offsets[text_index + 1]), 0
            for index in range(start, stop):
                upcoming_row = rows[uint64(min(index + _INT16_PREFETCH_DISTANCE, len(rows) - 1))]
                if upcoming_row >= row_count:
                    for term in range(mixture_rows.shape[1]):
                        _prefetch_row(table, mixture_rows[upcoming_row - row_count, term])
                elif upcoming_row > _CACHED_ROW_COUNT:
                    _prefetch_row(table, upcoming_row)
                row = rows[uint64(index)]
                if row >= row_count:
                    mixture = row - row_count
                    mixed_row[:] = 0
                    for term in range(mixture_rows.shape[1]):
                        weight, term_row = mixture_weights[mixture, term], uint64(mixture_rows[mixture, term])
                        if weight:
                            for column in range(dim):
                                mixed_row[column] += int32(weight * int32(table[term_row, column]))
                    amplitude, code = code_amplitudes[mixture], code_signs[code_offsets[mixture] :]
                    for column in range(dim):
                        block_sum[column] += int32(mixed_row[column] >> int32(weight_bits & 31)) + int32(
                            amplitude * int32(code[column])
                        )
                else:
                    group[group_size] = row
                    group_size += 1
                    if group_size == 4:  # four rows in one loop load and store the sum once
                        _add_four_rows(table, group, block_sum)
                        group_size = 0
            for member in range(group_size):
                member_row = uint64(group[member])
                for column in range(dim):
                    block_sum[column] += table[member_row, column]
            for column in range(dim):
                total[column] += block_sum[column]
        squared_norm = 0.0
        for column in range(dim):
            squared_norm += total[column] * total[column]
        scale = 1 / np.sqrt(squared_norm) if squared_norm else 0.0
        for column in range(dim):
            output[text_index, column] = total[column] * scale


@njit_without_refcounts(inline="always")
def _prefetch_row(table: Array, row: int) -> None:
    for column in range(0, table.shape[1], 2 * _FLOATS_PER_CACHE_LINE):
        prefetch(table, row * table.shape[1] + column)


@njit_without_refcounts
def _add_four_rows(table: Array, rows: Array, total: Array) -> None:
    first, second, third, fourth = uint64(rows[0]), uint64(rows[1]), uint64(rows[2]), uint64(rows[3])
    for column in range(table.shape[1]):
        total[column] += table[first, column] + table[second, column] + table[third, column] + table[fourth, column]
