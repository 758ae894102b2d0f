"""The products h(a)·g(b) of distinct bigrams, and the gradient of a factor from theirs, in numba.

A factor is a float32 table with a row for each row of h, or for each column of g. Word a has the rows
`row_offsets[a]:row_offsets[a + 1]`. A complex row has interleaved components, so that both kernels are real matrix
products between the rows of one word and the gathered rows of its partners, in tiles that stay in registers.
`max_size` is the highest rank, doubled for complex numbers.
"""

from typing import Any

import numpy as np
from numba import njit

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.numba_adapter import njit_inline
from lexloom.numerics.simd import (
    FLOAT32_LANE_COUNT,
    broadcast_scalar,
    conjugate,
    load,
    store,
    store_prefix,
    sum_lanes_of_four,
    swap_pairs,
)

_TILE_SIZE = 4
_TILE_WIDTH = _TILE_SIZE * FLOAT32_LANE_COUNT  # divides the width of `FactorTables`
_PANEL_SIZE = 16  # gathered rows, which stay in the L1 cache
_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def multiply_bigrams(
    h: Array,
    g: Array,
    row_offsets: Array,
    start_word: int,
    stop_word: int,
    bigram_starts: Array,
    partners: Array,
    matrix_offsets: Array,
    max_size: int,
    is_complex: bool,
    matrices: Array,
) -> None:
    """Write (h(a)·g(b))ᵀ for each of these words a, and each b in `partners[bigram_starts[a]:bigram_starts[a + 1]]`."""
    width = h.shape[1]
    expanded = _allocate_rows(max_size, width)
    for word in range(start_word, stop_word):
        first_bigram, stop_bigram = bigram_starts[word], bigram_starts[word + 1]
        if first_bigram == stop_bigram:
            continue
        size = row_offsets[word + 1] - row_offsets[word] << is_complex
        # The real and imaginary parts of x·y are the real dot products of y with conj(x) and with swapped x.
        for row in range(size >> is_complex):
            for lane in range(0, width, FLOAT32_LANE_COUNT):
                values = load(h, (row_offsets[word] + row) * width + lane)
                if is_complex:
                    store(expanded, (2 * row + 1) * width + lane, swap_pairs(values))
                    values = conjugate(values)
                store(expanded, (row << is_complex) * width + lane, values)
        sources = _list_partner_rows(row_offsets, partners[first_bigram:stop_bigram], width)
        source_count = len(sources) - 2 * _PANEL_SIZE
        for panel in range(0, source_count, _PANEL_SIZE):
            for row in range(0, size, _TILE_SIZE):
                for index in range(panel, min(panel + _PANEL_SIZE, source_count), _TILE_SIZE):
                    tile = _create_zero_tile()
                    a, b, c, d = sources[index], sources[index + 1], sources[index + 2], sources[index + 3]
                    # Each pass over the panel prefetches a quarter of the next one.
                    ahead = sources[index + _PANEL_SIZE + (row >> 2 & 3)]
                    for lane in range(0, width, FLOAT32_LANE_COUNT):
                        prefetch(g, ahead + lane)
                        gathered = load(g, a + lane), load(g, b + lane), load(g, c + lane), load(g, d + lane)
                        tile = _add_outer_product(tile, gathered, _load_four(expanded, row * width + lane, width))
                    for tile_row in range(min(_TILE_SIZE, source_count - index)):
                        target = matrix_offsets[first_bigram] + (index + tile_row) * size + row
                        sums = sum_lanes_of_four(tile[0])
                        store_prefix(matrices, target, min(_TILE_SIZE, size - row), sums)
                        tile = tile[1], tile[2], tile[3], tile[0]


