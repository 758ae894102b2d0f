"""Reads a table and the objects that depend on it from PostgreSQL's catalog."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from psycopg import sql

from lexloom_registry.syncing.postgres.connection import Connection

_TABLE_QUERY = """
    SELECT c.oid, n.nspname, CASE c.relkind WHEN 'r' THEN obj_description(c.oid, 'pg_class') END, (
        SELECT json_object_agg(attname, format_type(atttypid, atttypmod))
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    )
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = %s AND n.nspname = ANY (current_schemas(true))
    ORDER BY array_position(current_schemas(true), n.nspname) LIMIT 1
"""
_INDEXES_QUERY = """
    SELECT c.relname, i.indisunique, false, substr(pg_get_indexdef(c.oid), 1 + length(format(
        'CREATE %%sINDEX %%I ON %%I.%%I ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, c.relname, n.nspname, t.relname
    )))
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
        JOIN pg_namespace n ON n.oid = t.relnamespace
    WHERE t.oid = %(oid)s AND i.indisvalid
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype IN ('p', 'u', 'x'))
    UNION ALL
    SELECT conname, false, true, pg_get_constraintdef(oid)
    FROM pg_constraint WHERE conrelid = %(oid)s AND contype IN ('c', 'p', 'u', 'x')
"""
_VIEWS_QUERY = """
    SELECT n.nspname, v.relname, coalesce(v.reloptions, '{}'), pg_get_viewdef(v.oid)
    FROM pg_class v JOIN pg_namespace n ON n.oid = v.relnamespace
    WHERE v.relkind = 'v' AND v.oid IN (
        SELECT r.ev_class FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
        WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = %s
    )
    ORDER BY v.oid DESC
"""
_GRANTS_QUERY = """
    SELECT coalesce(r.rolname, 'public'), privilege_type, is_grantable, column_name
    FROM (
        SELECT coalesce(relacl, acldefault('r', relowner)) AS acl, NULL::name AS column_name
        FROM pg_class WHERE oid = %(oid)s
        UNION ALL SELECT attacl, attname FROM pg_attribute WHERE attrelid = %(oid)s AND NOT attisdropped
    ) acls CROSS JOIN aclexplode(acl) LEFT JOIN pg_roles r ON r.oid = grantee
"""
_UNSUPPORTED_DEPENDENTS_QUERY = """
    SELECT CASE WHEN v.relkind = 'm' THEN pg_describe_object('pg_class'::regclass, v.oid, 0)
        ELSE pg_describe_object(d.classid, d.objid, 0) END
    FROM pg_depend d JOIN pg_class t ON t.oid = %(oid)s
        LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
        LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
        LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
        LEFT JOIN pg_class v ON v.oid = r.ev_class
    WHERE (d.refclassid, d.refobjid) IN (('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype))
        AND d.deptype <> 'i'
        AND (c.relkind = 'i' OR k.contype IN ('c', 'n', 'p', 'u', 'x') OR v.relkind = 'v') IS NOT TRUE
    UNION SELECT 'row-level security' FROM pg_class WHERE oid = %(oid)s AND (relrowsecurity OR relforcerowsecurity)
    UNION SELECT 'its replica identity' FROM pg_class WHERE oid = %(oid)s AND relreplident <> 'd'
    UNION SELECT 'its parent table ' || inhparent::regclass FROM pg_inherits WHERE inhrelid = %(oid)s
    ORDER BY 1
"""


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    comment: str | None  # None also for a view or an index of that name
    type_names: dict[str, str]  # of each column, without the type's schema

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


@dataclass(frozen=True)
class IndexOrConstraint:
    name: str
    is_unique: bool
    is_constraint: bool
    definition: str  # the SQL that follows the names


@dataclass(frozen=True)
class View:
    schema: str
    name: str
    options: list[str]
    query: str


@dataclass(frozen=True)
class Grant:
    role: str  # GRANT reads "public" as PUBLIC, even in quotes
    privilege: str
    is_grantable: bool
    column: str | None


def find_table(connection: Connection, name: str) -> Table | None:
    """Return the first relation with this name in the search path, as the statement's snapshot shows it."""
    if (row := connection.execute(_TABLE_QUERY, [name]).fetchone()) is None:
        return None
    oid, schema, comment, qualified_types = row
    type_names = {column: type_name.rpartition(".")[2] for column, type_name in (qualified_types or {}).items()}
    return Table(oid, schema, name, comment, type_names)


def list_indexes_and_constraints(connection: Connection, oid: int) -> list[IndexOrConstraint]:
    return [IndexOrConstraint(*row) for row in connection.execute(_INDEXES_QUERY, {"oid": oid})]


def list_views(connection: Connection, oid: int) -> list[View]:
    """Return the newest first. A view usually reads older ones, so its readers lock them in this order too."""
    return [View(*row) for row in connection.execute(_VIEWS_QUERY, [oid])]


def list_grants(connection: Connection, oid: int) -> list[Grant]:
    return [Grant(*row) for row in connection.execute(_GRANTS_QUERY, {"oid": oid})]


def describe_unsupported_dependents(connection: Connection, table: Table, synced_columns: Collection[str]) -> list[str]:
    """Describe what a swap would lose, such as a trigger, a foreign key or a column that the user added."""
    descriptions = [row[0] for row in connection.execute(_UNSUPPORTED_DEPENDENTS_QUERY, {"oid": table.oid})]
    return descriptions + [f"column {name!r}" for name in table.type_names if name not in synced_columns]


def query_value(connection: Connection, query: str, *parameters: object) -> Any:
    """Return the first value of the first row, or None if there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return row and row[0]
