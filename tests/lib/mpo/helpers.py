from functools import reduce

import numpy as np

from lexloom.mpo.matrices import Matrices
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.tiers import TieredMatrices
from lexloom.mpo.update import orthonormalize_rows


def sample_matrices(count, dim, ranks, dtype, seed=0):
    """Return Gaussian matrices with norms from 1 to 2. `ranks` is None, a rank, or the ranks of equally sized tiers."""
    rng = np.random.default_rng(seed)

    def sample_factor(*shape):
        real, imaginary = rng.standard_normal((2, *shape))
        return (real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real).astype(dtype)

    if ranks is None:
        tiers = [Matrices((sample_factor(count, dim, dim),))]
    else:
        ranks = np.atleast_1d(ranks)
        sizes = map(len, np.array_split(range(count), len(ranks)))
        tiers = [
            Matrices((sample_factor(size, dim, rank), sample_factor(size, rank, dim)))
            for size, rank in zip(sizes, ranks, strict=True)
        ]
    matrices = TieredMatrices(tuple(tiers))
    return matrices.scale_by(np.linspace(1, 2, count) / matrices.compute_norms())


def sample_tables(count, dim, ranks, dtype, seed=0):
    """Return tables whose h have orthonormal rows."""
    tables = FactorTables.from_matrices(sample_matrices(count, dim, ranks, dtype, seed))
    for block in tables.matrices.blocks:
        orthonormalize_rows(block)
    return tables


def list_factors(matrices):
    return [factor for tier in matrices.tiers for factor in tier.factors]


def convert_to_double(factors):
    return [factor.astype(np.result_type(factor, float)) for factor in factors]


def differentiate_with_autograd(function, matrices):
    """Return `function` of the dense matrices, and its gradient with respect to `list_factors`, in double precision."""
    import torch

    tiers = [
        [torch.tensor(factor, requires_grad=True) for factor in convert_to_double(tier.factors)]
        for tier in matrices.tiers
    ]
    value = function(torch.cat([reduce(torch.matmul, factors) for factors in tiers]))
    value.backward()
    return value.item(), [factor.grad.numpy() for factors in tiers for factor in factors]


def assert_arrays_close(actual_arrays, expected_arrays):
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


def compute_spectral_radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()
