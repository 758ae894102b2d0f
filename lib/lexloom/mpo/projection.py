"""Projection of the matrices to real vectors, for tools that accept only vectors."""

import numpy as np

from lexloom.arrays import Array, fix_signs, normalize_rows
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.tiers import TieredMatrices
from lexloom.utils.threads import limit_library_threads, map_threads

MAX_FLAT_VECTOR_DIM = 256
_SAMPLE_SIZE = 4096  # frequency ranks on a logarithmic scale, of which about half are distinct
_MAX_BATCH_ELEMENTS = 1 << 22


def flatten_to_real(stack: Array) -> Array:
    """Return a row for each item of `stack`, with interleaved real and imaginary components."""
    rows = np.ascontiguousarray(stack).reshape(len(stack), int(np.prod(stack.shape[1:])))
    return rows.view(rows.real.dtype)


def fit_projection(matrices: TieredMatrices) -> Array:
    """Return the affine map to the principal components of f·f* and f*·f, as float16. Its last row is the offset.

    Those describe a word's left and right contexts. The entries of f depend on its phase, which is almost arbitrary.
    """
    sample_rows = np.unique(np.geomspace(1, len(matrices), _SAMPLE_SIZE).round().astype(int)) - 1
    sample = np.concatenate(list(matrices.select(sample_rows).map_blocks(_compute_gram_features)))
    mean = sample.mean(axis=0)
    sample -= mean
    dim = min(MAX_FLAT_VECTOR_DIM, sample.shape[1])
    eigenvalues, eigenvectors = np.linalg.eigh(sample @ sample.T)
    eigenvalues, eigenvectors = eigenvalues[::-1][:dim], eigenvectors[:, ::-1][:, :dim]
    is_significant = eigenvalues > 1e-5 * max(eigenvalues[0], 1e-4)
    basis = sample.T @ (fix_signs(eigenvectors) * is_significant / np.sqrt(np.where(is_significant, eigenvalues, 1)))
    return np.pad(np.vstack([basis, -mean @ basis]), ((0, 0), (0, dim - basis.shape[1]))).astype(np.float16)


def compute_flat_vectors(matrices: TieredMatrices, projection: Array) -> Array:
    """Return an L2-normalized vector for each matrix."""
    basis, offset = np.split(projection.astype(np.float32), [-1])
    batch_size = max(1, _MAX_BATCH_ELEMENTS // len(basis))

    def project_batch(start: int) -> Array:
        return _compute_gram_features(matrices[start : start + batch_size]) @ basis + offset

    with limit_library_threads():
        return normalize_rows(np.concatenate(list(map_threads(project_batch, range(0, len(matrices), batch_size)))))


def _compute_gram_features(matrices: Matrices) -> Array:
    gram_stacks = (stack.compute_gram_matrices() for stack in (matrices, matrices.adjoint()))
    # A Hermitian matrix has a symmetric real part and an antisymmetric imaginary part, so their sum is lossless.
    return np.hstack([normalize_rows((grams.real + grams.imag).reshape(len(grams), -1)) for grams in gram_stacks])
