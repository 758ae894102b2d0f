"""Samples the corpus and profiles the sample, for the gates and the corpus's health."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lexloom.arrays import Array
from lexloom.text.profile import (
    SKETCH_SIZE,
    CorpusHealth,
    CorpusProfile,
    compute_markup_fraction,
    compute_profile,
    estimate_redundant_fraction,
)
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN, Shard, compute_shard_digest
from lexloom_jobs.corpus.size_estimator import ShardSizeEstimator
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import is_large_corpus
from lexloom_jobs.utils.arrow_io import read_npy, read_table, serialize_table, write_npy
from lexloom_registry.formats.hashes import convert_to_bytes
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.concurrency import map_requests
from lexloom_registry.storage.manifest import compute_digest

SAMPLE_SIZE = 1000
PREFIX_CHARACTERS = 500
_SHARDS_PER_MERGE = 32
_SAMPLE_FILE, _SKETCH_FILE = "sample.arrow", "sketch.npy"
_SCHEMA = pa.schema({"priority": pa.uint64(), "text_hash": pa.uint64(), "prefix": pa.string()})


class ProfileMetadata(TypedDict):
    profile: CorpusProfile
    health: CorpusHealth


@dataclass(frozen=True, eq=False)
class ShardSampleStep(Step[list[Artifact[None]], None]):
    def prepare(self, context: PlanContext) -> Work[list[Artifact[None]]]:
        stages = [_create_sample_stage(shard, context.corpus) for shard in context.inputs.shards]
        return Work(stages, list, context.engines.run_on_spark if is_large_corpus(context) else None)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        estimator, resources = ShardSizeEstimator(), []
        for shard, artifact in zip(context.inputs.shards, cached_artifacts or (), strict=True):
            if not artifact:
                token_count, document_count = estimator.estimate(shard, shard, context.corpus)
                prefix_bytes = min(PREFIX_CHARACTERS, BYTES_PER_TOKEN * token_count / document_count)
                resources.append(ResourceEstimate(stored_bytes=min(SAMPLE_SIZE, document_count) * prefix_bytes))
        return Estimate(resources, None, may_use_spark=is_large_corpus(context))


@dataclass(frozen=True, eq=False)
class ProfileStep(SingleStageStep[ProfileMetadata]):
    """Its artifact also holds the merged sample, for `read_sample_texts`."""

    shard_samples: ShardSampleStep

    def create_stage(self, context: PlanContext) -> Stage[ProfileMetadata]:
        samples = context.get_result(self.shard_samples)
        inputs = {"samples": compute_digest([sample.digest for sample in samples])}
        return Stage("profile", 2, {}, inputs, partial(_merge_shard_samples, samples))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None, may_use_spark=False)


def read_sample_texts(profile: Artifact) -> list[str]:
    return read_table(profile[_SAMPLE_FILE])["prefix"].to_pylist()


def _create_sample_stage(shard: Shard, corpus: CorpusSettings) -> Stage[None]:
    settings = {"corpus": corpus.cache_key_fields, "size": SAMPLE_SIZE}
    inputs = {"files": compute_shard_digest(shard)}
    return Stage("shard-sample", 3, settings, inputs, partial(_sample_shard, shard, corpus))


def _sample_shard(shard: Shard, corpus: CorpusSettings, writer: ArtifactWriter) -> None:
    sample, sketch = _merge_partial_samples(_sample_batches(BatchReader(shard, corpus)))
    writer.write(_SAMPLE_FILE, serialize_table(sample), bulk=True)
    write_npy(_SKETCH_FILE, sketch, writer)


def _sample_batches(batches: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, Array]]:
    for batch in batches:
        text_hashes = np.fromiter(map(xxh3_64_intdigest, convert_to_bytes(batch["text"])), np.uint64, len(batch))
        # Priorities are random for each document, not each text, so that copies of one text are sampled in proportion.
        generator = np.random.default_rng(xxh3_64_intdigest(text_hashes.tobytes()))
        priorities = generator.integers(2**64, size=len(batch), dtype=np.uint64)
        indices = np.argsort(priorities)[:SAMPLE_SIZE]
        prefixes = pc.utf8_slice_codeunits(batch["text"].take(indices), 0, PREFIX_CHARACTERS)
        sample = pa.table([priorities[indices], text_hashes[indices], prefixes], schema=_SCHEMA)
        yield sample, np.stack([text_hashes, np.ones_like(text_hashes)])


def _merge_shard_samples(shard_samples: Sequence[Artifact[None]], writer: ArtifactWriter) -> ProfileMetadata:
    def read_sample(shard: Artifact[None]) -> tuple[pa.Table, Array]:
        return read_table(shard[_SAMPLE_FILE]), read_npy(shard[_SKETCH_FILE])

    groups = batched(shard_samples, _SHARDS_PER_MERGE, strict=False)
    sample, sketch = _merge_partial_samples(chain.from_iterable(map_requests(read_sample, group) for group in groups))
    writer.write(_SAMPLE_FILE, serialize_table(sample), bulk=True)
    texts, text_hashes = sample["prefix"].to_pylist(), sample["text_hash"].to_pylist()
    profile = compute_profile(texts, text_hashes, sketch[0])
    health = CorpusHealth(
        duplicates=estimate_redundant_fraction(text_hashes, dict(sketch.T.tolist())),
        boilerplate=profile["boilerplate_fraction"],
        markup=compute_markup_fraction(texts),
    )
    return {"profile": profile, "health": health}


def _merge_partial_samples(partial_samples: Iterable[tuple[pa.Table, Array]]) -> tuple[pa.Table, Array]:
    """Keep the rows of lowest priority and the smallest text hashes, in bounded memory."""
    sample, sketch = _SCHEMA.empty_table(), np.empty((2, 0), np.uint64)
    for group in batched(partial_samples, _SHARDS_PER_MERGE, strict=False):
        tables, sketches = zip(*group, strict=True)
        sample = pa.concat_tables([sample, *tables])
        sample = sample.take(np.argsort(sample["priority"].to_numpy(), kind="stable")[:SAMPLE_SIZE])
        sketch = _select_smallest_distinct(np.concatenate([sketch, *sketches], axis=1))
    return sample, sketch


def _select_smallest_distinct(sketch: Array) -> Array:
    """A sketch is (2, texts): hashes, and their numbers of documents."""
    hashes = np.sort(sketch[0])  # several times as fast as the hash table in `np.unique`
    hashes = np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])[:SKETCH_SIZE]
    retained, counts = sketch[:, sketch[0] <= hashes.max(initial=0)], np.zeros_like(hashes)
    np.add.at(counts, hashes.searchsorted(retained[0]), retained[1])
    return np.stack([hashes, counts])
