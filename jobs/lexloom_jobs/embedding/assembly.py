"""Assembles one table of a version in four rounds of tasks. The driver sees only file names and counts.

1. Changed shards and existing segments send the hashes of their rows to buckets.
2. Each bucket matches documents with rows, and sends requests to the owners of those rows.
3. A changed shard stores its new rows, and a group of segments compacts itself. Both answer their requests.
4. Each shard writes its row index.

For a transformer, round 3 leaves pending segments, which the caller passes to actors.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lexloom_jobs.embedding.compaction import compact_group, group_segments
from lexloom_jobs.embedding.history import EmbeddingHistory
from lexloom_jobs.embedding.job import AssemblyJob
from lexloom_jobs.embedding.matching import match_bucket, send_document_keys, send_segment_keys
from lexloom_jobs.embedding.new_rows import store_new_rows
from lexloom_jobs.embedding.passages import ListedShard
from lexloom_jobs.embedding.row_indexes import write_row_index
from lexloom_jobs.embedding.table import VersionTable
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.engines.shuffle import ShuffleTask, run_shuffle_in_process
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

MAX_SEGMENT_TEXT_BYTES = 1 << 25
ROWS_PER_BUCKET = 1 << 20
# The driver finishes this much before Spark would have started.
MAX_DRIVER_TEXT_BYTES, MAX_DRIVER_ROWS = 50_000_000, 1_000_000
# A transformer's segments are its checkpoints, and the unit of work for its actors.
_ACTOR_SEGMENT_COUNT, _MIN_ACTOR_SEGMENT_BYTES, _MAX_ACTOR_SEGMENT_BYTES = 64, 1 << 20, 1 << 23


def assemble_table(
    table: VersionTable,
    shards: Sequence[ListedShard],
    history: EmbeddingHistory,
    engines: EngineManager,
    writer: ArtifactWriter,
    drops_all_dead_rows: bool,
    *,
    extra_tasks: Sequence[ShuffleTask] = (),
) -> TaskReport:
    """`extra_tasks` join the last round, and receive no messages."""
    segments, old_indexes = history.list_segments(table), history.list_row_indexes(table)
    unchanged_shards = {
        index: old_indexes[shard.fingerprint.hex]
        for index, shard in enumerate(shards)
        if shard.fingerprint.hex in old_indexes
    }
    changed_shards = [index for index in range(len(shards)) if index not in unchanged_shards]
    changed_bytes = sum(shards[index].text_bytes for index in changed_shards)
    sizes, current_count = [file.entry.size for file in segments.values()], len(history.list_segments(table, 1))
    corpus_row_count = sum(shard.fingerprint.row_count for shard in shards)
    # The rows of an attribute table have no fixed size.
    row_bytes = max(table.row_bytes, history.measure_row_bytes(table))
    row_count = sum(sizes) // row_bytes + corpus_row_count
    uses_spark = needs_spark(changed_bytes, row_count)

    actor_bytes = np.clip(changed_bytes / _ACTOR_SEGMENT_COUNT, _MIN_ACTOR_SEGMENT_BYTES, _MAX_ACTOR_SEGMENT_BYTES)
    job = AssemblyJob(
        table=table,
        writer=writer,
        segments=list(segments.items()),
        groups=group_segments(sizes, current_count, row_bytes, table.max_segment_rows),
        shards=shards,
        changed_shards=changed_shards,
        bucket_count=max(-(-row_count // ROWS_PER_BUCKET), engines.spark_slots if uses_spark else 1),
        max_segment_text_bytes=int(actor_bytes) if table.uses_actors else MAX_SEGMENT_TEXT_BYTES,
        drops_all_dead_rows=drops_all_dead_rows,
    )
    rounds, total = _plan_rounds(job, unchanged_shards), TaskReport()
    rounds[-1] += extra_tasks
    for report in engines.run_shuffle_on_spark(rounds) if uses_spark else run_shuffle_in_process(rounds):
        total.add(report)
    return total


def needs_spark(changed_bytes: float, row_count: int) -> bool:
    """`row_count` is that of the corpus plus that of the segments."""
    return changed_bytes > MAX_DRIVER_TEXT_BYTES or row_count > MAX_DRIVER_ROWS


def _plan_rounds(job: AssemblyJob, unchanged_shards: dict[int, StoredFile]) -> list[list[ShuffleTask]]:
    old_indexes, bucket_count = list(unchanged_shards.items()), job.bucket_count
    rounds: list[list[ShuffleTask]] = [
        [
            *(partial(send_segment_keys, job, group) for group in job.groups),
            *(partial(send_document_keys, job, index) for index in job.changed_shards),
        ],
        [partial(match_bucket, job, old_indexes[bucket::bucket_count]) for bucket in range(bucket_count)],
        [
            *(partial(compact_group, job, group) for group in job.groups),
            *(partial(store_new_rows, job, index) for index in job.changed_shards),
        ],
        [partial(write_row_index, job, index) for index in range(len(job.shards))],
    ]
    return rounds if job.changed_shards else rounds[1:]
