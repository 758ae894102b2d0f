"""Updates counts for a changed vocabulary.

A cell's value does not depend on the vocabulary, so the cells of retained words are only renumbered. The cells of
added words are counted from their context windows.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array, compute_offsets
from lexloom.counts.matrix import Band
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock


def renumber_bands(old_bands: Iterable[Band], new_ids: Array, bands: Sequence[range]) -> Iterator[Band]:
    """Yield the renumbered cells of each range in `bands`, with unsorted columns.

    `new_ids` is indexed by old id. The cells of a word that it maps to UNKNOWN_TOKEN_ID are dropped.
    """
    old_bands = list(old_bands)
    row_sizes = np.zeros(bands[-1].stop, np.int64)
    for band in old_bands:
        _count_cells(band.start, band.offsets, band.columns, new_ids, row_sizes)
    offsets = compute_offsets(row_sizes)
    columns = np.empty(offsets[-1], np.uint32)
    # Keeping the narrow stored dtype avoids most of the memory traffic.
    values = np.empty(offsets[-1], np.result_type(*(band.values for band in old_bands)))
    cursors = offsets.copy()
    for band in old_bands:
        _move_cells(band.start, band.offsets, band.columns, band.values, new_ids, cursors, columns, values)
    for rows in bands:
        cells = slice(offsets[rows.start], offsets[rows.stop])
        yield Band(rows.start, offsets[rows.start : rows.stop + 1] - cells.start, columns[cells], values[cells])


def extract_context_windows(block: TokenBlock, is_target: Array, window: int) -> TokenBlock:
    """Return the tokens within `window` positions of a target word. `is_target` is a mask indexed by token id.

    Every pair with a target word retains its distance. Other pairs may be spurious, because distant tokens become
    adjacent. They cancel when the counts without the target words are subtracted.
    """
    positions = _find_context_positions(block.tokens, is_target, window)
    return TokenBlock(block.tokens[positions], np.unique(np.searchsorted(positions, block.offsets)))


@njit(cache=True, nogil=True)
def _find_context_positions(tokens: Array, is_target: Array, window: int) -> Array:
    positions = np.empty(len(tokens), np.int64)
    position_count = previous_stop = 0
    for center in range(len(tokens)):
        if is_target[tokens[center]]:
            for position in range(max(previous_stop, center - window), min(len(tokens), center + window + 1)):
                positions[position_count] = position
                position_count += 1
            previous_stop = center + window + 1
    return positions[:position_count]


@njit(cache=True, nogil=True)
def _count_cells(first_row: int, offsets: Array, columns: Array, new_ids: Array, row_sizes: Array) -> None:
    for index in range(len(offsets) - 1):
        new_row, same_row_count = new_ids[first_row + index], 0
        if new_row != UNKNOWN_TOKEN_ID:
            for cell in range(uint64(offsets[index]), uint64(offsets[index + 1])):
                new_column = new_ids[columns[cell]]
                if new_column <= new_row:
                    same_row_count += 1
                elif new_column != UNKNOWN_TOKEN_ID:
                    row_sizes[new_column] += 1
            row_sizes[new_row] += same_row_count


@njit(cache=True, nogil=True)
def _move_cells(
    first_row: int,
    offsets: Array,
    old_columns: Array,
    old_values: Array,
    new_ids: Array,
    cursors: Array,
    columns: Array,
    values: Array,
) -> None:
    for index in range(len(offsets) - 1):
        new_row = new_ids[first_row + index]
        if new_row == UNKNOWN_TOKEN_ID:
            continue
        row_cursor = uint64(cursors[new_row])  # a local, because most cells remain in their word's row
        for cell in range(uint64(offsets[index]), uint64(offsets[index + 1])):
            new_column = new_ids[old_columns[cell]]
            if new_column <= new_row:
                columns[row_cursor], values[row_cursor] = new_column, old_values[cell]
                row_cursor += uint64(1)
            elif new_column != UNKNOWN_TOKEN_ID:
                transposed_cell = uint64(cursors[new_column])
                columns[transposed_cell], values[transposed_cell] = new_row, old_values[cell]
                cursors[new_column] += 1
        cursors[new_row] = row_cursor
