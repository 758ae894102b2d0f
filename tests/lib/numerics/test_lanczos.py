import numpy as np
import pytest

from lexloom.numerics.lanczos import compute_truncated_svd

RANK = 10


@pytest.fixture(scope="module", params=[50, 1500])
def row_count(request):
    return request.param


@pytest.fixture(scope="module", params=[0, 3, 40])
def matrix(request, row_count):
    """A matrix with full column rank, which may be below RANK."""
    true_rank = request.param
    columns = np.random.default_rng(true_rank).standard_normal((row_count, true_rank))
    return (columns * 0.8 ** np.arange(true_rank)).astype(np.float32)


@pytest.fixture(scope="module")
def decomposition(matrix):
    return decompose_matrix(matrix, seed=0)


def decompose_matrix(matrix, seed):
    return compute_truncated_svd(lambda block: matrix @ (matrix.T @ block), len(matrix), RANK, seed=seed)


def test_singular_values_equal_dense_svd(matrix, decomposition):
    _, singular_values = decomposition
    expected = np.pad(np.linalg.svd(matrix, compute_uv=False), (0, RANK))[:RANK]
    np.testing.assert_allclose(singular_values, expected, atol=2e-3 * expected[0])


def test_singular_vectors_are_orthonormal(decomposition):
    vectors, _ = decomposition
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(RANK), atol=1e-4)


def test_singular_vectors_and_signs_do_not_depend_on_seed(matrix, decomposition):
    vectors, _ = decomposition
    reseeded_vectors, _ = decompose_matrix(matrix, seed=1)
    true_rank = matrix.shape[1]
    np.testing.assert_allclose(vectors[:, :true_rank], reseeded_vectors[:, :true_rank], atol=1e-3)
