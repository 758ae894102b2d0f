"""Streams rows to LanceDB, with the two columns that Lexloom adds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom.errors import InputError, LexloomError
from lexloom_registry.storage.fencing import check_leases

SLOT_COLUMN = "_lexloom_slot"  # unique, unlike the key, so `merge_insert` can join on it
SYNC_COLUMN = "_lexloom_sync"  # the journal's number for the sync that wrote the row
_RESERVED_COLUMNS = {"_distance", "_score", "_relevance_score", "_rowid", "_rowaddr"}


def get_stored_names(names: Iterable[str]) -> list[str]:
    """Return the columns of the table. LanceDB allows no dot, which the name of a nested field has."""
    return [*(name.replace(".", "_") for name in names), SLOT_COLUMN, SYNC_COLUMN]


def check_columns(schema: pa.Schema) -> None:
    """LanceDB creates a table with some of these names, and then fails to merge into it or to search it."""
    names = get_stored_names(schema.names)
    for name in names:
        if name in _RESERVED_COLUMNS or names.count(name) > 1 or not name.isprintable() or "`" in name:
            raise InputError(
                f"The column name {name!r} is reserved in LanceDB, occurs twice, or contains a backtick or a control "
                "character. Rename the field in the corpus."
            )


@contextmanager
def open_row_stream(
    schema: pa.Schema, tables: Iterable[pa.Table], slots: Array, sync_number: int
) -> Iterator[pa.RecordBatchReader]:
    """LanceDB reads the stream on its own thread, and wraps its errors, so the block raises the original instead."""
    # Arrow's C interface renames a map's entries, and LanceDB would reject a merge under the name that it had stored.
    data_types = pa.RecordBatchReader.from_stream(pa.Table.from_batches([], schema)).schema.types
    fields = zip(get_stored_names(schema.names), [*data_types, pa.int64(), pa.int64()], strict=True)
    # Another client's `add` would leave the slot null, and is therefore rejected.
    full_schema = pa.schema(pa.field(name, data_type, nullable=name != SLOT_COLUMN) for name, data_type in fields)
    caller_context, errors, is_open = copy_context(), [], True

    def check_caller() -> None:
        caller_context.run(check_leases)
        if not is_open:  # after Ctrl-C, which has released the lock
            raise LexloomError("The sync was interrupted.")

    def iter_batches() -> Iterator[pa.RecordBatch]:
        position = 0
        try:
            for table in tables:
                check_caller()
                added_columns = slots[position : position + len(table)], np.full(len(table), sync_number)
                yield from pa.table([*table.columns, *added_columns], schema=full_schema).to_batches()
                position += len(table)
            check_caller()
        except Exception as error:
            errors.append(error)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(full_schema, iter_batches())
    except Exception:
        if errors:
            raise errors[0] from None
        raise
    finally:
        is_open = False
