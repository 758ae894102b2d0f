"""How files are split into shards, and which changes alter a shard's digest."""

import os
from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom_jobs.corpus import shards
from lexloom_jobs.corpus.shards import compute_shard_digest
from lexloom_registry.storage.factory import parse_location
from tests.jobs.corpus.helpers import ON_LOCAL_AND_S3, TEXTS, plan_corpus, read_texts, serialize_texts, write_and_read


def compute_digests(path):
    return list(map(compute_shard_digest, plan_corpus(path)[1]))


@ON_LOCAL_AND_S3
@pytest.mark.parametrize("extension", ["txt", "jsonl", "parquet"])
@pytest.mark.parametrize("shard_bytes", [29, 700])
def test_splits_contain_each_record_once(root, monkeypatch, extension, shard_bytes):
    monkeypatch.setattr(shards, "SHARD_BYTES", shard_bytes * (10 if extension == "parquet" else 1))
    (root / f"a.{extension}").write(serialize_texts(extension))
    assert len(plan_corpus(root)[1]) > 1
    assert read_texts(root) == TEXTS


def test_large_utf16_file_is_not_split(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 300)
    assert write_and_read("a.txt", "\n".join(TEXTS).encode("utf-16")) == TEXTS


def test_line_number_in_a_split_is_relative_to_the_file(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 300)
    with pytest.raises(InputError, match="line 61: invalid JSON"):
        write_and_read("a.jsonl", serialize_texts("jsonl") + b"\n{\n" + serialize_texts("jsonl"))


def test_adding_a_file_changes_at_most_two_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 400_000)
    for number in range(1000):
        (tmp_path / f"{number:04}.txt").write_text("text")
    previous_digests = set(map(compute_shard_digest, plan_corpus(tmp_path)[1]))
    (tmp_path / "0100b.txt").write_text("new")
    assert 20 < len(previous_digests) < 100
    assert 1 <= len(set(map(compute_shard_digest, plan_corpus(tmp_path)[1])) - previous_digests) <= 2


def test_replacement_with_equal_size_and_mtime_changes_the_digest():
    (path := Path("a.txt")).write_text("one")
    stat, previous_digests = path.stat(), compute_digests(path)
    while path.stat().st_ctime_ns == stat.st_ctime_ns:  # the kernel's clock advances in ticks
        path.write_text("two")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert compute_digests(path) != previous_digests


@pytest.mark.parametrize("target", ["", "/a.txt"], ids=["directory", "file"])
def test_repointed_symlink_changes_the_digest(target):
    digests = []
    for name in "one", "two":
        parse_location(f"{name}/a.txt").write(name.encode())
        os.utime(f"{name}/a.txt", (0, 0))
    for name in "one", "two":
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to(name + target)
        digests.append(compute_digests("current"))
    assert digests[0] != digests[1]
