"""Finds the vocabulary words that an unseen word is spelt like, through hashes of its character n-grams.

The two loops give the same results interpreted and compiled, so that embedding a query never waits for numba.
Stored spaces contain the hashes, so the hash function is part of the stored format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array, compute_offsets

_ROW_BITS = 18
_ROW_MASK = (1 << _ROW_BITS) - 1
MAX_INDEXED_WORDS = _ROW_MASK  # the most frequent
_HASH_MASK = (1 << 62) - 1  # Python's integers and numba's int64 agree on these bits of a product
_KEY_MASK = _HASH_MASK & ~_ROW_MASK
_EMPTY_SLOT = 1 << 62  # above every entry
_BASE = 0x1E3779B97F4A7C15
_PREFIX_SEED, _SUFFIX_SEED = 0x243F6A8885A308D3, 0x13198A2E03707344
_MAX_WORD_LENGTH = 40  # characters; the rest of a longer word is ignored
_MIN_AFFIX_LENGTH = 3
_MIN_EDITED_WORD_LENGTH = 4  # almost every shorter string is one edit from some word
_SLOTS_PER_ENTRY = 1.4
_PADDING_SLOTS = 2  # so that probing always ends
_MAX_INTERPRETED_CHARACTERS = 100_000


@dataclass(frozen=True)
class SpellingMatches:
    """The columns are the most frequent word within one edit, with the longest prefix, and with the longest suffix."""

    rows: Array  # (words, 3); 0 where there is no match
    coverages: Array  # (words, 3): the fraction of the unseen word that matches, or 0
    word_hashes: Array  # (words,)


@dataclass(frozen=True)
class SpellingIndex:
    """A hash table with ordered linear probing. Its last element is the number of slots that hashes map to."""

    slots: Array  # int64: the high bits of an n-gram's hash, then the row of the first word that has it

    @classmethod
    def from_words(cls, words: Sequence[str]) -> Self:
        """`words` are sorted by descending frequency."""
        keys, word_keys, offsets = _hash_words(words[:MAX_INDEXED_WORDS], is_compiled=False)
        rows = np.arange(len(word_keys))
        entries = np.sort(np.append((keys | rows.repeat(3 * np.diff(offsets)))[keys > 0], word_keys | rows))
        entries = entries[np.diff(entries & _KEY_MASK, prepend=-1) > 0]
        slot_count, ranks = int(_SLOTS_PER_ENTRY * len(entries)), np.arange(len(entries))
        indices = np.maximum.accumulate(((entries >> 31) * slot_count >> 31) - ranks) + ranks
        slots = np.full(max(slot_count, indices.max(initial=0)) + _PADDING_SLOTS + 1, _EMPTY_SLOT)
        slots[indices], slots[-1] = entries, slot_count
        return cls(slots)

    def find_matches(self, words: Sequence[str], *, is_compiled: bool = False) -> SpellingMatches:
        keys, word_keys, offsets = _hash_words(words, is_compiled)
        rows, lengths = np.zeros((2, len(words), 3), np.int64)
        _run_loop(_match_ngrams, is_compiled, offsets, keys, word_keys, self.slots, rows.ravel(), lengths.ravel())
        return SpellingMatches(rows, lengths / np.diff(offsets)[:, None], word_keys >> 31)


def compute_word_hashes(words: Sequence[str]) -> Array:
    """Return the `word_hashes` of `SpellingMatches`."""
    return _hash_words(words, is_compiled=False)[1] >> 31


def _hash_words(words: Sequence[str], is_compiled: bool) -> tuple[Array, Array, Array]:
    truncated_words = [word[:_MAX_WORD_LENGTH] or " " for word in words]
    offsets = compute_offsets(np.fromiter(map(len, truncated_words), np.int64, len(words)))
    code_points = np.frombuffer("".join(truncated_words).encode("utf-32-le"), "<i4").astype(np.int64)
    keys, word_keys = np.zeros(3 * len(code_points), np.int64), np.zeros(len(words), np.int64)
    _run_loop(_hash_ngrams, is_compiled, offsets, code_points, keys, word_keys)
    return keys, word_keys, offsets


def _run_loop(loop: Callable[..., Any], is_compiled: bool, offsets: Array, *arrays: Array) -> None:
    if is_compiled or offsets[-1] > _MAX_INTERPRETED_CHARACTERS:
        _compile(loop)(offsets, *arrays)
    else:
        loop(offsets.data, *(array.data for array in arrays))  # a memoryview yields Python's integers


@cache
def _compile(loop: Callable[..., Any]) -> Callable[..., Any]:
    from numba import njit

    return njit(cache=True, nogil=True)(loop)


def _hash_ngrams(offsets: Any, code_points: Any, keys: Any, word_keys: Any) -> None:
    """For each character, set three keys: the word without it, the prefix up to it, and the suffix from it.

    The key of an n-gram that is too short stays 0.
    """
    for word_index in range(len(word_keys)):
        start, stop = offsets[word_index], offsets[word_index + 1]
        prefix_hash = 0
        for index in range(start, stop):
            keys[3 * index] = prefix_hash
            prefix_hash = (prefix_hash + code_points[index]) * _BASE & _HASH_MASK
            if index + 1 - start >= _MIN_AFFIX_LENGTH:
                keys[3 * index + 1] = (prefix_hash + _PREFIX_SEED) & _KEY_MASK
        word_keys[word_index] = prefix_hash & _KEY_MASK
        suffix_hash, power = 0, 1
        for index in range(stop - 1, start - 1, -1):
            is_edited = stop - start >= _MIN_EDITED_WORD_LENGTH
            keys[3 * index] = (keys[3 * index] * power + suffix_hash) & _KEY_MASK if is_edited else 0
            power = power * _BASE & _HASH_MASK
            suffix_hash = (suffix_hash + code_points[index] * power) & _HASH_MASK
            if stop - index >= _MIN_AFFIX_LENGTH:
                keys[3 * index + 2] = (suffix_hash + _SUFFIX_SEED) & _KEY_MASK


def _match_ngrams(offsets: Any, keys: Any, word_keys: Any, slots: Any, rows: Any, lengths: Any) -> int:
    """Set each word's three rows and matched lengths. The result only keeps the early loads from being optimized away.

    Two words share a deletion, or one is a deletion of the other, if they are one typo apart.
    """
    slot_count, loaded_bits = slots[len(slots) - 1], 0

    def find_row(key: int) -> int:
        index = (key >> 31) * slot_count >> 31
        while slots[index] < key:
            index += 1
        return min(slots[index] ^ key, _ROW_MASK) if key else _ROW_MASK

    for word_index in range(len(word_keys)):
        start, stop, output = offsets[word_index], offsets[word_index + 1], 3 * word_index
        for index in range(3 * start, 3 * stop):  # independent loads, whose cache misses overlap
            loaded_bits ^= slots[(keys[index] >> 31) * slot_count >> 31]
        edit_row = find_row(word_keys[word_index]) if stop - start >= _MIN_EDITED_WORD_LENGTH - 1 else _ROW_MASK
        for index in range(start, stop):
            edit_row = min(edit_row, find_row(keys[3 * index]))
        if edit_row != _ROW_MASK:
            rows[output], lengths[output] = edit_row, stop - start
        for column in range(1, 3):
            for length in range(stop - start, _MIN_AFFIX_LENGTH - 1, -1):
                row = find_row(keys[3 * (start + length - 1 if column == 1 else stop - length) + column])
                if row != _ROW_MASK:
                    rows[output + column], lengths[output + column] = row, length
                    break
    return loaded_bits
