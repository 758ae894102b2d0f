"""Counts co-occurrences one row at a time.

Token positions are sorted by word. Each row is then accumulated in one dense buffer, which stays in the CPU cache
because a row only has columns for words that are at least as frequent as the row's word.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array, compute_offsets
from lexloom.counts.matrix import Band, compute_distance_weights, compute_max_row_cells
from lexloom.numerics.intrinsics import count_trailing_zeros, prefetch
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock

PREFETCH_DISTANCE_POSITIONS = 16
_CELLS_PER_MERGE = 1 << 25


def count_bands(blocks: Iterable[TokenBlock], bands: Sequence[range], window: int) -> Iterator[Band]:
    """Yield the counts of `blocks` for each row range in `bands`. The ranges must cover the vocabulary."""
    sequences = (pad_documents(block.tokens, block.offsets, window) for block in blocks)
    weights = compute_distance_weights(window)
    return count_by_rows(sequences, bands, _count_rows, (weights,), padding=window, window=window)


def count_by_rows(
    sequences: Iterable[Array],
    bands: Sequence[range],
    kernel: Callable[..., None],
    kernel_arguments: Sequence[Any],
    *,
    padding: int,
    window: int,
    columns_per_word: int = 1,
) -> Iterator[Band]:
    """Concatenate `sequences` after `padding` unknown tokens, sort the positions by word, and fill each band.

    `kernel` receives `kernel_arguments` after the positions. It may add to at most 2·`window` cells per occurrence.
    """
    sequence = np.concatenate([np.full(padding, UNKNOWN_TOKEN_ID), *sequences])
    if len(sequence) > UNKNOWN_TOKEN_ID:
        raise ValueError(f"One call counts at most {UNKNOWN_TOKEN_ID:,} positions, got {len(sequence):,}.")
    word_offsets, positions = _sort_positions_by_word(sequence, bands[-1].stop)
    row_capacities = compute_max_row_cells(np.diff(word_offsets), window, columns_per_word)
    for rows in bands:
        offsets, columns, values = _allocate_band(len(rows), row_capacities[rows.start : rows.stop].sum())
        kernel(sequence, word_offsets, positions, *kernel_arguments, rows.start, offsets, columns, values)
        yield Band(rows.start, offsets, columns[: offsets[-1]], values[: offsets[-1]])


def sum_bands(partial_counts: Iterable[Band], columns_per_word: int = 1) -> Band:
    """Sum bands over the same rows, buffering a bounded number of cells in addition to the sum.

    Columns need not be sorted. Bands with negative values must come last, and must not make any cell negative.
    """
    buffer: list[Band] = []
    for band in partial_counts:
        buffer.append(band)
        if sum(len(buffered.columns) for buffered in buffer[1:]) > _CELLS_PER_MERGE:
            buffer = [_merge_bands(buffer, columns_per_word)]
    return _merge_bands(buffer, columns_per_word)


def _merge_bands(bands: list[Band], columns_per_word: int) -> Band:
    first_row = bands[0].start
    band_offsets = compute_offsets([len(band.columns) for band in bands])
    offsets, columns, values = _allocate_band(bands[0].stop - first_row, band_offsets[-1])
    _sum_rows(
        np.stack([band.offsets for band in bands]) + band_offsets[:-1, None],
        np.concatenate([band.columns for band in bands]),
        np.concatenate([band.values for band in bands], dtype=np.int64),
        columns_per_word,
        first_row,
        offsets,
        columns,
        values,
    )
    return Band(first_row, offsets, columns[: offsets[-1]], values[: offsets[-1]])


def _allocate_band(row_count: int, max_cells: int) -> tuple[Array, Array, Array]:
    # Pages that are never written use no physical memory.
    return np.zeros(row_count + 1, np.int64), np.empty(max_cells, np.uint32), np.empty(max_cells, np.int64)


@njit(cache=True, nogil=True)
def pad_documents(tokens: Array, offsets: Array, window: int) -> Array:
    """Append `window` unknown tokens to each document, so that no window spans two documents."""
    sequence = np.full(len(tokens) + window * (len(offsets) - 1), UNKNOWN_TOKEN_ID)
    for document in range(len(offsets) - 1):
        for position in range(offsets[document], offsets[document + 1]):
            sequence[uint64(position + window * document)] = tokens[uint64(position)]
    return sequence


@njit(cache=True, nogil=True)
def _sort_positions_by_word(sequence: Array, word_count: int) -> tuple[Array, Array]:
    """Counting sort: word w occurs at `positions[word_offsets[w]:word_offsets[w + 1]]`."""
    word_offsets = np.zeros(word_count + 1, np.int64)
    for word in sequence:
        if word != UNKNOWN_TOKEN_ID:
            word_offsets[word + uint64(1)] += 1
    word_offsets = np.cumsum(word_offsets)
    cursors = word_offsets[:-1].astype(np.uint32)
    positions = np.zeros(word_offsets[-1] + PREFETCH_DISTANCE_POSITIONS, np.uint32)
    for position in range(len(sequence)):
        word = sequence[uint64(position)]
        if word != UNKNOWN_TOKEN_ID:
            positions[cursors[word]] = position
            cursors[word] += 1
    return word_offsets, positions


@njit(inline="always")
def allocate_row_buffers(column_count: int) -> tuple[Array, Array, Array, Array]:
    """Return a row's totals, the list of its touched columns, and the two levels of a bitmap that sorts that list."""
    column_bits = np.zeros(column_count // 64 + 1, np.uint64)
    group_bits = np.zeros(column_count // 4096 + 1, np.uint64)  # one bit per element of `column_bits`
    return np.zeros(column_count + 1, np.int64), np.empty(column_count + 2, np.uint32), column_bits, group_bits


@njit(inline="always")
def accumulate_cell(totals: Array, touched: Array, touched_count: int, column: int, value: int) -> int:
    """Add `value` to the total of `column`, and return the new `touched_count`."""
    # Branchless, because the CPU cannot predict whether a column is new.
    previous_total = totals[column]
    totals[column] = previous_total + value
    touched[uint64(touched_count)] = column
    return touched_count + (previous_total == 0)


@njit(nogil=True)
def flush_row(
    totals: Array, touched: Array, column_bits: Array, group_bits: Array, columns: Array, values: Array, cell: int
) -> int:
    """Move the nonzero totals, in column order, to the cells starting at `cell`. Return the next free cell."""
    bit, shift, mask = uint64(1), uint64(6), uint64(63)
    for column in touched:
        column_bits[column >> shift] |= bit << (column & mask)
        group_bits[column >> shift >> shift] |= bit << ((column >> shift) & mask)
    for index in range(len(group_bits)):
        pending_groups, group_bits[index] = group_bits[index], 0
        while pending_groups:
            group = (uint64(index) << shift) + count_trailing_zeros(pending_groups)
            pending_groups &= pending_groups - bit
            pending_columns, column_bits[group] = column_bits[group], 0
            while pending_columns:
                column = (group << shift) + count_trailing_zeros(pending_columns)
                pending_columns &= pending_columns - bit
                if totals[column]:
                    columns[uint64(cell)], values[uint64(cell)] = column, totals[column]
                    totals[column] = 0
                    cell += 1
    return cell


@njit(cache=True, nogil=True)
def _count_rows(
    sequence: Array,
    word_offsets: Array,
    positions: Array,
    weights: Array,
    first_row: int,
    offsets: Array,
    columns: Array,
    values: Array,
) -> None:
    window = len(weights)
    totals, touched, column_bits, group_bits = allocate_row_buffers(first_row + len(offsets))
    for index in range(len(offsets) - 1):
        row, touched_count = first_row + index, 0
        sentinel = np.uint32(row + 1)  # rarer and unknown words are clamped to this id, which avoids a branch
        for occurrence in range(word_offsets[row], word_offsets[row + 1]):
            prefetch_position = np.int64(positions[uint64(occurrence + PREFETCH_DISTANCE_POSITIONS)])
            prefetch(sequence, prefetch_position - window)
            prefetch(sequence, prefetch_position + window)
            position = np.int64(positions[uint64(occurrence)])
            for distance in range(1, window + 1):
                weight = weights[uint64(distance - 1)]
                left_word = min(sequence[uint64(position - distance)], sentinel)
                touched_count = accumulate_cell(totals, touched, touched_count, left_word, weight)
                right_word = min(sequence[uint64(position + distance)], sentinel)
                touched_count = accumulate_cell(totals, touched, touched_count, right_word, weight)
        totals[sentinel] = 0
        offsets[index + 1] = flush_row(
            totals, touched[:touched_count], column_bits, group_bits, columns, values, offsets[index]
        )


@njit(cache=True, nogil=True)
def _sum_rows(
    input_offsets: Array,
    input_columns: Array,
    input_values: Array,
    columns_per_word: int,
    first_row: int,
    offsets: Array,
    columns: Array,
    values: Array,
) -> None:
    totals, touched, column_bits, group_bits = allocate_row_buffers((first_row + len(offsets)) * columns_per_word)
    for index in range(len(offsets) - 1):
        touched_count = 0
        for band in range(len(input_offsets)):
            for cell in range(input_offsets[band, index], input_offsets[band, index + 1]):
                column, value = input_columns[uint64(cell)], input_values[uint64(cell)]
                touched_count = accumulate_cell(totals, touched, touched_count, column, value)
        offsets[index + 1] = flush_row(
            totals, touched[:touched_count], column_bits, group_bits, columns, values, offsets[index]
        )
