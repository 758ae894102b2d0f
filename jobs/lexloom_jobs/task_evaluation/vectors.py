"""Gives an evaluation's texts and queries their vectors in one space, and embeds only those that exist nowhere."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypedDict

import numpy as np

from lexloom.arrays import Array, truncate_vectors
from lexloom.errors import LexloomError
from lexloom.spaces import Precision
from lexloom.text.chunking import CHUNKER_VERSION, ChunkSettings
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.task_evaluation.chunk_lookup import ChunkLookup
from lexloom_jobs.task_evaluation.dataset import Dataset, DatasetMetadata
from lexloom_jobs.task_evaluation.vector_lookup import VectorLookup
from lexloom_jobs.utils.arrow_io import read_arrays, read_npy, serialize_arrays, write_npy
from lexloom_registry.formats.hashes import view_hash_bytes
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

VECTORS_KIND = "evaluation-vectors"
MAX_DRIVER_CHARACTERS = 20_000_000  # a space that is not pretrained embeds these before Spark would have started
MAX_DRIVER_SPLIT_CHARACTERS = 100_000_000  # starting Spark costs about as much as splitting these into chunks
_VERSION = 1
_ARRAYS_FILE, _CHUNKS_FILE, _BATCH_FILE = "vectors.arrow", "chunks.arrow", "vectors.npy"
_MIN_TASK_CHARACTERS, _MAX_TASK_CHARACTERS = 200_000, 4_000_000


class Timing(TypedDict):
    """Of embedding documents in one process, without loading the space."""

    characters: int
    seconds: float


class VectorsMetadata(TypedDict):
    dim: int
    embedded: int  # distinct texts or chunks, without queries
    reused: int
    timing: Timing  # this stage's, or that of a stage that it reused, whichever covers more text
    chunker: str | None  # a digest of what determines the chunks of a text


@dataclass(frozen=True)
class Encoder:
    """A space, with the settings under which its vectors are served."""

    space: StoredSpace
    precision: Precision
    truncated_dim: int | None

    @property
    def dim(self) -> int:
        return min(self.truncated_dim or self.space.size.dim, self.space.size.dim)

    @property
    def settings(self) -> Metadata:
        return {
            "version": _VERSION,
            "method": self.space.method,
            "precision": self.precision,
            "dim": self.truncated_dim,
        }

    def has_same_vectors(self, artifact: Artifact[VectorsMetadata]) -> bool:
        manifest = artifact.manifest
        return (manifest.settings["encoder"], manifest.inputs["space"]) == (self.settings, self.space.artifact.digest)


@dataclass(frozen=True)
class DatasetVectors:
    rows: Array  # (rows, dim): one for each text, or for each chunk
    text_indices: Array  # (rows,), ascending
    queries: Array  # (queries, dim)

    @classmethod
    def read(cls, artifact: Artifact[VectorsMetadata]) -> Self:
        arrays = read_arrays(artifact[_ARRAYS_FILE])
        rows, queries = (arrays[f"{role}_vectors"][arrays[f"{role}_rows"]] for role in ("document", "query"))
        return cls(rows, arrays["text_indices"], queries)


def create_vectors_stage(
    dataset: Artifact[DatasetMetadata],
    encoder: Encoder,
    chunks: ChunkSettings | None,
    runner: StageRunner,
    segments: Sequence[StoredFile],
    list_reusable_artifacts: Callable[[], Sequence[Artifact[VectorsMetadata]]],
) -> Stage[VectorsMetadata]:
    """`segments` must hold vectors of `encoder`. Like the reusable artifacts, they are no part of the key."""

    def compute(writer: ArtifactWriter) -> VectorsMetadata:
        contents, reusable_artifacts = Dataset.read(dataset), list_reusable_artifacts()
        passages, text_indices, chunker_digest = contents.texts, np.arange(len(contents.texts)), None
        if chunks:
            chunk_lookup = ChunkLookup(contents.texts, encoder.space, chunks)
            _fill_chunks(chunk_lookup, reusable_artifacts, runner)
            writer.write(_CHUNKS_FILE, serialize_arrays(chunk_arrays := chunk_lookup.to_arrays()))
            passages, text_indices = chunk_lookup.list_passages(), chunk_arrays["text_indices"]
            chunker_digest = chunk_lookup.chunker_digest
        documents, queries = VectorLookup(passages, encoder.dim), VectorLookup(contents.queries, encoder.dim)
        lookups, timings = {"document": documents, "query": queries}, []
        for artifact in filter(encoder.has_same_vectors, reusable_artifacts):
            stored_arrays = read_arrays(artifact[_ARRAYS_FILE])
            timings.append(artifact.metadata["timing"])
            for role, lookup in lookups.items():
                lookup.fill_by_hash(stored_arrays[f"{role}_hashes"], stored_arrays[f"{role}_vectors"])
        documents.fill_from_segments(segments, runner.engines)
        embedded_count = len(documents.missing_rows)
        timings.append(_embed_missing_texts(documents, encoder, runner, is_query=False))
        _embed_missing_texts(queries, encoder, runner, is_query=True)

        arrays: dict[str, Array] = {"text_indices": text_indices}
        for role, lookup in lookups.items():
            arrays[f"{role}_hashes"] = view_hash_bytes(lookup.hashes)
            arrays[f"{role}_vectors"], arrays[f"{role}_rows"] = lookup.vectors, lookup.rows
        writer.write(_ARRAYS_FILE, serialize_arrays(arrays), bulk=True)
        timing = max(timings, key=lambda timing: timing["characters"])
        reused_count = len(documents.texts) - embedded_count
        return VectorsMetadata(
            dim=encoder.dim, embedded=embedded_count, reused=reused_count, timing=timing, chunker=chunker_digest
        )

    settings = {"encoder": encoder.settings, "chunks": chunks and {**chunks.model_dump(), "version": CHUNKER_VERSION}}
    inputs = {"space": encoder.space.artifact.digest, "dataset": dataset.digest}
    return Stage(VECTORS_KIND, _VERSION, settings, inputs, compute)


def _fill_chunks(lookup: ChunkLookup, artifacts: Sequence[Artifact[VectorsMetadata]], runner: StageRunner) -> None:
    """Chunks depend on the tokenizer alone, so those of a space that has since been retrained are reused too."""
    for artifact in artifacts:
        if artifact.metadata.get("chunker") == lookup.chunker_digest:
            lookup.fill_by_hash(read_arrays(artifact[_CHUNKS_FILE]))
    is_large = sum(map(len, lookup.missing_texts.values())) > MAX_DRIVER_SPLIT_CHARACTERS
    lookup.split_missing_texts(runner.engines.run_on_spark if is_large else None)


def _embed_missing_texts(lookup: VectorLookup, encoder: Encoder, runner: StageRunner, *, is_query: bool) -> Timing:
    """Each batch is a stage, so an interrupted run keeps those that it has finished."""
    rows = lookup.missing_rows
    texts = [lookup.texts[row] for row in rows]
    character_count = sum(map(len, texts))
    task_characters = np.clip(
        character_count / runner.engines.task_cpu_count, _MIN_TASK_CHARACTERS, _MAX_TASK_CHARACTERS
    )
    stages = [
        Stage(
            "evaluation-batch",
            _VERSION,
            encoder.settings | {"queries": is_query},
            {"space": encoder.space.artifact.digest, "texts": compute_digest(batch)},
            partial(_embed_batch, encoder, batch, is_query),
        )
        for batch in batch_by_weight(texts, len, task_characters)
    ]
    engine = encoder.space.select_engine(runner.engines)
    if not engine and character_count > MAX_DRIVER_CHARACTERS:
        engine = runner.engines.run_on_spark
    artifacts = runner.build_missing(stages, engine)
    if artifacts:
        lookup.fill_rows(rows, np.concatenate([read_npy(artifact[_BATCH_FILE]) for artifact in artifacts]))
    return Timing(characters=character_count, seconds=sum(artifact.metadata["seconds"] for artifact in artifacts))


def _embed_batch(encoder: Encoder, texts: Sequence[str], is_query: bool, writer: ArtifactWriter) -> dict[str, float]:
    space = encoder.space.open()
    start_time = time.perf_counter()
    vectors = (space.embed_queries if is_query else space.embed)(texts, encoder.precision)
    seconds = time.perf_counter() - start_time
    if not np.isfinite(vectors).all():
        raise LexloomError(f"The {encoder.space.method} model returned vectors that are not finite.")
    write_npy(_BATCH_FILE, truncate_vectors(vectors, encoder.dim) if encoder.truncated_dim else vectors, writer)
    return {"seconds": seconds}
