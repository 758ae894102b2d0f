"""What the tasks that assemble a version tell the driver."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lexloom_registry.storage.artifact import StoredFile


@dataclass(frozen=True)
class PendingSegment:
    """Texts for an actor: a table with the columns `id`, `text_hash`, `text` and `document_count`."""

    name: str
    file: StoredFile


class NeighborRecall(NamedTuple):
    """The fraction of their nearest neighbours that vectors keep under `dim`, in a sample of `sample_size`."""

    sample_size: int
    fraction: float


@dataclass
class TaskReport:
    segments: dict[str, StoredFile] = field(default_factory=dict)  # those that the version uses
    pending_segments: list[PendingSegment] = field(default_factory=list)
    row_indexes: dict[int, StoredFile] = field(default_factory=dict)  # by shard
    neighbor_recalls: list[NeighborRecall] = field(default_factory=list)  # for each new segment
    embedded_count: int = 0  # texts
    empty_count: int = 0  # rows whose vector is zero
    dead_row_count: int = 0  # stored rows whose id and contents are those of no document
    repeated_id_count: int = 0  # documents with the id of an earlier one

    def add(self, report: TaskReport) -> None:
        self.segments |= report.segments
        self.pending_segments += report.pending_segments
        self.row_indexes |= report.row_indexes
        self.neighbor_recalls += report.neighbor_recalls
        self.embedded_count += report.embedded_count
        self.empty_count += report.empty_count
        self.dead_row_count += report.dead_row_count
        self.repeated_id_count += report.repeated_id_count
