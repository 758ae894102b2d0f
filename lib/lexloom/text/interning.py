"""Gives equal byte strings in a buffer the same id."""

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import count_trailing_zeros, load_eight_bytes, prefetch
from lexloom.numerics.numba_adapter import njit_without_refcounts

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HIGH_BITS = np.uint64(0x8080808080808080)
KEY_BYTES = 16
_PREFIX_MASKS = np.tril(np.full((9, 8), 0xFF, np.uint8), -1).view(np.uint64).ravel()  # [n] keeps the first n bytes
_PREFETCH_BATCH_SIZE = 64  # tokens


def intern_spans(data: Array, spans: Array, expected_count: int = 0) -> tuple[Array, Array]:
    """Return the id of each span (start, stop), and the index of the first span with each id.

    `data` must extend KEY_BYTES past the last span. No span may be empty or contain a NUL byte.
    `expected_count` is the number of distinct spans, if it is higher than in running text.
    """
    return _intern(data, spans, expected_count)[:2]


def build_span_table(data: Array, spans: Array, values: Array) -> Array:
    """Return a hash table for `look_up_spans`. `spans` are as for `intern_spans`, and shorter than KEY_BYTES."""
    _, first_indices, table = _intern(data, spans, len(spans))
    is_used = table[:, 0] != 0
    table[is_used, 2] = values[first_indices[table[is_used, 2]]]
    return table


