"""What the assembly needs to know about either table of a version: its vectors, or its attributes."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import pyarrow as pa

from lexloom.arrays import Array
from lexloom_jobs.embedding.passages import ListedShard
from lexloom_jobs.embedding.staging import SegmentStaging
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter


class VersionTable(Protocol):
    """A row is stored once for each distinct hash. An instance is sent to every task."""

    @property
    def staging(self) -> SegmentStaging: ...

    @property
    def row_bytes(self) -> int:
        """The approximate size of a row in a segment."""

    @property
    def max_segment_rows(self) -> int: ...

    @property
    def uses_actors(self) -> bool:
        """Whether `store_new_rows` leaves pending segments."""

    def select_files(self, version_files: Mapping[str, StoredFile]) -> Mapping[str, StoredFile]:
        """Return this table's segments and row indexes."""

    def iter_rows(self, shard: ListedShard) -> Iterator[pa.Table]:
        """Yield `id`, which is null if it derives from the hash, and then the row's contents."""

    def hash_rows(self, rows: pa.Table) -> pa.Array: ...

    def store_new_rows(self, name: str, rows: pa.Table, document_counts: Array, writer: ArtifactWriter) -> TaskReport:
        """`rows` is from `iter_rows`, with every id, and with the hexadecimal hash as its second column."""

    def serialize_segment(self, stored_rows: pa.Table) -> memoryview:
        """Serialize rows that were read from segments."""

    def read_empty_mask(self, segment: StoredFile) -> Array:
        """Return for each row of `segment` whether it has a zero vector."""
