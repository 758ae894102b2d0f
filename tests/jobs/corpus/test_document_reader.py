"""File formats, encodings and compression, and the handling of malformed records."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pyarrow as pa
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.corpus import line_reader
from lexloom_jobs.corpus.document_reader import DocumentReader
from tests.jobs.corpus.helpers import ON_LOCAL_AND_S3, TEXTS, plan_corpus, read_texts, serialize_texts, write_and_read

COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".ZST": lambda data: pa.compress(data, "zstd", True),
    ".bz2": bz2.compress,
}


@ON_LOCAL_AND_S3
@pytest.mark.parametrize("extension", ["txt", "jsonl", "csv"])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_format_is_read_from_concatenated_compressed_streams(root, extension, compression):
    content, compress = serialize_texts(extension), COMPRESSORS[compression]
    (root / f"a é.{extension}{compression}").write(compress(content[:500]) + compress(content[500:]))
    assert read_texts(root) == TEXTS


@ON_LOCAL_AND_S3
def test_concatenated_xz_streams_are_read(root):
    (root / "a.jsonl.xz").write(lzma.compress(b'{"text": "one"}\n') + lzma.compress(b'{"text": "two"}\n'))
    assert read_texts(root) == ["one", "two"]


@pytest.mark.parametrize(
    "content", [lzma.compress(b"one\ntwo\n")[:-20], b"not an archive at all"], ids=["truncated", "raw"]
)
def test_corrupt_xz_is_an_input_error(content):
    with pytest.raises(InputError, match="cannot read it as xz text"):
        write_and_read("a.txt.xz", content)


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.txt", "\ufeffé one\r\n\r\n \r\ntwo".encode(), {}),
        ("a.txt", "é one\rtwo\r".encode(), {}),
        ("a.txt", "é one\ntwo".encode("utf-16"), {}),
        ("a.csv.gz", gzip.compress("id\ttext\r\n1\té one\r\n2\ttwo".encode("utf-16")), {}),
        ("a.txt", "é one\ntwo".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("a.txt", "\ufeffé one\ntwo".encode(), {"encoding": "cp1252"}),
        ("a.dat", "é one\ntwo".encode("cp1252"), {"encoding": "cp1252", "format": "text"}),
        ("a.csv", "Export, 2027\n\nid;Text ;x\n1;é one;\n;;\n2;two;3,5\n3;;\n".encode(), {}),
        *(("a.csv", f"{title}\nid,text\n1,é one\n2,two".encode(), {}) for title in ("Text", "Text,", "My data, 2024")),
        ("a.csv", "kind,text\ntext,é one\ntext,two".encode(), {}),
        ("a.csv", "id,te\u0301xt\n1,é one\n2,two".encode(), {"text_field": "téxt"}),
        ("a.csv", "id,text\n1,é one\n2,NULL\n3,NaN\n4,NA\n5,\\N\n6,two".encode(), {}),
        ("a.tsv", "id\ttext\n1\té one\nid\ttext\n2\ttwo".encode(), {}),
        ("a.csv", 'id, body\n1, "é one"\n2, two\n'.encode(), {"text_field": "body"}),
        ("a.json", '\n[\n {"text": "é one"},\n {"TEXT": "two"}\n]'.encode(), {}),
        ("a.jsonl", '{"text": "é one", "x": NaN}\n\n{"text": null}\n{"text": NaN}\n{"text": "two"}'.encode(), {}),
    ],
)
def test_encodings_and_dialects_give_the_same_texts(name, content, settings):
    assert write_and_read(name, content, **settings) == ["é one", "two"]


@pytest.mark.parametrize(
    ("name", "content", "settings", "expected"),
    [
        pytest.param(
            "a.tsv", b'id\ttext\n1\t"Stop," he\n2\t15"', {"quoting": False}, ['"Stop," he', '15"'], id="no-quoting"
        ),
        pytest.param("a.txt", b"one\r\ntwo\r\n", {"unit": "file"}, ["one\ntwo"], id="unit-file"),
        pytest.param("a.csv", b'id,text\r\n1,"one\r\ntwo"\r\n', {}, ["one\ntwo"], id="multiline-cell"),
        pytest.param("a.csv", b'text\none, two\n"three, four"\n', {}, ["one, two", "three, four"], id="one-column"),
        pytest.param("a.csv", b'id,text\n1,"NULL"\n2,None\n', {}, ["NULL", "None"], id="quoted-null"),
        pytest.param("a.jsonl", b'{"text": 1984}\n{"text": 12.0}', {}, ["1984", "12"], id="numbers"),
    ],
)
def test_record_is_converted_to_text(name, content, settings, expected):
    assert write_and_read(name, content, **settings) == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_lone_surrogate_becomes_the_replacement_character(name):
    record = {"text": "\ude00 \\ud83d 😀 \ud83d"}
    content = json.dumps([record] if name == "a.json" else record)
    assert write_and_read(name, content.encode()) == ["\ufffd \\ud83d 😀 \ufffd"]


@pytest.mark.parametrize(
    "content",
    ["id\tdocument\tlabel\n7\ta good book\t1\n", 'Export\nid,Text\n7,"good, short"\n', "x\tone\ny\ttwo\nx\tthree\n"],
)
def test_table_with_a_text_extension_names_the_format(content):
    with pytest.raises(InputError, match="format: csv"):
        write_and_read("a.txt", content.encode())


@pytest.mark.parametrize("content", ["Call, text, or write\nWe answer on weekdays\n", "\tone\n\ttwo\n\tthree\n"])
def test_prose_with_delimiters_is_plain_text(content):
    assert write_and_read("a.txt", content.encode()) == [line.strip() for line in content.splitlines()]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b}\n', "a.jsonl, line 3: invalid JSON"),
        ("a.jsonl", b'{"text": "a"}\n["b"]\n', "line 2: expected a JSON object"),
        ("a.json", b'[\n{"text": "a"},\n{"text" "b"}]', "line 3: invalid JSON"),
        ("a.jsonl", b'{"body": "a", "id": 1}', "line 1: no field 'text' .* 'body', 'id'"),
        ("a.jsonl", b'{"text": ["a"]}', "line 1: the field 'text' holds a list"),
        ("a.csv", b"id;body\n1;a", "no field 'text' .* 'id', 'body'"),
        ("a.csv", b'id,text\n1,"a\nb"\n2,b,c\n', "line 4: expected 2 fields as in the header, got 3"),
        ("a.csv", b'id,text\n1,a\n2,"b\n3,c\n', "line 3: invalid CSV"),
        ("a.csv", b"text,text\na,b", "two columns are named 'text'"),
        ("a.txt", "one\ncafé".encode("cp1252"), "line 2: this is not utf-8 text.*corpus.encoding"),
        ("a.txt", "one".encode("utf-16-le"), "line 1: a NUL byte, as in UTF-16"),
        ("a.txt.gz", gzip.compress(serialize_texts("txt"))[:-20], "a.txt.gz: cannot read it as gzip text"),
        ("a.txt.zst", pa.compress(serialize_texts("txt"), "zstd", True)[:-20], "cannot read it as zstd text"),
        ("a.parquet", serialize_texts("parquet")[:-20], "cannot read it as parquet"),
        ("a.csv", b"text,label\nhello, world,\n", "line 2: expected 2 fields as in the header, got 3"),
        ("a.tsv", b'id\ttext\n1\t"Stop\n2\tit is 15"\n', "line 2: a quoted cell .* corpus.quoting"),
        ("part-00000", b'{"text": "a"}\n', "looks like JSON Lines"),
        ("a.txt", b'\n[{"text": "a"}]\n', "line 2: this looks like JSON"),
        ("a.json", b'[\n{"text": "],"},\n\n{"txt":\n"b"}]', "line 4: no field 'text'"),
        ("a.csv", b"id,text,\n1,hello, world\n", "line 2: expected 2 fields"),
        ("a.csv", b"id,text\n1,a\ntext,id\nb,2", "line 3: the header is repeated"),
        ("a.csv", b"kind,body\ntext,a\ntext,b", "no field 'text'"),
        ("a.pdf", b"%PDF", "cannot infer the format from '.pdf'"),
        ("a.txt", b"", "The corpus is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_input_error_names_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        write_and_read(name, content)


WITH_MALFORMED_RECORDS = pytest.mark.parametrize(
    ("name", "content", "line_numbers"),
    [
        ("a.txt", b"one\ncaf\xe9\na\0b\ntwo", [2, 3]),
        ("a.jsonl", b'{"text": "one"}\n{"te\n7\n{"text": []}\n{"x": 1}\n"\xe9"\n{"text": "two"}', [2, 3, 4, 5, 6]),
        ("a.csv", b'id,text\n1,one\n2,a,b\n3,"x\n\xe9"\n4,"a"b\n5,two', [3, 5, 6]),
    ],
    ids=["text", "jsonl", "csv"],
)


@WITH_MALFORMED_RECORDS
def test_allowed_malformed_records_are_skipped(name, content, line_numbers):
    assert write_and_read(name, content, allow_malformed=len(line_numbers)) == ["one", "two"]


@WITH_MALFORMED_RECORDS
def test_skipped_records_are_logged_with_their_line_numbers(name, content, line_numbers):
    Path(name).write_bytes(content)
    corpus, [shard] = plan_corpus(name, allow_malformed=9)
    reader = DocumentReader(shard, corpus)
    list(reader)
    assert [line_number for _, _, line_number, *_ in reader.counters["malformed"]] == line_numbers


@WITH_MALFORMED_RECORDS
def test_exceeding_allow_malformed_is_an_error(name, content, line_numbers):
    with pytest.raises(InputError, match=rf"line {line_numbers[-1]}: .* corpus\.allow_malformed"):
        write_and_read(name, content, allow_malformed=len(line_numbers) - 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", b'text\n"a\nb\nc'), ("a.csv", b'id,text\n1,"a "b" c\nd, e"'), ("a.json", b'[{"text": "a"},\n{"te}]')],
)
def test_unrecoverable_syntax_error_ignores_allow_malformed(name, content):
    with pytest.raises(InputError, match="line 2: invalid"):
        write_and_read(name, content, allow_malformed=9)


def test_record_over_the_length_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_RECORD_CHARACTERS", 100)
    with pytest.raises(InputError, match="line 2: the record is longer than the limit of 100"):
        write_and_read("a.txt", b"short\n" + b"long " * 50)


@ON_LOCAL_AND_S3
def test_file_modified_after_listing_fails_the_read(root):
    (root / "a.txt").write(b"one")
    corpus, [shard] = plan_corpus(root)
    (root / "a.txt").write(b"three")
    with pytest.raises(LexloomError, match="changed while"):
        list(DocumentReader(shard, corpus))
