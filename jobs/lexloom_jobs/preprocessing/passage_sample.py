"""A bounded sample of the corpus's passages. Hashes of the texts select it, so it changes little between runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.document_reader import ReadCounters
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN, Shard, compute_shard_digest
from lexloom_jobs.execution.cost_model import ResourceEstimate, estimate_passage_sample
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep
from lexloom_jobs.utils.arrow_io import read_table, serialize_table
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.concurrency import map_requests

MAX_SAMPLE_BYTES = 1 << 27  # of text
_MAX_SAMPLE_PASSAGES = 200_000  # training holds a vector for each
_MAX_PASSAGE_CHARACTERS = 2500
_MAX_BOUNDARY_SHIFT = 100  # characters, to the next space
_PASSAGES_FILE = "passages.arrow"
_SCHEMA = pa.schema({"hash": pa.uint64(), "text": pa.large_string()})


class PassageShardMetadata(ReadCounters):
    bytes: int  # of the sampled text


@dataclass(frozen=True, eq=False)
class PassageSampleStep(ShardStep[PassageShardMetadata]):
    def create_stages(self, context: PlanContext) -> Sequence[Stage[PassageShardMetadata]]:
        corpus, halving_count = context.corpus, _count_halvings(context.inputs.shards)
        settings = {"corpus": corpus.cache_key_fields, "halvings": halving_count}
        return [
            Stage(
                "passages",
                1,
                settings,
                {"files": compute_shard_digest(shard)},
                partial(_sample_shard, shard, corpus, halving_count),
            )
            for shard in context.inputs.shards
        ]

    def estimate_text_sizes(self, context: PlanContext, shard_indices: Sequence[int]) -> list[tuple[int, int]]:
        """The token counts are those of the sample."""
        halving_count, sizes = (
            _count_halvings(context.inputs.shards),
            super().estimate_text_sizes(context, shard_indices),
        )
        return [(token_count >> halving_count, document_count) for token_count, document_count in sizes]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        text_bytes = BYTES_PER_TOKEN * token_count
        return estimate_passage_sample(text_bytes), ShardSize(document_count, text_bytes=text_bytes)


def list_passage_files(shards: Sequence[Artifact[PassageShardMetadata]]) -> list[StoredFile]:
    return [shard[_PASSAGES_FILE] for shard in shards]


def read_passages(files: Sequence[StoredFile]) -> list[str]:
    """Return the distinct passages in the order of their hashes, which does not depend on the corpus's files."""
    table = pa.concat_tables(map_requests(read_table, files))
    indices = np.unique(table["hash"].to_numpy(), return_index=True)[1][:_MAX_SAMPLE_PASSAGES]
    # The size of a compressed corpus is an estimate, so the sample may exceed its limit.
    total_bytes = np.cumsum(pc.binary_length(table["text"]).to_numpy()[indices])
    return table["text"].take(indices[total_bytes <= MAX_SAMPLE_BYTES]).to_pylist()


def split_passages(text: str) -> Iterator[str]:
    """Yield parts of nearly equal length, which end at a space if there is one nearby."""
    passage_count = math.ceil(len(text) / _MAX_PASSAGE_CHARACTERS)
    offsets = [len(text) * index // passage_count for index in range(1, passage_count)]
    boundaries = [max(offset, text.find(" ", offset, offset + _MAX_BOUNDARY_SHIFT)) for offset in offsets]
    return (text[start:stop] for start, stop in pairwise([0, *boundaries, len(text)]))


def _count_halvings(shards: Sequence[Shard]) -> int:
    """The sampling rate is a power of two, so that a growing corpus seldom invalidates the cached shards."""
    text_bytes = sum(split.text_bytes for shard in shards for split in shard)
    return math.ceil(math.log2(max(1, text_bytes / MAX_SAMPLE_BYTES)))


def _sample_shard(
    shard: Shard, corpus: CorpusSettings, halving_count: int, writer: ArtifactWriter
) -> PassageShardMetadata:
    reader, hash_limit, passage_by_hash = BatchReader(shard, corpus), 1 << (64 - halving_count), {}
    for batch in reader:
        for text in batch["text"].to_pylist():
            for passage in (text,) if len(text) <= _MAX_PASSAGE_CHARACTERS else split_passages(text):
                if (passage_hash := xxh3_64_intdigest(passage.encode())) < hash_limit:
                    passage_by_hash[passage_hash] = passage
    table = pa.table([list(passage_by_hash), list(passage_by_hash.values())], schema=_SCHEMA)
    writer.write(_PASSAGES_FILE, serialize_table(table), bulk=True)
    return {**reader.counters, "bytes": table["text"].nbytes}
