"""Writes rows into an existing table by key.

A key that stays is updated, not deleted and inserted: a deletion would cascade through the user's foreign keys, and
lose the values of the columns that the user has added.
"""

import uuid

from psycopg import sql

from lexloom_registry.client.changes import Changes
from lexloom_registry.syncing.postgres.connection import Connection
from lexloom_registry.syncing.postgres.row_copy import RowCopier


def merge_rows(
    connection: Connection, table: sql.Identifier, changes: Changes, vector_schema: str, *, replaces_all: bool
) -> None:
    """With `replaces_all`, every key that is not among the upserts is deleted."""
    execute, copier, key_copier = connection.execute, RowCopier(changes.schema), RowCopier(changes.deletes.schema)
    upserts, deletes = (sql.Identifier("pg_temp", make_temporary_name()) for _ in range(2))
    for rows_copier, name, rows in (copier, upserts, changes.iter_upserts()), (key_copier, deletes, [changes.deletes]):
        rows_copier.create_table(connection, name, vector_schema)
        rows_copier.copy(connection, name, rows)
        execute(t"ANALYZE {name:i} ({key_copier.column_list:q})")

    keys = key_copier.column_list
    has_same_key = sql.SQL(" AND ").join(t"synced.{name:i} = changed.{name:i}" for name in changes.key_columns)
    is_upserted = t"EXISTS (SELECT FROM {upserts:i} changed WHERE {has_same_key:q})"
    if replaces_all:
        execute(t"DELETE FROM {table:i} synced WHERE NOT {is_upserted:q}")
    if replaces_all or not changes.has_unique_keys:  # the rows of a repeated key cannot be paired
        for rows_source in t"{upserts:i}", t"{table:i} synced WHERE {is_upserted:q}":
            execute(
                t"INSERT INTO {deletes:i} SELECT {keys:q} FROM {rows_source:q} GROUP BY {keys:q} HAVING count(*) > 1"
            )
    execute(t"DELETE FROM {table:i} synced USING {deletes:i} changed WHERE {has_same_key:q}")

    value_names = [name for name in changes.schema.names if name not in changes.key_columns]
    assignments = sql.SQL(", ").join(t"{name:i} = changed.{name:i}" for name in value_names)
    execute(t"UPDATE {table:i} synced SET {assignments:q} FROM {upserts:i} changed WHERE {has_same_key:q}")
    execute(
        t"INSERT INTO {table:i} ({copier.column_list:q}) SELECT * FROM {upserts:i} changed "
        t"WHERE NOT EXISTS (SELECT FROM {table:i} synced WHERE {has_same_key:q})"
    )
    execute(t"DROP TABLE {upserts:i}, {deletes:i}")


def make_temporary_name() -> str:
    return f"lexloom_{uuid.uuid4().hex}"
