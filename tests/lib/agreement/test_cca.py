import numpy as np
import pytest
from sklearn.cross_decomposition import CCA

from lexloom.agreement import compute_canonical_correlations
from tests.lib.agreement.helpers import compute_distances

X, Y = np.random.default_rng(0).standard_normal((2, 50, 3))


def test_first_correlation_equals_scikit_learn():
    x_variates, y_variates = CCA(1, tol=1e-12).fit_transform(X, Y)
    expected = np.corrcoef(x_variates[:, 0], y_variates[:, 0])[0, 1]
    assert compute_canonical_correlations(X, Y)[0] == pytest.approx(expected, abs=1e-4)


def test_in_sample_correlation_of_independent_square_matrices_is_1():
    assert compute_canonical_correlations(compute_distances(X), compute_distances(Y))[:2] == pytest.approx(1)
