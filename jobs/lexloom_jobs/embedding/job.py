"""What the tasks that assemble one table of a version share, and the messages between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom_jobs.embedding.passages import ListedShard
from lexloom_jobs.embedding.table import VersionTable
from lexloom_jobs.engines.shuffle import Message
from lexloom_jobs.utils.arrow_io import deserialize_table, serialize_table
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True)
class SegmentGroup:
    """Existing segments that one task reads and compacts."""

    sources: Sequence[int]
    should_merge: bool = False


@dataclass(frozen=True)
class AssemblyJob:
    """A row is identified by a source and an offset in it. The sources are the existing segments, then the shards.

    Each source has an owner, which decides where its rows are stored: a group of segments, or a changed shard.
    """

    table: VersionTable
    writer: ArtifactWriter
    segments: Sequence[tuple[str, StoredFile]]  # with their names
    groups: Sequence[SegmentGroup]
    shards: Sequence[ListedShard]
    changed_shards: Sequence[int]
    bucket_count: int
    max_segment_text_bytes: int
    drops_all_dead_rows: bool

    @cached_property
    def owner_by_source(self) -> Array:
        task_indices = np.full(len(self.segments) + len(self.shards), -1, np.int32)
        for group_index, group in enumerate(self.groups):
            task_indices[group.sources] = group_index
        changed_sources = len(self.segments) + np.array(self.changed_shards, int)
        task_indices[changed_sources] = len(self.groups) + np.arange(len(changed_sources))
        return task_indices

    @cached_property
    def has_reordered_segments(self) -> bool:
        """Whether the groups list the segments in another order than `segments`."""
        return [source for group in self.groups for source in group.sources] != list(range(len(self.segments)))

    @cached_property
    def source_by_segment_name(self) -> dict[str, int]:
        return {name: source for source, (name, _) in enumerate(self.segments)}


def send_rows(table: pa.Table, recipients: Array) -> Iterator[Message]:
    """Yield one message for each recipient, with its rows in their order."""
    for recipient, indices in group_indices(recipients):
        yield recipient, bytes(serialize_table(table if len(indices) == len(table) else table.take(indices)))


def receive_rows(payloads: list[bytes]) -> pa.Table:
    """Concatenate the messages of `send_rows`, and release them."""
    table = pa.concat_tables(map(deserialize_table, payloads)).combine_chunks()
    payloads.clear()
    return table


def group_indices(keys: Array) -> Iterator[tuple[int, Array]]:
    """Yield each distinct key, a small non-negative integer, with its indices in ascending order."""
    counts = np.bincount(keys)
    order = np.argsort(keys.astype(np.min_scalar_type(len(counts))), kind="stable")  # narrow types get a radix sort
    stops = counts.cumsum()
    for key in np.flatnonzero(counts).tolist():
        yield key, order[stops[key] - counts[key] : stops[key]]
