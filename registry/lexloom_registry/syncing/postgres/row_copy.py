"""Creates tables for Arrow schemas, and fills them with binary COPY."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from lexloom.errors import InputError
from lexloom_registry.syncing.postgres.column_types import (
    get_postgres_type,
    get_vector_type,
    join_bytes,
    may_contain_nul,
)
from lexloom_registry.syncing.postgres.connection import Connection

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_BATCH_ROWS = 2048  # a batch stays in the CPU's cache between the passes that encode it
_PREFETCHED_BATCH_COUNT = 4
_MAX_IDENTIFIER_BYTES = 63
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}


def check_identifier(name: str, role: str) -> None:
    """PostgreSQL would truncate a longer name, and so confuse two that have the same prefix."""
    if not name.isprintable() or not 0 < len(name.encode()) <= _MAX_IDENTIFIER_BYTES:
        raise InputError(
            f"The {role} name {name!r} is invalid in PostgreSQL, "
            f"which allows 1 to {_MAX_IDENTIFIER_BYTES} bytes of printable characters."
        )


class RowCopier:
    def __init__(self, schema: pa.Schema) -> None:
        for name in schema.names:
            check_identifier(name, "column")
            if name in _SYSTEM_COLUMNS:
                raise InputError(f"The column name {name!r} is reserved in PostgreSQL. Rename the field in the corpus.")
        self._types = {
            field.name: get_vector_type(field.type.list_size)
            if field.name == "vector"
            else get_postgres_type(field.type)
            for field in schema
        }
        self.type_names = {name: column_type.name for name, column_type in self._types.items()}
        self.column_list = sql.SQL(", ").join(map(sql.Identifier, schema.names))

    def create_table(self, connection: Connection, table: sql.Identifier, vector_schema: str) -> None:
        """`vector_schema` is the schema of the extension, which need not be in the search path."""
        columns = [
            sql.SQL("{} {}{}").format(
                sql.Identifier(name),
                sql.Identifier(vector_schema) + sql.SQL(".") if name == "vector" else sql.SQL(""),
                sql.SQL(type_name),
            )
            for name, type_name in self.type_names.items()
        ]
        connection.execute(t"CREATE TABLE {table:i} ({sql.SQL(', ').join(columns):q})")

    def copy(
        self, connection: Connection, table: sql.Identifier, rows: Iterable[pa.Table], *, freeze: bool = False
    ) -> None:
        """A thread encodes the next batches while the server parses this one."""
        batches = (batch for rows_table in rows for batch in rows_table.to_batches(_BATCH_ROWS) if len(batch))
        statement = t"COPY {table:i} ({self.column_list:q}) FROM STDIN (FORMAT binary, FREEZE {freeze:l})"
        with ThreadPoolExecutor(1) as pool, connection.cursor().copy(statement) as copy:
            copy.write(_HEADER)
            for data in pool.map(self._encode_batch, batches, buffersize=_PREFETCHED_BATCH_COUNT):
                copy.write(data)
            copy.write(_TRAILER)

    def _encode_batch(self, batch: pa.RecordBatch) -> memoryview:
        _check_ids(batch["id"])
        fields = [part for name, column_type in self._types.items() for part in column_type.encode_fields(batch[name])]
        _, offsets, data = join_bytes(len(self._types).to_bytes(2), *fields).buffers()
        return memoryview(data)[: np.frombuffer(offsets, np.int64)[len(batch)]]


def _check_ids(ids: pa.Array) -> None:
    """Replacing NUL, as in other text, could merge two ids."""
    if may_contain_nul(ids) and (invalid_ids := ids.filter(pc.match_substring(ids, "\0"))):
        raise InputError(f"The id {invalid_ids[0].as_py()!r} contains NUL, which PostgreSQL's text cannot hold.")
