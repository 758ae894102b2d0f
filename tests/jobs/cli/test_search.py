import json
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError
from lexloom_jobs.cli.main import app
from tests.registry.searchable_versions import load_with_columns
from tests.support import run_cli

# Each column's two values, and the JSON form of the second.
COLUMNS = {
    "label": (["a", "null"], "null"),
    "equation": (["a", "a=b"], "a=b"),
    "count": ([1, -2], -2),
    "missing": ([1, None], None),
    "weight": ([1.0, 2.5], 2.5),
    "flag": ([True, False], False),
    "price": ([Decimal("1.00"), Decimal("2.50")], "2.50"),
    "day": ([date.min, date(2024, 5, 1)], "2024-05-01"),
    "hour": ([time(1), time(2)], "02:00:00"),
    "instant": ([None, datetime(2024, 5, 1, tzinfo=UTC)], "2024-05-01T00:00:00+00:00"),
    "duration": ([None, timedelta(minutes=1)], 60.0),
    "data": ([b"", b"\xff"], "/w=="),
}


@pytest.fixture
def typed_columns():
    load_with_columns(**{name: values for name, (values, _) in COLUMNS.items()})


def run_search(*options, query="w0"):
    arguments = ["search", "./docs", query, "--space", "./words", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, color=True).stdout


def search_json(*options):
    return json.loads(run_search("--json", *options), parse_constant=pytest.fail)["hits"]


def search_ids(*conditions):
    return [hit["id"] for hit in search_json(*(f"--where={condition}" for condition in conditions))]


def test_json_has_chunk_fields_and_columns():
    load_with_columns(chunk=[3, 4], start=[10, 20], end=[25, 30], section=["a", "b"])
    expected = {"id": "0", "score": pytest.approx(1), "chunk": 3, "start": 10, "end": 25, "columns": {"section": "a"}}
    assert search_json("-k", "1") == [expected]


def test_json_converts_each_type(typed_columns):
    assert search_json()[1]["columns"] == {name: expected for name, (_, expected) in COLUMNS.items()}


def test_json_has_null_for_nested_non_finite_numbers():
    load_with_columns(field=[{"values": [float("nan"), float("inf"), 1.0]}])
    assert search_json()[0]["columns"] == {"field": {"values": [None, None, 1.0]}}


@pytest.mark.parametrize("name", COLUMNS)
def test_where_parses_json_form_of_value(typed_columns, name):
    value = COLUMNS[name][1]
    assert search_ids(f"{name}={value if isinstance(value, str) else json.dumps(value)}") == ["1"]


def test_where_reads_timestamp_without_offset_as_utc(typed_columns):
    assert search_ids("instant=2024-05-01") == ["1"]


def test_where_joins_values_with_or_and_columns_with_and():
    load_with_columns(section=["a", "b", "c", "a"], tags=[[1], [2, 1], [1], [2]])
    assert search_ids("section=a", "section=b", "tags=1") == ["0", "1"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("label", "expects COLUMN=VALUE"),
        ("labl=a", "unknown column 'labl'"),
        ("count=1.5", "expects an integer"),
        ("flag=maybe", "expects true or false"),
        ("price=cheap", "expects a decimal number"),
        ("day=May", "expects an ISO 8601 date"),
        ("duration=inf", "expects a number of seconds"),
        ("data=?", "expects base64"),
    ],
)
def test_invalid_where_is_rejected(typed_columns, condition, message):
    with pytest.raises(InputError, match=message):
        search_ids(condition)


def test_reference_to_a_space_is_rejected(typed_columns):
    with pytest.raises(InputError, match="has kind 'svd', expected the embeddings of a corpus"):
        CliRunner().invoke(app, ["search", "./words", "w0"], catch_exceptions=False)


def test_text_output_has_a_row_for_each_hit():
    load_with_columns(chunk=[3], start=[10], end=[25], text=["é" * 100])
    assert [line.split() for line in run_search().splitlines()] == [
        ["score", "id", "chunk", "start", "end", "text"],
        ["1.000", "0", "3", "10", "25", "é" * 77 + "..."],
    ]


def test_text_output_escapes_control_characters():
    load_with_columns(**{"a\x1b": ["\x1b[2J\r\n\x9b\u202e"], "tags": [["\x9b"]]})
    assert run_search().split() == [
        "score",
        "id",
        r"a\x1b",
        "tags",
        "1.000",
        "0",
        r"\x1b[2J\r\n\x9b\u202e",
        r'["\x9b"]',
    ]


def test_text_output_explains_missing_hits(typed_columns):
    assert run_search(query="unknown").startswith("No hits")


def test_search_imports_no_slow_library(typed_columns):
    command = [sys.executable, "-X", "importtime", "-m", "lexloom_jobs"]
    result = run_cli("search", "./docs", "w0", "--space", "./words", command=command)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not modules & {"mlflow", "numba", "scipy", "boto3", "torch", "pyspark", "ray"}
