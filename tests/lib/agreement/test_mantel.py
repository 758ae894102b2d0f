import numpy as np
import pytest

from lexloom.agreement import MantelResult, mantel
from tests.lib.agreement.helpers import sample_correlated_matrices


@pytest.mark.slow
def test_mantel_equals_scikit_bio():
    from skbio.stats.distance import mantel as skbio_mantel

    first, second = sample_correlated_matrices(np.random.default_rng(0), 30, noise=8)
    expected_correlation, expected_p_value, _ = skbio_mantel(first, second, permutations=9999, seed=0)
    assert 0.02 < expected_p_value < 0.98
    result = mantel(first, second, permutations=9999)
    assert result.correlation == pytest.approx(expected_correlation)
    assert result.p_value == pytest.approx(expected_p_value, abs=0.02)


@pytest.mark.parametrize("distance", [0, 1])
def test_constant_matrix_gives_undefined_result(distance):
    varying, _ = sample_correlated_matrices(np.random.default_rng(0), 30)
    assert mantel(distance * (1 - np.eye(30)), varying) == MantelResult(None, None)
