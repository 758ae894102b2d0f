"""The index of a batch's distinct bigrams, for the CPU kernels. Offsets and sizes count float32 values."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from lexloom.arrays import Array
from lexloom.mpo.tables import FactorTables

_kernel = njit(cache=True, nogil=True)


@dataclass(frozen=True)
class PartnerLists:
    """Word a occurs with each of `partners[starts[a]:starts[a + 1]]`."""

    starts: Array
    partners: Array
    matrix_offsets: Array


@dataclass(frozen=True)
class ChainIndex:
    """A chain of positions, each with a matrix. The positions that share a matrix form a group."""

    chunk_offsets: Array
    group_left_sizes: Array
    # For each position:
    matrix_offsets: Array
    left_sizes: Array
    record_offsets: Array  # and the total
    sorted_record_offsets: Array  # in the order of the groups
    # For each group:
    group_starts: Array  # and the total
    group_matrix_offsets: Array  # and the total


def build_word_index(tokens: Array, chunk_offsets: Array, weights: FactorTables) -> ChainIndex:
    """Index a chain of dense matrices, which has a group for each word."""
    word_count, size = len(weights.ranks) - 1, weights.dim * weights.array.itemsize // 4
    order, starts = _sort_by_key(tokens, np.arange(len(tokens)), word_count)
    group_offsets = np.arange(word_count + 1) * (size * weights.dim)
    record_offsets = np.arange(len(tokens) + 1, dtype=np.int32) * (2 * size)
    return ChainIndex(
        chunk_offsets,
        np.full(word_count, size, np.int16),
        group_offsets[tokens],
        np.full(len(tokens), size, np.int16),
        record_offsets,
        record_offsets[order],
        starts.astype(np.int32),
        group_offsets,
    )


def build_bigram_index(
    sequence: Array, chunk_offsets: Array, weights: FactorTables
) -> tuple[ChainIndex, PartnerLists, PartnerLists]:
    """Index a chain with a position for each pair of neighbors in `sequence`, and a group for each distinct one.

    Also return the lists of successors and of predecessors.
    """
    word_count = len(weights.ranks)
    sizes = (weights.ranks * weights.array.itemsize // 4).astype(np.int16)
    first_words, second_words, *arrays = _group_bigrams(sequence, sizes, weights.ranks)
    chain = ChainIndex(chunk_offsets, sizes[first_words], *arrays)
    successor_starts = first_words.searchsorted(np.arange(word_count + 1, dtype=np.int32))
    order, predecessor_starts = _sort_by_key(second_words, np.arange(len(second_words)), word_count)
    return (
        chain,
        PartnerLists(successor_starts, second_words, chain.group_matrix_offsets),
        PartnerLists(predecessor_starts, first_words[order], chain.group_matrix_offsets[order]),
    )


@_kernel
def _count_keys(keys: Array, key_count: int) -> Array:
    """Return the offset of each key's range in sorted order."""
    starts = np.zeros(key_count + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    return np.cumsum(starts)


@_kernel
def _sort_by_key(keys: Array, values: Array, key_count: int) -> tuple[Array, Array]:
    """Return `values` in the stable order of `keys`, and the offset of each key's range."""
    starts = _count_keys(keys, key_count)
    cursors, sorted_values = starts.copy(), np.empty_like(values)
    for index, key in enumerate(keys):
        sorted_values[cursors[key]] = values[index]
        cursors[key] += 1
    return sorted_values, starts


@_kernel
def _group_bigrams(sequence: Array, sizes: Array, ranks: Array) -> tuple[Array, ...]:
    """Return each group's first and second word, followed by the last six arrays of `ChainIndex`."""
    position_count, word_count = len(sequence) - 1, len(sizes)
    left_sizes, record_offsets = np.empty(position_count, np.int16), np.zeros(position_count + 1, np.int32)
    for position in range(position_count):
        left_sizes[position] = sizes[sequence[position]]
        record_offsets[position + 1] = record_offsets[position] + left_sizes[position] + sizes[sequence[position + 1]]

    # Two stable counting sorts. Each entry carries the other word above its position, which saves a random access.
    entries = np.empty(position_count, np.int64)
    for position in range(position_count):
        entries[position] = np.int64(sequence[position]) << 32 | position
    entries, second_starts = _sort_by_key(sequence[1:], entries, word_count)
    keys = np.empty(position_count, np.int32)
    for second in range(word_count):
        for index in range(second_starts[second], second_starts[second + 1]):
            keys[index], entries[index] = entries[index] >> 32, second << 32 | entries[index] & 0xFFFFFFFF
    entries, first_starts = _sort_by_key(keys, entries, word_count)

    matrix_offsets, sorted_record_offsets = np.empty_like(entries), np.empty_like(keys)
    first_words, second_words, group_starts = np.empty((3, position_count + 1), np.int32)
    group_offsets = np.empty(position_count + 1, np.int64)
    count = group_offsets[0] = 0
    for first in range(word_count):
        for index in range(first_starts[first], first_starts[first + 1]):
            second, position = entries[index] >> 32, entries[index] & 0xFFFFFFFF
            if index == first_starts[first] or second != second_words[count - 1]:
                first_words[count], second_words[count], group_starts[count] = first, second, index
                group_offsets[count + 1] = group_offsets[count] + sizes[first] * ranks[second]
                count += 1
            matrix_offsets[position], sorted_record_offsets[index] = group_offsets[count - 1], record_offsets[position]
    group_starts[count] = position_count
    return (
        first_words[:count].copy(),
        second_words[:count].copy(),
        matrix_offsets,
        left_sizes,
        record_offsets,
        sorted_record_offsets,
        group_starts[: count + 1].copy(),
        group_offsets[: count + 1].copy(),
    )
