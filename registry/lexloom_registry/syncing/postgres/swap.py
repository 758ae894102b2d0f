"""Replaces a table by a new one with the same indexes, constraints, grants and views, inside one transaction."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import errors, sql

from lexloom.errors import InputError
from lexloom_registry.syncing.postgres import catalog
from lexloom_registry.syncing.postgres.catalog import Table, View
from lexloom_registry.syncing.postgres.connection import Connection, describe_error

# New readers queue behind a request for an exclusive lock, so each attempt is short and is followed by a pause.
_LOCK_TIMEOUT = "100ms"
_RETRY_DELAY_SECONDS = 0.4


class TableSwap:
    def __init__(self, connection: Connection, old_table: Table, new_table: Table) -> None:
        self._connection, self._old, self._new = connection, old_table, new_table
        items = catalog.list_indexes_and_constraints(connection, old_table.oid)
        self._items_by_temporary_name = {f"{new_table.name}_{index}": item for index, item in enumerate(items)}

    def check_indexes(self) -> None:
        """Call this while the new table is empty, to find an index that its columns do not allow before the load."""
        with self._connection.transaction(force_rollback=True):
            self.create_indexes()

    def create_indexes(self) -> None:
        table = self._new.identifier
        for name, item in self._items_by_temporary_name.items():
            definition, uniqueness = sql.SQL(item.definition), sql.SQL("UNIQUE" if item.is_unique else "")
            with self._explain_failure(f"{'constraint' if item.is_constraint else 'index'} {item.name!r}"):
                if item.is_constraint:
                    self._connection.execute(t"ALTER TABLE {table:i} ADD CONSTRAINT {name:i} {definition:q}")
                else:
                    self._connection.execute(t"CREATE {uniqueness:q} INDEX {name:i} ON {table:i} {definition:q}")

    def try_swap(self, timeout_seconds: float) -> bool:
        """Return False, with nothing changed, if readers held the old table throughout `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            try:
                with self._connection.transaction():
                    self._connection.execute(t"SET LOCAL lock_timeout = {_LOCK_TIMEOUT:l}")
                    self._swap()
                return True
            except errors.LockNotAvailable, errors.DeadlockDetected:
                if time.monotonic() >= deadline:
                    return False
            time.sleep(_RETRY_DELAY_SECONDS)

    def _swap(self) -> None:
        execute, table = self._connection.execute, self._old.identifier
        views = catalog.list_views(self._connection, self._old.oid)
        for view in views:  # locks only the view, and before the table, as its readers do
            self._replace_view(view)
        retired_name = f"{self._new.name}_old"
        execute(t"ALTER TABLE {table:i} RENAME TO {retired_name:i}")
        self._copy_options_and_grants()
        execute(t"ALTER TABLE {self._new.identifier:i} RENAME TO {self._old.name:i}")
        for view in views:
            self._replace_view(view)
        execute(t"DROP TABLE {self._old.schema:i}.{retired_name:i}")
        for name, item in self._items_by_temporary_name.items():
            if item.is_constraint:
                execute(t"ALTER TABLE {table:i} RENAME CONSTRAINT {name:i} TO {item.name:i}")
            else:
                execute(t"ALTER INDEX {self._old.schema:i}.{name:i} RENAME TO {item.name:i}")

    def _replace_view(self, view: View) -> None:
        """The view keeps its grants and dependents, and its query is resolved to the table that has the name now."""
        options = sql.SQL("WITH ({})").format(_format_options(view.options)) if view.options else sql.SQL("")
        with self._explain_failure(f"view {view.name!r}"):
            self._connection.execute(
                t"CREATE OR REPLACE VIEW {view.schema:i}.{view.name:i} {options:q} AS {sql.SQL(view.query):q}"
            )

    def _copy_options_and_grants(self) -> None:
        execute, table = self._connection.execute, self._new.identifier
        query = "SELECT pg_get_userbyid(relowner), reloptions FROM pg_class WHERE oid = %s"
        [(owner, options)] = execute(query, [self._old.oid])
        execute(t"ALTER TABLE {table:i} OWNER TO {owner:i}")
        if options:
            execute(t"ALTER TABLE {table:i} SET ({_format_options(options):q})")
        for grant in catalog.list_grants(self._connection, self._new.oid):  # from ALTER DEFAULT PRIVILEGES
            execute(t"REVOKE ALL ON {table:i} FROM {grant.role:i}")
        for grant in catalog.list_grants(self._connection, self._old.oid):
            if grant.column is None or grant.column in self._new.type_names:
                column = t"({grant.column:i})" if grant.column else t""
                option = t"WITH GRANT OPTION" if grant.is_grantable else t""
                privilege = sql.SQL(grant.privilege)
                execute(t"GRANT {privilege:q} {column:q} ON {table:i} TO {grant.role:i} {option:q}")

    @contextmanager
    def _explain_failure(self, description: str) -> Iterator[None]:
        try:
            yield
        except (errors.ProgrammingError, errors.DataError, errors.IntegrityError, errors.ProgramLimitExceeded) as error:
            raise InputError(
                f"Cannot rebuild the table {self._old.name!r} with the {description}: {describe_error(error)} "
                "The table is unchanged. Drop that object, or choose another name with --table."
            ) from None


def _format_options(options: list[str]) -> sql.Composable:
    pairs = (option.split("=", 1) for option in options)
    return sql.SQL(", ").join(sql.SQL("{} = {}").format(sql.Identifier(name), value) for name, value in pairs)
