import numpy as np
import pytest
from scipy import stats

from lexloom.scoring import significance
from lexloom.scoring.significance import (
    ItemScores,
    adjust_p_values,
    compare_systems,
    compute_p_value,
    estimate_interval,
)
from tests.lib.scoring.helpers import (
    count_significant_trials,
    generate_classification_systems,
    generate_retrieval_systems,
    generate_similarity_systems,
)


def generate_ratings(rng, item_count=60, noise=1.0):
    ratings = rng.integers(6, size=item_count).astype(float)
    return ItemScores((ratings + noise * rng.normal(size=item_count)).round(1), ratings)


def test_spearman_with_ties_equals_scipy():
    scores = generate_ratings(np.random.default_rng(0))
    assert scores.compute_score() == pytest.approx(stats.spearmanr(scores.values, scores.ratings).statistic)


def test_weighted_spearman_equals_that_of_repeated_items():
    rng = np.random.default_rng(1)
    scores, counts = generate_ratings(rng), rng.integers(4, size=60)
    expected = stats.spearmanr(scores.values.repeat(counts), scores.ratings.repeat(counts)).statistic
    assert scores.create_statistic()(counts[None].astype(float)) == pytest.approx([expected])


def test_constant_similarities_score_zero():
    assert estimate_interval(ItemScores(np.zeros(9), np.arange(9.0))) == {"value": 0, "low": 0, "high": 0}


def test_interval_equals_scipy_percentile_bootstrap():
    values = np.random.default_rng(0).beta(0.5, 0.3, 300)
    interval = estimate_interval(ItemScores(values))
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert (interval["low"], interval["high"]) == pytest.approx(expected, abs=0.004)


def test_p_value_equals_scipy_exact_permutation_test():
    left, right = np.random.default_rng(3).uniform(size=(2, 10)) + np.array([[0.2], [0]])
    expected = stats.permutation_test([left - right], np.mean, permutation_type="samples").pvalue
    actual = compute_p_value(ItemScores(left), ItemScores(right), permutations=50_000)
    assert actual == pytest.approx(expected, abs=0.006)


def test_five_wins_of_five_are_not_significant():
    [comparison] = compare_systems({"a": ItemScores(np.ones(5)), "b": ItemScores(np.zeros(5))})
    assert not comparison["significant"]


def test_identical_systems_have_p_value_one():
    scores = generate_ratings(np.random.default_rng(0))
    assert compute_p_value(scores, scores) == 1


def test_pairing_detects_a_difference_inside_overlapping_intervals():
    values = np.random.default_rng(0).uniform(size=100)
    [comparison] = compare_systems({"worse": ItemScores(values), "better": ItemScores(values + 0.01)})
    assert (comparison["first"], comparison["significant"]) == ("better", True)
    assert (comparison["low"], comparison["high"]) == pytest.approx((0.01, 0.01))


def test_holm_adjustment_is_monotone_and_capped():
    adjusted = adjust_p_values(np.array([0.04, 0.01, 0.6, 0.011, 0.7]))
    np.testing.assert_allclose(adjusted, [0.12, 0.05, 1, 0.05, 1])


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(significance, "_RESAMPLE_COUNT", 199)


@pytest.mark.slow
@pytest.mark.parametrize(
    "generate_systems, space_count, trial_count",
    [
        (generate_retrieval_systems, 2, 150),
        (generate_similarity_systems, 2, 200),
        (generate_similarity_systems, 3, 100),
        (generate_classification_systems, 2, 60),
    ],
)
def test_equally_good_spaces_differ_at_most_at_the_significance_level(
    generate_systems, space_count, trial_count, few_resamples
):
    false_positive_count = count_significant_trials(generate_systems, [1.0] * space_count, trial_count)
    assert false_positive_count <= stats.binom.ppf(0.99, trial_count, 0.05)


@pytest.mark.parametrize(
    "generate_systems", [generate_retrieval_systems, generate_similarity_systems, generate_classification_systems]
)
def test_much_better_space_is_detected(generate_systems, few_resamples):
    assert count_significant_trials(generate_systems, [0.1, 4.0], 5) >= 4


def test_variance_inflation_equals_halving_the_sample():
    left, right = np.random.default_rng(0).normal(size=(2, 200)) + np.array([[0.1], [0]])
    doubled = [ItemScores(np.tile(values, 2), variance_inflation=2) for values in (left, right)]
    expected = stats.ttest_rel(left, right).pvalue
    assert compute_p_value(*doubled, permutations=5000) == pytest.approx(expected, abs=0.02)
