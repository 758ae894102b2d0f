"""Assigns the slots of removed rows to new rows, which turns a deletion and an insertion into one update.

A `merge_insert` that only updates and inserts reads just its join column. One that also deletes makes a null vector for
every row of the table, all at once. Joining on slots also handles repeated ids, and keeps ids out of filter strings.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lancedb.table import Table

from lexloom.arrays import Array
from lexloom_registry.syncing.lance.row_stream import SLOT_COLUMN

_SCAN_BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class SlotScan:
    free_slots: Array  # of the rows to remove
    retained_slot: int | None  # of any other row, which can carry the sync's number if there is no upsert
    next_slot: int

    @classmethod
    def from_table(cls, table: Table, removed_keys: pa.Table | None) -> Self:
        """With None for `removed_keys`, every row is removed."""
        key_columns = [] if removed_keys is None else removed_keys.column_names
        free_slots, retained_slot, next_slot = [np.empty(0, np.int64)], None, 0
        for batch in table.search().select([*key_columns, SLOT_COLUMN]).to_batches(_SCAN_BATCH_ROWS):
            slots = batch[SLOT_COLUMN].to_numpy()
            free_slots.append(slots if removed_keys is None else _find_slots(batch, removed_keys))
            if retained_slot is None and len(free_slots[-1]) < len(slots):
                retained_slot = int(slots[np.isin(slots, free_slots[-1]).argmin()])
            next_slot = max(next_slot, int(slots.max(initial=-1)) + 1)
        return cls(np.unique(np.concatenate(free_slots)), retained_slot, next_slot)

    def assign_slots(self, row_count: int) -> tuple[Array, Array]:
        """Return a slot for each of `row_count` new rows, and the free slots that remain to be deleted."""
        new_slots = self.next_slot + np.arange(max(0, row_count - len(self.free_slots)))
        return np.concatenate([self.free_slots[:row_count], new_slots]), self.free_slots[row_count:]


def _find_slots(batch: pa.RecordBatch, keys: pa.Table) -> Array:
    rows = batch.filter(pc.is_in(batch["id"], keys["id"]))
    if keys.num_columns > 1:
        rows = pa.table(rows).join(keys, keys.column_names, join_type="left semi", use_threads=False)
    return rows[SLOT_COLUMN].to_numpy()
