from functools import reduce

import numpy as np
import pytest

from lexloom.mpo.matrices import Matrices
from lexloom.mpo.potentials import Schatten, SpectralRadius
from lexloom.mpo.tiers import TieredMatrices
from tests.lib.mpo.helpers import compute_spectral_radius, convert_to_double, sample_matrices, sample_tables

pytestmark = pytest.mark.parametrize(
    ("dim", "rank", "dtype"), [(5, None, np.complex64), (6, 2, np.complex64), (5, None, np.float32)]
)


@pytest.fixture
def matrices(dim, rank, dtype):
    return sample_tables(7, dim, rank, dtype).matrices


@pytest.fixture(params=[(2, 1, 0), (3, 1, 0), (2, 2, 0), (1.5, 0.75, 0), (2, 1.5, 0.3)], ids=str)
def schatten(request):
    return Schatten(*request.param)


def compute_squared_n0(matrices):
    return compute_spectral_radius(sum(np.kron(matrix, matrix.conj()) for matrix in matrices.to_dense()))


def compute_gram_powers(stack, q):
    left, singular_values, _ = np.linalg.svd(stack)
    return (left * singular_values[:, None] ** (2 * q)) @ left.conj().mT


def compute_reference_log_value(potential, factors):
    stack = reduce(np.matmul, factors)
    p, q, beta = potential.p, potential.q, potential.beta
    total = ((1 - beta) * compute_gram_powers(stack, q) + beta * compute_gram_powers(stack.conj().mT, q)).sum(axis=0)
    return np.log(np.linalg.norm(np.linalg.eigvalsh(total), p)) / (2 * q)


def test_constraint_sets_n0_to_one(matrices):
    SpectralRadius().apply_constraint(matrices)
    assert compute_squared_n0(matrices) == pytest.approx(1, abs=1e-4)


def test_balancing_preserves_n0_and_products(matrices):
    SpectralRadius().apply_constraint(matrices)
    balanced = SpectralRadius().balance_basis(matrices)
    assert compute_squared_n0(balanced) == pytest.approx(1, abs=1e-4)
    expected_trace = np.trace(reduce(np.matmul, matrices.to_dense()))
    assert np.trace(reduce(np.matmul, balanced.to_dense())) == pytest.approx(expected_trace, rel=1e-3)


def test_n0_gradient_step_preserves_constraint_to_first_order(matrices, dim, dtype):
    SpectralRadius().apply_constraint(matrices)
    data_gradient = sample_matrices(7, dim, None, dtype, seed=1)[:].backpropagate_to_factors(matrices[:])
    gradient = SpectralRadius().compute_gradient(matrices, TieredMatrices((Matrices(data_gradient),)), 1)
    step = data_gradient[0] - gradient.compute_penalty(matrices[:])[0]
    change = (step @ matrices.factors[0].conj().mT).sum(axis=0)
    np.testing.assert_allclose(change + change.conj().T, 0, atol=1e-4)


def test_schatten_value_matches_definition(schatten, matrices):
    expected = compute_reference_log_value(schatten, convert_to_double(matrices.factors))
    assert schatten.compute_gradient(matrices, None, 1).log_value == pytest.approx(expected, abs=1e-4)


def test_schatten_gradient_matches_finite_difference(schatten, matrices, dim, rank, dtype):
    factors = convert_to_double(matrices.factors)
    direction = convert_to_double(sample_matrices(7, dim, rank, dtype, seed=1).factors)
    if rank:  # the optimizer steps out of the row space of h
        direction[1] -= direction[1] @ factors[1].conj().mT @ factors[1]

    def evaluate_step(step):
        shifted = [factor + step * offset for factor, offset in zip(factors, direction, strict=True)]
        return compute_reference_log_value(schatten, shifted)

    penalties = schatten.compute_gradient(matrices, None, 1).compute_penalty(matrices[:])
    derivative = sum(np.vdot(*pair) for pair in zip(penalties, direction, strict=False) if pair[0] is not None).real
    assert derivative == pytest.approx((evaluate_step(1e-5) - evaluate_step(-1e-5)) / 2e-5, abs=1e-4)


def test_repeating_a_matrix_equals_scaling_by_degree(schatten, matrices):
    repeated = matrices.select(np.array([0, 0, 0, 1]))
    amplified = matrices.select(slice(2)).scale_by(np.array([3**schatten.degree, 1]))
    expected = schatten.compute_gradient(amplified, None, 1).log_value
    assert schatten.compute_gradient(repeated, None, 1).log_value == pytest.approx(expected, abs=1e-4)
