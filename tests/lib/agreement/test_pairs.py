from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist, squareform
from scipy.stats import ortho_group

from lexloom.agreement import Agreement, compare, matrix_summary
from lexloom.agreement.verdicts import compute_verdicts
from lexloom.errors import InputError
from lexloom.numerics.tiled_matrix import TiledMatrix
from tests.lib.agreement.helpers import compute_distances, sample_correlated_matrices

TEXT_COUNT = 60
UPPER_TRIANGLE = np.triu_indices(TEXT_COUNT, 1)


class Comparison(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    lengths: np.ndarray
    agreement: Agreement


@pytest.fixture(scope="module")
def comparison():
    """Two correlated matrices, of which `x` also depends on length."""
    rng = np.random.default_rng(0)
    x, y = sample_correlated_matrices(rng, TEXT_COUNT)
    lengths = rng.integers(5, 200, TEXT_COUNT)
    x = x + np.maximum.outer(lengths, lengths) / 50 * (1 - np.eye(TEXT_COUNT))
    return Comparison(x, y, lengths, compare(x, y, lengths, permutations=99))


@pytest.fixture(scope="module", params=[50, 2500], ids=["sampled", "complete"])
def rotated_copy_agreement(request):
    """The agreement of a point cloud with a rotated copy that is scaled by 3."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((80, 12))[rng.integers(80, size=100)]  # duplicates create ties
    rotated = 3 * points @ ortho_group.rvs(12, random_state=0)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(matrix_summary, "MAX_TESTED_TEXTS", request.param)
        return compare(cdist(points, points), cdist(rotated, rotated), rng.integers(5, 200, 100))


@pytest.fixture
def distances():
    return sample_correlated_matrices(np.random.default_rng(0), 30)[0]


def get_scalar_statistics(agreement):
    return {name: value for name, value in vars(agreement).items() if isinstance(value, float)}


def compute_length_terms(lengths):
    longer, difference = np.maximum.outer(lengths, lengths), np.abs(np.subtract.outer(lengths, lengths))
    return longer[UPPER_TRIANGLE], difference[UPPER_TRIANGLE]


def compute_hsic(a, b):
    """Song et al. 2012, equation 5."""
    size = len(a)
    return np.trace(a @ b) + a.sum() * b.sum() / (size - 1) / (size - 2) - 2 * (a @ b).sum() / (size - 2)


def test_statistics_do_not_depend_on_tile_size(comparison):
    x, y, lengths, expected = comparison
    tiled = compare(TiledMatrix.from_matrix(x, 7), y, lengths, permutations=99)
    assert get_scalar_statistics(tiled) == pytest.approx(get_scalar_statistics(expected), abs=1e-5)


def test_mantel_equals_pearson_correlation(comparison):
    x, y, _, agreement = comparison
    assert agreement.mantel == pytest.approx(np.corrcoef(x[UPPER_TRIANGLE], y[UPPER_TRIANGLE])[0, 1])


def test_partial_correlation_equals_precision_matrix_formula(comparison):
    x, y, lengths, agreement = comparison
    precision = np.linalg.inv(np.corrcoef([x[UPPER_TRIANGLE], y[UPPER_TRIANGLE], *compute_length_terms(lengths)]))
    assert agreement.partial == pytest.approx(-precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1]))


def test_per_text_correlation_equals_correlation_of_residual_rows(comparison):
    x, y, lengths, agreement = comparison
    longer, difference = compute_length_terms(lengths)
    design = np.column_stack([np.ones(len(longer)), longer, difference])
    row, residual_rows = 5, []
    for entries in x[UPPER_TRIANGLE], y[UPPER_TRIANGLE]:
        residuals = squareform(entries - design @ np.linalg.lstsq(design, entries)[0])
        residual_rows.append(np.delete(residuals[row], row))
    assert agreement.per_text_correlations[row] == pytest.approx(np.corrcoef(residual_rows)[0, 1])


def test_cka_equals_normalized_unbiased_hsic(comparison):
    x, y = comparison.x**2, comparison.y**2
    expected = compute_hsic(x, y) / np.sqrt(compute_hsic(x, x) * compute_hsic(y, y))
    assert comparison.agreement.cka == pytest.approx(expected)


def test_neighbor_overlap_is_adjusted_for_chance(comparison):
    x, y, _, agreement = comparison
    k = 6
    x_neighbors, y_neighbors = np.argsort(x)[:, 1 : k + 1], np.argsort(y)[:, 1 : k + 1]
    overlap = np.mean([len({*left} & {*right}) / k for left, right in zip(x_neighbors, y_neighbors, strict=True)])
    chance_overlap = k / (TEXT_COUNT - 1)
    assert agreement.neighbor_overlap == pytest.approx((overlap - chance_overlap) / (1 - chance_overlap))


def test_correlated_matrices_have_minimum_p_values(comparison):
    agreement = comparison.agreement
    assert (agreement.p_value, agreement.partial_p_value, agreement.cca_p_value) == (0.01, 0.01, 0.01)


@pytest.mark.parametrize("statistic", ["mantel", "low", "partial", "partial_low", "cca", "cka", "neighbor_overlap"])
def test_rotated_copy_has_perfect_agreement(rotated_copy_agreement, statistic):
    assert getattr(rotated_copy_agreement, statistic) == pytest.approx(1, abs=1e-5)


def test_scaled_distances_recover_scale_of_rotated_copy(rotated_copy_agreement):
    for distance in rotated_copy_agreement.entry_distance, rotated_copy_agreement.row_distance:
        assert (distance.alpha, distance.relative) == pytest.approx((3, 0), abs=1e-5)


def test_rotated_copy_has_verdict_identical(rotated_copy_agreement):
    assert compute_verdicts([vars(rotated_copy_agreement)]) == ["identical"]


def test_ties_do_not_inflate_neighbor_overlap():
    rng = np.random.default_rng(0)
    x, y = (squareform(rng.integers(1, 3, 200 * 199 // 2)) for _ in range(2))
    assert abs(compare(x, y, permutations=1).neighbor_overlap) < 0.03


@pytest.mark.parametrize("constant_distance", [0, 1])
def test_constant_matrix_gives_undefined_statistics(distances, constant_distance):
    constant = constant_distance * (1 - np.eye(len(distances)))
    assert compare(constant, distances) == compare(distances, constant) == Agreement()


def test_undefined_statistics_have_verdict_undefined():
    assert compute_verdicts([vars(Agreement())]) == ["undefined"]


@pytest.mark.parametrize("size", range(2, 22))
def test_statistics_of_small_matrices_are_finite_or_none(distances, size):
    agreement = compare(distances[:size, :size], distances[-size:, -size:], np.arange(size), permutations=9)
    assert np.isfinite(list(get_scalar_statistics(agreement).values())).all()
    assert isinstance(agreement.mantel, float) == (size > 2)


def test_partial_correlation_is_undefined_if_length_determines_distances(distances):
    lengths = np.arange(len(distances))
    assert compare(compute_distances(lengths[:, None]), distances, lengths).partial is None


@pytest.mark.parametrize(
    "matrix",
    [np.full((3, 3), np.nan), np.triu(np.ones((3, 3))), np.ones((4, 4)), np.ones((3, 2))],
    ids=["nan", "asymmetric", "size_mismatch", "not_square"],
)
def test_invalid_distance_matrix_is_rejected(matrix):
    with pytest.raises(InputError):
        compare(matrix, 1 - np.eye(3))
