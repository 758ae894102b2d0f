"""The Mantel test: a permutation test of the correlation between two distance matrices."""

from dataclasses import dataclass
from itertools import pairwise
from math import isqrt

import numpy as np
from numba import njit

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.utils.threads import limit_library_threads, map_threads

_PAIRS_PER_BATCH = 2048  # per permutation, so that a batch stays in the CPU cache
_PAIRS_PER_TASK = 50_000
_STRATUM_SIZE = 4  # texts of similar length
_CORRELATION_TOLERANCE = 1e-6  # the rounding error of a correlation in float32


@dataclass(frozen=True)
class MantelResult:
    """Both fields are None if a matrix is constant or has fewer than three items."""

    correlation: float | None
    p_value: float | None


def mantel(
    first: Array, second: Array, *, permutations: int = 999, seed: int = 0, stratify_by: Array | None = None
) -> MantelResult:
    """Test the correlation of two distance matrices by permuting their items.

    Args:
        first: A symmetric matrix of shape (n, n).
        second: A symmetric matrix over the same items.
        permutations: The number of permutations in the null distribution.
        seed: The random seed of the permutations.
        stratify_by: One value per item, shape (n,). Items are then permuted only within strata of similar
            values, which preserves the test's level if the variance of the distances depends on that value.

    Returns:
        Pearson's correlation over the pairs of items, and its two-sided p-value.

    Raises:
        InputError: The shapes differ or are not square, a distance is not finite, or `permutations` is below 1.
    """
    item_count = len(first)
    if first.shape != (item_count, item_count) or second.shape != first.shape:
        raise InputError(f"Expected two square matrices of equal shape, got {first.shape} and {second.shape}.")
    if permutations < 1:
        raise InputError(f"permutations must be at least 1, got {permutations}.")
    first, second = np.ascontiguousarray(first, np.float64), np.ascontiguousarray(second, np.float64)
    first_mean, first_norm = _compute_mean_and_norm(first)
    second_mean, second_norm = _compute_mean_and_norm(second)
    if not np.isfinite([first_mean, first_norm, second_mean, second_norm]).all():
        raise InputError("The Mantel test requires finite distances, got NaN or infinity.")
    if first_norm <= 1e-12 * abs(first_mean) * item_count or second_norm <= 1e-12 * abs(second_mean) * item_count:
        return MantelResult(None, None)

    # The mean and the norm are invariant under permutation, so each correlation is a dot product.
    x, y = _standardize_matrix(first, first_mean, first_norm), _standardize_matrix(second, second_mean, second_norm)
    correlations = _compute_permuted_correlations(x, y, permutations, seed, stratify_by)
    deviations = np.abs(correlations - (0 if stratify_by is None else correlations.mean()))
    p_value = (deviations >= deviations[0] - _CORRELATION_TOLERANCE).mean()
    correlation = _sum_centered_products(first, second, first_mean, second_mean) / first_norm / second_norm
    return MantelResult(float(np.clip(correlation, -1, 1)), float(p_value))


def _compute_permuted_correlations(
    x: Array, y: Array, permutations: int, seed: int, stratify_by: Array | None
) -> Array:
    """Return the observed correlation of two standardized matrices, followed by `permutations` null correlations.

    One matrix product pairs each of √N permutations of `x` with each of √N permutations of `y`. The results are
    pairwise independent, and the identity is exchangeable with every other cell, so the test remains exact.
    """
    item_count = len(x)
    rng = np.random.default_rng(seed)
    order_count = isqrt(permutations) + 1
    x_orders = _sample_permutations(item_count, stratify_by, order_count, rng)
    y_orders = _sample_permutations(item_count, stratify_by, order_count, rng)
    selected_cells = np.append(0, 1 + rng.choice(order_count**2 - 1, permutations, replace=False))

    def sum_row_products(rows: range) -> Array:
        return _sum_permuted_products(x, y, x_orders, y_orders, rows.start, rows.stop)

    with limit_library_threads():
        correlations = sum(map_threads(sum_row_products, _partition_rows(item_count)), np.zeros(1))
    return correlations.ravel()[selected_cells]


def _partition_rows(row_count: int) -> list[range]:
    """Split the rows of a lower triangle into ranges of about `_PAIRS_PER_TASK` pairs."""
    pair_offsets = np.arange(row_count) * np.arange(-1, row_count - 1) // 2
    start_rows = pair_offsets.searchsorted(np.arange(0, pair_offsets[-1], _PAIRS_PER_TASK))
    return [range(start, stop) for start, stop in pairwise(np.unique([*start_rows, row_count]))]


def _sample_permutations(
    item_count: int, stratify_by: Array | None, order_count: int, rng: np.random.Generator
) -> Array:
    """Return an array (order_count, item_count) whose first row is the identity."""
    if stratify_by is None:
        orders = rng.permuted(np.tile(np.arange(item_count), (order_count, 1)), axis=1)
    else:
        sorted_items = np.argsort(stratify_by, kind="stable")
        strata = np.minimum(np.arange(item_count) // _STRATUM_SIZE, max(0, item_count // _STRATUM_SIZE - 1))
        permuted_ranks = np.argsort(strata + rng.random((order_count, item_count)))
        orders = sorted_items[permuted_ranks][:, np.argsort(sorted_items)]
    orders[0] = np.arange(item_count)
    return orders.astype(np.uint32)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _compute_mean_and_norm(matrix: Array) -> tuple[float, float]:
    """Return the mean of the lower triangle, and its L2 norm after centering."""
    total = 0.0
    for row in range(len(matrix)):
        for column in range(row):
            total += matrix[row, column]
    mean = total / max(1, len(matrix) * (len(matrix) - 1) // 2)
    return mean, np.sqrt(_sum_centered_products(matrix, matrix, mean, mean))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_centered_products(x: Array, y: Array, x_mean: float, y_mean: float) -> float:
    total = 0.0
    for row in range(len(x)):
        for column in range(row):
            total += (x[row, column] - x_mean) * (y[row, column] - y_mean)
    return total


@njit(cache=True, nogil=True)
def _standardize_matrix(matrix: Array, mean: float, norm: float) -> Array:
    standardized = np.empty(matrix.shape, np.float32)
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            standardized[row, column] = (matrix[row, column] - mean) * (1 / norm)
    return standardized


@njit(cache=True, nogil=True)
def _sum_permuted_products(
    x: Array, y: Array, x_orders: Array, y_orders: Array, start_row: int, stop_row: int
) -> Array:
    """Return Σ x[a[i], a[j]]·y[b[i], b[j]] over start_row ≤ i < stop_row and j < i, for all orders a and b."""
    sums = np.zeros((len(x_orders), len(y_orders)))
    rows_per_batch = max(1, _PAIRS_PER_BATCH // stop_row)
    for start in range(start_row, stop_row, rows_per_batch):
        stop = min(stop_row, start + rows_per_batch)
        sums += _gather_permuted_rows(x, x_orders, start, stop) @ _gather_permuted_rows(y, y_orders, start, stop).T
    return sums


@njit(nogil=True)
def _gather_permuted_rows(matrix: Array, orders: Array, start: int, stop: int) -> Array:
    entries = np.empty((len(orders), (start + stop - 1) * (stop - start) // 2), np.float32)
    for order_index, order in enumerate(orders):
        offset = 0
        for row in range(start, stop):
            source, target = matrix[order[row]], entries[order_index, offset:]
            for column in range(row):
                target[column] = source[order[column]]
            offset += row
    return entries
