from hypothesis import given
from hypothesis import strategies as st

from lexloom_jobs.report.charts import Axis, create_line_chart


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=3))
def test_axis_covers_its_values_with_few_ticks(values):
    axis = Axis.from_values(values)
    assert 2 <= len(axis.ticks) <= 6
    assert all(0 <= axis.get_position(value) <= 100 for value in values)


def test_chart_needs_two_defined_positions():
    assert create_line_chart("scores", [("1", {"a": None}), ("2", {"a": 0.5})]) is None


def test_chart_has_the_series_of_the_last_position():
    chart = create_line_chart("scores", [("1", {"old": 0.3, "a": 0}), ("2", {"a": 1, "new": 0.5})])
    positions = {name: [(point.x, point.y) for point in points] for name, points in chart.series.items()}
    assert positions == {"a": [(0, 100), (100, 0)], "new": [(100, 50)]}
