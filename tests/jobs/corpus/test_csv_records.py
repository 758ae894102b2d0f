"""Header detection and null values in CSV corpora."""

from pathlib import Path

import pytest

from lexloom.errors import InputError
from tests.jobs.corpus.helpers import read_documents, write_and_read


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"1","one, two"\n"2","three\nfour"\n', ["one, two", "three\nfour"]),
        ("x\tone, two\ny\tthree, four\n", ["one, two", "three, four"]),
        ("1;one, two\r\n\r\n2;three, four\r\n", ["one, two", "three, four"]),
        ("1,one; two\n2,three; four\n", ["one; two", "three; four"]),
        ("1,2\n2,1\n", ["2", "1"]),
    ],
)
def test_header_false_reads_every_row(content, expected):
    assert write_and_read("a.csv", content.encode(), header=False, text_field="2") == expected


def test_header_false_does_not_split_a_single_column():
    assert write_and_read("a.csv", b"one, two\nthree\n", header=False, text_field="1") == ["one, two", "three"]


@pytest.mark.parametrize(
    ("row", "quoting", "expected_text"),
    [
        ('"NULL",NULL', None, "NULL"),
        ('"it said ""NULL""",NULL', None, 'it said "NULL"'),
        ('"NULL",NULL', False, '"NULL"'),
    ],
)
def test_unquoted_null_is_missing_when_another_cell_quotes_it(row, quoting, expected_text):
    Path("a.csv").write_text(f"text,label\n{row}\n")
    assert read_documents("a.csv", label_field="label", quoting=quoting) == [(None, expected_text, None)]


def test_header_false_rejects_a_row_of_another_width():
    with pytest.raises(InputError, match="line 2: expected 2 fields as in most rows, got 3"):
        write_and_read("a.csv", b"1,a\n2,b,c\n3,d\n", header=False, text_field="2")


@pytest.mark.parametrize("text_field", ["text", "2"])
def test_missing_header_error_names_the_setting(text_field):
    with pytest.raises(InputError, match="header: false"):
        write_and_read("a.tsv", b"1\tCall me, or write\n2\tThe shop is shut\n3\tIt is late\n", text_field=text_field)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", b"kind\ttext\nx\thi\ny\tcall, text, or write\nz\tbye"),
        ("a.csv", b"text\nhi\ncall, text, or write\nbye"),
    ],
)
def test_record_that_contains_a_field_name_is_not_the_header(name, content):
    assert write_and_read(name, content) == ["hi", "call, text, or write", "bye"]


def test_last_record_that_contains_a_field_name_is_not_the_header():
    assert write_and_read("a.tsv", b"kind\ttext\nx\thi\ny\tcall, text, or write") == ["hi", "call, text, or write"]
