"""The L2,d-spectral radius of a tuple of matrices, and the smaller matrices that attain it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lexloom.arrays import Array
from lexloom.errors import InputError, LexloomError
from lexloom.mpo.initialization import create_random_matrices
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.optimizer import maximize_exact_objective
from lexloom.mpo.potentials import SpectralRadius
from lexloom.mpo.schedules import plan_exact_steps
from lexloom.mpo.tables import FactorTables

_MAX_DENSE_OPERATOR_ROWS = 400  # unlike ARPACK, the dense solver handles many eigenvalues of equal modulus


@dataclass(frozen=True)
class Reduction:
    """The result of `reduce_matrices`.

    `radius` is ρ(Σ Aᵢ ⊗ Xᵢ) / ρ(Φ(X))^½ at a local maximum. `matrices` holds the complex Xᵢ, with shape
    (count, dim, dim), scaled so that the denominator is 1.
    """

    radius: float
    matrices: Array


def reduce_matrices(matrices: ArrayLike, dim: int, *, seed: int = 0, max_passes: int = 1000) -> Reduction:
    """Find matrices Xᵢ of size `dim` that locally maximize ρ(Σ Aᵢ ⊗ Xᵢ) / N0(X).

    `matrices` holds the Aᵢ, real or complex, with shape (count, n, n). `seed` selects the initial Xᵢ, and `max_passes`
    limits the number of gradient steps.

    Raise InputError if `dim` is below 1, or if `matrices` has another shape, is not finite or has spectral radius 0.
    Raise LexloomError if the eigensolver does not converge, which can happen where n·dim exceeds 400.
    """
    inputs = np.asarray(matrices, np.complex128)
    if inputs.ndim != 3 or inputs.shape[1] != inputs.shape[2]:
        raise InputError(f"matrices must have shape (count, n, n), got {inputs.shape}.")
    if not np.isfinite(inputs).all() or not inputs.any():
        raise InputError("matrices must be finite, and have at least one non-zero entry.")
    if dim < 1:
        raise InputError(f"dim must be at least 1, got {dim}.")
    squared_norms = Matrices((inputs,)).compute_norms() ** 2
    initial_matrices = create_random_matrices(squared_norms / squared_norms.sum(), dim, None, np.complex128, seed)
    objective = partial(_evaluate_reduction_objective, inputs)
    weights = FactorTables.from_matrices(initial_matrices)
    maximize_exact_objective(weights, objective, SpectralRadius(), plan_exact_steps(max_passes, 4e-9))
    return Reduction(float(np.exp(objective(weights, weights.create_zeros()))), weights.matrices.to_dense())


def _evaluate_reduction_objective(inputs: Array, weights: FactorTables, gradient: FactorTables) -> float:
    """Apply Σ Aᵢ ⊗ Xᵢ as the map Z → Σ Aᵢ·Z·Xᵢᵀ, which avoids materializing the Kronecker products."""
    reduced = weights.matrices.to_dense()
    start = np.random.default_rng(0).standard_normal((inputs.shape[1], weights.dim)).astype(np.complex128)
    eigenvalue, right = _find_dominant_eigenpair(lambda z: (inputs @ z @ reduced.mT).sum(axis=0), start)
    if not eigenvalue:
        raise InputError("matrices has spectral radius 0: every sufficiently long product of them is zero.")
    # Several eigenvalues may have the maximum modulus. The shift selects the same one for the left eigenvector.
    _, left = _find_dominant_eigenpair(lambda z: (inputs.mT @ z @ reduced).sum(axis=0) + eigenvalue * z, start)
    gradient.matrices.factors[0][...] = (left.T @ inputs @ right / (eigenvalue * (left * right).sum())).conj()
    return float(np.log(abs(eigenvalue)))


def _find_dominant_eigenpair(linear_map: Callable[[Array], Array], start: Array) -> tuple[complex, Array]:
    """Return the eigenvalue of largest modulus of a linear map on matrices, and its eigenmatrix."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size = start.size
    operator = LinearOperator((size, size), lambda flat: linear_map(flat.reshape(start.shape)).ravel(), dtype=complex)
    try:
        if size <= _MAX_DENSE_OPERATOR_ROWS:
            eigenvalues, eigenvectors = np.linalg.eig(operator @ np.eye(size))
        else:
            eigenvalues, eigenvectors = eigs(operator, 1, v0=start.ravel())
    except ArpackError as error:
        raise LexloomError(
            f"The spectral radius of an operator with {size} rows did not converge: "
            "many eigenvalues have nearly the same modulus."
        ) from error
    index = np.abs(eigenvalues).argmax()
    return complex(eigenvalues[index]), eigenvectors[:, index].reshape(start.shape)
