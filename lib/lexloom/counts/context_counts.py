"""Counts word pairs into bands by presence in a context, and by relative position."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.counts.cooccurrence import (
    PREFETCH_DISTANCE_POSITIONS,
    accumulate_cell,
    allocate_row_buffers,
    count_by_rows,
    flush_row,
    pad_documents,
)
from lexloom.counts.matrix import Band
from lexloom.numerics.intrinsics import prefetch
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock, split_into_chunks
from lexloom.text.positions import PositionSlots


def count_presence(blocks: Iterable[TokenBlock], bands: Sequence[range], context_size: int) -> Iterator[Band]:
    """Count the contexts that contain both words of a cell.

    Each document is split into equal contexts of at most `context_size` tokens.
    """
    sequences = (_build_word_sets(block.tokens, split_into_chunks(block.offsets, context_size)) for block in blocks)
    return count_by_rows(sequences, bands, _count_presence_rows, (), padding=1, window=-(-context_size // 2))


def count_positions(blocks: Iterable[TokenBlock], bands: Sequence[range], slots: PositionSlots) -> Iterator[Band]:
    """Count the occurrences of word c in slot s around word t into row t, column c·slot_count + s, for c ≤ t."""
    padding = int(slots.neighbor_offsets.max())
    sequences = (pad_documents(block.tokens, block.offsets, padding) for block in blocks)
    return count_by_rows(
        sequences,
        bands,
        _count_position_rows,
        (slots.neighbor_offsets, slots.slot_indices, slots.slot_count),
        padding=padding,
        window=len(slots.neighbor_offsets) // 2,
        columns_per_word=slots.slot_count,
    )


@njit(cache=True, nogil=True)
def _build_word_sets(tokens: Array, context_offsets: Array) -> Array:
    """Return each context's distinct in-vocabulary words in ascending order, followed by UNKNOWN_TOKEN_ID."""
    sequence, end = np.empty(len(tokens) + len(context_offsets), np.uint32), 0
    for context_index in range(len(context_offsets) - 1):
        context = tokens[context_offsets[context_index] : context_offsets[context_index + 1]]
        sequence[end : end + len(context) + 1] = UNKNOWN_TOKEN_ID
        # A branchless rank sort. Duplicates leave unused elements, which the second loop removes.
        for word in context:
            rank = np.uint32(0)
            for position in range(len(context)):
                rank += np.uint32(context[uint64(position)] < word)
            sequence[uint64(end + rank)] = word
        for word in sequence[end : end + len(context)]:
            sequence[uint64(end)] = word
            end += word != UNKNOWN_TOKEN_ID
        sequence[end] = UNKNOWN_TOKEN_ID
        end += 1
    return sequence[:end]


@njit(cache=True, nogil=True)
def _count_presence_rows(
    sequence: Array,
    word_offsets: Array,
    positions: Array,
    first_row: int,
    offsets: Array,
    columns: Array,
    values: Array,
) -> None:
    totals, touched, column_bits, group_bits = allocate_row_buffers(first_row + len(offsets))
    for index in range(len(offsets) - 1):
        touched_count = 0
        for occurrence in range(word_offsets[first_row + index], word_offsets[first_row + index + 1]):
            prefetch(sequence, np.int64(positions[uint64(occurrence + PREFETCH_DISTANCE_POSITIONS)]) - 4)
            position = np.int64(positions[uint64(occurrence)])
            while sequence[uint64(position)] != UNKNOWN_TOKEN_ID:
                touched_count = accumulate_cell(totals, touched, touched_count, sequence[uint64(position)], 1)
                position -= 1
        offsets[index + 1] = flush_row(
            totals, touched[:touched_count], column_bits, group_bits, columns, values, offsets[index]
        )


@njit(cache=True, nogil=True)
def _count_position_rows(
    sequence: Array,
    word_offsets: Array,
    positions: Array,
    neighbor_offsets: Array,
    slot_indices: Array,
    slot_count: int,
    first_row: int,
    offsets: Array,
    columns: Array,
    values: Array,
) -> None:
    totals, touched, column_bits, group_bits = allocate_row_buffers((first_row + len(offsets)) * slot_count)
    for index in range(len(offsets) - 1):
        row, touched_count = first_row + index, 0
        sentinel = np.int64(row + 1)  # rarer and unknown words are clamped to this id, which avoids a branch
        for occurrence in range(word_offsets[row], word_offsets[row + 1]):
            prefetch_position = np.int64(positions[uint64(occurrence + PREFETCH_DISTANCE_POSITIONS)])
            for prefetch_offset in neighbor_offsets[0], 0, neighbor_offsets[-1]:
                prefetch(sequence, prefetch_position + prefetch_offset)
            position = np.int64(positions[uint64(occurrence)])
            for neighbor in range(len(neighbor_offsets)):
                word = min(np.int64(sequence[uint64(position + neighbor_offsets[neighbor])]), sentinel)
                column = uint64(word * slot_count + slot_indices[neighbor])
                touched_count = accumulate_cell(totals, touched, touched_count, column, 1)
        totals[sentinel * slot_count : (sentinel + 1) * slot_count] = 0
        offsets[index + 1] = flush_row(
            totals, touched[:touched_count], column_bits, group_bits, columns, values, offsets[index]
        )