def _intern(data: Array, spans: Array, expected_count: int) -> tuple[Array, Array, Array]:
    tokens = np.empty(len(spans), np.uint32)
    first_token_indices = np.empty(len(spans), np.uint32)
    hash_bits = max(8, max(len(spans) // 12, 2 * expected_count).bit_length())
    while True:
        table = np.zeros((1 << hash_bits, 3), np.uint64)
        distinct_count = _fill_hash_table(data, spans, table, hash_bits, tokens, first_token_indices)
        if distinct_count >= 0:
            return tokens, first_token_indices[:distinct_count], table
        hash_bits += 2


@njit_without_refcounts(inline="always")
def _load_key(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the first KEY_BYTES of a span as two integers, padded with zeros."""
    head = load_eight_bytes(data, start) & _PREFIX_MASKS[uint64(min(stop - start, 8))]
    return head, load_eight_bytes(data, start + 8) & _PREFIX_MASKS[uint64(min(max(stop - start - 8, 0), 8))]


@njit_without_refcounts(inline="always")
def _compute_slot(word_hash: int, hash_bits: int) -> int:
    return ((word_hash ^ (word_hash >> uint64(32))) * _HASH_MULTIPLIER) >> uint64(64 - hash_bits)


@njit(cache=True, nogil=True)
def look_up_spans(data: Array, spans: Array, table: Array, lowercase: bool) -> Array:
    """Return each span's value in `table` as int32, or -1. With `lowercase`, ASCII letters are lowercased first."""
    values, keys = np.empty(len(spans), np.int32), np.empty((_PREFETCH_BATCH_SIZE, 3), np.uint64)
    hash_bits, high_bits = count_trailing_zeros(len(table)), _HIGH_BITS if lowercase else uint64(0)
    for batch_start in range(0, len(spans), _PREFETCH_BATCH_SIZE):
        batch_size = min(_PREFETCH_BATCH_SIZE, len(spans) - batch_start)
        for index in range(batch_size):
            token_index = uint64(batch_start + index)
            head, tail = _load_key(data, np.int64(spans[token_index, 0]), np.int64(spans[token_index, 1]))
            # Among the ASCII bytes of a word, only the letters have bit 6. Padding stays zero.
            head |= (~head & high_bits) >> uint64(2) & head >> uint64(1)
            tail |= (~tail & high_bits) >> uint64(2) & tail >> uint64(1)
            slot = _compute_slot(head * _HASH_MULTIPLIER + tail, hash_bits)
            prefetch(table, np.int64(slot) * 3)
            keys[index, 0], keys[index, 1], keys[index, 2] = head, tail, slot
        for index in range(batch_size):
            head, tail, slot = keys[index, 0], keys[index, 1], keys[index, 2]
            while ((table[slot, 0] != head) | (table[slot, 1] != tail)) & (table[slot, 0] != 0):
                slot = (slot + uint64(1)) & uint64(len(table) - 1)
            values[uint64(batch_start + index)] = np.int64(table[slot, 2]) if table[slot, 0] else -1
    return values


@njit(cache=True, nogil=True)
def _fill_hash_table(
    data: Array, spans: Array, table: Array, hash_bits: int, tokens: Array, first_token_indices: Array
) -> int:
    """Fill `tokens` and `first_token_indices`. Return the number of distinct words, or -1 if `table` is too small.

    The table uses linear probing. A slot holds a word's first 16 bytes, then its id. Only a word of 16 bytes or more
    is also compared with the text.
    """
    keys = np.empty((_PREFETCH_BATCH_SIZE, 3), np.uint64)
    distinct_count = 0
    for batch_start in range(0, len(spans), _PREFETCH_BATCH_SIZE):
        batch_size = min(_PREFETCH_BATCH_SIZE, len(spans) - batch_start)
        for index in range(batch_size):
            token_index = uint64(batch_start + index)
            start, stop = np.int64(spans[token_index, 0]), np.int64(spans[token_index, 1])
            head, tail = _load_key(data, start, stop)
            word_hash = head * _HASH_MULTIPLIER + tail
            for offset in range(start + KEY_BYTES, stop):
                word_hash = word_hash * _HASH_MULTIPLIER + uint64(data[offset])
            slot = _compute_slot(word_hash, hash_bits)
            prefetch(table, np.int64(slot) * 3)
            keys[index, 0], keys[index, 1], keys[index, 2] = head, tail, slot
        for index in range(batch_size):
            token_index = uint64(batch_start + index)
            head, tail, slot = keys[index, 0], keys[index, 1], keys[index, 2]
            while table[slot, 0] != 0:
                if (table[slot, 0] == head) & (table[slot, 1] == tail) and (
                    spans[token_index, 1] - spans[token_index, 0] < KEY_BYTES
                    or _has_same_suffix(data, spans, token_index, first_token_indices[table[slot, 2]])
                ):
                    break
                slot = (slot + uint64(1)) & uint64(len(table) - 1)
            else:
                if 2 * distinct_count > len(table):
                    return -1
                table[slot, 0], table[slot, 1], table[slot, 2] = head, tail, distinct_count
                first_token_indices[distinct_count] = token_index
                distinct_count += 1
            tokens[token_index] = table[slot, 2]
    return distinct_count


@njit_without_refcounts
def _has_same_suffix(data: Array, spans: Array, left_index: int, right_index: int) -> bool:
    """Return whether two tokens have the same length, and the same bytes after the first `KEY_BYTES`."""
    left_start, right_start = np.int64(spans[left_index, 0]), np.int64(spans[right_index, 0])
    length = spans[left_index, 1] - left_start
    if length != spans[right_index, 1] - right_start:
        return False
    offset = KEY_BYTES
    while offset < length and data[left_start + offset] == data[right_start + offset]:
        offset += 1
    return offset == length


@njit(cache=True, nogil=True)
def join_spans(data: Array, spans: Array, terminator: int) -> Array:
    """Return the bytes of `spans`, each followed by the byte `terminator`."""
    output = np.full(np.int64((spans[:, 1] - spans[:, 0]).sum()) + len(spans), terminator, np.uint8)
    output_offset = 0
    for span_index in range(len(spans)):
        for offset in range(spans[span_index, 0], spans[span_index, 1]):
            output[output_offset] = data[offset]
            output_offset += 1
        output_offset += 1
    return output
