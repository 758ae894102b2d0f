"""The rows that a search reads: from the version's files, or from a local copy that is already normalized."""

import mmap
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array, compute_offsets
from lexloom.numerics.cosine_search import normalize_with_mask
from lexloom_registry.formats.embedding_rows import BATCH_BYTES, EmbeddingRows
from lexloom_registry.formats.segments import extract_vectors

MAX_IN_MEMORY_BYTES = 1 << 28


@dataclass(frozen=True)
class RowBatch:
    """Consecutive rows, in corpus order."""

    table: pa.Table  # `id`, and at least the requested attributes
    vectors: Array  # L2-normalized
    is_nonzero: Array


class StoredRows:
    """Reads the version's files, except for the ids and vectors in `preloaded`."""

    def __init__(self, rows: EmbeddingRows, preloaded: tuple[pa.ChunkedArray, Array] | None) -> None:
        self._rows, self._preloaded = rows, preloaded

    def iter_batches(self, attribute_names: Sequence[str]) -> Iterator[RowBatch]:
        for table, vectors in self._iter_tables_and_vectors(attribute_names):
            yield RowBatch(table, *normalize_with_mask(vectors))

    def take(self, positions: Array) -> pa.Table:
        """Return `id` and all attributes of the rows at the sorted `positions`."""
        names = self._rows.attribute_names
        if self._preloaded is None:
            return self._rows.take(positions, ["id", *names])
        ids = self._preloaded[0].take(positions)
        return self._rows.take(positions, names).add_column(0, "id", ids) if names else pa.table({"id": ids})

    def _iter_tables_and_vectors(self, attribute_names: Sequence[str]) -> Iterator[tuple[pa.Table, Array]]:
        if self._preloaded is None:
            for table in self._rows.iter_tables(["id", "vector", *attribute_names]):
                yield table.drop_columns("vector"), extract_vectors(table)
            return
        ids, vectors = self._preloaded
        if attribute_names:
            start = 0
            for table in self._rows.iter_tables(attribute_names):
                batch = slice(start, start + len(table))
                yield table.add_column(0, "id", ids[batch]), vectors[batch]
                start = batch.stop
            return
        batch_size = BATCH_BYTES // (4 * self._rows.dim)
        for start in range(0, len(ids), batch_size):
            yield pa.table({"id": ids[start : start + batch_size]}), vectors[start : start + batch_size]


class CopiedRows:
    """A copy of every column that a search needs, with the interface of `StoredRows`.

    MAX_IN_MEMORY_BYTES of it are in memory. The rest is in an unlinked file in TMPDIR, of which only the batches in
    use are mapped, so that the resident memory stays bounded.
    """

    def __init__(self, source: Iterator[RowBatch]) -> None:
        self._batches: list[RowBatch | _SpilledBatch] = []
        row_counts, total_bytes = [], 0
        for batch in source:
            # A slice would retain the buffers of its whole segment.
            table = batch.table.take(np.arange(len(batch.table)))
            batch = RowBatch(table, batch.vectors, batch.is_nonzero)
            row_counts.append(len(table))
            total_bytes += table.nbytes + batch.vectors.nbytes
            self._batches.append(batch if total_bytes <= MAX_IN_MEMORY_BYTES else _spill_batch(batch, self._file))
        self._offsets = compute_offsets(row_counts)

    def iter_batches(self, attribute_names: Sequence[str]) -> Iterator[RowBatch]:
        return map(self._get_batch, range(len(self._batches)))

    def take(self, positions: Array) -> pa.Table:
        groups = np.split(positions, positions.searchsorted(self._offsets[1:-1]))
        return pa.concat_tables(
            self._get_batch(index).table.take(group - self._offsets[index])
            for index, group in enumerate(groups)
            if len(group)
        )

    def _get_batch(self, index: int) -> RowBatch:
        batch = self._batches[index]
        return batch if isinstance(batch, RowBatch) else batch.map_file(self._file)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115  it lives as long as this object
        weakref.finalize(self, file.raw.close)  # does not flush, so it cannot fail
        return file


@dataclass(frozen=True)
class _SpilledBatch:
    """A range of the file that holds the vectors, the table as an Arrow stream, and the mask."""

    offset: int
    size: int
    shape: tuple[int, int]

    def map_file(self, file: IO[bytes]) -> RowBatch:
        mapping = mmap.mmap(file.fileno(), self.size, offset=self.offset, access=mmap.ACCESS_READ, trackfd=False)
        row_count, dim = self.shape
        vectors = np.frombuffer(mapping, np.float32, row_count * dim).reshape(self.shape)
        table = pa.ipc.open_stream(pa.py_buffer(mapping)[_align_offset(vectors.nbytes) :]).read_all()
        return RowBatch(table, vectors, np.frombuffer(mapping, bool, offset=self.size - row_count))


def _spill_batch(batch: RowBatch, file: IO[bytes]) -> _SpilledBatch:
    offset = file.seek(_align_offset(file.tell()))
    file.write(batch.vectors.data)
    file.seek(_align_offset(file.tell()))
    with pa.ipc.new_stream(file, batch.table.schema) as writer:
        writer.write_table(batch.table)
    file.write(batch.is_nonzero.data)
    file.flush()
    return _SpilledBatch(offset, file.tell() - offset, (len(batch.vectors), batch.vectors.shape[1]))


def _align_offset(offset: int) -> int:
    return offset + -offset % mmap.ALLOCATIONGRANULARITY
