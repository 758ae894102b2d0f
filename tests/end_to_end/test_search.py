"""Search over versions that a pipeline made, including the examples of docs/search.md."""

import random

import numpy as np
import pytest
from typer.testing import CliRunner

from lexloom_jobs.cli.main import app
from lexloom_jobs.job import run
from lexloom_registry import load
from lexloom_registry.formats import embeddings
from tests.end_to_end.doc_pages import execute_snippet, extract_code_blocks, extract_commands
from tests.end_to_end.embedding_helpers import (
    WORDS,
    embed_records,
    generate_text,
    pull_table,
    shrink_partitions,
    write_embedding_pipeline,
)
from tests.search_reference import search_reference
from tests.support import write_jsonl

ENTRY = {"chunks": {"size": 10, "overlap": 2}, "columns": ["section", "text"], "dim": 3}


@pytest.fixture(autouse=True)
def use_small_partitions(monkeypatch, registry):
    shrink_partitions(monkeypatch)


def generate_records(count):
    rng = random.Random(0)
    return [
        {
            "id": f"d{index}",
            "text": ". ".join(generate_text(rng) for _ in range(3)),
            "section": rng.choice(["local", "world", "sport"]),
        }
        for index in range(count)
    ]


def assert_hits_equal_brute_force(hits, table, query, k, sections):
    rows = table.drop_columns(["text_hash", "vector"]).to_pylist()
    ids, mask = [row["id"] for row in rows], [row["section"] in sections for row in rows]
    positions, scores = search_reference(query, table["vector"].to_pylist(), ids, k, mask)
    actual = [{"id": hit.id, "chunk": hit.chunk, "start": hit.start, "end": hit.end, **hit.columns} for hit in hits]
    assert actual == [rows[position] for position in positions]
    assert [hit.score for hit in hits] == pytest.approx(scores, abs=1e-6)


def test_search_of_updated_segments_equals_brute_force(monkeypatch):
    records = generate_records(80)
    embed_records(records, **ENTRY)
    updated_records = [*records[40:], records[50] | {"id": "copy"}, *records[5:40]]
    reference = embed_records(updated_records, **ENTRY)["registered"]["docs"]
    table, queries = pull_table(reference), [WORDS[0], updated_records[10]["text"]]
    query_vectors = load("news-words").embed(queries)[:, :3]
    for max_preloaded_bytes in 1 << 20, 0:
        monkeypatch.setattr(embeddings, "MAX_PRELOADED_BYTES", max_preloaded_bytes)
        for docs in 2 * [load(reference), load("./pulled")]:  # streamed, and then copied
            results = docs.search(queries, 30, where={"section": ["local", "world"]})
            for hits, query in zip(results, query_vectors, strict=True):
                assert_hits_equal_brute_force(hits, table, query, 30, ["local", "world"])


def test_documented_examples_find_nearest_passages(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", generate_records(30))
    run(write_embedding_pipeline(embeddings={"passages": {"space": "words"} | ENTRY}), quiet=True)
    variables, [_, query_vectors] = execute_snippet(*extract_code_blocks("docs/search.md", "python"))
    [query] = load("news-words").embed(["police closed the road"])[:, :3]
    np.testing.assert_allclose(query_vectors, [query / np.linalg.norm(query)], atol=1e-6)
    assert_hits_equal_brute_force(variables["hits"], pull_table("news-passages"), query, 5, ["local", "world"])

    [arguments] = extract_commands("docs/search.md")
    [expected_hits] = variables["docs"].search(["police closed the road"], 5, where={"section": "local"})
    lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
    assert len(expected_hits) == 5
    assert [line.split()[1] for line in lines[1:]] == [hit.id for hit in expected_hits]
