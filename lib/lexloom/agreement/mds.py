"""Classical multidimensional scaling."""

from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array, fix_signs
from lexloom.numerics.lanczos import compute_leading_eigenpairs
from lexloom.numerics.tiled_matrix import DEFAULT_TILE_SIZE, TiledMatrix

_RESIDUAL_TOLERANCE = 1e-3  # relative to the eigenvalue


@dataclass(frozen=True)
class MdsResult:
    """The result of `classical_mds`.

    Attributes:
        points: The coordinates, shape (n, dim). An axis without a positive eigenvalue is zero.
        strains: Shape (dim,). Entry k - 1 is the strain of the first k axes: the fraction of the Gram matrix's norm
            that they do not reproduce.
    """

    points: Array
    strains: Array


def classical_mds(distances: Array | TiledMatrix, dim: int = 2) -> MdsResult:
    """Compute the points whose inner products best approximate the Gram matrix, the double-centered -d²/2.

    Args:
        distances: A symmetric matrix of shape (n, n).
        dim: The number of axes.

    Returns:
        The `points` (n, dim) and their `strains` (dim,).

    Raises:
        InputError: `distances` is not square.
    """
    matrix = TiledMatrix.from_matrix(distances)
    item_count, axis_count = matrix.size, min(dim, matrix.size)
    row_mean_squares = _compute_row_mean_squares(matrix)
    mean_square = row_mean_squares.mean()
    if not mean_square:
        return MdsResult(np.zeros((item_count, dim)), np.zeros(dim))
    # The Gram matrix is in units of `mean_square`, so that it fits the range of float32.
    centering_terms = row_mean_squares / mean_square / 2 - 0.25

    def compute_gram_tile(rows: slice, columns: slice, tile: Array) -> Array:
        gram_tile = np.square(tile)
        gram_tile *= -0.5 / mean_square
        gram_tile += centering_terms[rows, None]
        gram_tile += centering_terms[columns]
        return gram_tile

    def multiply_gram(block: Array) -> Array:
        def multiply_tile(rows: slice, columns: slice, tile: Array) -> tuple[Array, Array]:
            gram_tile = compute_gram_tile(rows, columns, tile).astype(np.float32)
            return gram_tile @ block[columns], gram_tile.T @ block[rows] * (rows != columns)

        product = np.zeros_like(block)
        for rows, columns, (tile_product, transposed_product) in matrix.map_tiles(multiply_tile):
            product[rows] += tile_product
            product[columns] += transposed_product
        return product

    def compute_squared_norm(rows: slice, columns: slice, tile: Array) -> float:
        return np.square(compute_gram_tile(rows, columns, tile)).sum() * (1 if rows == columns else 2)

    if item_count <= DEFAULT_TILE_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(compute_gram_tile(slice(None), slice(None), np.asarray(matrix)))
        eigenvalues, eigenvectors = eigenvalues[::-1][:axis_count], eigenvectors[:, ::-1][:, :axis_count]
        zero_threshold = 1e-10
    else:
        eigenvalues, eigenvectors = compute_leading_eigenpairs(
            multiply_gram, item_count, axis_count, tolerance=_RESIDUAL_TOLERANCE
        )
        zero_threshold = 1e-5
    eigenvalues = np.where(eigenvalues > zero_threshold * eigenvalues.max(), eigenvalues, 0)

    padding = (0, dim - axis_count)
    points = np.pad(fix_signs(eigenvectors) * np.sqrt(eigenvalues * mean_square), ((0, 0), padding))
    squared_norm = sum(tile_norm for _, _, tile_norm in matrix.map_tiles(compute_squared_norm))
    explained_fractions = np.cumsum(np.pad(eigenvalues, padding) ** 2) / squared_norm
    return MdsResult(points, np.sqrt(np.maximum(0, 1 - explained_fractions)))


def _compute_row_mean_squares(matrix: TiledMatrix) -> Array:
    def sum_squares(rows: slice, columns: slice, tile: Array) -> tuple[Array, Array]:
        squares = np.square(tile)
        return squares.sum(axis=1), squares.sum(axis=0)

    means = np.zeros(matrix.size)
    for rows, columns, (row_sums, column_sums) in matrix.map_tiles(sum_squares):
        means[rows] += row_sums / matrix.size
        means[columns] += column_sums / matrix.size * (rows != columns)
    return means
