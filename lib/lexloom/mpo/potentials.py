"""The potentials N0 to N3: measures of the matrices' size, which grow as the matrices become more similar.

A gradient combines the derivatives with respect to the real and the imaginary part into one complex number.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol

import numpy as np

from lexloom.arrays import Array
from lexloom.mpo.matrices import Matrices, adjoint
from lexloom.mpo.tiers import TieredMatrices
from lexloom.utils.devices import convert_like, get_namespace

_POWER_ITERATION_COUNT = 16


@dataclass(frozen=True)
class PotentialGradient:
    """The value and the gradient of ln N at one point."""

    log_value: float
    # The gradient with respect to a block's factors. That of h is None if it lies in the row space of h, whose rows
    # must be orthonormal.
    compute_penalty: Callable[[Matrices], tuple[Array, Array | None]]
    metric: Array  # the gradient with respect to each f is approximately metric·f


class Potential(Protocol):
    @property
    def degree(self) -> float:
        """The amplification degree: n copies of a matrix count as that matrix times n to this power."""

    @property
    def stiffness(self) -> float:
        """The approximate maximum curvature of ln N, relative to that of N1(2)."""

    @property
    def damping(self) -> float:
        """The metric's damping, as a fraction of its largest eigenvalue. Without it, unused directions diverge."""

    def compute_gradient(
        self, matrices: TieredMatrices, gradient: TieredMatrices, token_count: float
    ) -> PotentialGradient:
        """Differentiate ln N. `gradient` is the factors' gradient of ln(product), over `token_count` tokens."""

    def apply_constraint(self, matrices: TieredMatrices) -> None:
        """Change `matrices`, whose h have orthonormal rows, to the nearest at which `compute_gradient` is valid."""

    def balance_basis(self, matrices: TieredMatrices) -> TieredMatrices:
        """Return matrices with the same objective value, in the basis that is best for queries."""

    def unbalance_basis(self, matrices: TieredMatrices) -> TieredMatrices:
        """Return matrices with the same objective value, in a basis in which training can continue."""


@dataclass(frozen=True)
class Schatten:
    """N3 = ‖(1 - β)·Σ(ff*)^q + β·Σ(f*f)^q‖_p^(1/2q). N2 has β = 0, and N1 also q = 1."""

    p: float = 2
    q: float = 1
    beta: float = 0
    damping = 0.5

    @property
    def degree(self) -> float:
        return 1 / (2 * self.q)

    @property
    def stiffness(self) -> float:
        return max(1, self.q) * max(1, self.p / 2)

    def apply_constraint(self, matrices: TieredMatrices) -> None:
        """The gradient is valid everywhere."""

    def balance_basis(self, matrices: TieredMatrices) -> TieredMatrices:
        return matrices

    unbalance_basis = balance_basis

    def compute_gradient(
        self, matrices: TieredMatrices, gradient: TieredMatrices, token_count: float
    ) -> PotentialGradient:
        total = _sum_in_double(matrices.map_blocks(self._sum_block))
        eigenvalues, eigenvectors = get_namespace(total).linalg.eigh(total)
        ratios = eigenvalues.clip(0) / eigenvalues[-1]
        trace = (ratios**self.p).sum()
        metric = (eigenvectors * ratios ** (self.p - 1)) @ adjoint(eigenvectors) / (eigenvalues[-1] * trace)
        log_value = (math.log(eigenvalues[-1]) + math.log(trace) / self.p) / (2 * self.q)
        return PotentialGradient(log_value, partial(self._compute_penalty, metric), metric)

    def _sum_block(self, block: Matrices) -> Array:
        total = (1 - self.beta) * self._sum_gram_powers(block)
        return total + self.beta * self._sum_gram_powers(block.adjoint()) if self.beta else total

    def _sum_gram_powers(self, block: Matrices) -> Array:
        """Return Σ(ff*)^q."""
        if self.q == 1:
            return block.sum_gram_matrices()
        left, singular_values, _ = block.svd()
        return Matrices((left * _convert_to_double(singular_values[:, None]) ** self.q,)).sum_gram_matrices()

    def _compute_penalty(self, metric: Array, block: Matrices) -> tuple[Array, Array | None]:
        if self.q == 1 and not self.beta:
            return _compute_linear_penalty(metric, block)
        factor_gradients = self._differentiate_trace((1 - self.beta) * metric, block).backpropagate_to_factors(block)
        if self.beta:
            term = self._differentiate_trace(self.beta * metric, block.adjoint()).adjoint()
            factor_gradients = tuple(
                map(operator.add, factor_gradients, term.backpropagate_to_factors(block), strict=True)
            )
        return factor_gradients[0], factor_gradients[1] if len(factor_gradients) > 1 else None

    def _differentiate_trace(self, metric: Array, block: Matrices) -> Matrices:
        """Return the gradient of tr(metric·(ff*)^q)/2q, by the Daleckii–Krein formula."""
        if self.q == 1:
            return block.multiply_left_right(metric)
        left, singular_values, right = block.svd()
        xp = get_namespace(left)
        left, singular_values = _convert_to_double(left), _convert_to_double(singular_values)
        eigenvalues = xp.maximum(singular_values, 1e-7 * singular_values[:, :1] + 1e-30) ** 2
        log_ratios = xp.log(eigenvalues[:, :, None] / eigenvalues[:, None])
        # The divided differences (λᵢ^q - λⱼ^q)/(λᵢ - λⱼ), as multiples of λⱼ^(q-1).
        log_ratios = xp.where(log_ratios == 0, 1e-30, log_ratios)  # the limit is q
        differences = xp.expm1(self.q * log_ratios) / xp.expm1(log_ratios)
        weighted = metric @ left
        projected = adjoint(left) @ weighted
        scales = eigenvalues[:, None] ** (self.q - 0.5)
        first_factor = (weighted - left @ projected + left @ (differences * projected)) * scales / self.q
        return Matrices((convert_like(first_factor, right), right))


