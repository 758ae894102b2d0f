"""Splits a corpus into chunks, holds some out, and assigns the others to random batches."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array, compute_offsets, expand_ranges
from lexloom.text.blocks import TokenBlock, WordBlock
from lexloom.utils.worker_group import Worker

MAX_CHUNK_TOKENS = 256
MAX_BATCH_TOKENS = 1 << 21
_MIN_BATCH_TOKENS = 1 << 15
_MIN_BATCH_COUNT = 32  # unless the batches would be smaller than the minimum
_HELD_OUT_TOKENS = 1 << 17
_MAX_HELD_OUT_FRACTION = 1 / 64


@dataclass(frozen=True)
class BatchPlan:
    batch_count: int  # in one pass over the corpus
    step_count: int  # step i uses batch i modulo `batch_count`
    held_out_fraction: float
    seed: Sequence[int]


@dataclass(frozen=True)
class Batches:
    """One worker's share of the chunks, as matrix rows."""

    training: list[TokenBlock]  # only the batches that a step uses
    held_out: TokenBlock


def count_batches(token_count: int) -> int:
    return max(1, -(-token_count // MAX_BATCH_TOKENS), min(_MIN_BATCH_COUNT, token_count // _MIN_BATCH_TOKENS))


def compute_held_out_fraction(token_count: int) -> float:
    return min(_MAX_HELD_OUT_FRACTION, _HELD_OUT_TOKENS / token_count)


def read_batches(blocks: Iterable[WordBlock], words: Sequence[str], plan: BatchPlan, worker: Worker) -> Batches:
    """Read the chunks of `worker`. A batch has the same chunks for any number of workers.

    A chunk is held out if the hash of its words is below a threshold. So it stays held out in a later training,
    whatever its position, the vocabulary and the seed, and so do its duplicates.
    """
    row_by_word = {word: row for row, word in enumerate(words)}
    dtype = np.min_scalar_type(len(words))
    rng = np.random.default_rng(plan.seed)
    training_parts: list[list[TokenBlock]] = [[] for _ in range(min(plan.batch_count, plan.step_count))]
    held_out_parts = []
    training_count = held_out_count = 0
    for block_words, block in blocks:
        chunks = cut_documents(block)
        is_held_out = _hash_chunks(block_words, chunks) < plan.held_out_fraction * 2**32
        rows = np.array([row_by_word.get(word, len(words)) for word in block_words], dtype)
        held_out_indices = np.flatnonzero(is_held_out)
        first_index = (worker.index - held_out_count) % worker.group_size
        held_out_parts.append(
            chunks.select_documents(held_out_indices[first_index :: worker.group_size]).remap_ids(rows)
        )
        held_out_count += len(held_out_indices)

        training_indices = rng.permutation(np.flatnonzero(~is_held_out))
        stride = plan.batch_count * worker.group_size
        for batch_index, parts in enumerate(training_parts):
            first_index = (worker.index * plan.batch_count + batch_index - training_count) % stride
            parts.append(chunks.select_documents(training_indices[first_index::stride]).remap_ids(rows))
        training_count += len(training_indices)

    held_out = _concatenate_blocks(held_out_parts)
    if not training_count:
        return Batches([held_out], held_out.select_documents(np.arange(0)))
    # Each list is emptied as its batch is built, so that the tokens are in memory once.
    del training_parts[training_count:]
    return Batches([_concatenate_blocks(training_parts.pop(0)) for _ in range(len(training_parts))], held_out)


def cut_documents(block: TokenBlock) -> TokenBlock:
    """Cut each document at multiples of the chunk length, so that appending to it changes only its last chunk."""
    chunk_counts = -(-np.diff(block.offsets) // MAX_CHUNK_TOKENS)
    indices_in_document = expand_ranges(np.zeros_like(chunk_counts), chunk_counts)
    starts = block.offsets[:-1].repeat(chunk_counts) + MAX_CHUNK_TOKENS * indices_in_document
    return TokenBlock(block.tokens, np.append(starts, block.offsets[-1]))


def _hash_chunks(words: Sequence[str], chunks: TokenBlock) -> Array:
    word_hashes = np.array([zlib.crc32(word.encode()) for word in words], np.uint32)
    return np.add.reduceat(word_hashes[chunks.tokens], chunks.offsets[:-1], dtype=np.uint32)


def _concatenate_blocks(blocks: Sequence[TokenBlock]) -> TokenBlock:
    lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
    return TokenBlock(np.concatenate([block.tokens for block in blocks]), compute_offsets(lengths))
