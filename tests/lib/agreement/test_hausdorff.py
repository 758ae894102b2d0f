import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import directed_hausdorff, squareform

from lexloom.agreement import compute_scaled_entry_distance, compute_scaled_row_distance
from lexloom.numerics.tiled_matrix import TiledMatrix
from tests.lib.agreement.helpers import sample_correlated_matrices


@pytest.fixture(params=range(4))
def matrices(request):
    seed = request.param
    x, y = sample_correlated_matrices(np.random.default_rng(seed), 25)
    return x, 40 * (y if seed else np.sqrt(x))  # with the square root, every entry is on the convex hull


def compute_reference_hausdorff(x, y):
    return max(directed_hausdorff(x, y)[0], directed_hausdorff(y, x)[0])


def test_entry_distance_equals_linear_program(matrices):
    x, y = matrices
    x_entries, y_entries = squareform(x), squareform(y)
    constraints = np.concatenate([np.column_stack([sign * x_entries, -np.ones_like(x_entries)]) for sign in (1, -1)])
    alpha, distance = linprog([0, 1], constraints, np.concatenate([y_entries, -y_entries])).x
    result = compute_scaled_entry_distance(TiledMatrix.from_matrix(x, 8), TiledMatrix.from_matrix(y, 8))
    assert (result.alpha, result.distance, result.relative) == pytest.approx((alpha, distance, distance / y.max()))


def test_row_distance_curve_equals_scipy(matrices):
    x, y = matrices
    alphas, distances = zip(*compute_scaled_row_distance(x, y).curve, strict=True)
    assert distances == pytest.approx([compute_reference_hausdorff(alpha * x, y) for alpha in alphas])


def test_row_distance_reaches_minimum_of_fine_grid(matrices):
    x, y = matrices
    grid_minimum = min(compute_reference_hausdorff(alpha * x, y) for alpha in np.geomspace(5, 200, 400))
    assert compute_scaled_row_distance(x, y).distance <= grid_minimum * (1 + 1e-3)
