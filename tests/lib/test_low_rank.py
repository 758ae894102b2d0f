import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.low_rank import approximate

SCALE = 1e30  # its square overflows float32
RANKS = [1, 10, 40]


@pytest.fixture(
    scope="module",
    params=[pytest.param((60, 40), id="dense"), pytest.param((1000, 1100), id="lanczos", marks=pytest.mark.slow)],
)
def matrix(request):
    return np.random.default_rng(0).standard_normal(request.param).cumsum(axis=0) * SCALE


@pytest.fixture(scope="module")
def approximations(matrix):
    return list(approximate(matrix, RANKS))


def test_error_equals_that_of_the_exact_svd(matrix, approximations):
    singular_values = np.linalg.svd(matrix / SCALE, compute_uv=False)
    expected = [np.linalg.norm(singular_values[rank:]) / np.linalg.norm(singular_values) for rank in RANKS]
    assert [approximation.error for approximation in approximations] == pytest.approx(expected, abs=1e-4)


def test_error_is_the_relative_norm_of_the_residual(matrix, approximations):
    for approximation in approximations:
        expected = np.linalg.norm(matrix - approximation.matrix) / np.linalg.norm(matrix)
        assert approximation.error == pytest.approx(expected, abs=1e-9)


def test_parameter_count_includes_both_factors_and_the_singular_values(matrix, approximations):
    expected = [rank * (sum(matrix.shape) + 1) for rank in RANKS]
    assert [approximation.parameter_count for approximation in approximations] == expected


def test_rank_above_the_smaller_dimension_is_rejected(matrix):
    with pytest.raises(InputError, match="smaller dimension"):
        list(approximate(matrix, [min(matrix.shape) + 1]))
