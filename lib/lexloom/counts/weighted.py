"""The weighted count matrix that `svd` factorizes, and its products with dense blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.counts.matrix import Band, BandMapper, Counts, compute_units_per_count
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.lanczos import BLOCK_COLUMN_COUNT
from lexloom.utils.batching import batch_by_weight
from lexloom.utils.threads import map_threads

_PREFETCH_DISTANCE_CELLS = 8
_CELLS_PER_PRODUCT_ROW = 24  # with fewer, adding a thread's partial product costs more than computing it

WeightFunction = Callable[[Array, Array, Array], Array]  # maps the counts, rows and columns of cells to their weights


@dataclass(frozen=True)
class _WeightedBand(Band):
    transposed_values: Array  # the weights at (column, row); `values` has those at (row, column)


class WeightedMatrix:
    """A weighted matrix A. Like the counts, it has one entry for a cell and its transpose."""

    def __init__(self, counts: Counts, weight_function: WeightFunction, *, symmetric: bool) -> None:
        self._map_bands = counts.map_bands(partial(_weight_band, weight_function, symmetric, counts.window))

    def multiply_gram(self, block: Array) -> Array:
        """Return A Aᵀ `block`."""
        return self._multiply_block(self._multiply_block(block, transposed=True), transposed=False)

    def multiply_transposed(self, vectors: Array) -> Array:
        """Return Aᵀ `vectors`, for any number of columns."""
        column_count = vectors.shape[1]
        padded = np.pad(vectors, ((0, 0), (0, -column_count % BLOCK_COLUMN_COUNT)))
        blocks = np.hsplit(padded, padded.shape[1] // BLOCK_COLUMN_COUNT)
        products = [self._multiply_block(block.copy(), transposed=True) for block in blocks]
        return np.hstack(products)[:, :column_count]

    def _multiply_block(self, block: Array, *, transposed: bool) -> Array:
        return _sum_in_order(self._map_bands(partial(_multiply_group, block, transposed)), np.zeros_like(block))


def convert_units_to_counts(window: int, band: Band) -> Band:
    return replace(band, values=band.values.astype(np.float32) / np.float32(compute_units_per_count(window)))


def compute_row_sums(map_bands: BandMapper, row_count: int) -> Array:
    """Return the row sums of the full symmetric matrix."""
    return _sum_in_order(map_bands(partial(_compute_group_row_sums, row_count)), np.zeros(row_count))


def _sum_in_order(partial_sums: Iterable[Array], total: Array) -> Array:
    """Add to `total` in a fixed order, independent of threads and tasks. A partial sum may omit trailing rows."""
    for partial_sum in partial_sums:
        total[: len(partial_sum)] += partial_sum
    return total


def _weight_band(weight_function: WeightFunction, symmetric: bool, window: int, band: Band) -> _WeightedBand:
    rows, counts = band.rows, convert_units_to_counts(window, band).values

    def compute_weights(word_ids: Array, context_ids: Array) -> Array:
        weights = weight_function(counts, word_ids, context_ids)
        weights[word_ids == context_ids] /= 2  # a diagonal cell is applied twice: as itself and as its transpose
        return weights

    lower_weights = compute_weights(rows, band.columns)
    upper_weights = lower_weights if symmetric else compute_weights(band.columns, rows)
    return _WeightedBand(band.start, band.offsets, band.columns, lower_weights, upper_weights)


def _multiply_group(block: Array, transposed: bool, bands: Iterable[_WeightedBand]) -> Array:
    def multiply_batch(batch: Sequence[_WeightedBand]) -> Array:
        product = np.zeros((batch[-1].stop, BLOCK_COLUMN_COUNT), np.float32)
        for band in batch:
            lower_weights = band.transposed_values if transposed else band.values
            upper_weights = band.values if transposed else band.transposed_values
            _multiply_band(band.start, band.offsets, band.columns, lower_weights, upper_weights, block, product)
        return product

    batches = batch_by_weight(bands, lambda band: len(band.columns) / band.stop, _CELLS_PER_PRODUCT_ROW)
    return _sum_in_order(map_threads(multiply_batch, batches), np.zeros_like(block))


def _compute_group_row_sums(row_count: int, bands: Iterable[Band]) -> Array:
    row_sums = np.zeros(row_count)
    for band in bands:
        _add_row_sums(band.start, band.offsets, band.columns, band.values, row_sums)
    return row_sums


@njit(cache=True, nogil=True)
def _add_row_sums(first_row: int, offsets: Array, columns: Array, values: Array, row_sums: Array) -> None:
    for index in range(len(offsets) - 1):
        for cell in range(offsets[index], offsets[index + 1]):
            row_sums[first_row + index] += values[cell]
            if columns[cell] != first_row + index:
                row_sums[columns[cell]] += values[cell]


@njit(cache=True, nogil=True, fastmath=True)
def _multiply_band(
    first_row: int,
    offsets: Array,
    columns: Array,
    lower_weights: Array,
    upper_weights: Array,
    block: Array,
    product: Array,
) -> None:
    block_row, row_product = np.empty(BLOCK_COLUMN_COUNT, np.float32), np.empty(BLOCK_COLUMN_COUNT, np.float32)
    for index in range(len(offsets) - 1):
        row = uint64(first_row + index)
        for lane in range(BLOCK_COLUMN_COUNT):
            block_row[lane], row_product[lane] = block[row, lane], 0
        for cell in range(uint64(offsets[index]), uint64(offsets[index + 1])):
            prefetch_cell = min(cell + uint64(_PREFETCH_DISTANCE_CELLS), uint64(len(columns) - 1))
            prefetch_start = np.int64(columns[prefetch_cell]) * BLOCK_COLUMN_COUNT
            for line_offset in range(0, BLOCK_COLUMN_COUNT, 16):
                prefetch(block, prefetch_start + line_offset)
                prefetch(product, prefetch_start + line_offset)
            column, lower_weight, upper_weight = columns[cell], lower_weights[cell], upper_weights[cell]
            for lane in range(BLOCK_COLUMN_COUNT):
                row_product[lane] += lower_weight * block[column, lane]
            for lane in range(BLOCK_COLUMN_COUNT):
                product[column, lane] += upper_weight * block_row[lane]
        for lane in range(BLOCK_COLUMN_COUNT):
            product[row, lane] += row_product[lane]