@_kernel
def add_factor_gradient(
    opposite_factor: Array,
    row_offsets: Array,
    start_word: int,
    stop_word: int,
    bigram_starts: Array,
    partners: Array,
    matrix_offsets: Array,
    is_first_word: bool,
    max_size: int,
    is_complex: bool,
    derivatives: Array,
    gradient: Array,
) -> None:
    """Add the gradient of h from the bigrams that these words begin, or that of g from those that they end."""
    width = gradient.shape[1]
    sums = _allocate_rows(max_size, width)
    coefficients = np.zeros((_PANEL_SIZE + max_size) * max_size + _TILE_SIZE, np.float32)
    for word in range(start_word, stop_word):
        first_bigram, stop_bigram = bigram_starts[word], bigram_starts[word + 1]
        if first_bigram == stop_bigram:
            continue
        size = row_offsets[word + 1] - row_offsets[word] << is_complex
        sources = _list_partner_rows(row_offsets, partners[first_bigram:stop_bigram], width)
        for offset in range(0, -(-size // _TILE_SIZE) * _TILE_SIZE * width, FLOAT32_LANE_COUNT):
            store(sums, offset, broadcast_scalar(0))
        bigram, panel = first_bigram, 0
        while bigram < stop_bigram:
            panel_size = 0
            while bigram < stop_bigram and panel_size < _PANEL_SIZE:
                partner_rank = row_offsets[partners[bigram] + 1] - row_offsets[partners[bigram]]
                ahead = matrix_offsets[min(bigram + _TILE_SIZE, stop_bigram - 1)]
                for offset in range(0, _TILE_SIZE * size, FLOAT32_LANE_COUNT):
                    prefetch(derivatives, ahead + offset)
                partner_stride, stride = (size, 1) if is_first_word else (1 + is_complex, partner_rank)
                for partner_row in range(partner_rank):
                    source = matrix_offsets[bigram] + partner_row * partner_stride
                    target = (panel_size + partner_row) * max_size
                    for row in range(0, size, 1 + is_complex):
                        coefficients[np.uintp(target + row)] = derivatives[np.uintp(source + row * stride)]
                        last = np.uintp(source + row * stride + is_complex)
                        coefficients[np.uintp(target + row + is_complex)] = derivatives[last]
                bigram, panel_size = bigram + 1, panel_size + partner_rank
            for row in range(0, size, _TILE_SIZE):
                for lane in range(0, width, _TILE_WIDTH):
                    tile = _load_tile(sums, row * width + lane, width)
                    for index in range(panel_size):
                        ahead = sources[panel + panel_size + index % _PANEL_SIZE] + lane
                        prefetch(opposite_factor, ahead + (row >> 2 & 3) * FLOAT32_LANE_COUNT)
                        gathered = _load_four(opposite_factor, sources[panel + index] + lane, FLOAT32_LANE_COUNT)
                        tile = _add_outer_product(tile, _broadcast_four(coefficients, index * max_size + row), gathered)
                    _store_tile(sums, row * width + lane, width, tile)
            panel += panel_size
        for row in range(size >> is_complex):
            for lane in range(0, width, FLOAT32_LANE_COUNT):
                values = load(sums, (row << is_complex) * width + lane)
                if is_complex:  # conj(x + i·y), for the sums x and y by the coefficients' real and imaginary parts
                    values = conjugate(values) - swap_pairs(load(sums, (2 * row + 1) * width + lane))
                target = (row_offsets[word] + row) * width + lane
                store(gradient, target, load(gradient, target) + values)


@_kernel
def _allocate_rows(row_count: int, width: int) -> Array:
    """Return zeros for whole tiles of rows, aligned with a cache line."""
    size = -(-row_count // _TILE_SIZE) * _TILE_SIZE * width
    buffer = np.zeros(size + FLOAT32_LANE_COUNT, np.float32)
    start = -np.int64(buffer.ctypes.data // 4) % FLOAT32_LANE_COUNT
    return buffer[start : start + size]


@_kernel
def _list_partner_rows(row_offsets: Array, partners: Array, width: int) -> Array:
    """Return the offsets of the rows of `partners`, and two panels of zeros for the last tile and for prefetching."""
    row_count = 0
    for partner in partners:
        row_count += row_offsets[partner + 1] - row_offsets[partner]
    rows, index = np.zeros(row_count + 2 * _PANEL_SIZE, np.int64), 0
    for partner in partners:
        for row in range(row_offsets[partner], row_offsets[partner + 1]):
            rows[index] = row * width
            index += 1
    return rows


@njit_inline
def _load_four(array: Array, start: int, stride: int) -> Any:
    return (
        load(array, start),
        load(array, start + stride),
        load(array, start + 2 * stride),
        load(array, start + 3 * stride),
    )


@njit_inline
def _broadcast_four(array: Array, start: int) -> Any:
    a, b, c, d = (
        array[np.uintp(start)],
        array[np.uintp(start + 1)],
        array[np.uintp(start + 2)],
        array[np.uintp(start + 3)],
    )
    return broadcast_scalar(a), broadcast_scalar(b), broadcast_scalar(c), broadcast_scalar(d)


@njit_inline
def _create_zero_tile() -> Any:
    zero = broadcast_scalar(0)
    row = zero, zero, zero, zero
    return row, row, row, row


@njit_inline
def _load_tile(array: Array, start: int, width: int) -> Any:
    return (
        _load_four(array, start, FLOAT32_LANE_COUNT),
        _load_four(array, start + width, FLOAT32_LANE_COUNT),
        _load_four(array, start + 2 * width, FLOAT32_LANE_COUNT),
        _load_four(array, start + 3 * width, FLOAT32_LANE_COUNT),
    )


@njit_inline
def _store_tile(array: Array, start: int, width: int, tile: Any) -> None:
    _store_four(array, start, tile[0])
    _store_four(array, start + width, tile[1])
    _store_four(array, start + 2 * width, tile[2])
    _store_four(array, start + 3 * width, tile[3])


@njit_inline
def _store_four(array: Array, start: int, vectors: Any) -> None:
    store(array, start, vectors[0])
    store(array, start + FLOAT32_LANE_COUNT, vectors[1])
    store(array, start + 2 * FLOAT32_LANE_COUNT, vectors[2])
    store(array, start + 3 * FLOAT32_LANE_COUNT, vectors[3])


@njit_inline
def _add_outer_product(tile: Any, column: Any, row: Any) -> Any:
    return (
        _add_product(tile[0], column[0], row),
        _add_product(tile[1], column[1], row),
        _add_product(tile[2], column[2], row),
        _add_product(tile[3], column[3], row),
    )


@njit_inline
def _add_product(sums: Any, factor: Any, row: Any) -> Any:
    return sums[0] + factor * row[0], sums[1] + factor * row[1], sums[2] + factor * row[2], sums[3] + factor * row[3]
