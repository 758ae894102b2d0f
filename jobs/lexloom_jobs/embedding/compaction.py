"""Keeps the existing segments that a version mostly uses, and rewrites the live rows of the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.embedding.job import AssemblyJob, SegmentGroup, group_indices, receive_rows
from lexloom_jobs.embedding.row_indexes import answer_requests
from lexloom_jobs.embedding.staging import compute_segment_name
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.engines.shuffle import TO_DRIVER, Message
from lexloom_registry.formats.segments import read_columns, replace_ids
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_TRANSFERS, map_requests

_MIN_LIVE_FRACTION = 0.5
_SMALL_SEGMENT_FRACTION = 1 / 8  # of a full one
_MIN_MERGED_SEGMENTS = 8
_MAX_MERGED_FRACTION = 0.025  # of all bytes, in one run
_ROWS_PER_GROUP = 1 << 19
_MAX_BUFFER_BYTES = 1 << 26  # for rows that hold texts


def group_segments(
    sizes: Sequence[int], current_count: int, row_bytes: int, max_segment_rows: int
) -> list[SegmentGroup]:
    """Partition segments with these file sizes among tasks, and select the smallest ones for merging.

    Only the first `current_count` are merged. The newest version does not use the others.
    """
    small_bytes = _SMALL_SEGMENT_FRACTION * max_segment_rows * row_bytes
    budget = _MAX_MERGED_FRACTION * sum(sizes[:current_count])
    order = np.argsort(sizes[:current_count], kind="stable")
    sorted_sizes = np.array(sizes, np.int64)[order]
    merged = set(order[(sorted_sizes < small_bytes) & (sorted_sizes.cumsum() <= budget)].tolist())
    if len(merged) < _MIN_MERGED_SEGMENTS:
        merged = set()
    others = (source for source in range(len(sizes)) if source not in merged)
    return [
        SegmentGroup(sources, should_merge)
        for should_merge, selection in ((True, sorted(merged)), (False, others))
        for sources in batch_by_weight(selection, sizes.__getitem__, _ROWS_PER_GROUP * row_bytes)
    ]


def compact_group(job: AssemblyJob, group: SegmentGroup, payloads: list[bytes]) -> Iterator[Message]:
    """Handle the requests for the rows of these segments. A segment with none leaves the version."""
    if not payloads:
        return
    requests = receive_rows(payloads)
    offsets = requests["offset"].to_numpy()
    has_stored_id = requests["id"].is_null().to_numpy()
    indices_by_source = dict(group_indices(requests["source"].to_numpy()))
    files = [job.segments[source][1] for source in indices_by_source]
    empty_masks = map_requests(job.table.read_empty_mask, files, MAX_CONCURRENT_TRANSFERS)

    compactor = _Compactor(job, requests)
    for (source, indices), empty_mask in zip(indices_by_source.items(), empty_masks, strict=True):
        compactor.report.empty_count += int(empty_mask[offsets[indices]].sum())
        is_live, has_live_id = np.zeros((2, len(empty_mask)), bool)
        is_live[offsets[indices]] = True
        has_live_id[offsets[indices[has_stored_id[indices]]]] = True
        dead_row_count = int((~has_live_id).sum())
        if group.should_merge or is_live.mean() < _MIN_LIVE_FRACTION or (job.drops_all_dead_rows and dead_row_count):
            compactor.rewrite_segment(source, indices)
        else:
            compactor.retain_segment(source, indices)
            compactor.report.dead_row_count += dead_row_count
    yield from compactor.finish()


@dataclass
class _Compactor:
    """Collects the address of each request. `indices` are those of a segment's requests."""

    job: AssemblyJob
    requests: pa.Table
    report: TaskReport = field(default_factory=TaskReport)
    _names: list[str] = field(default_factory=list)
    _buffered_tables: list[pa.Table] = field(default_factory=list)
    _buffered_indices: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._segments = np.empty(len(self.requests), np.int32)
        self._offsets = self.requests["offset"].to_numpy().astype(np.int64)
        self._has_stored_id = self.requests["id"].is_null().to_numpy().copy()

    def retain_segment(self, source: int, indices: Array) -> None:
        name, file = self.job.segments[source]
        self._segments[indices] = len(self._names)
        self._names.append(name)
        self.report.segments[name] = file

    def rewrite_segment(self, source: int, indices: Array) -> None:
        # Each row keeps its id if a document has it, and otherwise gets that of its first request.
        indices = indices[np.argsort(~self._has_stored_id[indices], kind="stable")]
        rows, first_indices, new_rows = np.unique(self._offsets[indices], return_index=True, return_inverse=True)
        id_request_indices = indices[first_indices]
        table = read_columns(self.job.segments[source][1]).take(rows)
        table = replace_ids(table, self.requests["id"].take(id_request_indices).combine_chunks())
        self._has_stored_id[id_request_indices] = True
        tables = [*self._buffered_tables, table]
        if (
            sum(map(len, tables)) > self.job.table.max_segment_rows
            or sum(rows.nbytes for rows in tables) > _MAX_BUFFER_BYTES
        ):
            self._flush()
        self._offsets[indices] = sum(map(len, self._buffered_tables)) + new_rows
        self._buffered_tables.append(table)
        self._buffered_indices.append(indices)

    def finish(self) -> Iterator[Message]:
        self._flush()
        yield TO_DRIVER, self.report
        ids = pc.if_else(self._has_stored_id, None, self.requests["id"])
        requests = self.requests.drop_columns("id").append_column("id", ids)
        yield from answer_requests(requests, self._names, self._segments, self._offsets)

    def _flush(self) -> None:
        if not self._buffered_tables:
            return
        rows, table = pa.concat_tables(self._buffered_tables, promote_options="default"), self.job.table
        name = compute_segment_name(rows)
        self.report.segments[name] = table.staging.commit_segment(name, table.serialize_segment(rows))
        self._segments[np.concatenate(self._buffered_indices)] = len(self._names)
        self._names.append(name)
        self._buffered_tables, self._buffered_indices = [], []
