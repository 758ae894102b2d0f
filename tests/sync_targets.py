"""Reads the targets of a sync through their own clients."""

import uuid
from contextlib import contextmanager

import psycopg
from psycopg.rows import dict_row

TABLE = "news_docs"


def sort_rows(rows):
    return sorted(rows, key=repr)


class PostgresDatabase:
    def __init__(self, uri, superuser_uri):
        self.uri, self.superuser_uri = uri, superuser_uri

    def connect(self):
        return psycopg.connect(self.uri, autocommit=True)

    def execute(self, statement, *, as_superuser=False):
        """Return the rows of the last statement, if it has any."""
        with psycopg.connect(self.superuser_uri if as_superuser else self.uri) as connection:
            cursor = connection.execute(statement).set_result(-1)
            return cursor.fetchall() if cursor.description else None

    def read_rows(self, table=TABLE, connection=None):
        if connection is None:
            with self.connect() as connection:
                return self.read_rows(table, connection)
        query = t"SELECT *, vector::real[]::float8[] AS vector FROM {table:i}"
        return sort_rows(connection.cursor(row_factory=dict_row).execute(query, prepare=False))

    def list_tables(self):
        return [name for (name,) in self.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")]

    def get_write_state(self):
        """Return a value that any write changes."""
        return self.execute(
            f"SELECT xmin::text, ctid FROM {TABLE} UNION SELECT xmin::text, ctid FROM pg_description "
            f"WHERE objoid = '{TABLE}'::regclass ORDER BY 1, 2"
        )

    def create_user_table(self):
        self.execute(f"CREATE TABLE {TABLE} AS SELECT 'mine' AS id, '[1]'::vector AS vector")

    def replace_with_copy(self):
        self.execute(
            f"CREATE TABLE copy (LIKE {TABLE} INCLUDING ALL); INSERT INTO copy TABLE {TABLE}; "
            f"DROP TABLE {TABLE}; ALTER TABLE copy RENAME TO {TABLE}"
        )

    def drop_table(self):
        self.execute(f"DROP TABLE {TABLE}")

    def drop_column(self, name):
        self.execute(t"ALTER TABLE {TABLE:i} DROP COLUMN {name:i}")


@contextmanager
def open_postgres_schema(server):
    """Yield a database whose URIs select a new schema, which is faster to create than a database."""
    schema = f"test_{uuid.uuid4().hex}"
    database = PostgresDatabase(*(f"{uri}?options=-csearch_path%3D{schema},public" for uri in server))
    database.execute(f"CREATE SCHEMA {schema}")
    yield database
    database.execute(f"DROP SCHEMA {schema} CASCADE", as_superuser=True)


class LanceDatabase:
    def __init__(self, uri, **options):
        import lancedb

        self.uri, self.client = uri, lancedb.connect(uri, **options)

    def open_table(self, table=TABLE):
        return self.client.open_table(table)

    def read_rows(self, table=TABLE):
        rows = self.open_table(table).to_arrow()
        return sort_rows(rows.select([name for name in rows.column_names if "_lexloom_" not in name]).to_pylist())

    def list_tables(self):
        return self.client.list_tables().tables

    def get_write_state(self):
        from lexloom_registry.storage.factory import parse_location

        return {name: stat for name, stat in parse_location(self.uri).walk(bool) if not name.endswith(".lock")}

    def create_user_table(self):
        self.client.create_table(TABLE, [{"id": "mine", "vector": [1.0]}])

    def replace_with_copy(self):
        rows = self.open_table().to_arrow()
        self.drop_table()
        self.client.create_table(TABLE, rows)

    def drop_table(self):
        self.client.drop_table(TABLE)

    def drop_column(self, name):
        self.open_table().drop_columns([name])
