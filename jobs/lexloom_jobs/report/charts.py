"""The geometry of the charts that need no plotting library. Positions are percentages, so a chart fits any width."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

_MAX_TICK_INTERVALS = 4
_MIN_AXIS_SPAN = 0.04  # so that a chart does not magnify noise in the third decimal


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]  # ascending; the first and the last are the ends of the axis

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Self:
        sorted_values = sorted(values)
        low, high = sorted_values[0], sorted_values[-1]
        low = min(low, high - _MIN_AXIS_SPAN) if not 0 <= low <= high < _MIN_AXIS_SPAN else 0
        high = max(high, low + _MIN_AXIS_SPAN)
        min_step = (high - low) / _MAX_TICK_INTERVALS
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if round(factor * magnitude - min_step, 9) >= 0)
        indices = range(math.floor(round(low / step, 6)), math.ceil(round(high / step, 6)) + 1)
        return cls([round(index * step, 6) for index in indices])

    def get_position(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class ChartPoint:
    label: str
    value: float
    x: float
    y: float  # from the top


@dataclass(frozen=True)
class LineChart:
    title: str
    labels: Sequence[str]  # of the x positions, which are evenly spaced
    axis: Axis
    series: Mapping[str, Sequence[ChartPoint]]


def create_line_chart(title: str, columns: Sequence[tuple[str, Mapping[str, float | None]]]) -> LineChart | None:
    """`columns` has a label and each series' value for every x position. Return None for fewer than two positions.

    The series are those of the last position, since earlier ones may have been removed from the pipeline.
    """
    names = [name for name, value in columns[-1][1].items() if value is not None] if columns else []
    defined_columns = [
        (label, defined_values)
        for label, values in columns
        if (defined_values := {name: value for name in names if (value := values.get(name)) is not None})
    ]
    if len(defined_columns) < 2:
        return None
    axis = Axis.from_values(value for _, values in defined_columns for value in values.values())
    series: dict[str, list[ChartPoint]] = {name: [] for name in names}
    for index, (label, values) in enumerate(defined_columns):
        x = round(100 * index / (len(defined_columns) - 1), 2)
        for name, value in values.items():
            series[name].append(ChartPoint(label, value, x, round(100 - axis.get_position(value), 2)))
    return LineChart(title, [label for label, _ in defined_columns], axis, series)