@dataclass(frozen=True)
class SpectralRadius:
    """N0 = ρ(Φ)^½, where Φ(X) = Σ f·X·f*.

    N0 and every product are invariant under f → C·f·C⁻¹, and some C gives Σ f·f* = ρ·I. So the matrices are
    constrained to Σ f·f* = I, where N0 is 1, and training needs no eigenvector of Φ.
    """

    degree = 0.5
    stiffness = 1
    damping = 0.05

    def compute_gradient(
        self, matrices: TieredMatrices, gradient: TieredMatrices, token_count: float
    ) -> PotentialGradient:
        """Use the constraint's Lagrange multiplier instead of Φ's left eigenvector."""

        def sum_block(index: int) -> Array:
            first, second = (Matrices(stack.blocks[index].factors[:1]) for stack in (gradient, matrices))
            return first.sum_outer_products(second)

        multiplier = _sum_in_double(matrices.map_block_indices(sum_block))
        multiplier = (multiplier + adjoint(multiplier)) / (2 * token_count)
        return PotentialGradient(0.0, partial(_compute_linear_penalty, multiplier), multiplier)

    def apply_constraint(self, matrices: TieredMatrices) -> None:
        gram_sum = _sum_in_double(matrices.map_blocks(lambda block: Matrices(block.factors[:1]).sum_gram_matrices()))
        whitening = _compute_matrix_power(gram_sum, -0.5, 1e-6)

        def whiten_block(block: Matrices) -> None:
            block.factors[0][...] = block.multiply_left_right(whitening).factors[0]

        list(matrices.map_blocks(whiten_block))

    def balance_basis(self, matrices: TieredMatrices) -> TieredMatrices:
        """Change the basis so that Φ has equal left and right eigenvectors.

        With Σ f·f* = I, directions that no text uses have the same weight as the rest, which distorts the cosines.
        """
        left = _compute_left_eigenvector(matrices)
        return matrices.multiply_left_right(
            _compute_matrix_power(left, 0.25, 1e-4), _compute_matrix_power(left, -0.25, 1e-4)
        )

    def unbalance_basis(self, matrices: TieredMatrices) -> TieredMatrices:
        right = _compute_left_eigenvector(matrices.map_tiers(Matrices.adjoint))
        return matrices.multiply_left_right(
            _compute_matrix_power(right, -0.5, 1e-4), _compute_matrix_power(right, 0.5, 1e-4)
        )


def _compute_linear_penalty(metric: Array, block: Matrices) -> tuple[Array, None]:
    """Return the gradient with respect to the factors, where that with respect to f is metric·f."""
    return block.multiply_left_right(metric).factors[0], None


def _convert_to_double(array: Array) -> Array:
    xp = get_namespace(array)
    return xp.asarray(array, dtype=xp.promote_types(array.dtype, xp.float64))


def _sum_in_double(terms: Iterable[Array]) -> Array:
    return reduce(operator.add, map(_convert_to_double, terms))


def _compute_left_eigenvector(matrices: TieredMatrices) -> Array:
    left = np.eye(matrices.dim)
    for _ in range(_POWER_ITERATION_COUNT):
        # Adding the identity map makes the iteration converge for a periodic Φ too.
        left = left + sum(matrices.map_blocks(partial(_apply_adjoint_map, left)))
        left /= np.trace(left).real
    return left


def _apply_adjoint_map(matrix: Array, block: Matrices) -> Array:
    """Return Σ f*·matrix·f."""
    adjoints = block.adjoint()
    return adjoints.multiply_left_right(None, matrix).sum_outer_products(adjoints)


def _compute_matrix_power(hermitian: Array, exponent: float, min_eigenvalue_ratio: float) -> Array:
    eigenvalues, eigenvectors = get_namespace(hermitian).linalg.eigh(hermitian)
    clipped = eigenvalues.clip(min_eigenvalue_ratio * eigenvalues[-1])
    return (eigenvectors * clipped**exponent) @ adjoint(eigenvectors)
