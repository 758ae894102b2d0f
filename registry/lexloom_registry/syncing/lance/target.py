"""A LanceDB table. A sync is one commit: a `merge_insert`, or an overwrite."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb.table import Table

from lexloom.arrays import Array
from lexloom.errors import InputError, LexloomError
from lexloom_registry.client.changes import Changes
from lexloom_registry.storage.location import LocalLocation, Location
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.store import Store
from lexloom_registry.syncing.lance.connection import connect
from lexloom_registry.syncing.lance.journal import Journal
from lexloom_registry.syncing.lance.row_stream import (
    SLOT_COLUMN,
    SYNC_COLUMN,
    check_columns,
    get_stored_names,
    open_row_stream,
)
from lexloom_registry.syncing.lance.slots import SlotScan
from lexloom_registry.syncing.record import SyncRecord
from lexloom_registry.syncing.target import TableState, make_foreign_table_error

_TABLE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")


@contextmanager
def open_lance_target(location: Location, table_name: str) -> Iterator[LanceTarget]:
    if not _TABLE_NAME.fullmatch(table_name):
        raise InputError(
            f"The table name {table_name!r} is invalid in LanceDB. "
            "Use 1 to 200 ASCII letters, digits and underscores, and hyphens or dots after the first."
        )
    try:
        yield LanceTarget(location, table_name)
    except LexloomError:
        raise
    except (RuntimeError, ValueError) as error:
        raise LexloomError(f"LanceDB at {location}: {error}") from error


class LanceTarget:
    def __init__(self, location: Location, table_name: str) -> None:
        self._location, self._table_name = location, table_name
        self._directory = location / f"{table_name}.lance"
        self._journal = Journal(self._directory)
        self._database = connect(location)

    def read_state(self) -> TableState | None:
        if (table := self._find_table()) is None:
            return None
        numbers = self._journal.list_numbers()
        if not numbers or SYNC_COLUMN not in table.schema.names:
            raise make_foreign_table_error(self._table_name)
        # The latest record is in effect unless its sync failed, or the user restored an older version.
        if table.search().where(f"{SYNC_COLUMN} = {numbers[-1]}").select([SYNC_COLUMN]).limit(1).to_arrow():
            number = numbers[-1]
        else:
            number = pc.max(table.search().select([SYNC_COLUMN]).to_arrow()[0]).as_py() or numbers[-1]
        if (record := self._journal.read(number)) is None:
            raise make_foreign_table_error(self._table_name)
        has_all_columns = set(get_stored_names(record.columns)) <= set(table.schema.names)
        return TableState(record, is_intact=has_all_columns and table.count_rows() == record.rows)

    def lock(self) -> AbstractContextManager[None]:
        """LanceDB would retry a conflicting merge on the other sync's result, which is not this one's base."""
        return acquire_lock(Store(self._location / "_lexloom"), self._table_name.lower())

    def apply(self, changes: Changes, record: SyncRecord) -> None:
        table = self._database.open_table(self._table_name)
        self._check_no_added_columns(table, record)
        scan = SlotScan.from_table(
            table, pa.concat_tables([changes.deletes, *changes.iter_upserts(changes.key_columns)])
        )
        rows, (slots, deleted_slots) = changes.iter_upserts(), scan.assign_slots(changes.upsert_count)
        if not changes.upsert_count:  # some row must carry the number of this sync
            query = table.search().where(f"{SLOT_COLUMN} = {scan.retained_slot}")
            rows, slots = (
                iter([query.to_arrow().drop_columns([SLOT_COLUMN, SYNC_COLUMN])]),
                np.array([scan.retained_slot]),
            )
        self._merge(table, changes.schema, rows, slots, deleted_slots, record)

    def rebuild(self, all_rows: Changes, record: SyncRecord, previous: SyncRecord | None) -> None:
        check_columns(all_rows.schema)
        if previous:
            table = self._database.open_table(self._table_name)
            self._check_no_added_columns(table, previous)
            if table.list_indices():  # which an overwrite would drop
                self._check_indexes_stay_valid(table, record, previous)
                slots, deleted_slots = SlotScan.from_table(table, None).assign_slots(record.rows)
                self._merge(table, all_rows.schema, all_rows.iter_upserts(), slots, deleted_slots, record)
                return
        elif self._journal.list_numbers():  # a first sync was killed
            self._directory.remove_tree()
        slots = np.arange(record.rows)
        with open_row_stream(all_rows.schema, all_rows.iter_upserts(), slots, self._begin_write(record)) as stream:
            mode = "overwrite" if previous else "create"
            self._database.create_table(self._table_name, stream, stream.schema, mode=mode, on_bad_vectors="null")

    def _merge(
        self,
        table: Table,
        schema: pa.Schema,
        rows: Iterable[pa.Table],
        slots: Array,
        deleted_slots: Array,
        record: SyncRecord,
    ) -> None:
        merge = table.merge_insert(SLOT_COLUMN).when_matched_update_all().when_not_matched_insert_all()
        if len(deleted_slots):
            merge.when_not_matched_by_source_delete(f"{SLOT_COLUMN} IN ({', '.join(map(str, deleted_slots))})")
        with open_row_stream(schema, rows, slots, self._begin_write(record)) as stream:
            merge.execute(stream, on_bad_vectors="null")

    def _begin_write(self, record: SyncRecord) -> int:
        """Delete the partial files of a killed sync, and return the number of this one."""
        if isinstance(self._directory, LocalLocation):
            # No version refers to these. Another writer whose file is deleted fails to rename it, before it commits.
            for path in self._directory.path.glob("data/.tmp*"):
                path.unlink(missing_ok=True)
        return self._journal.append(record)

    def _find_table(self) -> Table | None:
        if not (self._directory / "_versions").is_directory():
            return None
        try:
            return self._database.open_table(self._table_name)
        except ValueError as error:
            if "was not found" in str(error):
                return None
            raise

    def _check_no_added_columns(self, table: Table, record: SyncRecord) -> None:
        """A new row would inherit their values from the row whose slot it takes."""
        if names := set(table.schema.names) - set(get_stored_names(record.columns)):
            raise InputError(
                f"The table {self._table_name!r} has columns that no sync wrote: {sorted(names)}. "
                "The table is unchanged. Drop them, or choose another name with --table."
            )

    def _check_indexes_stay_valid(self, table: Table, record: SyncRecord, previous: SyncRecord) -> None:
        """LanceDB cannot change columns and build an index in one commit, and a vector index is trained on a space."""
        if record.columns != previous.columns or {*table.schema.names} != {*get_stored_names(record.columns)}:
            cause, indexes = "other columns", list(table.list_indices())
        elif record.compatibility != previous.compatibility:
            cause = "another compatibility id"
            indexes = [index for index in table.list_indices() if "vector" in index.columns]
        else:
            return
        if indexes:
            raise InputError(
                f"{record.reference} has {cause}, so the table {self._table_name!r} would lose the indexes "
                f"{', '.join(repr(index.name) for index in indexes)}. The table is unchanged. "
                "Drop them with drop_index, sync, and create them again, or choose another name with --table."
            )
