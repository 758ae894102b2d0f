"""`changes` between versions of embeddings, against a comparison of their pulled files."""

import json
import random
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError
from lexloom_jobs.cli.main import app
from lexloom_jobs.embedding import compaction
from lexloom_registry import changes, resolve
from lexloom_registry.formats import embedding_rows
from tests.end_to_end.doc_pages import execute_snippet, extract_code_blocks, extract_commands
from tests.end_to_end.embedding_helpers import embed_records, generate_text, pull_table, shrink_partitions
from tests.pipelines import format_word_vectors


@pytest.fixture(autouse=True)
def use_small_partitions(monkeypatch, registry):
    shrink_partitions(monkeypatch)


def generate_record(rng):
    text = ". ".join(generate_text(rng) for _ in range(rng.randint(1, 3)))
    return {"id": f"d{rng.getrandbits(32)}", "text": text, "views": rng.randrange(3)}


def generate_records(count):
    rng = random.Random(0)
    return [generate_record(rng) for _ in range(count)]


def mutate_records(records, rng, repeats_ids):
    records = list(records)
    for _ in range(rng.choice([3, len(records) // 2])):
        index, new = rng.randrange(len(records)), generate_record(rng)
        match rng.choice(["text", "views", "id", "delete", "insert", "copy", "move", *["repeat"] * 2 * repeats_ids]):
            case "delete":
                del records[index]
            case "insert":
                records.insert(index, new)
            case "copy":
                records.append(records[index] | {"id": new["id"]})
            case "move":
                records.append(records.pop(index))
            case "repeat":
                records.append(rng.choice([new, records[index]]) | {"id": records[index]["id"]})
            case field:
                records[index] = records[index] | {field: new[field]}
    return records


def group_rows(rows, key_columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in key_columns)].append(repr(row))
    return {key: sorted(group) for key, group in groups.items()}


def assert_changes_are_exact(result, old_rows, new_rows):
    old_groups, new_groups = (group_rows(rows, result.key_columns) for rows in (old_rows, new_rows))
    upserts = [row for table in result.iter_upserts() for row in table.to_pylist()]
    expected = {key: group for key, group in new_groups.items() if group != old_groups.get(key)}
    assert group_rows(upserts, result.key_columns) == expected
    assert result.upsert_count == len(upserts)
    assert sorted(tuple(row.values()) for row in result.deletes.to_pylist()) == sorted(old_groups.keys() - new_groups)


@pytest.mark.parametrize("repeats_ids", [False, True])
@pytest.mark.parametrize("entry", [{}, {"chunks": {"size": 12}, "columns": ["views", "text"]}], ids=["plain", "chunks"])
def test_changes_between_any_two_versions_are_exact(entry, repeats_ids, monkeypatch):
    monkeypatch.setattr(compaction, "_MAX_MERGED_FRACTION", 0.5)
    monkeypatch.setattr(compaction, "_SMALL_SEGMENT_FRACTION", 8)
    if entry:  # a row with text is far larger, and batches of a few rows take most of the time
        monkeypatch.setattr(embedding_rows, "BATCH_BYTES", 10_000)
    rng, records, versions = random.Random(len(entry)), generate_records(100), []
    for run_index in range(5):
        reference = embed_records(records, compact=run_index == 3, **entry)["registered"]["docs"]
        versions.append((resolve(reference), pull_table(reference).to_pylist()))
        assert versions[-1][0].artifact.metadata["repeated_ids"] == len(records) - len({row["id"] for row in records})
        records = mutate_records(records, rng, repeats_ids)
    versions.append((resolve("./pulled"), versions[-1][1]))
    for (old, old_rows), (new, new_rows) in permutations(versions, 2):
        assert_changes_are_exact(changes(old, new), old_rows, new_rows)


@pytest.mark.parametrize("entry", [{"dim": 2}, {"columns": ["views"]}, {}], ids=["dim", "columns", "space"])
def test_other_vectors_or_columns_upsert_every_row(entry):
    records = generate_records(20)
    embed_records(records)
    if not entry:
        Path("words.vec").write_text(format_word_vectors(1))
    embed_records(records[1:], **entry)
    assert changes("news-docs/1", "news-docs/2").counts == {"upserts": 19, "deletes": 1}


def test_adding_chunks_deletes_every_old_key():
    records = generate_records(20)
    embed_records(records)
    row_count = embed_records(records, chunks={"size": 12})["embeddings"]["docs"]["rows"]
    result = changes("news-docs/1", "news-docs/2")
    assert (result.counts, result.deletes.column_names) == ({"upserts": row_count, "deletes": 20}, ["id"])


def test_without_an_old_version_every_row_is_an_upsert():
    embed_records(generate_records(150), columns=["views"])
    assert_changes_are_exact(changes(None, "news-docs"), [], pull_table("news-docs").to_pylist())


def test_segments_that_do_not_differ_are_not_read():
    records = generate_records(400)
    embed_records(records, columns=["views"])
    embed_records([*records[:-1], {"id": "new", "text": "the police", "views": 1}], columns=["views"])
    old = resolve("news-docs/1")
    segments = [file for path, file in old.artifact.files.items() if "segments/" in path]
    unchanged = [
        file for file in segments if records[-1]["id"] not in pq.read_table(file.location.uri)["id"].to_pylist()
    ]
    assert len(unchanged) == len(segments) - 2 > 5
    for file in unchanged:
        file.location.remove()
    result = changes(old, "news-docs/2")
    assert [table["id"].to_pylist() for table in result.iter_upserts()] == [["new"]]
    assert result.deletes["id"].to_pylist() == [records[-1]["id"]]


@pytest.fixture
def two_versions():
    records = generate_records(20)
    embed_records(records)
    embed_records([records[2] | {"text": "the police"}, *records[3:]])
    return records


def test_command_writes_both_files(two_versions):
    [arguments] = extract_commands("docs/changes.md")
    output = CliRunner().invoke(app, [*arguments, "--json"]).stdout
    assert json.loads(output).items() >= {"upserts": 1, "deletes": 2}.items()
    assert pq.read_table("delta/upserts.parquet") == pull_table("news-docs/2").slice(0, 1)
    assert pq.read_table("delta/deletes.parquet").to_pylist() == [{"id": record["id"]} for record in two_versions[:2]]


def test_documented_snippet_prints_the_changes(two_versions, capsys):
    execute_snippet(*extract_code_blocks("docs/changes.md", "python"))
    output = capsys.readouterr().out
    assert output.startswith(f"1 {[record['id'] for record in two_versions[:2]]}") and two_versions[2]["id"] in output


def test_equal_versions_replace_older_files_with_empty_ones(two_versions):
    changes("news-docs/1", "news-docs/2").write("out")
    changes("news-docs/2", "news-docs/2").write("out")
    assert {path.name: len(pq.read_table(path)) for path in Path("out").iterdir()} == {
        "upserts.parquet": 0,
        "deletes.parquet": 0,
    }


def test_diff_shows_the_counts(two_versions):
    assert "Rows to upsert: 3. Keys to delete: 0." in CliRunner().invoke(app, "diff news-docs/2 news-docs/1").stdout


def test_space_is_rejected(two_versions):
    with pytest.raises(InputError, match="news-words/1 has kind 'imported', expected the embeddings"):
        changes("news-words", "news-docs")
