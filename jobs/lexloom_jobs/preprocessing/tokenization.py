"""Tokenizes the corpus, with one stage for each shard."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom.text.tokenizer import Tokenizer
from lexloom.utils.batching import batch_by_weight
from lexloom.utils.progress import progress_callback
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_jobs.artifacts.token_blocks import write_block
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader, ReadCounters, check_tokenizable
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.token_cache import (
    CachedFile,
    Document,
    get_text_length,
    index_cached_files,
    tokenize_documents,
    write_file_index,
)
from lexloom_jobs.utils.arrow_io import read_table, serialize_table
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

BLOCK_CHARACTERS = 36 << 20  # slightly more than a shard, so that most shards are one block
_DOCUMENT_OVERHEAD_CHARACTERS = 32

_Batch = tuple[int, list[Document]]  # a block's index and documents
_WrittenBlock = tuple[int, dict[str, StoredFile]]  # a block's token count and files


class TokenShardMetadata(ReadCounters):
    blocks: list[int]  # token counts


def create_token_stages(
    shards: Sequence[Shard], corpus: CorpusSettings, tokenizer: Tokenizer, state: PipelineState, engines: EngineManager
) -> list[Stage[TokenShardMetadata]]:
    stages = []
    for stage, shard_tokenizer in _plan_shards(shards, corpus, tokenizer, state):
        text_bytes = sum(split.text_bytes for split in shard_tokenizer.shard)
        is_oversized = text_bytes > 3 * BLOCK_CHARACTERS
        stages.append(
            replace(
                stage,
                compute=shard_tokenizer.tokenize_in_process,
                precheck=partial(check_tokenizable, shard_tokenizer.unread_splits, shard_tokenizer.corpus, tokenizer),
                weight=text_bytes,
                compute_distributed=partial(shard_tokenizer.tokenize_on_spark, engines) if is_oversized else None,
            )
        )
    return stages


def list_unread_splits(
    shards: Sequence[Shard], corpus: CorpusSettings, tokenizer: Tokenizer, state: PipelineState
) -> list[Shard]:
    """Return the splits of each shard whose tokens the previous run does not have."""
    return [shard_tokenizer.unread_splits for _, shard_tokenizer in _plan_shards(shards, corpus, tokenizer, state)]


def _plan_shards(
    shards: Sequence[Shard], corpus: CorpusSettings, tokenizer: Tokenizer, state: PipelineState
) -> Iterator[tuple[Stage[TokenShardMetadata], _ShardTokenizer]]:
    """Yield each shard's stage, with a placeholder for `compute`, and its tokenizer.

    The keys come first, since only the previous run's shards with other keys are searched for unchanged files.
    """
    corpus = corpus.model_copy(update={"id_field": None})
    settings = {"corpus": corpus.cache_key_fields, "tokenizer": tokenizer.cache_key_fields}
    stages: list[Stage[Any]] = [
        Stage("tokens", 5, settings, {"files": compute_shard_digest(shard)}, lambda writer: None) for shard in shards
    ]
    outdated_shards = state.list_previous_artifacts("tokens", {stage.key for stage in stages})
    cached_files = index_cached_files(filter(stages[0].has_same_definition, outdated_shards))
    for stage, shard in zip(stages, shards, strict=True):
        files = [cached_files.get(compute_shard_digest((split,))) if cached_files else None for split in shard]
        yield stage, _ShardTokenizer(shard, files, corpus, tokenizer)


@dataclass(frozen=True)
class _ShardTokenizer:
    """Both `tokenize` methods write identical files, regardless of which splits are cached."""

    shard: Shard
    cached_files: Sequence[CachedFile | None]  # for each split
    corpus: CorpusSettings
    tokenizer: Tokenizer

    @property
    def unread_splits(self) -> Shard:
        return tuple(split for split, cached_file in zip(self.shard, self.cached_files, strict=True) if not cached_file)

    def tokenize_in_process(self, writer: ArtifactWriter) -> TokenShardMetadata:
        def write_blocks(batches: Iterator[_Batch]) -> Iterator[_WrittenBlock]:
            return (_tokenize_batch(*batch, self.tokenizer, writer) for batch in batches)

        return self._write_shard(writer, write_blocks)

    def tokenize_on_spark(self, engines: EngineManager, writer: ArtifactWriter) -> TokenShardMetadata:
        """Tokenize a large file that cannot be split. The driver reads ahead while Spark tasks tokenize."""

        def spool_batches(batches: Iterator[_Batch]) -> tuple[ArtifactWriter, list[Callable[[], _WrittenBlock]]]:
            scratch_writer = writer.create_child_writer()
            tasks: list[Callable[[], _WrittenBlock]] = []
            for index, texts in islice(batches, 4 * engines.spark_slots):
                texts_file = scratch_writer.write(str(index), _serialize_texts(texts))
                tasks.append(partial(_tokenize_spooled_batch, index, texts_file, self.tokenizer, writer))
            return scratch_writer, tasks

        def write_blocks(batches: Iterator[_Batch]) -> Iterator[_WrittenBlock]:
            with ThreadPoolExecutor(1) as executor, progress_callback(lambda fraction: None):
                scratch_writer, tasks = spool_batches(batches)
                while tasks:
                    next_round = executor.submit(spool_batches, batches)
                    yield from engines.run_on_spark(tasks)
                    scratch_writer.discard()
                    scratch_writer, tasks = next_round.result()

        return replace(self, cached_files=[None] * len(self.shard))._write_shard(writer, write_blocks)

    def _write_shard(
        self, writer: ArtifactWriter, write_blocks: Callable[[Iterator[_Batch]], Iterable[_WrittenBlock]]
    ) -> TokenShardMetadata:
        counters_by_file: list[ReadCounters] = []
        lengths_by_block: list[Array] = []

        def iter_documents() -> Iterator[Document]:
            for split, cached_file in zip(self.shard, self.cached_files, strict=True):
                if cached_file:
                    yield from cached_file.iter_documents()
                    counters_by_file.append(cached_file.counters)
                else:
                    reader = DocumentReader((split,), self.corpus)
                    yield from (text for _, text in reader)
                    counters_by_file.append(reader.counters)

        def iter_batches() -> Iterator[_Batch]:
            for index, batch in enumerate(batch_by_weight(iter_documents(), get_document_weight, BLOCK_CHARACTERS)):
                lengths_by_block.append(np.fromiter(map(get_text_length, batch), np.int32, len(batch)))
                yield index, batch

        token_counts = []
        for token_count, files in write_blocks(iter_batches()):
            token_counts.append(token_count)
            writer.add_files(files)
        write_file_index(self.shard, counters_by_file, lengths_by_block, writer)
        return TokenShardMetadata(
            documents=sum(counters["documents"] for counters in counters_by_file),
            blank=sum(counters["blank"] for counters in counters_by_file),
            blocks=token_counts,
            malformed=[record for counters in counters_by_file for record in counters["malformed"]],
        )


def get_document_weight(document: Document) -> int:
    return get_text_length(document) + _DOCUMENT_OVERHEAD_CHARACTERS


def _serialize_texts(texts: Sequence[Document]) -> memoryview:
    return serialize_table(pa.table({"text": pa.array(texts, pa.large_string())}))


def _tokenize_batch(
    index: int, documents: Sequence[Document], tokenizer: Tokenizer, writer: ArtifactWriter
) -> _WrittenBlock:
    words, block = tokenize_documents(documents, tokenizer)
    child_writer = writer.create_child_writer()
    write_block(index, words, block, child_writer)
    return len(block.tokens), child_writer.get_stored_files()


def _tokenize_spooled_batch(
    index: int, texts_file: StoredFile, tokenizer: Tokenizer, writer: ArtifactWriter
) -> _WrittenBlock:
    return _tokenize_batch(index, read_table(texts_file)["text"].to_pylist(), tokenizer, writer)
