"""Simulations that check the error rates of the p-values, intervals and verdicts."""

import numpy as np
import pytest
from scipy.spatial.distance import squareform
from threadpoolctl import threadpool_limits

from lexloom.agreement import compare, pairs
from lexloom.agreement.verdicts import compute_verdicts
from tests.lib.agreement.helpers import compute_distances, sample_correlated_matrices

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def skip_hausdorff_distances():
    """They are expensive, and no statistic or verdict in this module depends on them."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(pairs, "compute_scaled_entry_distance", lambda *arguments: None)
        monkeypatch.setattr(pairs, "compute_scaled_row_distance", lambda *arguments: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def use_single_blas_thread():
    """On matrices this small, BLAS threads cost more than they save, especially on a loaded machine."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def null_results():
    """The statistics of 400 pairs of independent matrices."""
    rng, size, results = np.random.default_rng(0), 40, []
    for seed in range(400):
        x, y = map(compute_distances, rng.standard_normal((2, size, 30)))
        results.append(vars(compare(x, y, rng.integers(5, 200, size), permutations=39, seed=seed)))
    return results


@pytest.fixture(scope="module")
def confounded_results():
    """The statistics of 150 pairs of matrices that are correlated only through length."""
    rng, size, results = np.random.default_rng(0), 60, []
    for seed in range(150):
        lengths = rng.lognormal(4, 0.7, size).round()
        # Neither distance is linear in the lengths, so their linear residuals remain correlated.
        x = compute_distances(np.column_stack([np.log(lengths), rng.normal(0, 0.3, (size, 3))]))
        y = compute_distances(np.column_stack([np.log(lengths), rng.normal(0, 0.3, (size, 3))]))
        results.append(vars(compare(x, y, lengths, permutations=99, seed=seed)))
    return results


@pytest.mark.parametrize("p_value_name", ["p_value", "partial_p_value", "cca_p_value"])
def test_false_positive_rate_matches_significance_level(null_results, p_value_name):
    assert 0.02 <= np.mean([result[p_value_name] <= 0.05 for result in null_results]) <= 0.08


@pytest.mark.parametrize("statistic", ["mantel", "partial", "cca", "cka", "neighbor_overlap"])
def test_statistic_is_unbiased_for_independent_matrices(null_results, statistic):
    assert abs(np.mean([result[statistic] for result in null_results])) < 0.025


def test_interval_covers_zero_for_independent_matrices(null_results):
    assert np.mean([result["low"] < 0 < result["high"] for result in null_results]) > 0.92


def test_independent_matrices_have_verdict_unrelated_or_unclear(null_results):
    assert set(compute_verdicts(null_results)) <= {"unrelated", "unclear"}


def test_interval_covers_population_correlation():
    rng = np.random.default_rng(0)
    expected = np.corrcoef([squareform(matrix) for matrix in sample_correlated_matrices(rng, 3000)])[0, 1]
    results = [compare(*sample_correlated_matrices(rng, 60), permutations=1, seed=seed) for seed in range(200)]
    assert 0.9 <= np.mean([result.low < expected < result.high for result in results]) <= 0.995


def test_length_confounding_makes_mantel_test_significant(confounded_results):
    assert all(result["p_value"] == 0.01 for result in confounded_results)


def test_partial_test_controls_for_length_confounding(confounded_results):
    assert np.mean([result["partial_p_value"] <= 0.05 for result in confounded_results]) < 0.12


def test_length_confounding_has_verdict_length_only(confounded_results):
    assert np.isin(compute_verdicts(confounded_results), ["length only"]).mean() > 0.9
