"""The sums over all pairs of texts that the statistics of two matrices need, from one pass over their tiles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexloom.agreement.matrix_summary import MatrixSummary, get_tile_orientations
from lexloom.arrays import Array
from lexloom.numerics.tiled_matrix import TiledMatrix


@dataclass(frozen=True)
class PairSums:
    """Sums over the ordered pairs of distinct texts.

    The moments are the sums of x, y, x², y² and xy. Index 0 of their first axis is for the standardized distances,
    and index 1 for the residuals of the regression on length.
    """

    per_text_moments: Array  # (2, 5, n) over each text's row
    resampled_moments: Array  # (2, 5, resamples) with each pair weighted by its texts' counts in the resample
    kernel_products: Array  # (2, 2) inner products of the U-centered squared distances
    neighbor_products: Array  # (2, 2) inner products of the neighbor weights


class _TileSums(NamedTuple):
    """The contribution of a tile and its transpose to `PairSums`, with the first two axes of the moments flattened."""

    row_moments: Array
    column_moments: Array
    resampled_moments: Array
    kernel_products: Array
    neighbor_products: Array


def compute_pair_sums(
    x: TiledMatrix, y: TiledMatrix, x_summary: MatrixSummary, y_summary: MatrixSummary, resample_counts: Array
) -> PairSums:
    """`resample_counts` (n, resamples) is the number of occurrences of each text in each bootstrap resample."""
    resample_counts = resample_counts.astype(np.float32)

    def sum_tile(rows: slice, columns: slice, x_tile: Array, y_tile: Array) -> _TileSums:
        def zero_diagonal(values: Array) -> Array:
            if rows == columns:
                np.fill_diagonal(values, 0)
            return values

        multiplicity = 1 if rows == columns else 2  # an off-diagonal tile also represents its transpose
        operands = (x_summary, x_tile), (y_summary, y_tile)
        standardized = [zero_diagonal(summary.standardize_tile(tile)) for summary, tile in operands]
        residuals = [zero_diagonal(summary.compute_residuals(rows, columns, tile)) for summary, tile in operands]
        row_moments, column_moments, resampled_moments = [], [], []
        for x_values, y_values in standardized, residuals:
            for term in x_values, y_values, x_values * x_values, y_values * y_values, x_values * y_values:
                row_moments.append(term.sum(axis=1))
                column_moments.append(term.sum(axis=0) * (multiplicity - 1))
                weighted = term.astype(np.float32) @ resample_counts[columns]
                weighted_sums = (weighted * resample_counts[rows]).sum(axis=0, dtype=np.float64)
                resampled_moments.append(multiplicity * weighted_sums)

        kernel_products = multiplicity * _compute_inner_products(
            [zero_diagonal(_u_center_squares(summary, rows, columns, tile)) for summary, tile in operands]
        )
        neighbor_products = np.zeros((2, 2))
        for x_oriented, y_oriented in zip(
            get_tile_orientations(rows, columns, x_tile), get_tile_orientations(rows, columns, y_tile), strict=True
        ):
            neighbor_products += _compute_inner_products(
                [x_summary.compute_neighbor_weights(*x_oriented), y_summary.compute_neighbor_weights(*y_oriented)]
            )
        return _TileSums(
            np.array(row_moments),
            np.array(column_moments),
            np.array(resampled_moments),
            kernel_products,
            neighbor_products,
        )

    per_text_moments = np.zeros((10, x.size))
    resampled_moments = np.zeros((10, resample_counts.shape[1]))
    kernel_products, neighbor_products = np.zeros((2, 2)), np.zeros((2, 2))
    for rows, columns, tile_sums in x.map_tiles(sum_tile, y):
        per_text_moments[:, rows] += tile_sums.row_moments
        per_text_moments[:, columns] += tile_sums.column_moments
        resampled_moments += tile_sums.resampled_moments
        kernel_products += tile_sums.kernel_products
        neighbor_products += tile_sums.neighbor_products
    return PairSums(
        per_text_moments.reshape(2, 5, -1), resampled_moments.reshape(2, 5, -1), kernel_products, neighbor_products
    )


def _compute_inner_products(tiles: list[Array]) -> Array:
    return np.array([[np.vdot(left, right) for right in tiles] for left in tiles], np.float64)


def _u_center_squares(summary: MatrixSummary, rows: slice, columns: slice, tile: Array) -> Array:
    """With U-centering (Székely and Rizzo 2014), the expected inner product of independent matrices is zero."""
    square_sums = summary.square_sums
    denominator = max(1, len(square_sums) - 2)
    centering_terms = square_sums / denominator - square_sums.sum() / (2 * denominator * (denominator + 1))
    return (np.square(tile) - centering_terms[rows, None] - centering_terms[columns]) / summary.distance_range[1] ** 2
