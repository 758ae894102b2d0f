import numpy as np
import pytest

from lexloom.numerics import threshold_product
from lexloom.numerics.threshold_product import ColumnPanels


@pytest.mark.parametrize("has_avx512", [False, True])
@pytest.mark.parametrize(("column_count", "dim"), [(1, 1), (17, 3), (48, 16), (64, 5), (100, 33)])
def test_entries_equal_those_of_the_full_product(column_count, dim, has_avx512, monkeypatch):
    monkeypatch.setattr(threshold_product, "has_cpu_feature", lambda name: has_avx512)
    rng = np.random.default_rng(0)
    # Small integers make every product exact.
    matrix, columns = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(300, dim), (dim, column_count)])
    rows, thresholds = np.sort(rng.choice(300, 203, replace=False)), rng.integers(0, 4, column_count) * dim // 2
    entries = ColumnPanels(columns).find_entries(matrix, rows, thresholds, 300 * column_count)
    expected = [[rows[row], column] for row, column in np.argwhere(matrix[rows] @ columns >= thresholds)]
    assert expected and sorted(entries.T.tolist()) == expected


@pytest.mark.parametrize(("max_count", "is_exceeded"), [(14, False), (13, True)])
def test_more_entries_than_max_count_give_none(max_count, is_exceeded):
    panels = ColumnPanels(np.ones((3, 2), np.float32))
    entries = panels.find_entries(np.ones((7, 3), np.float32), np.arange(7), np.zeros(2), max_count)
    assert (entries is None) == is_exceeded
