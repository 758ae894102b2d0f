"""How records become documents under explicit settings."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexloom.errors import InputError
from lexloom.settings import validate_settings
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.corpus import shards
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_registry.storage.store import Store
from tests.jobs.corpus.helpers import read_documents, read_texts, write_records


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_nested_fields_supply_id_text_and_label(name):
    write_records(name, [{"Doc": {"text": "one", "meta": {"key": 7, "topic": "x"}}}, {"Doc": None}])
    settings = {"text_field": "doc.text", "id_field": "doc.meta.key", "label_field": "doc.meta.topic"}
    assert read_documents(name, **settings) == [("7", "one", "x")]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_literal_dotted_key_takes_precedence(name):
    write_records(name, [{"doc": {"text": "nested"}, "doc.text": "literal"}])
    assert read_texts(name, text_field="doc.text") == ["literal"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_missing_field_error_lists_nested_fields(name):
    with pytest.raises(InputError, match=r"no field 'text' .* 'id', 'doc\.body'"):
        read_texts(write_records(name, [{"id": 1, "doc": {"body": "one"}}]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_text_field_list_joins_the_non_blank_fields(name):
    write_records(name, [{"title": "A", "text": "one"}, {"title": " ", "text": "two"}, {"text": "three"}])
    assert read_texts(name, text_field=["title", "text"]) == ["A\none", "two", "three"]


def test_text_field_list_rejects_an_unknown_name():
    with pytest.raises(InputError, match="no field 'titel'"):
        read_texts(write_records("a.jsonl", [{"title": "A", "text": "one"}]), text_field=["titel", "text"])


def test_omitted_id_is_a_missing_value_in_every_split(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 20)
    write_records("a.jsonl", [{"id": "a", "text": "one"}, {"text": "two"}])
    assert read_documents("a.jsonl", id_field="id") == [("a", "one", None), (None, "two", None)]


def test_unknown_id_field_is_rejected():
    with pytest.raises(InputError, match="no field 'key'"):
        read_texts(write_records("a.jsonl", [{"id": "a", "text": "one"}]), id_field="key")


def test_id_field_is_rejected_when_every_file_is_plain_text():
    Path("a.txt").write_text("one\ntwo")
    settings = {"name": "a", "corpus": {"path": "a.txt", "id_field": "id"}, "spaces": {"t": {"method": "topics"}}}
    with pytest.raises(InputError, match=r"corpus\.id_field is set"):
        resolve_inputs(validate_settings(Pipeline, settings), Path(), Store.from_uri())


def test_unused_timestamp_out_of_range_is_not_decoded():
    timestamps = pa.array([2**62], pa.timestamp("us"))
    pq.write_table(
        pa.table({"doc": pa.StructArray.from_arrays([["one"], timestamps], ["text", "created"])}), "a.parquet"
    )
    assert read_documents("a.parquet", text_field="doc.text", label_field="absent") == [(None, "one", None)]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array(map(Decimal, ["0", "10", "2.5"]), pa.decimal128(38, 10)), ["0", "10", "2.5"]),
        (pa.array([b"ab", b"\x80\xff", b"\x00\x01"], pa.binary(2)), ["6162", "80ff", "0001"]),
        (pa.array([b"a", b"b", "é".encode()]), ["a", "b", "é"]),
    ],
    ids=["decimal", "binary", "unannotated-string"],
)
def test_parquet_id_is_converted_to_a_string(ids, expected):
    pq.write_table(pa.table({"id": ids, "text": ["one"] * 3}), "a.parquet")
    assert [document[0] for document in read_documents("a.parquet", id_field="id")] == expected
