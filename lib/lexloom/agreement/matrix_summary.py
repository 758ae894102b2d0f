"""The statistics of one distance matrix that every comparison with another matrix reuses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexloom.agreement.length_residuals import standardize_values
from lexloom.agreement.mds import classical_mds
from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.numerics.tiled_matrix import TiledMatrix

MAX_TESTED_TEXTS = 2500  # permutation tests need the matrix in memory
MDS_AXIS_COUNT = 10
_MAX_NEIGHBORS = 10
_TIE_TOLERANCE = 1e-9  # relative to the largest distance


@dataclass(frozen=True)
class MatrixSummary:
    """Sums exclude the diagonal. Every field is an array, so that it can be stored without conversion."""

    distance_range: Array  # the minimum and the maximum distance
    moments: Array  # the mean and the standard deviation
    square_sums: Array  # (n,) each row's sum of squares
    standardized_lengths: Array  # (n,) z-scores of the text lengths
    length_coefficients: Array  # the regression coefficients of 1, the longer length and the length difference
    nearest_indices: Array  # (n,) each text's nearest neighbor
    kth_distances: Array  # (n,) the distance to its k-th nearest neighbor
    tie_weights: Array  # (n,) the fractional neighbor weight of each text at that distance
    points: Array  # (n, MDS_AXIS_COUNT) from classical MDS
    strains: Array
    tested_indices: Array  # the texts that permutation tests use: all, or a random sample of MAX_TESTED_TEXTS
    tested_distances: Array  # the submatrix of those texts
    tested_lengths: Array  # their lengths, not standardized

    @property
    def is_constant(self) -> bool:
        return bool(np.ptp(self.distance_range) <= 1e-12 * self.distance_range[1])

    def standardize_tile(self, tile: Array) -> Array:
        return (tile - self.moments[0]) / self.moments[1]

    def compute_residuals(self, rows: slice, columns: slice, tile: Array) -> Array:
        """Return the residuals of the regression on length, in standard deviations of the distances."""
        longer, difference = _compute_length_terms(self.standardized_lengths[rows], self.standardized_lengths[columns])
        intercept, longer_slope, difference_slope = self.length_coefficients
        return (tile - intercept - longer_slope * longer - difference_slope * difference) / self.moments[1]

    def compute_neighbor_weights(self, rows: slice, tile: Array) -> Array:
        """Return 1 for each row's k nearest columns and 0 for the rest. Ties at rank k get fractional weights."""
        is_nearer, is_tied = _compare_to_kth_distances(tile, self.kth_distances[rows], self.distance_range[1])
        return is_nearer + is_tied * self.tie_weights[rows, None].astype(np.float32)


class _RowStatistics(NamedTuple):
    """Statistics of each row of a tile or of the full matrix, excluding the diagonal."""

    square_sums: Array
    smallest_distances: Array  # (rows, k)
    nearest_indices: Array


