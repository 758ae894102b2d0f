"""Decides whether a table needs no write, the changes since its version, or a rebuild."""

import re
from contextlib import suppress
from dataclasses import dataclass

from lexloom.errors import InputError, LexloomError
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.changes import Changes, changes, open_rows
from lexloom_registry.client.resolve import Reference, resolve
from lexloom_registry.syncing.record import SyncRecord, compute_version_digest
from lexloom_registry.syncing.target import TableState, Target
from lexloom_registry.syncing.target_factory import open_target


@dataclass(frozen=True)
class SyncResult:
    """What `sync` did.

    Attributes:
        version: The version that the table now holds, as in `news-docs/3`.
        table: The name of the table.
        upserts: The number of rows written.
        deletes: The number of keys removed. A rebuild compares no keys, and counts 0.
        rebuilt: Whether all rows were written, as on the first call.
    """

    version: str
    table: str
    upserts: int = 0
    deletes: int = 0
    rebuilt: bool = False


def sync(
    reference: Reference, uri: PathOrUri, store: PathOrUri | None = None, *, table: str | None = None
) -> SyncResult:
    """Bring a pgvector or LanceDB table to a version of embeddings, in one commit. The first call creates the table.

    Args:
        reference: A version of embeddings, as for `load`.
        uri: A postgresql:// or postgres:// URI for pgvector, or a directory or an s3:// URI for LanceDB.
        store: The path or s3:// URI of the store, as for `load`.
        table: The name of the table. The default is the model's name in lower case, with `_` for `-` and `.`.

    Raises:
        InputError: An argument is invalid, no sync created the table, it holds another model, or a rebuild cannot
            preserve something that depends on it.
        LexloomError: A file is missing or corrupt, a server is unreachable or rejects a statement, or
            the extra `pgvector` or `lancedb` is not installed.
    """
    if "://" in f"{reference if isinstance(reference, str) else ''} {table}":  # a later error would print any password
        raise InputError("The version or the table is a URI. Give the version first, and then the URI of the target.")
    version = resolve(reference, store)
    record = SyncRecord.from_version(version, open_rows(version))
    table_name = re.sub(r"[-.]", "_", version.name.lower()) if table is None else table
    with open_target(uri, table_name) as target:
        up_to_date = TableState(record, is_intact=True)
        if _read_state(target, table_name, record) == up_to_date:  # without the lock, which may be a write
            return SyncResult(version.reference, table_name)
        with target.lock():
            state = _read_state(target, table_name, record)
            if state == up_to_date:
                return SyncResult(version.reference, table_name)
            if state and (row_changes := _find_changes(state, record, version, store)):
                target.apply(row_changes, record)
                return SyncResult(version.reference, table_name, row_changes.upsert_count, len(row_changes.deletes))
            target.rebuild(changes(None, version), record, state.record if state else None)
            return SyncResult(version.reference, table_name, record.rows, rebuilt=True)


def _read_state(target: Target, table_name: str, record: SyncRecord) -> TableState | None:
    state = target.read_state()
    if state and state.record.model != record.model:
        raise InputError(
            f"The table {table_name!r} holds {state.record.reference}, which is not a version of {record.model}. "
            "Choose another name with --table, or drop the table."
        )
    return state


def _find_changes(state: TableState, record: SyncRecord, version: Version, store: PathOrUri | None) -> Changes | None:
    """Return the changes since the version that the table holds, or None if the table must be rebuilt."""
    previous = state.record
    is_compatible = (previous.compatibility, previous.columns) == (record.compatibility, record.columns)
    if not (state.is_intact and is_compatible) or version.artifact.manifest.pulled_from:  # which needs no store
        return None
    with suppress(LexloomError):  # the version or its files are gone, as after `gc`
        base_version = resolve(previous.reference, store)
        if compute_version_digest(base_version) == previous.digest:
            return changes(base_version, version)
    return None
