"""Phase selection after training. Potentials ignore a matrix's phase, so the phases are set to maximize the sum."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lexloom.arrays import Array
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.tiers import TieredMatrices

_MAX_ITERATIONS = 100
_RELATIVE_TOLERANCE = 1e-4

Polarizer = Callable[[Array], tuple[float, Array]]
"""Maps a sum of matrices to a value, and to the direction of that value's gradient."""


def make_schatten_polarizer(p: float) -> Polarizer:
    """Return the polarizer M0(p)."""
    return partial(_evaluate_schatten_norm, p)


def evaluate_spectral_radius(matrix: Array) -> tuple[float, Array]:
    """Evaluate the polarizer M1."""
    eigenvalues, eigenvectors = np.linalg.eig(matrix.astype(np.complex128))
    index = np.abs(eigenvalues).argmax()
    left, right = np.linalg.pinv(eigenvectors)[index], eigenvectors[:, index]
    gradient = np.outer(left, right).conj() * np.sign(eigenvalues[index])
    return float(abs(eigenvalues[index])), gradient if np.iscomplexobj(matrix) else gradient.real


def polarize_matrices(matrices: TieredMatrices, weights: Array, polarizer: Polarizer) -> TieredMatrices:
    """Align each matrix's phase with the gradient at the weighted sum, until convergence.

    The global phase is chosen so that the trace of the sum is positive.
    """
    best_value = 0.0
    best_phases = np.ones(len(matrices), matrices.dtype)
    gradient = matrices[[weights.argmax()]].to_dense()[0]
    for _ in range(_MAX_ITERATIONS):
        inner_products = _compute_inner_products(matrices, gradient)
        phases = np.where(inner_products == 0, 1, np.sign(inner_products))
        weighted_sum = matrices.scale_by(weights * phases).sum_matrices()
        value, gradient = polarizer(weighted_sum)
        if value <= best_value * (1 + _RELATIVE_TOLERANCE):
            break
        best_value, best_phases = value, phases * (np.sign(np.trace(weighted_sum)).conj() or 1)
    return matrices.scale_by(best_phases)


def _compute_inner_products(matrices: TieredMatrices, matrix: Array) -> Array:
    # <f, M> is the conjugate of the trace of M*·f.
    def compute_traces(block: Matrices) -> Array:
        first, *rest = block.multiply_left_right(matrix.conj().T).factors
        return np.einsum("nij,nji->n", first, *rest) if rest else np.einsum("nii->n", first)

    return np.concatenate(list(matrices.map_blocks(compute_traces))).conj()


def _evaluate_schatten_norm(p: float, matrix: Array) -> tuple[float, Array]:
    left, singular_values, right = np.linalg.svd(matrix)
    ratios = singular_values / (singular_values[0] or 1)
    return float(singular_values[0] * (ratios**p).sum() ** (1 / p)), (left * ratios ** (p - 1)) @ right
