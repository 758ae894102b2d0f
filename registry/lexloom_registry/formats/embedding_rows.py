"""The rows of a version of embeddings, with the columns of a pulled file, whatever files hold them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom_registry.formats.attributes import hash_rows
from lexloom_registry.formats.embedding_files import (
    DOCUMENT_COLUMNS,
    ROW_HASH,
    get_row_count,
    has_chunks,
    select_attribute_files,
    select_segments,
)
from lexloom_registry.formats.hashes import format_hashes
from lexloom_registry.formats.segmented_table import SegmentedTable
from lexloom_registry.formats.segments import read_columns, read_schema
from lexloom_registry.storage.artifact import StoredFile

BATCH_BYTES = 1 << 25
_COMPRESSION_RATIO = 4  # of attributes


class EmbeddingRows:
    """A position is the index of a row in corpus order. No file is read before it is needed."""

    def __init__(self, files: Mapping[str, StoredFile], metadata: Mapping[str, Any]) -> None:
        self._files, self._attribute_files = files, select_attribute_files(files)
        self._has_attributes = has_chunks(metadata) or "columns" in metadata
        self.row_count: int = get_row_count(metadata)
        self.dim: int = metadata["dim"]
        self.key_columns = ["id", "chunk"] if has_chunks(metadata) else ["id"]
        self.has_unique_keys = metadata.get("repeated_ids") == 0  # release 0.1.0 did not count them
        attribute_bytes = sum(file.entry.size for file in self._attribute_files.values())
        row_bytes = 4 * self.dim + _COMPRESSION_RATIO * attribute_bytes // self.row_count
        self._batch_size = max(1, BATCH_BYTES // row_bytes)

    @cached_property
    def schema(self) -> pa.Schema:
        types = pa.string(), pa.string(), pa.list_(pa.float32(), self.dim)
        fields = list(map(pa.field, DOCUMENT_COLUMNS, types, strict=True))
        if self._has_attributes:
            file = next(iter(select_segments(self._attribute_files or self._files).values()))
            fields += [field for field in read_schema(file) if field.name not in (*DOCUMENT_COLUMNS, ROW_HASH)]
        return pa.schema(fields)

    @property
    def attribute_names(self) -> list[str]:
        return self.schema.names[len(DOCUMENT_COLUMNS) :]

    @cached_property
    def tables(self) -> list[SegmentedTable]:
        """The vectors, and then the attributes if they have separate files."""
        return [SegmentedTable.open(files) for files in (self._files, self._attribute_files) if files]

    def select(self, positions: Array) -> Self:
        """Return the rows at `positions`, in that order. Reading them reads only the segments that hold them."""
        selection = copy(self)
        selection.tables, selection.row_count = [table.select(positions) for table in self.tables], len(positions)
        return selection

    def take(self, positions: Array, columns: Sequence[str] | None = None) -> pa.Table:
        return self.select(positions).read(columns)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Return `columns`, by default all, as one table in memory."""
        tables = list(self.iter_tables(columns))
        return pa.concat_tables(tables) if tables else self.schema.empty_table().select(columns or self.schema.names)

    def iter_tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield `columns`, by default all, in bounded memory. Only the segments that hold them are read."""
        names = list(columns or self.schema.names)
        separate_names = [name for name in names if name not in DOCUMENT_COLUMNS and self._attribute_files]
        names_by_table = [name for name in names if name not in separate_names], separate_names
        streams = [
            table.iter_tables(partial(read_columns, names=table_names), self._batch_size)
            for table, table_names in zip(self.tables, names_by_table, strict=False)
            if table_names
        ]
        for tables in zip(*streams, strict=True):
            arrays = {name: table[name] for table in tables for name in table.column_names}
            yield pa.table({name: arrays[name] for name in names})

    def read_labels(self) -> list[str]:
        """Return one string for each row's key: the id, or for a chunk, as in `id#0`."""
        keys = self.read(self.key_columns)
        return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in keys.columns), "#").to_pylist()

    def iter_keys_and_hashes(self) -> Iterator[pa.Table]:
        """Yield `key_columns`, `text_hash`, and if the rows have attributes, the `row_hash` of those."""
        names = [*self.key_columns, "text_hash"]
        if self._attribute_files or not self._has_attributes:
            yield from self.iter_tables([*names, ROW_HASH] if self._has_attributes else names)
            return
        for table in self.iter_tables(["id", "text_hash", *self.attribute_names]):
            row_hashes = format_hashes(hash_rows(table.drop_columns("text_hash")))
            yield table.select(names).append_column(ROW_HASH, row_hashes)
