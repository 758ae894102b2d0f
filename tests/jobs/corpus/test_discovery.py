"""Which files make up a corpus."""

from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom_registry.storage.factory import parse_location
from tests.jobs.corpus.helpers import ON_LOCAL_AND_S3, read_texts, serialize_texts, write_and_read

TABLE_MARKERS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f2c.metadata.json",
    "Spark streaming": "_spark_metadata/0",
}

DATA_FILES = ["[x]/f.txt", "_e.txt", "a.txt", "b.txt", "day=1/c.txt", "day=1/deep/d.txt"]


@pytest.fixture
def corpus_directory(root):
    """Each data file contains its relative path."""
    for name in reversed(DATA_FILES):
        (root / name).write(name.encode())
    for name in "_SUCCESS", ".a.txt.crc", "README.md", ".git/config", "_temporary/0/part.txt", "day=1/.DS_Store":
        (root / name).write(b"ignored")
    (root / "empty.bin").write(b"")
    return root


@ON_LOCAL_AND_S3
def test_directory_yields_only_data_files_in_path_order(corpus_directory):
    assert read_texts(corpus_directory) == DATA_FILES


@ON_LOCAL_AND_S3
def test_glob_selects_matching_files_and_directories(corpus_directory):
    expected = {
        "[ab].txt": ["a.txt", "b.txt"],
        "day=*": ["day=1/c.txt", "day=1/deep/d.txt"],
        "**/[cd].txt": ["day=1/c.txt", "day=1/deep/d.txt"],
        "d*/*.txt": ["day=1/c.txt"],
    }
    assert {pattern: read_texts(corpus_directory / pattern) for pattern in expected} == expected


@ON_LOCAL_AND_S3
def test_literal_path_takes_precedence_over_a_glob(root):
    for name in "[x]/f.txt", "x/f.txt":
        (root / name).write(name.encode())
    assert read_texts(root / "[x]") == ["[x]/f.txt"]


@ON_LOCAL_AND_S3
def test_double_star_inside_a_segment_is_rejected(root):
    with pytest.raises(InputError, match="must be an entire path segment"):
        read_texts(root / "**.txt")


@ON_LOCAL_AND_S3
def test_hive_temporary_files_are_skipped(root):
    for name in "000000_0", "_tmp.000001_0", "_tmp.-ext-10000/000000_0", "_task_tmp.-ext-10000/000000_0":
        (root / name).write(name.encode())
    assert read_texts(root, format="text") == ["000000_0"]


def test_unsupported_archive_is_rejected_by_name():
    with pytest.raises(InputError, match=r"\.zip is not supported"):
        write_and_read("a.jsonl.zip", b"PK")


@ON_LOCAL_AND_S3
@pytest.mark.parametrize("table_format", TABLE_MARKERS)
def test_table_format_is_rejected_by_name_from_any_path(root, table_format):
    (root / "table/data/day=1/part-0.parquet").write(serialize_texts("parquet"))
    (root / "table" / TABLE_MARKERS[table_format]).write(b"{}")
    for path in "", "table", "table/data/day=1", "**/*.parquet", "*/data/*/*.parquet", "table/data/day=*/*.parquet":
        with pytest.raises(InputError, match=f"root/table is .*{table_format}"):
            read_texts(root / path)


def test_table_format_is_rejected_through_a_symlink(tmp_path):
    parse_location("table/day=1/a.txt").write(b"one")
    parse_location("table/_delta_log/0.json").write(b"{}")
    Path("current").symlink_to(tmp_path / "table/day=1")
    with pytest.raises(InputError, match="Delta Lake"):
        read_texts("current")


@ON_LOCAL_AND_S3
def test_table_outside_the_glob_is_ignored(root):
    for name in "a/one.txt", "table/part-0.parquet", "table/_delta_log/0.json":
        (root / name).write(b"one")
    assert read_texts(root / "**/*.txt") == ["one"]


@ON_LOCAL_AND_S3
def test_ordinary_metadata_directory_is_not_iceberg(root):
    for name in "data/a.txt", "metadata/a.txt.metadata.json":
        (root / name).write(b"one")
    assert read_texts(root / "data") == ["one"]
