"""The plan's step that splits each shard's documents into chunks, and stores their offsets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypedDict

import numpy as np
import pyarrow as pa

from lexloom.text.chunking import CHUNKER_VERSION, ChunkSettings, TokenCounter, split_into_chunks
from lexloom.token_counting import StoredTokenizer, find_tokenizer, load_token_counter
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.embedding.documents import Fingerprint
from lexloom_jobs.embedding.listing import ListingStep
from lexloom_jobs.embedding.passages import SPAN_SCHEMA, slice_documents
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.preprocessing.shard_step import is_large_corpus
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.formats.attributes import CHUNK_SCHEMA
from lexloom_registry.formats.segments import serialize_parquet
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

SPANS_FILE = "spans.parquet"


class ChunksMetadata(TypedDict):
    documents: int
    rows: int
    fingerprint: str


@dataclass(frozen=True)
class Chunker:
    """It depends on the space's tokenizer alone, so a retrained space leaves the chunks cached."""

    space: StoredSpace
    corpus: CorpusSettings
    settings: ChunkSettings

    def iter_spans(self, shard: Shard) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield each batch of documents, with a table of SPAN_SCHEMA."""
        count_tokens = load_cached_token_counter(self.space)
        for documents in BatchReader(shard, self.corpus, keeps_indentation=True):
            spans = split_into_chunks(documents["text"].to_pylist(), self.settings, count_tokens)
            numbers = np.arange(len(spans.starts)) - spans.text_indices.searchsorted(spans.text_indices)
            yield documents, pa.table([numbers, spans.starts, spans.ends, spans.text_indices], schema=SPAN_SCHEMA)

    def iter_passages(self, shard: Shard) -> Iterator[pa.Table]:
        for documents, spans in self.iter_spans(shard):
            yield from slice_documents(documents, spans)

    def store_spans(self, shard: Shard, writer: ArtifactWriter) -> ChunksMetadata:
        tables, fingerprints, document_count = [SPAN_SCHEMA.empty_table()], [], 0
        for documents, spans in self.iter_spans(shard):
            for passages in slice_documents(documents, spans):
                fingerprints.append(
                    Fingerprint.from_rows(*passages.select(["id", "text", *CHUNK_SCHEMA.names]).columns)
                )
            shard_indices = spans["document"].to_numpy() + np.int32(document_count)
            tables.append(spans.drop_columns("document").append_column("document", [shard_indices]))
            document_count += len(documents)
        options = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED", "compression": "zstd"}
        writer.write(SPANS_FILE, serialize_parquet(pa.concat_tables(tables), **options))
        fingerprint = Fingerprint.concatenate(fingerprints)
        return {"documents": document_count, "rows": fingerprint.row_count, "fingerprint": fingerprint.hex}


@dataclass(frozen=True, eq=False)
class ChunksStep(Step[list[Artifact[ChunksMetadata]], int]):
    """Its size is the number of chunks."""

    space: SpaceStep
    listing: ListingStep
    settings: ChunkSettings

    def create_chunker(self, context: PlanContext) -> Chunker:
        return Chunker(context.get_result(self.space).space, context.corpus, self.settings)

    def create_stages(self, context: PlanContext) -> list[Stage[ChunksMetadata]]:
        chunker = self.create_chunker(context)
        chunk_settings, inputs = get_chunk_key_fields(chunker.space, self.settings)
        settings = {"corpus": context.corpus.cache_key_fields, **chunk_settings}
        return [
            Stage(
                "chunks",
                CHUNKER_VERSION,
                settings,
                inputs | {"files": compute_shard_digest(shard)},
                partial(chunker.store_spans, shard),
            )
            for shard in context.inputs.shards
        ]

    def prepare(self, context: PlanContext) -> Work[list[Artifact[ChunksMetadata]]]:
        return Work(
            self.create_stages(context), list, context.engines.run_on_spark if is_large_corpus(context) else None
        )

    def get_result_size(self, result: list[Artifact[ChunksMetadata]]) -> int:
        return sum(artifact.metadata["rows"] for artifact in result)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[int]:
        shards = context.inputs.shards
        missing_indices = [index for index in range(len(shards)) if not (cached_artifacts and cached_artifacts[index])]
        is_pretrained = context.get_size(self.space).is_pretrained
        chunk_counts = [
            cost_model.estimate_chunk_count(*size, self.settings.size, self.settings.overlap, is_pretrained)
            for size in self.listing.estimate_text_sizes(context, missing_indices)
        ]
        total_count = sum(chunk_counts) + self.get_result_size(list(filter(None, cached_artifacts or ())))
        resources = list(map(cost_model.estimate_listing, chunk_counts))
        return Estimate(resources, total_count, runs_in_tasks=is_large_corpus(context), may_use_spark=False)


def get_chunk_key_fields(space: StoredSpace, settings: ChunkSettings) -> tuple[Metadata, dict[str, str]]:
    """Return the settings and the inputs that, with CHUNKER_VERSION, determine the chunks of a text."""
    tokenizer = _find_space_tokenizer(space)
    inputs = {"tokenizer": space.artifact[tokenizer.file_name].entry.checksum} if tokenizer.file_name else {}
    return {"tokenizer": tokenizer.settings, **dict(settings)}, inputs


def _find_space_tokenizer(space: StoredSpace) -> StoredTokenizer:
    return find_tokenizer(space.method, space.artifact.manifest.files, lambda name: space.artifact[name].read())


@lru_cache(maxsize=1)
def load_cached_token_counter(space: StoredSpace) -> TokenCounter:
    return load_token_counter(_find_space_tokenizer(space), lambda name: space.artifact[name].read())