def compute_neighbor_count(text_count: int) -> int:
    return int(np.clip(text_count // 10, 1, _MAX_NEIGHBORS))


def summarize_matrix(distances: Array | TiledMatrix, lengths: Array | None = None, seed: int = 0) -> MatrixSummary:
    """Summarize `distances` (n, n). Without `lengths` (n,), nothing is controlled for."""
    matrix = TiledMatrix.from_matrix(distances)
    text_count = matrix.size
    lengths = np.zeros(text_count) if lengths is None else np.asarray(lengths, np.float64)
    if text_count < 2 or lengths.shape != (text_count,) or not np.isfinite(lengths).all():
        raise InputError(
            f"Expected at least 2 texts and one finite length for each, "
            f"got {text_count} texts and lengths of shape {lengths.shape}."
        )
    standardized_lengths = standardize_values(lengths)
    shift = float(matrix[0, 1])  # subtracted from every distance, to avoid cancellation in the variance
    gram, max_distance, row_statistics = _scan_tiles(matrix, standardized_lengths, shift)
    kth_distances = row_statistics.smallest_distances[:, -1]
    tie_weights = _compute_tie_weights(matrix, kth_distances, max_distance)

    shifted_mean = gram[0, 3] / gram[0, 0]
    standard_deviation = np.sqrt(max(0, gram[3, 3] / gram[0, 0] - shifted_mean**2))
    mds = classical_mds(matrix, MDS_AXIS_COUNT)
    tested_indices = np.sort(np.random.default_rng(seed).permutation(text_count)[:MAX_TESTED_TEXTS])
    return MatrixSummary(
        distance_range=np.array([row_statistics.smallest_distances.min(), max_distance]),
        moments=np.array([shifted_mean + shift, standard_deviation or 1]),
        square_sums=row_statistics.square_sums,
        standardized_lengths=standardized_lengths,
        length_coefficients=np.linalg.lstsq(gram[:3, :3], gram[:3, 3], rcond=1e-12)[0] + [shift, 0, 0],
        nearest_indices=row_statistics.nearest_indices,
        kth_distances=kth_distances,
        tie_weights=tie_weights,
        points=mds.points,
        strains=mds.strains,
        tested_indices=tested_indices,
        tested_distances=matrix.read_entries(tested_indices, tested_indices),
        tested_lengths=lengths[tested_indices],
    )


def get_tile_orientations(rows: slice, columns: slice, tile: Array) -> list[tuple[slice, Array]]:
    """Return a tile and its transpose, each with its rows. A diagonal tile is returned once, with infinite diagonal."""
    if rows != columns:
        return [(rows, tile), (columns, np.ascontiguousarray(tile.T))]
    tile = tile.copy()
    np.fill_diagonal(tile, np.inf)
    return [(rows, tile)]


def _scan_tiles(matrix: TiledMatrix, lengths: Array, shift: float) -> tuple[Array, float, _RowStatistics]:
    """Validate the tiles. Return the Gram matrix of the regression, the maximum distance and the row statistics.

    The Gram matrix is over pairs, of the terms 1, longer length, length difference and distance - `shift`.
    """
    text_count, k = matrix.size, compute_neighbor_count(matrix.size)

    def scan_tile(rows: slice, columns: slice, tile: Array) -> tuple[Array, float, list[_RowStatistics]]:
        if not (np.isfinite(tile).all() and tile.min() >= 0):
            raise InputError("Distances must be finite and non-negative.")
        if rows == columns and not np.allclose(tile, tile.T, atol=1e-6 * tile.max()):
            raise InputError("A distance matrix must be symmetric.")
        terms = np.stack([np.ones_like(tile), *_compute_length_terms(lengths[rows], lengths[columns]), tile - shift])
        pair_terms = terms[:, *np.triu_indices(len(tile), 1)] if rows == columns else terms.reshape(4, -1)
        statistics = [
            _compute_row_statistics(oriented_tile, k) for _, oriented_tile in get_tile_orientations(rows, columns, tile)
        ]
        return pair_terms @ pair_terms.T, pair_terms[3].max(initial=-np.inf) + shift, statistics

    gram, max_distance = np.zeros((4, 4)), 0.0
    totals = _RowStatistics(np.zeros(text_count), np.full((text_count, k), np.inf), np.zeros(text_count, np.int64))
    for rows, columns, (tile_gram, tile_max, statistics) in matrix.map_tiles(scan_tile):
        gram += tile_gram
        max_distance = max(max_distance, tile_max)
        _merge_row_statistics(totals, statistics[0], rows, columns.start)
        if rows != columns:
            _merge_row_statistics(totals, statistics[1], columns, rows.start)
    return gram, max_distance, totals


def _compute_row_statistics(tile: Array, k: int) -> _RowStatistics:
    return _RowStatistics(
        square_sums=np.square(tile).sum(axis=1, where=np.isfinite(tile)),
        smallest_distances=np.partition(tile, min(k, tile.shape[1]) - 1)[:, :k],
        nearest_indices=tile.argmin(axis=1),
    )


def _merge_row_statistics(totals: _RowStatistics, update: _RowStatistics, rows: slice, first_column: int) -> None:
    k = totals.smallest_distances.shape[1]
    totals.square_sums[rows] += update.square_sums
    is_nearer = update.smallest_distances.min(axis=1) < totals.smallest_distances[rows, 0]
    np.copyto(totals.nearest_indices[rows], first_column + update.nearest_indices, where=is_nearer)
    candidates = np.hstack([totals.smallest_distances[rows], update.smallest_distances])
    totals.smallest_distances[rows] = np.sort(candidates)[:, :k]


def _compute_tie_weights(matrix: TiledMatrix, kth_distances: Array, max_distance: float) -> Array:
    """Return the weight of a tied neighbor in each row, such that the row's neighbor weights sum to k."""

    def count_neighbors(rows: slice, columns: slice, tile: Array) -> list[tuple[slice, Array]]:
        tile_counts = []
        for oriented_rows, oriented_tile in get_tile_orientations(rows, columns, tile):
            masks = _compare_to_kth_distances(oriented_tile, kth_distances[oriented_rows], max_distance)
            tile_counts.append((oriented_rows, np.sum(masks, axis=2)))
        return tile_counts

    counts = np.zeros((2, matrix.size))
    for _, _, tile_counts in matrix.map_tiles(count_neighbors):
        for rows, row_counts in tile_counts:
            counts[:, rows] += row_counts
    nearer_counts, tied_counts = counts
    return (compute_neighbor_count(matrix.size) - nearer_counts) / tied_counts


def _compute_length_terms(row_lengths: Array, column_lengths: Array) -> tuple[Array, Array]:
    """Return the longer length and the absolute length difference of each pair."""
    return np.maximum.outer(row_lengths, column_lengths), np.abs(np.subtract.outer(row_lengths, column_lengths))


def _compare_to_kth_distances(tile: Array, kth_distances: Array, max_distance: float) -> tuple[Array, Array]:
    """Return the masks of the entries that are below, and tied with, their row's k-th distance."""
    tolerance = _TIE_TOLERANCE * max_distance
    is_nearer = tile < kth_distances[:, None] - tolerance
    return is_nearer, (tile <= kth_distances[:, None] + tolerance) & ~is_nearer
