"""A pgvector table. A sync is one transaction, so a killed one leaves nothing.

The record is the table's comment: it commits with the rows, is dropped with the table, and is restored with a dump.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import sql

from lexloom.errors import InputError, LexloomError
from lexloom_registry.client.changes import Changes
from lexloom_registry.syncing.postgres import catalog
from lexloom_registry.syncing.postgres.catalog import Table, query_value
from lexloom_registry.syncing.postgres.connection import Connection, describe_error, open_connection
from lexloom_registry.syncing.postgres.row_copy import RowCopier, check_identifier
from lexloom_registry.syncing.postgres.row_merge import make_temporary_name, merge_rows
from lexloom_registry.syncing.postgres.swap import TableSwap
from lexloom_registry.syncing.record import SyncRecord
from lexloom_registry.syncing.target import TableState, make_foreign_table_error

SWAP_TIMEOUT_SECONDS = 300.0
OPTIONAL_SWAP_TIMEOUT_SECONDS = 10.0  # if the columns allow replacing the rows in place
_EXTENSION_SCHEMA_QUERY = (
    "SELECT nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace WHERE extname = 'vector'"
)
_LOCK_HOLDERS_QUERY = (
    "SELECT string_agg(DISTINCT pid::text, ', ') FROM pg_locks WHERE relation = %s AND pid <> pg_backend_pid()"
)


@contextmanager
def open_postgres_target(uri: str, table_name: str) -> Iterator[PostgresTarget]:
    check_identifier(table_name, "table")
    with open_connection(uri) as connection:
        yield PostgresTarget(connection, table_name)


class PostgresTarget:
    def __init__(self, connection: Connection, table_name: str) -> None:
        self._connection, self._table_name = connection, table_name

    def read_state(self) -> TableState | None:
        if (table := catalog.find_table(self._connection, self._table_name)) is None:
            return None
        if (record := SyncRecord.parse(table.comment)) is None:
            raise make_foreign_table_error(self._table_name)
        # Counting the rows would read the whole table.
        [(has_rows,)] = self._connection.execute(t"SELECT EXISTS (SELECT FROM {table.identifier:i})")
        return TableState(record, is_intact=has_rows and record.columns.keys() <= table.type_names.keys())

    @contextmanager
    def lock(self) -> Iterator[None]:
        # Otherwise the server finishes a killed sync's statement, such as an index build, before it releases the lock.
        with suppress(psycopg.ProgrammingError, psycopg.DataError):  # unsupported before 14, and on Windows
            self._connection.execute("SET client_connection_check_interval = '1s'")
        with self._connection.transaction():
            self._acquire_advisory_lock(f"table {self._table_name}")
            if self.read_state():  # this mode excludes writers and DDL, but no reader
                self._connection.execute(t"LOCK TABLE {self._table_name:i} IN SHARE ROW EXCLUSIVE MODE")
            yield

    def apply(self, changes: Changes, record: SyncRecord) -> None:
        table = self._get_table(self._table_name)
        for name, type_name in RowCopier(changes.schema).type_names.items():
            if table.type_names[name] != type_name:  # an implicit cast could change the values
                raise InputError(
                    f"The column {name!r} of the table {table.name!r} has type {table.type_names[name]}, expected "
                    f"{type_name}. Restore the type, or drop the table."
                )
        merge_rows(self._connection, table.identifier, changes, self._ensure_extension(), replaces_all=False)
        self._write_record(record)

    def rebuild(self, all_rows: Changes, record: SyncRecord, previous: SyncRecord | None) -> None:
        if previous:
            self._replace_table(all_rows, previous)
        else:
            self._create_table(all_rows)
        self._write_record(record)

    def _create_table(self, all_rows: Changes) -> None:
        copier, table = RowCopier(all_rows.schema), sql.Identifier(self._table_name)
        copier.create_table(self._connection, table, self._ensure_extension())
        self._load_table(copier, table, all_rows)
        # A B-tree would reject an id of over 2,704 bytes.
        self._connection.execute(t"CREATE INDEX ON {table:i} USING hash (id)")

    def _replace_table(self, all_rows: Changes, previous: SyncRecord) -> None:
        execute, copier = self._connection.execute, RowCopier(all_rows.schema)
        table = self._get_table(self._table_name)
        has_same_columns = previous.columns.keys() == copier.type_names.keys() and (
            copier.type_names.items() <= table.type_names.items()
        )
        if dependents := catalog.describe_unsupported_dependents(self._connection, table, previous.columns):
            if not has_same_columns:
                raise InputError(
                    f"The table {table.name!r} needs other columns, and a new table would lose "
                    f"{'; '.join(dependents)}. The table is unchanged. Drop those, or choose another name with --table."
                )
            merge_rows(self._connection, table.identifier, all_rows, self._ensure_extension(), replaces_all=True)
            return

        staging_name = make_temporary_name()
        staging = sql.Identifier(table.schema, staging_name)
        copier.create_table(self._connection, staging, self._ensure_extension())
        swap = TableSwap(self._connection, table, self._get_table(staging_name))
        swap.check_indexes()
        self._load_table(copier, staging, all_rows)
        swap.create_indexes()
        if swap.try_swap(OPTIONAL_SWAP_TIMEOUT_SECONDS if has_same_columns else SWAP_TIMEOUT_SECONDS):
            return
        if not has_same_columns:
            raise LexloomError(
                f"Could not lock the table {table.name!r} within {SWAP_TIMEOUT_SECONDS:g} s to swap in its new "
                f"columns. It is unchanged. End the transactions that use it or its views (process ids: "
                f"{query_value(self._connection, _LOCK_HOLDERS_QUERY, table.oid) or 'unknown'}), and sync again."
            )
        execute(t"DELETE FROM {table.identifier:i}")  # TRUNCATE would show an older snapshot an empty table
        execute(t"INSERT INTO {table.identifier:i} ({copier.column_list:q}) SELECT * FROM {staging:i}")
        execute(t"DROP TABLE {staging:i}")

    def _load_table(self, copier: RowCopier, table: sql.Identifier, all_rows: Changes) -> None:
        """Frozen rows are visible to every snapshot, so one that predates the commit does not see an empty table."""
        copier.copy(self._connection, table, all_rows.iter_upserts(), freeze=True)
        names = sql.SQL(", ").join(sql.Identifier(name) for name in copier.type_names if name != "vector")
        self._connection.execute(t"ANALYZE {table:i} ({names:q})")

    def _write_record(self, record: SyncRecord) -> None:
        self._connection.execute(t"COMMENT ON TABLE {self._table_name:i} IS {record.model_dump_json():l}")

    def _get_table(self, name: str) -> Table:
        table = catalog.find_table(self._connection, name)
        assert table, "this transaction has created or locked it"
        return table

    def _ensure_extension(self) -> str:
        """Return the schema of the extension `vector`, after creating the extension if necessary."""
        if schema := query_value(self._connection, _EXTENSION_SCHEMA_QUERY):
            return schema
        self._acquire_advisory_lock("extension")
        try:
            self._connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except psycopg.DatabaseError as error:
            raise LexloomError(
                f"The database lacks pgvector, and CREATE EXTENSION vector failed: {describe_error(error)}"
            ) from None
        return query_value(self._connection, _EXTENSION_SCHEMA_QUERY)

    def _acquire_advisory_lock(self, name: str) -> None:
        key = int.from_bytes(hashlib.sha256(f"lexloom {name}".encode()).digest()[:8], signed=True)
        self._connection.execute("SELECT pg_advisory_xact_lock(%s)", [key])
