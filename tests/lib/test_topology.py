import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from ripser import ripser
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from lexloom.distances import bottleneck_matrix
from lexloom.topology import principal_components, rips_diagrams, select_landmarks


@pytest.fixture
def noisy_circle():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 300)
    return np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.02, (300, 2))


def test_square_with_duplicate_points_has_one_loop():
    square = np.pad([[0.0, 0], [1, 0], [1, 1], [0, 1]] * 3, ((0, 0), (0, 50))) + 1000
    diagrams = rips_diagrams(square, landmarks=4)
    np.testing.assert_allclose(diagrams.h0, [[0, 1]] * 3)
    np.testing.assert_allclose(diagrams.h1, [[1, 2**0.5]])
    assert (diagrams.point_count, diagrams.covering_radius) == (4, 0)


@pytest.mark.parametrize("point_count", [0, 1])
def test_fewer_than_two_points_give_empty_diagrams(point_count):
    diagrams = rips_diagrams(np.ones((point_count, 8)), landmarks=10)
    assert diagrams.h0.shape == diagrams.h1.shape == (0, 2)


def test_covering_radius_is_max_distance_to_nearest_landmark(noisy_circle):
    landmark_indices, radius = select_landmarks(noisy_circle, 30)
    assert radius == pytest.approx(cdist(noisy_circle, noisy_circle[landmark_indices]).min(axis=1).max())


def test_landmark_diagrams_are_within_twice_the_covering_radius(noisy_circle):
    diagrams = rips_diagrams(noisy_circle, landmarks=30)
    expected_h0, expected_h1 = ripser(noisy_circle)["dgms"]
    assert 0 < diagrams.covering_radius < 0.2
    assert len(diagrams.h0) == 29
    assert bottleneck_matrix([diagrams.h0, expected_h0[:-1]]).max() <= 2 * diagrams.covering_radius
    assert bottleneck_matrix([diagrams.h1, expected_h1]).max() <= 2 * diagrams.covering_radius


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_principal_components_equal_scikit_learn(shape):
    cloud = np.random.default_rng(0).standard_normal(shape) + 100
    points, variance_fractions = principal_components(cloud, 3)
    reference = PCA(3, svd_solver="full")
    np.testing.assert_allclose(np.abs(points), np.abs(reference.fit_transform(cloud)), atol=1e-9)
    np.testing.assert_allclose(variance_fractions, reference.explained_variance_ratio_.cumsum())


def test_components_beyond_rank_are_zero():
    points, variance_fractions = principal_components(np.array([[0.0, 0, 0, 0], [2, 0, 0, 0]]), 3)
    np.testing.assert_allclose(np.abs(points), [[1, 0, 0]] * 2)
    np.testing.assert_allclose(variance_fractions, 1)


@pytest.mark.parametrize("point_count", [0, 1, 4])
def test_cloud_without_variance_has_nan_variance_fractions(point_count):
    _, variance_fractions = principal_components(np.ones((point_count, 4)), 3)
    assert np.isnan(variance_fractions).all()


@pytest.mark.slow
def test_hidden_layer_example_detects_loops(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["hidden_layer.py", "figure.html", "--epochs", "400"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "hidden_layer.py"), run_name="__main__")
    last_line = capsys.readouterr().out.splitlines()[-1]
    accuracy, input_persistence, _ = map(float, re.findall(r"\d\.\d+", last_line)[1:])
    assert accuracy > 0.95
    assert input_persistence > 1
    assert "epoch 400" in Path("figure.html").read_text()
