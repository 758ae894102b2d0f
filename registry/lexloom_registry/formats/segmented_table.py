"""Reads the rows that a row index selects from segments, in corpus order and in bounded memory."""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array, compute_offsets
from lexloom_registry.formats.embedding_files import select_parts, select_row_indexes, select_segments
from lexloom_registry.formats.segments import RowIndex, read_row_count, replace_ids
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.concurrency import map_requests

MAX_CACHED_BYTES = 1 << 28
_PREFETCHED_FILE_COUNT = 4


@dataclass(frozen=True)
class SegmentedTable:
    index: RowIndex
    files: Sequence[StoredFile]  # for each of `index.segment_names`

    @classmethod
    def open(cls, files: Mapping[str, StoredFile]) -> Self:
        """Read the row indexes among `files`. Parts have none, and all their rows are selected."""
        if parts := select_parts(files):
            lengths, count = np.array(map_requests(read_row_count, parts)), len(parts)
            names = [part.entry.checksum for part in parts]
            ids = pa.nulls(count, pa.large_string())
            return cls(RowIndex(names, np.arange(count), np.zeros(count, np.int64), lengths, ids), parts)
        index = RowIndex.parse(map_requests(StoredFile.read, list(select_row_indexes(files).values())))
        segments = select_segments(files)
        return cls(index, [segments[name] for name in index.segment_names])

    def select(self, positions: Array) -> SegmentedTable:
        return SegmentedTable(RowIndex.from_rows(self.index.segment_names, *self.index.locate(positions)), self.files)

    def iter_tables(self, read_segment: Callable[[StoredFile], pa.Table], batch_size: int) -> Iterator[pa.Table]:
        """Yield `batch_size` rows at a time. Each segment with a selected row is read once, whatever their order."""
        index = self.index
        last_uses = np.zeros(len(self.files), np.int64)  # the end of each segment's last run
        np.maximum.at(last_uses, index.segments, compute_offsets(index.lengths)[1:])
        used_segments, first_runs = np.unique(index.segments, return_index=True)
        read_order = used_segments[np.argsort(first_runs)].tolist()
        with ThreadPoolExecutor(_PREFETCHED_FILE_COUNT) as pool:
            files = (self.files[segment] for segment in read_order)
            tables = pool.map(read_segment, files, buffersize=_PREFETCHED_FILE_COUNT)
            cache, position = _SegmentCache(zip(read_order, tables, strict=True)), 0
            for segments, rows, ids in index.iter_rows(batch_size):
                yield replace_ids(cache.take_rows(segments, rows), ids)
                position += len(rows)
                cache.evict([segment for segment in np.unique(segments).tolist() if last_uses[segment] <= position])


class _SegmentCache:
    """Holds each segment from its first use to its last: in memory up to MAX_CACHED_BYTES, and then in TMPDIR."""

    def __init__(self, source: Iterator[tuple[int, pa.Table]]) -> None:
        self._source = source
        self._tables: dict[int, pa.Table] = {}
        self._sizes_in_memory: dict[int, int] = {}

    def take_rows(self, segments: Array, rows: Array) -> pa.Table:
        order = np.argsort(segments, kind="stable")
        distinct_segments, starts = np.unique(segments[order], return_index=True)
        row_groups = zip(distinct_segments.tolist(), np.split(rows[order], starts[1:]), strict=True)
        table = pa.concat_tables(_take(self._get_table(segment), segment_rows) for segment, segment_rows in row_groups)
        return _take(table, np.argsort(order))

    def evict(self, segments: Sequence[int]) -> None:
        for segment in segments:
            del self._tables[segment]
            self._sizes_in_memory.pop(segment, None)

    def _get_table(self, segment: int) -> pa.Table:
        while segment not in self._tables:
            next_segment, table = next(self._source)
            if sum(self._sizes_in_memory.values()) + table.nbytes > MAX_CACHED_BYTES:
                table = _spill_table(table)
            else:
                self._sizes_in_memory[next_segment] = table.nbytes
            self._tables[next_segment] = table
        return self._tables[segment]


def _take(table: pa.Table, rows: Array) -> pa.Table:
    """Consecutive rows need no copy."""
    return table.slice(rows[0], len(rows)) if (np.diff(rows) == 1).all() else table.take(rows)


def _spill_table(table: pa.Table) -> pa.Table:
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table.combine_chunks())
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)  # outlives the descriptor
    return pa.ipc.open_file(pa.py_buffer(mapping)).read_all()
