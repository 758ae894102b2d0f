"""Leading singular vectors and eigenvectors of a matrix that is accessed only through matrix products."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from lexloom.arrays import Array, fix_signs
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import map_threads

BLOCK_COLUMN_COUNT = 64  # columns in each product
_BASIS_VECTORS_PER_RANK = 5
_MIN_BASIS_CAPACITY = 768
_CHUNK_ROW_COUNT = 4096


def compute_truncated_svd(
    multiply_by_gram: Callable[[Array], Array], row_count: int, rank: int, *, tolerance: float = 1e-2, seed: int = 0
) -> tuple[Array, Array]:
    """Return the leading left singular vectors (row_count, rank) of A, with fixed signs, and its singular values.

    `multiply_by_gram` maps a float32 X of shape (row_count, BLOCK_COLUMN_COUNT) to A Aᵀ X.
    """
    eigenvalues, eigenvectors = compute_leading_eigenpairs(
        multiply_by_gram, row_count, rank, tolerance=tolerance, seed=seed
    )
    return fix_signs(eigenvectors.astype(np.float32, copy=False)), np.sqrt(np.maximum(eigenvalues, 0))


def compute_leading_eigenpairs(
    multiply: Callable[[Array], Array], row_count: int, rank: int, *, tolerance: float, seed: int = 0
) -> tuple[Array, Array]:
    """Return the largest eigenvalues of a symmetric matrix, and their eigenvectors (row_count, rank).

    Block Lanczos extends a basis until every residual is at most `tolerance` times its eigenvalue, or the basis
    reaches five times `rank`. An eigenvalue's error is about the square of its residual.
    """
    block_count = -(-max(_BASIS_VECTORS_PER_RANK * rank, _MIN_BASIS_CAPACITY) // BLOCK_COLUMN_COUNT)
    basis_capacity = block_count * BLOCK_COLUMN_COUNT
    # BLAS rounding depends on its thread count, so this module parallelizes products itself, in fixed-size chunks.
    with threadpool_limits(1):
        if row_count <= basis_capacity + BLOCK_COLUMN_COUNT:
            return _compute_dense_eigenpairs(_materialize_matrix(multiply, row_count), rank)
        return _run_block_lanczos(multiply, row_count, rank, basis_capacity, tolerance, np.random.default_rng(seed))


def _materialize_matrix(multiply: Callable[[Array], Array], row_count: int) -> Array:
    padded_identity = np.eye(row_count, row_count + BLOCK_COLUMN_COUNT, dtype=np.float32)
    blocks = [
        multiply(padded_identity[:, start : start + BLOCK_COLUMN_COUNT].copy())
        for start in range(0, row_count, BLOCK_COLUMN_COUNT)
    ]
    return np.hstack(blocks)[:, :row_count]


def _run_block_lanczos(
    multiply: Callable[[Array], Array],
    row_count: int,
    rank: int,
    basis_capacity: int,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    basis = np.empty((basis_capacity, row_count), np.float32)  # one vector per row, so unused pages stay unallocated
    projected_matrix = np.zeros((basis_capacity, basis_capacity))
    block = _orthonormalize_columns(rng.standard_normal((row_count, BLOCK_COLUMN_COUNT), np.float32))
    for basis_size in range(BLOCK_COLUMN_COUNT, basis_capacity + 1, BLOCK_COLUMN_COUNT):
        last_block = slice(basis_size - BLOCK_COLUMN_COUNT, basis_size)
        basis[last_block] = block.T
        current_basis = basis[:basis_size]
        block = multiply(block)
        # In exact arithmetic, the product is orthogonal to all but the last two blocks.
        last_two_blocks = slice(max(0, basis_size - 2 * BLOCK_COLUMN_COUNT), basis_size)
        coefficients = _compute_inner_products(basis[last_two_blocks].T, block)
        projected_matrix[last_block, last_two_blocks] = coefficients.T
        block -= _multiply_in_chunks(basis[last_two_blocks].T, coefficients)
        report_progress(basis_size / basis_capacity)

        noise_floor = np.finfo(np.float32).eps * np.abs(projected_matrix).max()
        if basis_size >= rank:
            eigenvalues, rotation = _compute_dense_eigenpairs(projected_matrix[:basis_size, :basis_size], rank)
            last_rotation = rotation[last_block]
            residuals = np.sqrt(np.abs(((_compute_gram(block) @ last_rotation) * last_rotation).sum(axis=0)))
            has_converged = (residuals <= tolerance * eigenvalues + 10 * noise_floor).all()
            if has_converged or basis_size == basis_capacity:
                break
        # A low-rank matrix exhausts its Krylov subspace. Noise at the level of rounding error supplies new directions.
        block += (rng.random(block.shape, np.float32) - 0.5) * np.float32((noise_floor or 1) / np.sqrt(row_count))
        for _ in range(3):
            block = _orthonormalize_columns(block)
            coefficients = _compute_inner_products(current_basis.T, block)
            block -= _multiply_in_chunks(current_basis.T, coefficients)
            if np.linalg.norm(coefficients) < 0.5:  # little cancellation, so the remaining rounding error is small
                break
        block = _orthonormalize_columns(block)
    return eigenvalues, _multiply_in_chunks(current_basis.T, rotation.astype(np.float32))


def _compute_dense_eigenpairs(symmetric_matrix: Array, rank: int) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues and their eigenvectors. Only the lower triangle is read."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric_matrix.astype(np.float64))
    return eigenvalues[::-1][:rank], eigenvectors[:, ::-1][:, :rank]


def _compute_gram(block: Array) -> Array:
    return _compute_inner_products(block, block, np.float64)


def _compute_inner_products(left: Array, right: Array, dtype: type = np.float32) -> Array:
    """Return `left.T @ right` for tall matrices."""
    products = map_threads(lambda rows: np.matmul(left[rows].T, right[rows], dtype=dtype), _list_row_chunks(left))
    return sum(products)  # type: ignore[return-value]


def _multiply_in_chunks(tall_matrix: Array, small_matrix: Array) -> Array:
    products = map_threads(lambda rows: tall_matrix[rows] @ small_matrix, _list_row_chunks(tall_matrix))
    return np.concatenate(list(products))


def _list_row_chunks(matrix: Array) -> list[slice]:
    return [slice(start, start + _CHUNK_ROW_COUNT) for start in range(0, len(matrix), _CHUNK_ROW_COUNT)]


def _orthonormalize_columns(block: Array) -> Array:
    # For a matrix this tall, whitening by the Gram matrix is several times faster than a QR decomposition.
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_gram(block))
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, eigenvalues[-1] * 1e-14))
    return _multiply_in_chunks(block, whitening.astype(np.float32))
