"""The interface of a table in a vector database."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from lexloom.errors import InputError
from lexloom_registry.client.changes import Changes
from lexloom_registry.syncing.record import SyncRecord


@dataclass(frozen=True)
class TableState:
    record: SyncRecord
    is_intact: bool  # False if another client's changes are evident, after which only a rebuild is correct


class Target(Protocol):
    def read_state(self) -> TableState | None:
        """Return None if the table does not exist. Raise InputError if no sync created it."""

    def lock(self) -> AbstractContextManager[None]:
        """Exclude other syncs of the table. The block makes at most one write, which is atomic with its record."""

    def apply(self, changes: Changes, record: SyncRecord) -> None:
        """Remove every row whose key is in `changes`, and insert the upserts."""

    def rebuild(self, all_rows: Changes, record: SyncRecord, previous: SyncRecord | None) -> None:
        """Replace all rows, and the columns if necessary. Create the table if `previous` is None."""


def make_foreign_table_error(table_name: str) -> InputError:
    return InputError(
        f"The table {table_name!r} exists, but has no record of a Lexloom sync, so it is left unchanged. "
        "Choose another name with --table."
    )
