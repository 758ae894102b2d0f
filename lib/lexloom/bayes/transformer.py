"""The Bayesian transformer: each token's profile, multiplied by those of its most relevant neighbors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import njit, uint64
from scipy.sparse import csr_array, hstack

from lexloom.arrays import Array
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, partition_range
from lexloom.text.positions import PositionSlots
from lexloom.utils.threads import map_threads

_BATCH_TOKENS = 1 << 15


@dataclass(frozen=True)
class RefinementOptions:
    relevance: float = 0.25
    neighbors: int = 2  # small, because a product of many sparse profiles is empty
    entries: int = 10

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        """Read `refining` of bayes.json. A missing key has its default."""
        return cls(
            serialized.get("relevance", cls.relevance),
            serialized.get("neighbors", cls.neighbors),
            serialized.get("entries", cls.entries),
        )


def compute_representations(
    profiles: csr_array, slots: PositionSlots, options: RefinementOptions, sequence: Array, item_offsets: Array
) -> csr_array:
    """Return a row per item (text or grid): the sum of its refined profiles, followed by indicators of its tokens.

    `sequence` must be padded so that the window of an in-vocabulary token stays in bounds and contains no token of
    another item.
    """
    positions = np.flatnonzero(sequence != UNKNOWN_TOKEN_ID)
    item_indices = item_offsets.searchsorted(positions, "right") - 1
    item_count = len(item_offsets) - 1
    word_count, column_count = profiles.shape
    table = profiles.indptr, profiles.indices, profiles.data
    window = slots.neighbor_offsets, slots.slot_indices, slots.shifted_slots
    limits = options.relevance, options.neighbors, options.entries

    def refine_batch(batch: range) -> tuple[Array, ...]:
        columns, values = _refine_profiles(*table, *window, *limits, sequence, positions[batch.start : batch.stop])
        batch_items, rows = np.unique_inverse(item_indices[batch.start : batch.stop])
        is_nonzero = values.ravel() > 0
        cells = rows.repeat(options.entries)[is_nonzero], columns.ravel()[is_nonzero]
        batch_sums = csr_array((values.ravel()[is_nonzero], cells), shape=(len(batch_items), column_count)).tocoo()
        return batch_sums.data, batch_items[batch_sums.row], batch_sums.col

    batches = partition_range(len(positions), 1 + len(positions) // _BATCH_TOKENS)
    values, rows, columns = map(np.concatenate, zip(*map_threads(refine_batch, batches), strict=True))
    profile_sums = csr_array((values, (rows, columns)), shape=(item_count, column_count))
    ones = np.ones(len(positions), np.float32)
    token_counts = csr_array((ones, (item_indices, sequence[positions])), shape=(item_count, word_count))
    return hstack([profile_sums, token_counts.sign()], format="csr")


@njit(cache=True, nogil=True)
def _refine_profiles(
    offsets: Array,
    columns: Array,
    scores: Array,
    neighbor_offsets: Array,
    slot_indices: Array,
    shifted_slots: Array,
    min_relevance: float,
    max_neighbors: int,
    entry_count: int,
    sequence: Array,
    positions: Array,
) -> tuple[Array, Array]:
    """Return the columns and L2-normalized values of the largest entries of each position's refined profile.

    Positions are processed in word order, so that a word's profile is indexed once. A product then visits only the
    entries that are still nonzero.
    """
    slot_count = np.uint32(len(shifted_slots))
    max_profile_size = np.diff(offsets).max()
    top_columns = np.zeros((len(positions), entry_count), np.int64)
    top_values = np.zeros((len(positions), entry_count), np.float32)
    # The 1-based index of each column in the current word's profile, or 0. The last element is a sentinel for
    # columns that are shifted out of the window.
    cell_by_column = np.zeros((len(offsets) - 1) * slot_count + 1, np.uint32)
    product, factor, matched_scores = np.zeros((3, max_profile_size + 1), np.float32)
    active_cells = np.empty(max_profile_size + 1, np.uint32)
    matched_cells = np.empty(max_profile_size + 1, np.uint32)
    relevances = np.empty(len(neighbor_offsets), np.float32)
    word, word_columns, word_scores = np.int64(-1), columns[:0], scores[:0]
    unrefined_row = -1  # an output row that holds the current word's unrefined profile
    for row in np.argsort(sequence[positions], kind="mergesort"):
        position = positions[row]
        if sequence[position] != word:
            cell_by_column[word_columns] = 0
            word = np.int64(sequence[position])
            unrefined_row = -1
            word_columns = columns[offsets[word] : offsets[word + 1]]
            word_scores = scores[offsets[word] : offsets[word + 1]]
            for cell in range(len(word_columns)):
                cell_by_column[uint64(word_columns[cell])] = cell + 1
        for index in range(len(neighbor_offsets)):
            column = np.int64(sequence[position + neighbor_offsets[index]]) * slot_count + slot_indices[index]
            cell = cell_by_column[min(column, len(cell_by_column) - 1)]
            relevances[index] = word_scores[cell - 1] if cell else 0
        active_count = -1  # until the first multiplication
        for _ in range(max_neighbors):
            if not relevances.max() > min_relevance:
                break
            best_index = relevances.argmax()
            neighbor, slot = sequence[position + neighbor_offsets[best_index]], slot_indices[best_index]
            for index in range(len(neighbor_offsets)):  # a repeated neighbor counts once
                relevances[index] *= (
                    sequence[position + neighbor_offsets[index]] != neighbor or slot_indices[index] != slot
                )
            neighbor_cells = slice(offsets[neighbor], offsets[neighbor + 1])
            match_count = _intersect_profile(
                columns[neighbor_cells],
                scores[neighbor_cells],
                shifted_slots[slot],
                cell_by_column,
                factor,
                matched_cells,
                matched_scores,
            )
            is_first = active_count < 0
            previous_count, active_count = active_count, 0
            for cell in matched_cells[:match_count] if is_first else active_cells[:previous_count]:
                value = (word_scores[cell - 1] if is_first else product[cell]) * factor[cell]
                if value > 0:
                    product[cell] = value
                    factor[cell] = 0
                    active_cells[active_count] = cell
                    active_count += 1
            for cell in matched_cells[:match_count]:
                factor[cell] = 0
        if active_count < 0 and unrefined_row >= 0:
            top_columns[row] = top_columns[unrefined_row]
            top_values[row] = top_values[unrefined_row]
            continue
        if active_count < 0:
            active_count = len(word_columns)
            unrefined_row = row
            product[1 : active_count + 1] = word_scores
            active_cells[:active_count] = np.arange(1, active_count + 1)
        _write_top_entries(active_cells[:active_count], product, word_columns, top_columns[row], top_values[row])
    return top_columns, top_values


@njit_without_refcounts
def _intersect_profile(
    columns: Array,
    scores: Array,
    shifted_slots: Array,
    cell_by_column: Array,
    factor: Array,
    matched_cells: Array,
    matched_scores: Array,
) -> int:
    """Write a neighbor's maximum score for each cell of the current profile to `factor`. Return the match count.

    `matched_cells` receives the matching cells, possibly with duplicates. `matched_scores` is a scratch buffer.
    """
    slot_count = np.uint32(len(shifted_slots))
    match_count = 0
    for index in range(len(columns)):
        column = np.uint32(columns[uint64(index)])
        if slot_count > 1:
            slot = shifted_slots[column % slot_count]
            column = np.uint32(column - column % slot_count + slot if slot >= 0 else len(cell_by_column) - 1)
        cell = cell_by_column[column]
        matched_cells[uint64(match_count)], matched_scores[uint64(match_count)] = cell, scores[uint64(index)]
        match_count += cell != 0
    for index in range(match_count):
        cell = matched_cells[uint64(index)]
        factor[cell] = max(factor[cell], matched_scores[uint64(index)])
    return match_count


@njit_without_refcounts
def _write_top_entries(cells: Array, product: Array, columns: Array, top_columns: Array, top_values: Array) -> None:
    """Insertion-sort `cells` into the output, and L2-normalize it. Ties go to the lower column."""
    for cell in cells:
        value, column = product[cell], columns[cell - 1]
        rank = len(top_values)
        while rank and (
            top_values[rank - 1] < value or (top_values[rank - 1] == value and top_columns[rank - 1] > column)
        ):
            rank -= 1
            if rank + 1 < len(top_values):
                top_values[rank + 1], top_columns[rank + 1] = top_values[rank], top_columns[rank]
        if rank < len(top_values):
            top_values[rank], top_columns[rank] = value, column
    squared_norm = 0.0
    for value in top_values:
        squared_norm += np.float64(value) ** 2
    for rank in range(len(top_values) if squared_norm else 0):
        top_values[rank] /= np.sqrt(squared_norm)
