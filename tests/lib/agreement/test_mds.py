import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from lexloom.agreement import classical_mds


@pytest.mark.parametrize("size", [2, 40, 1100])
def test_mds_recovers_planar_points(size):
    expected = pdist(np.random.default_rng(0).standard_normal((size, 2)) * [3, 1])
    result = classical_mds(squareform(expected), 3)
    np.testing.assert_allclose(pdist(result.points), expected, atol=1e-4)
    assert result.strains[1] < 1e-3
    assert not result.points[:, 2].any()


@pytest.mark.parametrize("size", [2, 40, 1100])
def test_zero_distances_give_zero_points(size):
    assert not classical_mds(np.zeros((size, size))).points.any()


@pytest.mark.parametrize("size", [50, 1100])
def test_non_euclidean_distances_match_dense_eigendecomposition(size):
    distances = squareform(pdist(np.random.default_rng(0).random((size, 5)) * [5, 4, 3, 2, 1], "chebyshev"))
    centering = np.eye(size) - 1 / size
    gram = -0.5 * centering @ distances**2 @ centering
    result = classical_mds(distances)
    np.testing.assert_allclose((result.points**2).sum(axis=0), np.linalg.eigvalsh(gram)[:-3:-1], rtol=1e-4)
    expected_strain = np.linalg.norm(gram - result.points @ result.points.T) / np.linalg.norm(gram)
    assert result.strains[1] == pytest.approx(expected_strain, rel=1e-4)
