"""The files of embeddings in a store: segments, which versions share, and row indexes, which select their rows.

Read in the order of their names, the row indexes list the documents in corpus order.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lexloom.arrays import Array, compute_offsets
from lexloom_registry.formats.embedding_files import ROW_HASH
from lexloom_registry.storage.artifact import StoredFile

_EMPTY_COLUMN = "is_empty"  # whether the vector is zero


@dataclass(frozen=True)
class RowIndex:
    """Run i is `lengths[i]` consecutive rows of the segment `segment_names[segments[i]]`, from the row `starts[i]`.

    A document whose text is stored under another id is a run of its own, with its id in `ids`. Other runs have null.
    """

    segment_names: list[str]
    segments: Array
    starts: Array
    lengths: Array
    ids: pa.Array

    @classmethod
    def from_rows(cls, segment_names: list[str], segments: Array, rows: Array, ids: pa.Array) -> Self:
        """Run-length encode arrays that have an item for each document."""
        has_id = ids.is_valid().to_numpy(zero_copy_only=False)
        continues_run = (segments[1:] == segments[:-1]) & (rows[1:] == rows[:-1] + 1) & ~has_id[1:] & ~has_id[:-1]
        first_indices = np.flatnonzero(np.append(True, ~continues_run)[: len(rows)])
        lengths = np.diff(first_indices, append=len(rows))
        return cls(segment_names, segments[first_indices], rows[first_indices], lengths, ids.take(first_indices))

    @classmethod
    def parse(cls, contents: Sequence[bytes | memoryview]) -> Self:
        """Concatenate the row indexes that `serialize` wrote."""
        files = (pq.ParquetFile(pa.BufferReader(data), read_dictionary=["segment"]) for data in contents)
        table = pa.concat_tables(file.read(use_threads=False) for file in files).unify_dictionaries()
        segments = table["segment"].combine_chunks()
        starts, lengths = table["start"].to_numpy(), table["length"].to_numpy()
        ids = table["id"].cast(pa.large_string()).combine_chunks()
        return cls(segments.dictionary.to_pylist(), segments.indices.to_numpy(), starts, lengths, ids)

    def serialize(self) -> memoryview:
        columns = {
            "segment": pa.array(self.segment_names, pa.string()).take(self.segments),
            "start": pa.array(self.starts, pa.int32()),
            "length": pa.array(self.lengths, pa.int32()),
            "id": self.ids.cast(pa.string()),
        }
        options = {"use_dictionary": ["segment"], "column_encoding": {"start": "DELTA_BINARY_PACKED"}}
        return serialize_parquet(pa.table(columns), compression="zstd", write_statistics=False, **options)

    def locate(self, positions: Array) -> tuple[Array, Array, pa.Array]:
        """Return the segment, row and id of the documents at these positions in corpus order."""
        runs = self._offsets.searchsorted(positions, "right") - 1
        return self.segments[runs], self.starts[runs] + (positions - self._offsets[runs]), self.ids.take(runs)

    def iter_rows(self, batch_size: int) -> Iterator[tuple[Array, Array, pa.Array]]:
        """Yield `locate` for `batch_size` documents at a time."""
        row_count = self._offsets[-1]
        for start in range(0, row_count, batch_size):
            yield self.locate(np.arange(start, min(start + batch_size, row_count)))

    @cached_property
    def _offsets(self) -> Array:
        return compute_offsets(self.lengths)


def serialize_segment(keys: pa.Table, vectors: Array) -> memoryview:
    """`keys` has `id` and `text_hash`. Parquet writes a vector as bytes several times as fast as it writes a list."""
    data = pa.py_buffer(np.ascontiguousarray(vectors, "<f4"))
    table = pa.table({
        "id": keys["id"],
        "text_hash": keys["text_hash"],
        "vector": pa.Array.from_buffers(pa.binary(4 * vectors.shape[1]), len(vectors), [None, data]),
        _EMPTY_COLUMN: ~vectors.any(axis=1),
    })  # fmt: skip
    return serialize_part(table)


def serialize_part(table: pa.Table) -> memoryview:
    return serialize_parquet(table, **get_part_options(table.schema))


def get_part_options(schema: pa.Schema) -> dict[str, Any]:
    compression = {name: "zstd" for name in schema.names if name not in ("vector", _EMPTY_COLUMN)}
    return {"compression": compression, "use_dictionary": False, "write_statistics": ["id"]}


def extract_vectors(table: pa.Table) -> Array:
    column = table["vector"]
    vectors = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return vectors.flatten().to_numpy().reshape(len(table), column.type.list_size)


def read_columns(file: StoredFile, names: Sequence[str] | None = None) -> pa.Table:
    """Read these columns of a segment or a part, by default all. A vector is a list of float32, as in a part.

    The checksum is verified, unless only keys and hashes are read: those are transferred without the rest of the file.
    """
    if names and {*names} <= {"id", "text_hash", ROW_HASH, "chunk"}:
        with _open_for_column_reads(file) as parquet_file:
            return parquet_file.read(names, use_threads=False)
    table = pq.ParquetFile(pa.BufferReader(file.read_view())).read(names, use_threads=False)
    table = table.select(names) if names else table  # Parquet takes a name with a dot for a struct's member too
    if "vector" not in table.column_names or not pa.types.is_fixed_size_binary(table["vector"].type):
        return table
    [packed_vectors] = table.select(["vector"]).combine_chunks()["vector"].chunks
    dim = packed_vectors.type.byte_width // 4
    values = np.frombuffer(packed_vectors.buffers()[1], "<f4", len(table) * dim)
    return table.set_column(
        table.column_names.index("vector"), "vector", pa.FixedSizeListArray.from_arrays(values, dim)
    )


def read_keys(file: StoredFile) -> pa.Table:
    """Read the first two columns: `id`, and the hash by which a row is matched."""
    with _open_for_column_reads(file) as parquet_file:
        return parquet_file.read(parquet_file.schema_arrow.names[:2], use_threads=False)


def read_schema(file: StoredFile) -> pa.Schema:
    with _open_for_column_reads(file) as parquet_file:
        return parquet_file.schema_arrow


def read_row_count(file: StoredFile) -> int:
    with _open_for_column_reads(file) as parquet_file:
        return parquet_file.metadata.num_rows


def read_empty_mask(file: StoredFile) -> Array:
    """Return for each row whether its vector is zero."""
    with _open_for_column_reads(file) as parquet_file:
        if _EMPTY_COLUMN in parquet_file.schema_arrow.names:
            return parquet_file.read([_EMPTY_COLUMN], use_threads=False)[0].to_numpy()
    return ~extract_vectors(read_columns(file)).any(axis=1)  # a part of format 1


def replace_ids(table: pa.Table, ids: pa.Array) -> pa.Table:
    """Return `table` with each id replaced by that of `ids`, unless that is null."""
    if ids.null_count == len(ids) or "id" not in table.column_names:
        return table
    return table.set_column(table.column_names.index("id"), "id", pc.coalesce(ids.cast(pa.string()), table["id"]))


@contextmanager
def _open_for_column_reads(file: StoredFile) -> Iterator[pq.ParquetFile]:
    """The checksum covers the whole file, so it is verified only if parsing fails, and when vectors are read."""
    with file.translate_missing_file(), file.location.open() as stream:
        try:
            yield pq.ParquetFile(stream)
        except OSError, pa.ArrowException:
            file.verify()
            raise


def serialize_parquet(table: pa.Table, **options: Any) -> memoryview:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return memoryview(sink.getvalue())
