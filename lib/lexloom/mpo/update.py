"""One preconditioned step with momentum, on numpy arrays or torch tensors.

The rows of each h are kept orthonormal, so that g alone has the matrix's norm, and a step of h rotates its row space.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.gradient import EPSILON
from lexloom.mpo.matrices import Matrices, adjoint, compute_frobenius_products, multiply_stack
from lexloom.mpo.potentials import Potential, PotentialGradient
from lexloom.mpo.tiers import TieredMatrices
from lexloom.utils.devices import convert_like, get_namespace

_MOMENTUM = 0.7
_RANK_DAMPING = 0.2  # as a fraction of the mean squared singular value


@dataclass(frozen=True)
class StepSize:
    """A word that occurs n times in a batch has the learning rate `learning_rate`·n / (n + `prior_count`).

    So each occurrence of a rare word moves it by a constant amount, whatever the batch size.
    """

    learning_rate: float
    max_relative_norm: float  # of a factor's step, since the gradient explodes where the product is nearly zero
    prior_count: float = 0

    def scale_by(self, scale: float) -> StepSize:
        return replace(self, learning_rate=scale * self.learning_rate, max_relative_norm=scale * self.max_relative_norm)


@dataclass(frozen=True)
class _Preconditioner:
    potential_gradient: PotentialGradient
    metric: Any  # damped, and scaled to a spectral norm of about 1
    inverse_metric: Any
    step_size: StepSize

    def compute_steps(self, block: Matrices, gradient: Matrices, probabilities: Any | None) -> list[Any]:
        """Return the step of gᵀ and that of h, such that one learning rate suits every word and direction."""
        xp = get_namespace(self.metric)
        g, g_gradient = block.factors[0].mT, gradient.factors[0].mT
        g_penalty, h_penalty = self.potential_gradient.compute_penalty(block)
        weighted = multiply_stack(g, self.metric.T)
        squared_norms = compute_frobenius_products(g, weighted).real
        # The product is homogeneous in each matrix, so this is the number of the word's occurrences.
        counts = abs(compute_frobenius_products(g, g_gradient).real)
        probabilities = counts if probabilities is None else probabilities
        penalty_weights = abs(compute_frobenius_products(g, g_penalty.mT).real)  # `probabilities`, at a maximum
        rates = self.step_size.learning_rate * squared_norms / (xp.maximum(probabilities, penalty_weights) + EPSILON)
        # The penalty is scaled to the occurrences in this batch, which removes the noise in their number.
        totals = counts + (self.step_size.prior_count + EPSILON)
        data_scales = (rates * (probabilities / totals) * (counts > 0))[:, None, None]
        penalty_scales = (rates * (counts / totals))[:, None, None]
        g_step = multiply_stack(g_gradient * data_scales - g_penalty.mT * penalty_scales, self.inverse_metric.T)
        if len(block.factors) == 1:
            return [g_step]

        h, h_gradient = block.factors[1], gradient.factors[1]
        if h_penalty is not None:
            h_gradient = h_gradient - h_penalty * (counts / (probabilities + EPSILON))[:, None, None]
        identity = xp.eye(block.rank, dtype=g.dtype, device=g.device)
        damping = (_RANK_DAMPING / block.rank * squared_norms + (squared_norms == 0))[:, None, None] * identity
        inverse_grams = xp.linalg.inv(g.conj() @ weighted.mT + damping) * data_scales
        return [g_step, inverse_grams @ (h_gradient - h_gradient @ adjoint(h) @ h)]


def apply_update(
    weights: TieredMatrices,
    velocity: TieredMatrices,
    gradient: TieredMatrices,
    token_count: float,
    probabilities: Array | None,
    potential: Potential,
    step_size: StepSize,
) -> float:
    """Update `weights` and `velocity`, reset `gradient` to zero, and return ln N from before the step."""
    potential_gradient = potential.compute_gradient(weights, gradient, token_count)
    first_factor = weights.tiers[0].factors[0]
    xp = get_namespace(first_factor)
    eigenvalues, eigenvectors = xp.linalg.eigh(potential_gradient.metric)
    eigenvalues = (eigenvalues / eigenvalues[-1]).clip(0) + potential.damping
    preconditioner = _Preconditioner(
        potential_gradient,
        convert_like((eigenvectors * eigenvalues) @ adjoint(eigenvectors), first_factor),
        convert_like((eigenvectors / eigenvalues) @ adjoint(eigenvectors), first_factor),
        replace(step_size, learning_rate=step_size.learning_rate / potential.stiffness),
    )
    normalization = math.exp(-potential_gradient.log_value)
    word_probabilities = None if probabilities is None else convert_like(probabilities, first_factor.real)
    offsets = compute_offsets(list(map(len, weights.blocks))).tolist()

    def update_block(index: int) -> None:
        block, block_gradient = weights.blocks[index], gradient.blocks[index]
        rows = slice(offsets[index], offsets[index + 1])
        steps = preconditioner.compute_steps(
            block, block_gradient, None if word_probabilities is None else word_probabilities[rows]
        )
        factors, velocities = _get_row_views(block), _get_row_views(velocity.blocks[index])
        for factor, factor_velocity, step in zip(factors, velocities, steps, strict=True):
            factor_velocity *= _MOMENTUM
            factor_velocity += step
            ratios = (_compute_squared_norms(factor_velocity) / (_compute_squared_norms(factor) + EPSILON)) ** 0.5
            factor_velocity *= (1 / (ratios / step_size.max_relative_norm).clip(1))[:, None, None]
            factor += factor_velocity
        if normalization != 1:
            factors[0] *= normalization
            velocities[0] *= normalization
        orthonormalize_rows(block)
        for factor_gradient in block_gradient.factors:
            factor_gradient[...] = 0

    list(weights.map_block_indices(update_block))
    potential.apply_constraint(weights)
    return potential_gradient.log_value


def orthonormalize_rows(block: Matrices) -> None:
    """Make the rows of each well-conditioned h orthonormal in place, and change g so that g·h stays the same."""
    if len(block.factors) == 1:
        return
    g, h = _get_row_views(block)
    xp = get_namespace(h)
    identity = xp.eye(block.rank, dtype=h.dtype, device=h.device)
    lower = xp.linalg.cholesky(h @ adjoint(h) + 1e-6 * identity)
    g[...] = lower.mT @ g
    h[...] = xp.linalg.inv(lower) @ h


def _get_row_views(block: Matrices) -> list[Any]:
    """Return gᵀ and h, whose rows are contiguous."""
    return [block.factors[0].mT, *block.factors[1:]]


def _compute_squared_norms(stack: Any) -> Any:
    return compute_frobenius_products(stack, stack).real
