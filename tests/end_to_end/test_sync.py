"""Syncs the versions that whole runs publish."""

import json
import os
import random
import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from lexloom_jobs.cli.main import app
from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.job import run
from lexloom_registry import SyncResult, load, pull, sync
from tests.end_to_end.doc_pages import execute_snippet, extract_code_blocks, extract_commands, read_page
from tests.pipelines import format_word_vectors, run_pipeline
from tests.support import load_news_documents, run_cli_expecting_error, write_jsonl, write_pipeline
from tests.sync_targets import TABLE, sort_rows

WORDS = [line.split()[0] for line in format_word_vectors(0).splitlines()]
OPERATIONS = "add", "edit", "relabel", "delete", "repeat", "rollback", "columns", "chunks"


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class RandomCorpus:
    def __init__(self, seed):
        self._rng = random.Random(seed)
        self._documents = [self._generate_document() for _ in range(30)]
        self._settings = {"space": "words", "chunks": {"size": 8, "overlap": 2}, "columns": ["rank", "text"]}
        Path("words.vec").write_text(format_word_vectors(0))

    def _generate_sentence(self):
        return " ".join(self._rng.choices(WORDS, k=5)).capitalize() + ". "

    def _generate_document(self):
        text = "".join(self._generate_sentence() for _ in range(self._rng.randint(1, 4)))
        return {"id": f"it's {self._rng.random()}", "text": text, "rank": self._rng.choice([1, 2, None]), "tags": ["a"]}

    def change(self, operation):
        if operation == "columns":
            self._settings["columns"] = sorted(set(self._settings["columns"]) ^ {"tags"})
        elif operation == "chunks":
            self._settings["chunks"] = None if self._settings["chunks"] else {"size": 8, "overlap": 2}
        for document in self._rng.sample(self._documents, 3):
            other_document = self._generate_document()
            if operation == "edit":
                document["text"] = document["text"].partition(". ")[0] + ". " + other_document["text"]
            elif operation == "relabel":
                document["rank"] = self._rng.randrange(3, 1000)
            elif operation == "delete":
                self._documents.remove(document)
            elif operation in ("add", "repeat"):
                repeats = [dict(document), other_document | {"id": document["id"]}]
                new_document = other_document if operation == "add" else self._rng.choice(repeats)
                self._documents.insert(self._rng.randrange(len(self._documents)), new_document)

    def publish(self):
        write_jsonl(Path("a.jsonl"), self._documents)
        path = write_pipeline(
            Path(),
            corpus={"path": "a.jsonl", "id_field": "id"},
            spaces={"words": {"method": "imported", "path": "words.vec"}},
            embeddings={"docs": self._settings},
        )
        return run(path, quiet=True, promote=False)["registered"]["docs"]


@pytest.mark.slow
def test_table_equals_fresh_pull_after_random_operations(registry, lance, request):
    """Both targets follow one history, since the runs take most of the time. LEXLOOM_SEED selects another."""
    databases = [lance, request.getfixturevalue("postgres")] if os.environ.get("LEXLOOM_TOOLS") else [lance]
    rng = random.Random(seed := int(os.environ.get("LEXLOOM_SEED", 0)))
    corpus, references, incremental_count = RandomCorpus(seed), [], 0
    operations = [*OPERATIONS, *OPERATIONS[:6]]
    for operation in ["add", *rng.sample(operations, len(operations))]:
        if operation == "rollback":
            reference = rng.choice(references)
        else:
            corpus.change(operation)
            references.append(reference := corpus.publish())
        pull(reference, directory := Path(f"pulled-{rng.random()}"))
        expected = sort_rows(pq.read_table(directory / "vectors").to_pylist())
        for database in databases:
            result = sync(reference, database.uri)
            incremental_count += not result.rebuilt
            assert database.read_rows() == expected, (operation, result)
            assert sync(directory, database.uri) == SyncResult(reference, TABLE)
    assert incremental_count >= 8 * len(databases)


@pytest.fixture
def published(registry):
    run_pipeline(load_news_documents()[:5])


def test_command_prints_json(published):
    result = json.loads(invoke_cli("sync", "news-docs", "lance", "--table", "docs", "--json"))
    assert result == {"version": "news-docs/1", "table": "docs", "upserts": 5, "deletes": 0, "rebuilt": True}


def test_reference_page_snippet_creates_table(published, lance):
    execute_snippet(*extract_code_blocks("docs/sync.md", "python"))
    [arguments] = extract_commands("docs/sync.md")
    assert invoke_cli(*arguments).startswith("Loaded news-docs/1 into news_docs")
    assert len(lance.read_rows("docs")) == 5


def test_command_rejects_uri_without_its_password(published):
    assert "hunter2" not in run_cli_expecting_error("sync", "news-docs", "postgresql://me:a@hunter2@127.0.0.1:9/db")


def write_articles(indices):
    texts = load_news_documents()
    articles = [{"id": f"a{i}", "section": ["national", "world"][i % 2], "text": texts[i][:1500]} for i in indices]
    write_jsonl(Path("news/a.jsonl"), articles)


def assert_search_is_exact(search):
    """The table is small enough for HNSW to find the true neighbours."""
    hits = search("police and fire", "national")
    pull("news-docs", "pulled")
    rows = [row for row in pq.read_table("pulled/vectors").to_pylist() if row["section"] == "national"]
    vectors, [query] = np.array([row["vector"] for row in rows]), load("news-docs").embed_queries(["police and fire"])
    cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    assert [score for _, score, _ in hits] == pytest.approx(sorted(cosines, reverse=True)[:5], abs=1e-5)
    assert {(hit[0], hit[2]) for hit in hits} <= {(row["id"], row["text"]) for row in rows}


@pytest.fixture
def shared_engines(monkeypatch):
    """All runs use these engines, so that Ray starts only once."""
    with open_engines() as engines:
        monkeypatch.setattr("lexloom_jobs.orchestration.run.open_engines", lambda *limits: nullcontext(engines))
        yield


@pytest.mark.engine
def test_guide_runs_through_rollback(registry, postgres, tiny_models, shared_engines, monkeypatch):
    monkeypatch.setenv("PGVECTOR_URI", postgres.uri)
    Path("sentence-transformers").mkdir()  # a directory takes precedence over the hub
    Path("sentence-transformers/all-MiniLM-L6-v2").symlink_to(tiny_models / "sbert")
    write_articles(range(20))
    variables, sync_outputs = {}, []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", read_page("docs/pgvector.md"), re.DOTALL):
        if language == "yaml":
            Path("pipeline.yaml").write_text(code)
        elif language == "sql":
            postgres.execute(code)
        elif language == "python":
            variables, _ = execute_snippet(code)
            write_articles(range(1, 23))
        else:
            for _, *arguments in map(shlex.split, os.path.expandvars(code).splitlines()):
                output = invoke_cli(*arguments)
                sync_outputs += [output] if arguments[0] == "sync" else []
        if variables:
            assert_search_is_exact(variables["search"])
    variables["connection"].close()
    assert [output.partition(":")[0] for output in sync_outputs] == [
        "Loaded news-docs/1 into news_docs",
        "news_docs holds news-docs/2",
        "news_docs holds news-docs/1",
    ]
