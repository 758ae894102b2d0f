"""Cosine and angular distances between vectors."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from lexloom.arrays import Array, normalize_rows
from lexloom.errors import InputError
from lexloom.numerics.tiled_matrix import TileBounds, list_tile_bounds
from lexloom.utils.threads import limit_library_threads, map_threads

_TILE_SIZE = 512
_MAX_UNTILED_ENTRIES = 1 << 22


def cosine_matrix(vectors: ArrayLike, others: ArrayLike | None = None) -> Array:
    """Compute 1 - cosine similarity between vectors. A zero vector is at distance 1 from every other vector.

    Args:
        vectors: An array of shape (n, dim).
        others: An array of shape (m, dim) for the columns. Defaults to `vectors`.

    Returns:
        An array of shape (n, m): float32 if all inputs are float32, and otherwise float64.

    Raises:
        InputError: An input is not two-dimensional or not finite, or the inputs differ in `dim`.
    """
    is_symmetric = others is None
    row_vectors = _normalize_vectors(vectors)
    column_vectors = row_vectors if others is None else _normalize_vectors(others)
    dim = row_vectors.shape[1]
    if dim != column_vectors.shape[1]:
        raise InputError(f"vectors and others must have the same dimension, got {dim} and {column_vectors.shape[1]}.")
    distances = np.empty((len(row_vectors), len(column_vectors)), np.result_type(row_vectors, column_vectors))
    # Rounding error would give equal vectors a nonzero distance, and a constant matrix would not be detected.
    zero_threshold = 8 * np.finfo(distances.dtype).eps * (1 if distances.dtype == np.float32 else dim)

    def fill_tile(bounds: TileBounds) -> None:
        rows, columns = bounds
        cosines = row_vectors[rows] @ column_vectors[columns].T
        _write_distances(cosines, zero_threshold, distances, rows.start, columns.start, is_symmetric)

    if distances.size <= _MAX_UNTILED_ENTRIES:
        np.matmul(row_vectors, column_vectors.T, out=distances)
        _write_distances(distances, zero_threshold, distances, 0, 0, False)
    else:
        with limit_library_threads():  # each thread finishes a tile while it is in the CPU cache
            list(map_threads(fill_tile, _plan_tiles(len(row_vectors), len(column_vectors), is_symmetric)))
    if is_symmetric:
        np.fill_diagonal(distances, 0)
    return distances


def angular_matrix(vectors: ArrayLike, others: ArrayLike | None = None) -> Array:
    """Compute the angles between vectors, as fractions of 180°. Unlike cosine distance, this is a metric.

    Args:
        vectors: An array of shape (n, dim).
        others: An array of shape (m, dim) for the columns. Defaults to `vectors`.

    Returns:
        A float64 array of shape (n, m), with values in [0, 1].

    Raises:
        InputError: An input is not two-dimensional or not finite, or the inputs differ in `dim`.
    """
    # A small angle is proportional to the square root of its cosine distance, which float32 would round to zero.
    others = None if others is None else np.asarray(others, np.float64)
    distances = cosine_matrix(np.asarray(vectors, np.float64), others)
    cosines = np.subtract(1, distances, out=distances).clip(-1, 1, out=distances)
    angles = np.arccos(cosines, out=cosines)
    return np.divide(angles, np.pi, out=angles)


def _normalize_vectors(vectors: ArrayLike) -> Array:
    array = np.asarray(vectors)
    if array.ndim != 2 or not np.isfinite(array).all():
        raise InputError(f"Vectors must be finite and have shape (n, dim), got shape {array.shape}.")
    return normalize_rows(array if array.dtype == np.float32 else array.astype(np.float64, copy=False))


def _plan_tiles(row_count: int, column_count: int, is_symmetric: bool) -> Iterable[TileBounds]:
    if is_symmetric:
        return list_tile_bounds(row_count, _TILE_SIZE)
    row_slices = [slice(start, start + _TILE_SIZE) for start in range(0, row_count, _TILE_SIZE)]
    column_slices = [slice(start, start + _TILE_SIZE) for start in range(0, column_count, _TILE_SIZE)]
    return product(row_slices, column_slices)


@njit(cache=True, nogil=True)
def _write_distances(
    cosines: Array, zero_threshold: float, distances: Array, first_row: int, first_column: int, is_symmetric: bool
) -> None:
    """Convert a tile of `cosines` in place and copy it into `distances`, with its transpose if `is_symmetric`."""
    row_count, column_count = cosines.shape
    typed_one = np.ones(1, cosines.dtype)[0]
    for row in range(row_count):
        source, target = cosines[row], distances[first_row + row, first_column : first_column + column_count]
        for column in range(column_count):
            distance = typed_one - source[column]
            source[column] = target[column] = distance * (distance >= zero_threshold)
    for column_start in range(0, column_count if is_symmetric and first_row != first_column else 0, 16):
        for row_start in range(0, row_count, 64):
            for column in range(column_start, min(column_count, column_start + 16)):
                for row in range(row_start, min(row_count, row_start + 64)):
                    distances[first_column + column, first_row + row] = cosines[row, column]
