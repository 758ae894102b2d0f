"""Reads and writes token blocks. A block retains every word, so it does not depend on the vocabulary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock, WordBlock
from lexloom_jobs.utils.arrow_io import read_arrays, read_table, serialize_arrays, serialize_table
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

_HEADER_BYTES = 1024


@dataclass(frozen=True)
class StoredBlock:
    words_file: StoredFile  # a table of the block's distinct words, in order of appearance, and their frequencies
    tokens_file: StoredFile  # row indices into that table
    token_count: int

    @property
    def checksums(self) -> tuple[str, str]:
        return self.words_file.entry.checksum, self.tokens_file.entry.checksum

    def count_positions(self, padding_per_document: int) -> int:
        """Estimate tokens plus padding from the file size: 4 bytes per token, and 8 per document."""
        offset_bytes = max(0, self.tokens_file.entry.size - 4 * self.token_count - _HEADER_BYTES)
        return self.token_count + padding_per_document * offset_bytes // 8

    def read_words(self) -> pa.ChunkedArray:
        return read_table(self.words_file)["word"]

    def read_tokens(self) -> TokenBlock:
        """Return the tokens as indices into `read_words()`."""
        arrays = read_arrays(self.tokens_file)
        return TokenBlock(arrays["tokens"], arrays["offsets"])


def write_word_table(index: int, words: pa.Array, block: TokenBlock, writer: ArtifactWriter) -> None:
    table = pa.table({"word": words, "frequency": np.bincount(block.tokens, minlength=len(words))})
    writer.write(f"words-{index}.arrow", serialize_table(table), bulk=True)


def write_block(index: int, words: pa.Array, block: TokenBlock, writer: ArtifactWriter) -> None:
    write_word_table(index, words, block, writer)
    arrays = {"tokens": block.tokens, "offsets": block.offsets}
    writer.write(f"tokens-{index}.arrow", serialize_arrays(arrays), bulk=True)


def get_block(shard: Artifact, index: int) -> StoredBlock:
    return StoredBlock(shard[f"words-{index}.arrow"], shard[f"tokens-{index}.arrow"], shard.metadata["blocks"][index])


def list_blocks(shards: Iterable[Artifact]) -> list[StoredBlock]:
    """Return the non-empty blocks of `shards`, in corpus order."""
    return [
        get_block(shard, index)
        for shard in shards
        for index, token_count in enumerate(shard.metadata["blocks"])
        if token_count
    ]


def compute_blocks_digest(blocks: Iterable[StoredBlock]) -> str:
    return compute_digest([block.checksums for block in blocks])


def read_blocks(blocks: Iterable[StoredBlock], vocabulary_file: StoredFile) -> Iterator[TokenBlock]:
    """Yield each block with its tokens as vocabulary ids."""
    vocabulary_words = read_table(vocabulary_file)["word"]
    for block in blocks:
        yield block.read_tokens().remap_ids(look_up_ids(block.read_words(), vocabulary_words))


def read_word_blocks(blocks: Iterable[StoredBlock]) -> Iterator[WordBlock]:
    return ((block.read_words().to_pylist(), block.read_tokens()) for block in blocks)


def look_up_ids(words: pa.ChunkedArray, vocabulary_words: pa.ChunkedArray) -> Array:
    """Return the index of each word in `vocabulary_words`, or UNKNOWN_TOKEN_ID."""
    indices = pc.index_in(words, vocabulary_words.combine_chunks()).cast(pa.uint32())
    return indices.fill_null(int(UNKNOWN_TOKEN_ID)).to_numpy().copy()


def count_partitions(block_count: int, position_count: int, slot_count: int, max_positions_per_task: int) -> int:
    """Return a multiple of `slot_count`, unless there are fewer blocks."""
    round_count = -(-position_count // (max_positions_per_task * slot_count))
    return min(block_count, max(1, round_count) * slot_count)


def partition_blocks(
    blocks: Sequence[StoredBlock], slot_count: int, max_tokens_per_task: int, padding_per_document: int = 0
) -> list[list[StoredBlock]]:
    """Split `blocks` into `count_partitions` partitions of similar token count, largest block first."""
    position_count = sum(block.count_positions(padding_per_document) for block in blocks)
    partition_count = count_partitions(len(blocks), position_count, slot_count, max_tokens_per_task)
    partitions: list[list[StoredBlock]] = [[] for _ in range(partition_count)]
    partition_sizes = np.zeros(partition_count)
    for block in sorted(blocks, key=lambda block: -block.count_positions(padding_per_document)):
        smallest_index = partition_sizes.argmin()
        partitions[smallest_index].append(block)
        partition_sizes[smallest_index] += block.count_positions(padding_per_document) + 1
    return partitions
