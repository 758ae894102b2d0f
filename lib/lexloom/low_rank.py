"""Optimal low-rank approximations of a matrix, such as an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.numerics.lanczos import compute_truncated_svd


@dataclass(frozen=True)
class Approximation:
    """The best approximation of a matrix at one rank."""

    rank: int
    matrix: Array  # float64, with the shape of the input
    error: float  # the Frobenius norm of the residual, relative to that of the input
    parameter_count: int  # the singular values, and the entries of the left and right singular vectors


def approximate(matrix: Array, ranks: Sequence[int]) -> Iterator[Approximation]:
    """Yield the best approximation of `matrix` at each rank, all from one truncated SVD.

    Args:
        matrix: Finite numbers of shape (rows, columns).
        ranks: One or more ranks, each from 1 to `min(matrix.shape)`.

    Raises:
        InputError: On the first iteration, if `matrix` is not 2-D and finite, or a rank is out of range.
    """
    matrix = np.asarray(matrix, np.float64)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise InputError(f"Expected a matrix of finite numbers, got an array of shape {matrix.shape}.")
    max_rank = min(matrix.shape)
    for rank in ranks:
        if not 1 <= rank <= max_rank:
            raise InputError(f"A rank must be from 1 to the matrix's smaller dimension, {max_rank}, got {rank}.")
    norm = np.linalg.norm(matrix) or 1.0
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide_matrix = (matrix.T if is_tall else matrix) / norm  # at unit norm, squares cannot overflow
    left_factor, _ = compute_truncated_svd(
        lambda block: wide_matrix @ (wide_matrix.T @ block), len(wide_matrix), max(ranks), tolerance=1e-3
    )
    right_factor = left_factor.T @ wide_matrix
    for rank in ranks:
        reconstruction = left_factor[:, :rank] @ right_factor[:rank]
        error = float(np.linalg.norm(wide_matrix - reconstruction))
        parameter_count = rank * (sum(matrix.shape) + 1)
        yield Approximation(rank, (reconstruction.T if is_tall else reconstruction) * norm, error, parameter_count)
