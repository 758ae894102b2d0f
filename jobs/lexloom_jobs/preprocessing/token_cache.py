"""Reuses the previous run's tokens of unchanged files, so that only the changed files of a shard are read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array, compute_offsets
from lexloom.text.blocks import TokenBlock
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.artifacts.token_blocks import StoredBlock, get_block
from lexloom_jobs.corpus.document_reader import ReadCounters
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

_FILE_INDEX_FILE, _LENGTHS_FILE = "files.json", "lengths.arrow"


@dataclass(frozen=True, slots=True)
class _CachedDocument:
    block: StoredBlock
    index: int  # within the block
    text_length: int  # determines the block boundaries


Document = str | _CachedDocument


@dataclass(frozen=True, eq=False)
class _PreviousShard:
    """Hashable by identity, for the cache of `_read_layout`."""

    artifact: Artifact


@dataclass(frozen=True)
class CachedFile:
    shard: _PreviousShard
    start_index: int  # of its first document in that shard
    counters: ReadCounters

    def iter_documents(self) -> Iterator[Document]:
        blocks, block_starts, text_lengths = _read_layout(self.shard)
        for index in range(self.start_index, self.start_index + self.counters["documents"]):
            block_index = block_starts.searchsorted(index, "right") - 1
            yield _CachedDocument(blocks[block_index], index - block_starts[block_index], int(text_lengths[index]))


def write_file_index(
    shard: Shard, counters_by_file: Sequence[ReadCounters], lengths_by_block: Sequence[Array], writer: ArtifactWriter
) -> None:
    """Write what `index_cached_files` needs to locate each file's documents in the shard's blocks."""
    file_digests = [compute_shard_digest((split,)) for split in shard]
    writer.write_json(_FILE_INDEX_FILE, list(zip(file_digests, counters_by_file, strict=True)))
    arrays = {
        "starts": compute_offsets(list(map(len, lengths_by_block))),
        "lengths": np.concatenate([np.empty(0, np.int32), *lengths_by_block]),
    }
    writer.write(_LENGTHS_FILE, serialize_arrays(arrays))


def index_cached_files(shards: Iterable[Artifact]) -> dict[str, CachedFile]:
    """Return the files of `shards`, each by the digest of a shard that contains only that file."""
    cached_files = {}
    for shard in map(_PreviousShard, shards):
        start_index = 0
        for digest, counters in shard.artifact.read_json(_FILE_INDEX_FILE):
            cached_files[digest] = CachedFile(shard, start_index, counters)
            start_index += counters["documents"]
    return cached_files


def get_text_length(document: Document) -> int:
    return len(document) if isinstance(document, str) else document.text_length


def tokenize_documents(documents: Sequence[Document], tokenizer: Tokenizer) -> tuple[pa.Array, TokenBlock]:
    """Return the words and tokens that `tokenize_compiled` would return for the texts of all `documents`."""
    from lexloom.text.compiled_tokenizer import tokenize_compiled

    texts = [document for document in documents if isinstance(document, str)]
    words, new_block = tokenize_compiled(texts, tokenizer)
    new_words = pa.array(words, pa.large_string())
    if len(texts) == len(documents):
        return new_words, new_block

    # Each document gets an index into the concatenation of the new block and the cached blocks.
    vocabularies, blocks = [new_words], [new_block]
    start_indices: dict[int, int] = {}  # by the `id` of a cached block
    document_indices, text_indices = [], count()
    for document in documents:
        if isinstance(document, str):
            document_indices.append(next(text_indices))
            continue
        if id(document.block) not in start_indices:
            start_indices[id(document.block)] = sum(len(block.offsets) - 1 for block in blocks)
            vocabularies.append(document.block.read_words().combine_chunks())
            blocks.append(document.block.read_tokens())
        document_indices.append(start_indices[id(document.block)] + document.index)
    return _gather_documents(vocabularies, blocks, document_indices)


def _gather_documents(
    vocabularies: Sequence[pa.Array], blocks: Sequence[TokenBlock], document_indices: Sequence[int]
) -> tuple[pa.Array, TokenBlock]:
    """Select documents from the concatenated `blocks`, and renumber their words in order of first appearance."""
    merged_words = pa.concat_arrays(vocabularies).dictionary_encode()
    id_maps = np.split(merged_words.indices.to_numpy(), np.cumsum(list(map(len, vocabularies))))
    token_lists = [
        pa.LargeListArray.from_arrays(block.offsets, id_map[block.tokens])
        for block, id_map in zip(blocks, id_maps, strict=False)
    ]
    selected_lists = pa.concat_arrays(token_lists).take(document_indices)
    renumbered_tokens = selected_lists.flatten().dictionary_encode()
    block = TokenBlock(renumbered_tokens.indices.to_numpy().astype(np.uint32), selected_lists.offsets.to_numpy())
    return merged_words.dictionary.take(renumbered_tokens.dictionary), block


@lru_cache(maxsize=1)
def _read_layout(shard: _PreviousShard) -> tuple[list[StoredBlock], Array, Array]:
    """Return the shard's blocks, the index of each block's first document, and each document's text length."""
    arrays = read_arrays(shard.artifact[_LENGTHS_FILE])
    blocks = [get_block(shard.artifact, index) for index in range(len(arrays["starts"]) - 1)]
    return blocks, arrays["starts"], arrays["lengths"]
