import gzip
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lexloom.errors import InputError
from lexloom_jobs.corpus import arrow_parsers, shards
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.document_reader import DocumentReader
from tests.jobs.corpus.helpers import TEXTS, plan_corpus, serialize_texts

REGULAR_JSON = [b'{"id": 1, "text": "a", "title": "t"}', '{"text": "é\\n", "title": " ", "id": 20}'.encode()]
IRREGULAR_JSON = [
    *(b"", b"  ", b"null", b"[1]", b'{"id": 1,', b'"text": "a"}', b"\xef\xbb\xbf" + REGULAR_JSON[0]),
    REGULAR_JSON[0] * 2,
    *(b'{"id": %s, "text": "a", "title": ""}' % value for value in (b'"7"', b'""', b"7.0", b"null", b"1" * 20, b"-0")),
    *(
        b'{"id": 3, "title": "", "text": %s}' % value
        for value in (b'""', b'" "', b"null", b"5", b"[]", b'"\\ud800"', b'"\\udc00"', b'"\xff"', b'"\\u0000"', b'"\t"')
    ),
    b'{"id": 3, "Text": "a", "title": "t"}',
    b'{"id": 3, "text": "a", "text": "b", "title": "t"}',
    b'{"id": 3, "text": "a", "title": "t", "other": {"text": [1, "\xc3"]}}',
]
TEXT_LINES = [b"one two", "\u00a0é\u2028 ".encode(), b"", b" \x1c", b"a\0", b"\xff", b"\xef\xbb\xbfx", b"id\ttext"]
LINE_BREAKS = st.sampled_from([b"\n"] * 8 + [b"\r\n", b"\r"])
REUSING_FIXTURES = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    monkeypatch.setattr(arrow_parsers, "MIN_SPLIT_BYTES", 0)
    monkeypatch.setattr(arrow_parsers, "BATCH_BYTES", 60)
    monkeypatch.setattr(shards, "SHARD_BYTES", 300)


def read_outcome(reader_type, path, **options):
    """Return the documents and counters of each shard, or the error's message."""
    corpus, corpus_shards = plan_corpus(path, **options)
    outcome = []
    try:
        for reader in (reader_type(shard, corpus) for shard in corpus_shards):
            if reader_type is BatchReader:
                documents = [(row["id"], row["text"]) for table in reader for row in table.to_pylist()]
            else:
                documents = list(reader)
            outcome.append((documents, reader.counters))
    except InputError as error:
        return str(error)
    return outcome


def assert_readers_agree(path, **options):
    assert read_outcome(BatchReader, path, **options) == read_outcome(DocumentReader, path, **options)


@REUSING_FIXTURES
@given(
    lines=st.lists(st.tuples(st.sampled_from(REGULAR_JSON * 25 + IRREGULAR_JSON), LINE_BREAKS), min_size=1),
    text_field=st.sampled_from(["text", ["title", "text"]]),
    allow_malformed=st.sampled_from([0, 2]),
)
def test_json_lines_equal_those_of_the_record_reader(lines, text_field, allow_malformed):
    Path("a.jsonl").write_bytes(b"".join(map(b"".join, lines)))
    assert_readers_agree("a.jsonl", id_field="id", text_field=text_field, allow_malformed=allow_malformed)


@pytest.mark.parametrize("line", IRREGULAR_JSON)
def test_irregular_record_after_regular_ones_is_read_like_the_record_reader(line):
    Path("a.jsonl").write_bytes(b"\n".join([*REGULAR_JSON * 2, line, *REGULAR_JSON]))
    assert_readers_agree("a.jsonl", id_field="id")


@REUSING_FIXTURES
@given(lines=st.lists(st.tuples(st.sampled_from(TEXT_LINES[:4] * 5 + TEXT_LINES), LINE_BREAKS), min_size=1))
def test_text_lines_equal_those_of_the_record_reader(lines):
    Path("a.txt").write_bytes(b"".join(map(b"".join, lines)))
    assert_readers_agree("a.txt", allow_malformed=1)


@pytest.mark.parametrize("ids", [[1, None, 3], ["a", "", None], [1.0, 2.5, None], [b"\xff", b"a", b"b"]])
@pytest.mark.parametrize("text_field", ["text", "TEXT", ["text", "title"], "absent"])
def test_parquet_rows_equal_those_of_the_record_reader(ids, text_field):
    pq.write_table(pa.table({"id": ids, "text": ["a", None, " "], "title": ["t", "u", None]}), "a.parquet")
    assert_readers_agree("a.parquet", id_field="id", text_field=text_field)


def test_truncated_archive_gives_the_record_readers_error():
    Path("a.jsonl.gz").write_bytes(gzip.compress(serialize_texts("jsonl"))[:-30])
    assert "a.jsonl.gz" in read_outcome(BatchReader, "a.jsonl.gz")
    assert_readers_agree("a.jsonl.gz")


@pytest.mark.parametrize("extension", ["txt", "jsonl", "parquet"])
def test_regular_file_is_parsed_by_arrow(extension):
    Path(f"a.{extension}").write_bytes(serialize_texts(extension))
    corpus, corpus_shards = plan_corpus(f"a.{extension}")
    tables = [table for shard in corpus_shards for split in shard for table in arrow_parsers.parse_split(split, corpus)]
    assert pa.concat_tables(tables)["text"].to_pylist() == TEXTS


def test_arrow_and_python_have_the_same_whitespace():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    array, expected = pa.array(characters), list(filter(str.isspace, characters))
    assert array.filter(pc.utf8_is_space(array)).to_pylist() == expected
    assert array.filter(pc.equal(pc.utf8_trim_whitespace(array), "")).to_pylist() == expected
