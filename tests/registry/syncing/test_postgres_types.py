"""The server parses each binary encoding, and prints the value as text."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

from lexloom_registry.syncing.postgres.catalog import find_table
from lexloom_registry.syncing.postgres.row_copy import RowCopier

pytestmark = pytest.mark.engine

INSTANT = datetime(1969, 7, 20, 20, 17, 40, 123456)
CASES = [  # the Arrow type and value, and the PostgreSQL type and text
    (pa.bool_(), True, "boolean", "true"),
    (pa.int8(), -128, "smallint", "-128"),
    (pa.uint8(), 255, "smallint", "255"),
    (pa.uint16(), 65535, "integer", "65535"),
    (pa.int32(), -5, "integer", "-5"),
    (pa.uint32(), 2**32 - 1, "bigint", "4294967295"),
    (pa.int64(), 2**63 - 1, "bigint", "9223372036854775807"),
    (pa.uint64(), 2**64 - 1, "numeric(20,0)", "18446744073709551615"),
    (pa.float16(), 1.5, "real", "1.5"),
    (pa.float32(), float("-inf"), "real", "-Infinity"),
    (pa.float64(), 0.1, "double precision", "0.1"),
    (pa.decimal128(30, 4), Decimal("-12345678901234567890.0120"), "numeric(30,4)", "-12345678901234567890.0120"),
    (pa.string(), "a\0é", "text", "a\ufffdé"),
    (pa.large_string(), "", "text", ""),
    (pa.null(), None, "text", None),
    (pa.dictionary(pa.int8(), pa.string()), "a", "text", "a"),
    (pa.binary(), b"\0\xff", "bytea", "\\x00ff"),
    (pa.binary(2), b"ab", "bytea", "\\x6162"),
    (pa.uuid(), uuid.UUID(int=1).bytes, "uuid", str(uuid.UUID(int=1))),
    (pa.date32(), date(1969, 7, 20), "date", "1969-07-20"),
    (pa.date64(), date(2027, 1, 2), "date", "2027-01-02"),
    (pa.timestamp("s"), INSTANT.replace(microsecond=0), "timestamp without time zone", "1969-07-20 20:17:40"),
    (pa.timestamp("ns"), -1, "timestamp without time zone", "1969-12-31 23:59:59.999999"),
    (
        pa.timestamp("us", "Asia/Tokyo"),
        INSTANT.replace(tzinfo=UTC),
        "timestamp with time zone",
        "1969-07-20 20:17:40.123456+00",
    ),
    (pa.time32("ms"), time(1, 2, 3, 4000), "time without time zone", "01:02:03.004"),
    (pa.duration("s"), timedelta(hours=-25), "interval", "-25:00:00"),
    (pa.list_(pa.string()), ["a,b", None, ""], "text[]", '{"a,b",NULL,""}'),
    (pa.list_(pa.int64()), [], "bigint[]", "{}"),
    (pa.list_(pa.null()), [None], "text[]", "{NULL}"),
    (pa.large_list(pa.decimal128(3, 1)), [Decimal("1.5")], "numeric(3,1)[]", "{1.5}"),
    (pa.list_(pa.float64(), 2), [1, 2.5], "double precision[]", "{1,2.5}"),
    (pa.list_(pa.timestamp("ms")), [1], "timestamp without time zone[]", '{"1970-01-01 00:00:00.001"}'),
    (pa.list_(pa.list_(pa.int8())), [[1], [2, 3]], "jsonb", "[[1], [2, 3]]"),
    (pa.map_(pa.string(), pa.bool_()), [("a", True)], "jsonb", '[["a", true]]'),
    (pa.json_(), '{"a": 1}', "jsonb", '{"a": 1}'),
    (
        pa.struct({"a": pa.string(), "b": pa.float64(), "c": pa.date32(), "d": pa.binary(), "e": pa.int8()}),
        {"a": "\0", "b": float("nan"), "c": date(2027, 1, 2), "d": b"\1"},
        "jsonb",
        '{"a": "\ufffd", "b": "NaN", "c": "2027-01-02", "d": "\\\\x01", "e": null}',
    ),
]


@pytest.fixture(scope="module")
def connection(postgres_server):
    with psycopg.connect(postgres_server.owner, autocommit=True, options="-c TimeZone=UTC") as connection:
        yield connection


@pytest.mark.parametrize(("data_type", "value", "type_name", "text"), CASES, ids=[str(case[0]) for case in CASES])
def test_value_and_null_survive_binary_copy(connection, data_type, value, type_name, text):
    rows = pa.table({"id": list("abcd"), "value": pa.array([value, value, None, value], data_type)}).slice(1)
    copier, table = RowCopier(rows.schema), sql.Identifier("typed")
    with connection.transaction(force_rollback=True):
        copier.create_table(connection, table, "public")
        copier.copy(connection, table, [rows, rows.slice(0, 1)])
        assert find_table(connection, "typed").type_names["value"] == type_name
        assert connection.execute("SELECT value::text FROM typed").fetchall() == [(text,), (None,), (text,), (text,)]
