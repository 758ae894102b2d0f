import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lexloom.distances import angular_matrix, cosine, cosine_matrix

VECTORS = np.random.default_rng(0).standard_normal((1100, 8))


@pytest.fixture(autouse=True, params=[0, 1 << 22], ids=["tiled", "untiled"])
def set_tiling_threshold(request, monkeypatch):
    monkeypatch.setattr(cosine, "_MAX_UNTILED_ENTRIES", request.param)


@pytest.fixture(scope="module")
def expected():
    return cdist(VECTORS, VECTORS, "cosine")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-12)])
def test_cosine_distance_equals_scipy(expected, dtype, tolerance):
    np.testing.assert_allclose(cosine_matrix(VECTORS.astype(dtype)), expected, atol=tolerance)


def test_angular_distance_is_angle_divided_by_pi(expected):
    np.testing.assert_allclose(np.cos(np.pi * angular_matrix(VECTORS)), 1 - expected, atol=1e-12)


def test_rectangular_matrix_equals_rows_of_square_matrix():
    np.testing.assert_allclose(cosine_matrix(VECTORS[:4], VECTORS), cosine_matrix(VECTORS)[:4], atol=1e-12)


def test_distances_of_zero_and_duplicate_vectors_are_exact():
    assert cosine_matrix(np.array([[0, 0], [0.1, 0.7], [0.1, 0.7]])).tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
