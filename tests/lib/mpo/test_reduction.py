"""For a cyclic text, ρ(f(a₁)…f(aₙ))^(1/n) = ρ(Σ f(a) ⊗ Bₐ), where Bₐ maps each position of a to the next position."""

from functools import reduce

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.mpo.reduction import _evaluate_reduction_objective, reduce_matrices
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.token_objective import create_kernel
from lexloom.text.blocks import TokenBlock
from tests.lib.mpo.helpers import compute_spectral_radius, sample_matrices

TEXT = np.array([0, 1, 0, 2, 2, 1, 0])
SHIFT_MATRICES = np.array([np.roll(np.diag(word == TEXT), 1, axis=1) for word in range(3)], complex)
WORD_MATRICES = sample_matrices(3, 3, None, np.complex64)


def evaluate_shift_objective():
    weights = FactorTables.from_matrices(WORD_MATRICES)
    gradient = weights.create_zeros()
    return _evaluate_reduction_objective(SHIFT_MATRICES, weights, gradient), gradient.array


def compute_radius_per_token(stack):
    return compute_spectral_radius(reduce(np.matmul, stack[TEXT])) ** (1 / len(TEXT))


def test_objective_of_shift_matrices_is_log_radius_per_token():
    expected = compute_radius_per_token(WORD_MATRICES.to_dense())
    kronecker_sum = sum(map(np.kron, WORD_MATRICES.to_dense(), SHIFT_MATRICES, strict=True))
    assert compute_spectral_radius(kronecker_sum) == pytest.approx(expected)
    assert evaluate_shift_objective()[0] == pytest.approx(np.log(expected), rel=1e-5)


def test_token_objective_of_repeated_text_approximates_reduction_objective():
    block = TokenBlock(np.tile(TEXT, 36).astype(np.uint32), np.array([0, 36 * len(TEXT)]))
    expected_value, expected_gradient = evaluate_shift_objective()
    weights = FactorTables.from_matrices(WORD_MATRICES)
    kernel, gradient = create_kernel(weights, 0.0), weights.create_zeros()
    log_sum = kernel.evaluate(kernel.build_index(block), gradient)
    assert log_sum / len(block.tokens) == pytest.approx(expected_value, abs=0.02)
    tolerance = 0.1 * np.abs(expected_gradient).max()
    np.testing.assert_allclose(gradient.array / len(block.tokens), expected_gradient, atol=tolerance)


def test_reduction_of_shift_matrices_is_an_embedding_of_the_text():
    reduction = reduce_matrices(SHIFT_MATRICES, 2)
    assert reduction.radius == pytest.approx(compute_radius_per_token(reduction.matrices), rel=1e-5)


def test_radius_increases_with_dim_up_to_full_radius():
    matrices = np.random.default_rng(0).standard_normal((4, 3, 3))
    full_radius = compute_spectral_radius(sum(np.kron(matrix, matrix) for matrix in matrices)) ** 0.5
    radii = [reduce_matrices(matrices, dim).radius for dim in (1, 2, 3)]
    assert radii == sorted(radii)
    assert radii[-1] == pytest.approx(full_radius, rel=1e-3)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [(np.ones((2, 3)), "shape"), (np.zeros((2, 3, 3)), "non-zero"), (np.full((2, 3, 3), np.nan), "finite")],
)
def test_invalid_matrices_are_rejected(matrices, message):
    with pytest.raises(InputError, match=message):
        reduce_matrices(matrices, 1)
