"""A hash table of bounded size that gives each distinct piece of text an entry index."""

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import load_eight_bytes, prefetch
from lexloom.numerics.numba_adapter import njit_without_refcounts

SEPARATOR = "\x01"  # follows each key, so that consecutive keys form one text
PADDING_BYTES = 8  # after the last piece, since pieces are read eight bytes at a time

_SEPARATOR_BYTE = ord(SEPARATOR)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEY_BYTES_PER_ENTRY = 16  # on average
_PREFETCH_BATCH_SIZE = 64  # pieces


class PieceTable:
    """Entry i has the key `keys[key_offsets[i]:key_offsets[i + 1] - 1]`. Entries are numbered in insertion order."""

    def __init__(self, max_entries: int, min_key_bytes: int = 0) -> None:
        # The operating system allocates these pages on first use.
        self._slots = np.zeros(1 << (2 * max_entries - 1).bit_length(), np.uint32)
        self._keys = np.empty(max(_KEY_BYTES_PER_ENTRY * max_entries, min_key_bytes + 1) + PADDING_BYTES, np.uint8)
        self._key_offsets = np.zeros(max_entries + 1, np.int64)
        self.entry_count = 0

    def insert(self, data: Array, boundaries: Array) -> Array:
        """Return the entry index of each piece between `boundaries`, up to the first new piece that does not fit."""
        entries, self.entry_count = _insert_pieces(
            data, boundaries, self._slots, self._keys, self._key_offsets, self.entry_count
        )
        return entries

    def join_keys(self, start: int, stop: int) -> str:
        """Return the keys of the entries from `start` to `stop`, each followed by SEPARATOR."""
        return str(self._keys.data[self._key_offsets[start] : self._key_offsets[stop]], "utf-8")


@njit_without_refcounts
def _load_word(data: Array, offset: int, remaining_bytes: int) -> int:
    """Return the first `remaining_bytes` at `offset`, at most eight, as one integer. The CPU must be little-endian."""
    return load_eight_bytes(data, offset) << uint64(64 - 8 * min(remaining_bytes, 8))


@njit(cache=True, nogil=True)
def _insert_pieces(
    data: Array, boundaries: Array, slots: Array, keys: Array, key_offsets: Array, entry_count: int
) -> tuple[Array, int]:
    """The table uses linear probing. A slot holds an entry index plus 1, or 0 if it is empty."""
    entries = np.empty(len(boundaries) - 1, np.uint32)
    first_slots = np.empty(_PREFETCH_BATCH_SIZE, np.uint64)
    slot_mask = uint64(len(slots) - 1)
    for batch_start in range(0, len(entries), _PREFETCH_BATCH_SIZE):
        batch_size = min(_PREFETCH_BATCH_SIZE, len(entries) - batch_start)
        # A look-up is three dependent loads. One pass for each lets the cache misses of a batch overlap.
        for index in range(batch_size):
            start, stop = boundaries[uint64(batch_start + index)], boundaries[uint64(batch_start + index + 1)]
            piece_hash = uint64(stop - start)
            while start < stop:
                piece_hash = (piece_hash ^ _load_word(data, start, stop - start)) * _HASH_MULTIPLIER
                piece_hash ^= piece_hash >> uint64(32)
                start += 8
            first_slots[index] = ((piece_hash * _HASH_MULTIPLIER) >> uint64(32)) & slot_mask
            prefetch(slots, np.int64(first_slots[index]))
        for index in range(batch_size):
            prefetch(key_offsets, np.int64(slots[first_slots[index]]))
        for index in range(batch_size):
            prefetch(keys, key_offsets[uint64(max(np.int64(slots[first_slots[index]]) - 1, 0))])
        for index in range(batch_size):
            piece_index, slot = batch_start + index, first_slots[index]
            start = boundaries[uint64(piece_index)]
            length = boundaries[uint64(piece_index + 1)] - start
            while slots[slot]:
                key_start = key_offsets[uint64(slots[slot] - 1)]
                if key_offsets[slots[slot]] - key_start == length + 1:
                    offset = 0
                    while offset < length and _load_word(keys, key_start + offset, length - offset) == _load_word(
                        data, start + offset, length - offset
                    ):
                        offset += 8
                    if offset >= length:
                        break
                slot = (slot + uint64(1)) & slot_mask
            else:
                key_start = key_offsets[entry_count]
                if entry_count == len(key_offsets) - 1 or key_start + length >= len(keys) - PADDING_BYTES:
                    return entries[:piece_index], entry_count
                for offset in range(length):
                    keys[key_start + offset] = data[start + offset]
                keys[key_start + length] = _SEPARATOR_BYTE
                entry_count += 1
                key_offsets[entry_count] = key_start + length + 1
                slots[slot] = entry_count
            entries[uint64(piece_index)] = slots[slot] - 1
    return entries, entry_count
