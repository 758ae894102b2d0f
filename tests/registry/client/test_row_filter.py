from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from lexloom.errors import InputError
from tests.registry.searchable_versions import load_with_columns

NOON = datetime(2024, 5, 1, 12)
LABELS = pa.array(["a", "b", None, ""])
TAGS = pa.array([["a", "b"], [], None, ["b", None]])
SMALL_INTEGERS = pa.array([1, 2, None], pa.int8())
PRICES = pa.array([Decimal("1.50"), Decimal("2.00")])
TIMES = pa.array([NOON, None], pa.timestamp("ms"))
UTC_TIMES = pa.array([NOON, None], pa.timestamp("ms", "UTC"))


def search_rows(column, value):
    [hits] = load_with_columns(field=column).search(["w0"], where={"field": value}, space="./words")
    return [int(hit.id) for hit in hits]


@pytest.mark.parametrize(
    ("column", "value", "expected_rows"),
    [
        (LABELS, "b", [1]),
        (LABELS, "", [3]),
        (LABELS, None, [2]),
        (LABELS, ["a", None], [0, 2]),
        (LABELS, np.array(["a", "b"]), [0, 1]),
        (LABELS, [], []),
        (LABELS.dictionary_encode(), {"b", None}, [1, 2]),
        (LABELS.cast(pa.large_string()), "a", [0]),
        (TAGS, "b", [0, 3]),
        (TAGS, ["a", "z"], [0]),
        (TAGS, None, [2, 3]),
        (pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)), 3, [1]),
        (SMALL_INTEGERS, np.int64(2), [1]),
        (SMALL_INTEGERS, [1, 258, 10**30, None], [0, 2]),
        (pa.array([True, False, None]), False, [1]),
        (pa.array([0.1, 2], pa.float32()), [0.1, 2], [0, 1]),
        (pa.array([-0.0, 0.0, 1.0]), 0, [0, 1]),
        (pa.array([np.nan, None]), np.nan, [0]),
        (PRICES, [Decimal("1.5"), 2], [0, 1]),
        (PRICES, Decimal("1.501"), []),
        (TIMES, NOON, [0]),
        (TIMES, NOON + timedelta(microseconds=1), []),
        (TIMES.cast(pa.timestamp("ns")), NOON, [0]),
        (UTC_TIMES, NOON.replace(hour=14, tzinfo=timezone(timedelta(hours=2))), [0]),
        (pa.array([NOON.date(), date.min]), NOON.date(), [0]),
        (pa.array([time(1), time(2)]), time(2), [1]),
        (pa.array([b"\xff", b""]), b"\xff", [0]),
        (pa.array([{"a": 1}, None]), None, [1]),
        (pa.nulls(2), "a", []),
        (pa.nulls(2), None, [0, 1]),
    ],
)
def test_filter_selects_rows_with_value(column, value, expected_rows):
    assert search_rows(column, value) == expected_rows


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (LABELS, 1, "expects str"),
        (LABELS, b"a", "expects str"),
        (TAGS, [["a"]], "expects str"),
        (SMALL_INTEGERS, "1", "expects int"),
        (SMALL_INTEGERS, [1, 1.5], "expects int"),
        (SMALL_INTEGERS, True, "expects int"),
        (PRICES, 1.5, "expects Decimal"),
        (pa.array([NOON.date()]), NOON, "expects date"),
        (TIMES, NOON.replace(tzinfo=UTC), "without a time zone"),
        (UTC_TIMES, NOON, "with a time zone"),
        (pa.array([{"a": 1}]), {"a": 1}, "only with None"),
    ],
)
def test_value_of_another_type_is_rejected(column, value, message):
    with pytest.raises(InputError, match=message):
        search_rows(column, value)


def test_unknown_column_is_rejected_with_suggestion():
    with pytest.raises(InputError, match=r"unknown column 'sectoin'\. Did you mean 'section'"):
        load_with_columns(section=["a"]).search(["w0"], where={"sectoin": "a"})


def test_where_that_is_not_a_mapping_is_rejected():
    with pytest.raises(TypeError, match="where must map"):
        load_with_columns(section=["a"]).search(["w0"], where="section=a")


def test_hit_truncates_nanoseconds():
    times = pa.array([1001], pa.timestamp("ns"))
    nested_times = pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([times], ["time"]))
    [[hit]] = load_with_columns(time=times, events=nested_times).search(["w0"], space="./words")
    expected = datetime(1970, 1, 1, microsecond=1)
    assert hit.columns == {"time": expected, "events": [{"time": expected}]}
