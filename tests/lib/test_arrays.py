import numpy as np
import pytest

from lexloom.arrays import argsort_top_k, find_top_k_indices


@pytest.mark.parametrize("size", [0, 1, 10, 5000])
@pytest.mark.parametrize("k", [0, 1, 10, 200])
def test_argsort_top_k_equals_a_stable_full_sort(size, k):
    scores = np.random.default_rng(0).integers(1 + size // 8, size=size)  # about eight ties for each value
    np.testing.assert_array_equal(argsort_top_k(scores, k), np.argsort(-scores, kind="stable")[:k])


def test_find_top_k_indices_selects_the_largest_scores_of_each_row():
    scores = np.random.default_rng(0).standard_normal((20, 100))
    np.testing.assert_array_equal(np.sort(find_top_k_indices(scores, 5)), np.sort(np.argsort(-scores)[:, :5]))


@pytest.mark.parametrize(("excluded_columns", "expected"), [([0, 2], [[1], [1]]), ([3, 2], [[0], [1]])])
def test_find_top_k_indices_skips_excluded_columns_that_are_in_range(excluded_columns, expected):
    scores = np.array([[3.0, 2.0, 1.0], [1.0, 2.0, 3.0]])
    assert find_top_k_indices(scores, 1, np.array(excluded_columns)).tolist() == expected
