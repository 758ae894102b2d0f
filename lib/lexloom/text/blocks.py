"""Tokenized documents, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array, compute_offsets, expand_ranges

UNKNOWN_TOKEN_ID = np.uint32(0xFFFFFFFF)  # the id of a word outside the vocabulary


@dataclass(frozen=True)
class TokenBlock:
    """Document i is `tokens[offsets[i]:offsets[i + 1]]`."""

    tokens: Array  # uint32 word ids
    offsets: Array  # int64

    def remap_ids(self, new_ids: Array) -> TokenBlock:
        return TokenBlock(new_ids[self.tokens], self.offsets)

    def filter_tokens(self, is_retained: Array) -> TokenBlock:
        return TokenBlock(self.tokens[is_retained], compute_offsets(is_retained)[self.offsets])

    def select_documents(self, document_indices: Array) -> TokenBlock:
        starts = self.offsets[document_indices]
        lengths = self.offsets[document_indices + 1] - starts
        return TokenBlock(self.tokens[expand_ranges(starts, lengths)], compute_offsets(lengths))

    def slice_tokens(self, token_range: range) -> TokenBlock:
        """Return the tokens in `token_range`. The documents outside it become empty."""
        start, stop = token_range.start, token_range.stop
        return TokenBlock(self.tokens[start:stop], self.offsets.clip(start, stop) - start)


@dataclass(frozen=True)
class MatchedTexts:
    """Tokens as vocabulary rows, apart from the other tokens, whose words may or may not be in the vocabulary."""

    rows: Array  # int32; undefined at `other_indices`
    offsets: Array
    other_indices: Array | slice
    other_word_ids: Array  # into `other_words`
    other_words: list[str]


WordBlock = tuple[Sequence[str], TokenBlock]
"""A block's own distinct words, and its tokens as indices into them."""


def split_into_chunks(offsets: Array, max_chunk_length: int) -> Array:
    """Split each document into non-empty chunks of near-equal length, and return the chunks' offsets."""
    lengths = np.diff(offsets)
    chunk_counts = -(-lengths // max_chunk_length)
    document_indices = np.repeat(np.arange(len(lengths)), chunk_counts)
    indices_in_document = np.arange(len(document_indices)) - compute_offsets(chunk_counts)[document_indices]
    relative_starts = lengths[document_indices] * indices_in_document // chunk_counts[document_indices]
    return np.append(offsets[document_indices] + relative_starts, offsets[-1])


def partition_range(size: int, partition_count: int) -> list[range]:
    """Split `range(size)` into `partition_count` consecutive ranges of near-equal length."""
    return [
        range(size * index // partition_count, size * (index + 1) // partition_count)
        for index in range(partition_count)
    ]


@dataclass(frozen=True)
class Vocabulary:
    """Words by descending frequency, with ties in lexicographic order. A word's id is its index."""

    words: list[str]
    frequencies: Array
