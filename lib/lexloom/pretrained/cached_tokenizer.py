"""Tokenizes each distinct piece of text once with the `tokenizers` library, and gathers the ids of its occurrences."""

import threading
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.pretrained.piece_boundaries import NO_BOUNDARY_CLASS, build_boundary_table, build_character_classes
from lexloom.pretrained.piece_table import PADDING_BYTES, SEPARATOR, PieceTable
from lexloom.pretrained.token_sequences import pack_sequences
from lexloom.text.blocks import TokenBlock
from lexloom.text.packed_texts import PackedTexts

MAX_CACHED_PIECES = 1 << 22  # about 250 MB when full
_PIECES_PER_SEQUENCE = 64  # the library has a cost for each sequence, and parallelizes over sequences


class CachedTokenizer:
    """Gives the ids of a `tokenizers.Tokenizer`, without special tokens, truncation or padding.

    A full cache is cleared: the frequent pieces return within a few batches.
    """

    def __init__(self, backend: Any, split_special_tokens: bool, boundary_table: Array, max_pieces: int) -> None:
        from tokenizers import AddedToken

        self._boundary_table, self._max_pieces = boundary_table, max_pieces
        self._backend = _copy_backend(backend, split_special_tokens)
        # The library processes the texts between added tokens separately, so one sequence can hold many pieces.
        self._joining_backend = _copy_backend(backend, split_special_tokens)
        self._joining_backend.add_tokens([AddedToken(SEPARATOR, normalized=False)])
        self._separator_id = self._joining_backend.token_to_id(SEPARATOR)
        self._lock = threading.Lock()
        self._clear()

    @classmethod
    def from_backend(
        cls, backend: Any, split_special_tokens: bool = False, max_pieces: int = MAX_CACHED_PIECES
    ) -> Self | None:
        """Return None unless the pipeline of `backend` has boundaries that are known to be exact."""
        boundary_table = build_boundary_table(backend)
        added_tokens = backend.get_added_tokens_decoder()
        if boundary_table is None or any(SEPARATOR in token.content for token in added_tokens.values()):
            return None
        tokenizer = cls(backend, split_special_tokens, boundary_table, max_pieces)
        return tokenizer if tokenizer._backend.get_added_tokens_decoder() == added_tokens else None

    def tokenize(self, texts: PackedTexts, prompt: str = "") -> TokenBlock:
        """Return the ids of `prompt + text` for each text."""
        # The copy is writable whatever `texts.data` is, so that numba compiles one version of the kernel.
        source = texts.data[texts.offsets[0] : texts.offsets[-1]].copy()
        source_offsets = texts.offsets.astype(np.int64) - texts.offsets[0]
        data, text_offsets = _prepend_prompt(np.array(bytearray(prompt.encode())), source, source_offsets)
        boundaries = _find_boundaries(data, text_offsets, build_character_classes(), self._boundary_table)
        id_arrays, piece_offsets, start = [np.empty(0, np.uint32)], np.zeros(len(boundaries), np.int64), 0
        with self._lock:
            while start < len(boundaries) - 1:
                entries = self._look_up(data, boundaries[start:])
                id_arrays.append(_gather_ids(self._ids, self._id_offsets, entries, piece_offsets[start:]))
                start += len(entries)
                if start < len(boundaries) - 1:
                    self._clear(min_key_bytes=boundaries[start + 1] - boundaries[start])
        return TokenBlock(np.concatenate(id_arrays), piece_offsets[boundaries.searchsorted(text_offsets)])

    def _clear(self, min_key_bytes: int = 0) -> None:
        self._table = PieceTable(self._max_pieces, min_key_bytes)
        self._ids = np.empty(0, np.uint32)  # entry i has `_ids[_id_offsets[i]:_id_offsets[i + 1]]`
        self._id_offsets = np.zeros(self._max_pieces + 1, np.int64)

    def _look_up(self, data: Array, boundaries: Array) -> Array:
        """Return the entry index of each piece until the cache is full, and store the ids of the new entries."""
        start = self._table.entry_count
        try:
            entries = self._table.insert(data, boundaries)
            bounds = [*range(start, self._table.entry_count, _PIECES_PER_SEQUENCE), self._table.entry_count]
            joined_texts = [self._table.join_keys(*entry_range) for entry_range in pairwise(bounds)]
            encodings = self._joining_backend.encode_batch_fast(joined_texts, add_special_tokens=False)
            ids = pack_sequences([encoding.ids for encoding in encodings]).tokens
            self._store_ids(start, self._split_at_separators(ids, range(start, self._table.entry_count)))
        except BaseException:
            self._clear()  # the new entries have no ids
            raise
        return entries

    def _split_at_separators(self, ids: Array, entries: range) -> TokenBlock:
        is_separator = ids == self._separator_id
        separator_indices = np.flatnonzero(is_separator)
        if len(separator_indices) == len(entries):
            return TokenBlock(ids[~is_separator], np.append(0, separator_indices - np.arange(len(entries))))
        # A piece contains the separator, so each piece needs a sequence.
        pieces = [self._table.join_keys(entry, entry + 1)[:-1] for entry in entries]
        encodings = self._backend.encode_batch_fast(pieces, add_special_tokens=False)
        return pack_sequences([encoding.ids for encoding in encodings])

    def _store_ids(self, first_entry: int, block: TokenBlock) -> None:
        start = self._id_offsets[first_entry]
        stop = start + len(block.tokens)
        if stop > len(self._ids):
            self._ids = np.concatenate((self._ids[:start], np.empty(stop * 3 // 2 - start, np.uint32)))
        self._ids[start:stop] = block.tokens
        self._id_offsets[first_entry : first_entry + len(block.offsets)] = start + block.offsets


def _copy_backend(backend: Any, split_special_tokens: bool) -> Any:
    """Share the model, since a copy through JSON is slow, and could round the scores of a Unigram model."""
    from tokenizers import Tokenizer

    copy = Tokenizer(backend.model)
    copy.normalizer, copy.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    copy.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    copy.encode_special_tokens = split_special_tokens
    return copy


@njit(cache=True, nogil=True)
def _prepend_prompt(prompt: Array, data: Array, offsets: Array) -> tuple[Array, Array]:
    output_offsets = offsets + len(prompt) * np.arange(len(offsets))
    output = np.empty(output_offsets[-1] + PADDING_BYTES, np.uint8)
    for text_index in range(len(offsets) - 1):
        start = output_offsets[text_index]
        for index in range(len(prompt)):
            output[start + index] = prompt[index]
        shift = start + len(prompt) - offsets[text_index]
        for offset in range(offsets[text_index], offsets[text_index + 1]):
            output[uint64(offset + shift)] = data[uint64(offset)]
    return output, output_offsets


@njit(cache=True, nogil=True)
def _find_boundaries(data: Array, text_offsets: Array, classes: Array, boundary_table: Array) -> Array:
    """Return the start offset of each piece, then the end of the last. No piece is empty or spans two texts."""
    boundaries = np.empty(len(data) + 1, np.int64)
    count = uint64(0)
    for text_index in range(len(text_offsets) - 1):
        code_point, previous_class = np.int64(0), np.int64(NO_BOUNDARY_CLASS)
        boundaries[count] = text_offsets[text_index]
        count += uint64(text_offsets[text_index] < text_offsets[text_index + 1])
        for offset in range(text_offsets[text_index], text_offsets[text_index + 1]):
            byte = np.int64(data[uint64(offset)])
            boundaries[count] = offset  # without a branch, which would be mispredicted at every word
            count += uint64(boundary_table[uint64(previous_class), uint64(byte)])
            if byte < 0x80:
                previous_class = byte
            else:
                # Only the class after a character's last byte matters: no boundary precedes a continuation byte.
                lead_bits = byte & (0x1F if byte < 0xE0 else 0x0F if byte < 0xF0 else 0x07)
                code_point = (code_point << 6) | (byte & 0x3F) if byte < 0xC0 else lead_bits
                previous_class = classes[min(int(code_point), len(classes) - 1)]
    boundaries[count] = text_offsets[-1]
    return boundaries[: count + uint64(1)]


@njit(cache=True, nogil=True)
def _gather_ids(ids: Array, id_offsets: Array, entries: Array, piece_offsets: Array) -> Array:
    """Return the concatenated ids of `entries`, and continue the cumulative id counts from `piece_offsets[0]`."""
    for index, entry in enumerate(entries):
        piece_offsets[index + 1] = piece_offsets[index] + id_offsets[entry + 1] - id_offsets[entry]
    output, output_offset = np.empty(piece_offsets[len(entries)] - piece_offsets[0], np.uint32), 0
    for entry in entries:
        for offset in range(id_offsets[entry], id_offsets[entry + 1]):
            output[uint64(output_offset)] = ids[uint64(offset)]
            output_offset += 1
    return output
