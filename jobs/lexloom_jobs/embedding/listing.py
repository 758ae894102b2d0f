"""Counts and fingerprints the documents of each shard, and finds whether their ids are unique.

It stores no rows: a scattered edit changes every shard, and a list of all documents would outweigh the new vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lexloom.arrays import Array
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.document_reader import ReadCounters, check_readable
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.embedding.documents import Fingerprint, normalize_texts
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.engines.shuffle import TO_DRIVER, Message, ShuffleTask
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep
from lexloom_jobs.utils.arrow_io import read_npy, write_npy
from lexloom_registry.formats.embedding_files import get_row_count
from lexloom_registry.formats.hashes import convert_to_bytes
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_TRANSFERS, map_requests

IDS_PER_TASK = 1 << 23
_ID_HASHES_FILE = "id-hashes.npy"


class ListingMetadata(ReadCounters):
    fingerprint: str


@dataclass(frozen=True, eq=False)
class ListingStep(ShardStep[ListingMetadata]):
    def create_stages(self, context: PlanContext) -> Sequence[Stage[ListingMetadata]]:
        return [create_listing_stage(shard, context.corpus) for shard in context.inputs.shards]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        return cost_model.estimate_listing(document_count), ShardSize(document_count)


def create_listing_stage(shard: Shard, corpus: CorpusSettings) -> Stage[ListingMetadata]:
    return Stage(
        "listing",
        version=6,
        settings={"corpus": corpus.cache_key_fields},
        inputs={"files": compute_shard_digest(shard)},
        compute=partial(_list_shard, shard, corpus),
        precheck=partial(check_readable, shard, corpus),
    )


def get_fingerprint(listing: Artifact) -> Fingerprint:
    """Return the fingerprint of a stage that has listed a shard's documents, chunks or columns."""
    return Fingerprint(int(listing.metadata["fingerprint"], 16), get_row_count(listing.metadata))


def plan_repeated_id_count(listings: Sequence[Artifact[ListingMetadata]]) -> list[ShuffleTask]:
    """Return tasks that need no messages, and whose reports add up to the count."""
    files = [listing[_ID_HASHES_FILE] for listing in listings]
    task_count = -(-sum(listing.metadata["documents"] for listing in listings) // IDS_PER_TASK)
    return [partial(_count_repeated_ids, files, task_index, task_count) for task_index in range(task_count)]


def _count_repeated_ids(
    files: Sequence[StoredFile], task_index: int, task_count: int, payloads: list[bytes]
) -> Iterator[Message]:
    def read_hashes(file: StoredFile) -> Array:
        hashes = read_npy(file)
        return hashes[hashes % task_count == task_index]

    hashes = np.concatenate(map_requests(read_hashes, files, MAX_CONCURRENT_TRANSFERS))
    hashes.sort()
    yield TO_DRIVER, TaskReport(repeated_id_count=int((hashes[1:] == hashes[:-1]).sum()))


def _list_shard(shard: Shard, corpus: CorpusSettings, writer: ArtifactWriter) -> ListingMetadata:
    reader, fingerprints, id_hashes = BatchReader(shard, corpus), [], [np.empty(0, np.uint64)]
    for batch in reader:
        texts = normalize_texts(batch["text"])
        fingerprints.append(Fingerprint.from_rows(batch["id"], texts))
        ids = convert_to_bytes(pc.coalesce(batch["id"].cast(texts.type), texts))  # a missing id derives from the text
        id_hashes.append(np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids)))
    write_npy(_ID_HASHES_FILE, np.concatenate(id_hashes), writer)
    return {**reader.counters, "fingerprint": Fingerprint.concatenate(fingerprints).hex}
