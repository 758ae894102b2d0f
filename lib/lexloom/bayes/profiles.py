"""Profiles from counts. The score of context word c for target t is h·ln R, where R estimates P(c | t) / P(c)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from lexloom.arrays import Array, compute_offsets
from lexloom.counts.matrix import Band
from lexloom.text.positions import PositionSlots
from lexloom.utils.threads import map_threads

_SHRINKAGE_COUNT = 250  # h = n / (n + _SHRINKAGE_COUNT) for a context word with count n
_PRUNING_INTERVAL_CELLS = 1 << 25

ScoredCells = tuple[Array, Array, Array]  # rows, columns and scores


@dataclass(frozen=True)
class PruningOptions:
    min_count: int
    threshold: float
    max_entries_per_word: int


def compute_presence_profiles(
    read_bands: Callable[[], Iterable[Band]], word_count: int, pruning: PruningOptions
) -> csr_array:
    """R = (n_tc / Σ n_tc′) / (n_c / Σ n). The diagonal cell counts in the first sum, but gets no score."""
    row_sums = np.zeros(word_count)
    context_counts = np.zeros(word_count)
    for band in read_bands():
        _add_marginals(band.start, band.offsets, band.columns, band.values, row_sums, context_counts)
    return _score_bands(read_bands(), row_sums, context_counts, np.ones(1), pruning, include_diagonal=False)


def compute_positional_profiles(
    bands: Iterable[Band], frequencies: Array, token_count: int, slots: PositionSlots, pruning: PruningOptions
) -> csr_array:
    """R = (n_tcs / (n_t·w_s)) / (n_c / token_count), where slot s spans w_s positions."""
    counts = frequencies.astype(np.float64)
    row_sums = counts * counts.sum() / token_count
    slot_widths = np.bincount(slots.slot_indices).astype(float)
    return _score_bands(bands, row_sums, counts, slot_widths, pruning, include_diagonal=True)


def _score_bands(
    bands: Iterable[Band],
    row_sums: Array,
    context_counts: Array,
    slot_widths: Array,
    pruning: PruningOptions,
    *,
    include_diagonal: bool,
) -> csr_array:
    priors = context_counts / context_counts.sum()
    log_terms = [np.log(np.maximum(term, 1e-30)) for term in (row_sums, priors, slot_widths)]
    shrinkage = context_counts / (context_counts + _SHRINKAGE_COUNT)
    kernel = partial(_score_band, *log_terms, shrinkage, pruning.min_count, pruning.threshold, include_diagonal)
    profiles = csr_array((len(row_sums), len(row_sums) * len(slot_widths)), dtype=np.float32)
    pending: list[ScoredCells] = []

    def run_kernel(band: Band) -> ScoredCells:
        return kernel(band.start, band.offsets, band.columns, band.values.astype(np.int64))

    def merge_pending() -> csr_array:
        rows, columns, scores = map(np.concatenate, zip(*pending, strict=True))
        pending.clear()
        merged = profiles + csr_array((scores, (rows, columns)), shape=profiles.shape)
        return select_top_entries(merged, pruning.max_entries_per_word)

    for cells in map_threads(run_kernel, bands):
        pending.append(cells)
        if sum(len(rows) for rows, _, _ in pending) > max(_PRUNING_INTERVAL_CELLS, profiles.nnz):
            profiles = merge_pending()
    return merge_pending() if pending else profiles


def select_top_entries(profiles: csr_array, k: int) -> csr_array:
    """Return the `k` largest entries of each row. Ties go to the lower column, which is the more frequent word."""
    profiles.sort_indices()
    selected = _compute_top_k_mask(profiles.indptr, profiles.data, k)
    offsets = compute_offsets(np.minimum(np.diff(profiles.indptr), k)).astype(profiles.indptr.dtype)
    return csr_array((profiles.data[selected], profiles.indices[selected], offsets), shape=profiles.shape)


@njit(cache=True, nogil=True)
def _compute_top_k_mask(offsets: Array, scores: Array, k: int) -> Array:
    mask = np.ones(len(scores), np.bool_)
    for row in range(len(offsets) - 1):
        row_scores = scores[offsets[row] : offsets[row + 1]]
        if len(row_scores) > k:
            kth_score = np.partition(row_scores, len(row_scores) - k)[len(row_scores) - k]
            remaining_ties = k - (row_scores > kth_score).sum()
            for index in range(len(row_scores)):
                score = row_scores[index]
                remaining_ties -= score == kth_score
                mask[offsets[row] + index] = score > kth_score or (score == kth_score and remaining_ties >= 0)
    return mask


@njit(cache=True, nogil=True)
def _add_marginals(start: int, offsets: Array, columns: Array, values: Array, row_sums: Array, diagonal: Array) -> None:
    for row in range(start, start + len(offsets) - 1):
        for cell in range(offsets[row - start], offsets[row - start + 1]):
            row_sums[row] += values[cell]
            if columns[cell] == row:
                diagonal[row] = values[cell]
            else:
                row_sums[columns[cell]] += values[cell]


@njit(cache=True, nogil=True)
def _score_band(
    log_row_sums: Array,
    log_priors: Array,
    log_slot_widths: Array,
    shrinkage: Array,
    min_count: int,
    threshold: float,
    include_diagonal: bool,
    start: int,
    offsets: Array,
    columns: Array,
    values: Array,
) -> ScoredCells:
    """A band stores the lower triangle, so each off-diagonal cell is also scored as its transpose."""
    slot_count = len(log_slot_widths)
    capacity = 2 * (values >= min_count).sum()
    output_rows = np.empty(capacity, np.int32)
    output_columns = np.empty(capacity, np.int32)
    scores = np.empty(capacity, np.float32)
    size = 0
    for row in range(start, start + len(offsets) - 1):
        for cell in range(offsets[row - start], offsets[row - start + 1]):
            if values[cell] < min_count:
                continue
            column_word, slot = divmod(np.int64(columns[cell]), slot_count)
            log_count = np.log(values[cell]) - log_slot_widths[slot]
            for transposed in range(2 if column_word != row else int(include_diagonal)):
                target, context = (column_word, row) if transposed else (row, column_word)
                context_slot = slot_count - 1 - slot if transposed else slot
                score = shrinkage[context] * (log_count - log_row_sums[target] - log_priors[context])
                if score > threshold:
                    output_rows[size] = target
                    output_columns[size] = context * slot_count + context_slot
                    scores[size] = score
                    size += 1
    return output_rows[:size].copy(), output_columns[:size].copy(), scores[:size].copy()
