"""The matrices that training starts from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.tiers import TieredMatrices, TierShape

_NOISE_NORM = 0.3  # of each row of a factor, relative to the shared component
_NEW_COMPONENT_NORM = 0.03  # of the columns of g that a word gains with a higher rank, relative to the whole of g


def create_random_matrices(
    squared_norms: Array, dim: int, shapes: Sequence[TierShape] | None, dtype: Any, seed: int
) -> TieredMatrices:
    """Return v·u plus Gaussian noise, scaled to `squared_norms`. The matrices are dense if `shapes` is None.

    The shared component gives all products one phase. From noise alone, training ends in a far worse local maximum.
    """
    rng = np.random.default_rng(seed)
    component_count = 2 if np.issubdtype(dtype, np.complexfloating) else 1

    def sample_noise(size: int, row_count: int) -> Array:
        noise = rng.standard_normal((size, row_count, component_count * dim), np.finfo(dtype).dtype).view(dtype)
        return noise * (_NOISE_NORM / (component_count * dim) ** 0.5)

    def sample_factor(shape: TierShape) -> Array:
        factor = sample_noise(*shape)
        factor[:, 0] += dim**-0.5
        return factor

    if shapes is None:
        tiers = [Matrices((sample_noise(len(squared_norms), dim) / dim**0.5 + 1 / dim,))]
    else:
        tiers = [Matrices((sample_factor(shape).mT, sample_factor(shape))) for shape in shapes]
    matrices = TieredMatrices(tuple(tiers))
    return matrices.scale_by(np.sqrt(squared_norms) / matrices.compute_norms())


def copy_matrices(source: TieredMatrices, source_rows: Array, target: TieredMatrices, target_rows: Array) -> None:
    """Overwrite matrices of the random `target`. A rank is lowered by truncating the SVD, and raised with noise."""
    for indices, target_tier, tier_rows in target.iter_tier_rows(target_rows):
        for group_indices, source_tier, source_tier_rows in source.iter_tier_rows(source_rows[indices]):
            rows, group = tier_rows[group_indices], source_tier[source_tier_rows].truncate_rank(target_tier.rank)
            if group.rank < target_tier.rank:
                # Zero columns would be a saddle point.
                g, h = target_tier[rows].factors
                g *= _NEW_COMPONENT_NORM * _compute_norm_ratios(group.factors[0], g[:, :, -1:])
                h *= _compute_norm_ratios(group.factors[1][:, :1], h[:, -1:])
                g[:, :, : group.rank], h[:, : group.rank] = group.factors
                group = Matrices((g, h))
            for target_factor, factor in zip(target_tier.factors, group.factors, strict=True):
                target_factor[rows] = factor


def _compute_norm_ratios(numerators: Array, denominators: Array) -> Array:
    norms = [np.linalg.matrix_norm(stack, keepdims=True) for stack in (numerators, denominators)]
    return norms[0] / np.maximum(norms[1], 1e-30)
