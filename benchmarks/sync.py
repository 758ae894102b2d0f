"""Syncs a million rows of 256 dimensions to pgvector and to LanceDB, and then two scattered changes of 1%.

pgvector needs LEXLOOM_TOOLS, the directory that `make tools` fills. The server has PostgreSQL's default settings.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
import psycopg
from corpus_embedding import DIM, create_pipeline, get_or_create_corpus
from measure import run_command, run_pipeline
from pgvector.psycopg import register_vector

from lexloom_registry import changes, sync

sys.path.append(str(Path(__file__).parents[1] / "infra"))
from local_cluster import run_postgres

TABLE = "bench_docs"
# The fractions of the documents that are edited, deleted and added. LanceDB is slower if the table shrinks.
CHANGES = {"1% at equal size": (0.006, 0.002, 0.002), "1% that shrinks": (0.006, 0.003, 0.001)}


def publish_versions(work_directory: Path, run_directory: Path, document_count: int) -> None:
    with get_or_create_corpus(work_directory, 2 * document_count).open() as file:
        records = map(json.loads, file)
        documents, rng = list(islice(records, document_count)), np.random.default_rng(0)
        for fractions in (0, 0, 0), *CHANGES.values():
            counts = [round(fraction * document_count) for fraction in fractions]
            indices = rng.choice(len(documents), sum(counts), replace=False)
            edited, deleted, added = map(set, np.split(indices, np.cumsum(counts[:2])))
            previous_documents, documents = documents, []
            for index, document in enumerate(previous_documents):
                if index in added:
                    documents.append(next(records))
                if index not in deleted:
                    documents.append(document | {"text": document["text"] + " again"} if index in edited else document)
            corpus_path = run_directory / "a.jsonl"
            corpus_path.write_text("".join(json.dumps(document) + "\n" for document in documents))
            run_pipeline(create_pipeline(work_directory, corpus_path), run_directory)


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def benchmark_target(name: str, uri: str, store: Path, drop_table: Callable[[], object], flush: Callable[[], object]):
    """`flush` stands for the day between two syncs. The Python call is measured after its imports."""
    interfaces = {
        "Python": lambda reference: sync(reference, uri, store),
        "command": lambda reference: run_command("sync", reference, uri, "--store", store)[0],
    }
    for interface, sync_version in interfaces.items():
        drop_table()
        first_seconds = None
        for label, number in zip(["first load", *CHANGES, "unchanged"], [1, 2, 3, 3], strict=True):
            flush()
            start_time = time.perf_counter()
            result = sync_version(f"bench-docs/{number}")
            seconds = time.perf_counter() - start_time
            first_seconds = first_seconds or seconds
            details = result if interface == "Python" else f"{result.peak_memory_gb:.2f} GB"
            print(
                f"{name}, {interface}, {label}: {seconds:.2f} s ({seconds / first_seconds:.1%}), {details}", flush=True
            )
    drop_table()


def copy_by_hand(connection: psycopg.Connection, store: Path) -> None:
    """A binary COPY with pgvector's adapter, from the same reader into a table with the same index."""
    register_vector(connection)
    with connection.transaction():
        connection.execute(f"CREATE TABLE {TABLE} (id text, text_hash text, vector vector({DIM}))")
        with connection.cursor().copy(f"COPY {TABLE} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["text", "text", "vector"])
            for table in changes(None, "bench-docs/1", store).iter_upserts():
                vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(-1, DIM)
                for row in zip(table["id"].to_pylist(), table["text_hash"].to_pylist(), vectors, strict=True):
                    copy.write_row(row)
        connection.execute(f"CREATE INDEX ON {TABLE} USING hash (id)")


def benchmark_pgvector(store: Path, directory: Path) -> None:
    if not (tools := os.environ.get("LEXLOOM_TOOLS")):
        print("Skipped pgvector: set LEXLOOM_TOOLS.")
        return
    with run_postgres(directory, Path(tools)) as uris, psycopg.connect(uris.superuser, autocommit=True) as connection:

        def flush() -> None:
            connection.execute("VACUUM")
            connection.execute("CHECKPOINT")

        drop_table = partial(connection.execute, f"DROP TABLE IF EXISTS {TABLE}")
        benchmark_target("pgvector", uris.owner, store, drop_table, flush)
        flush()
        print(f"pgvector, a COPY loop: {measure_seconds(partial(copy_by_hand, connection, store)):.2f} s")


def benchmark_lancedb(store: Path, directory: Path) -> None:
    import_module("lancedb")
    path = directory / "lance"
    benchmark_target("LanceDB", str(path), store, partial(shutil.rmtree, path, ignore_errors=True), os.sync)


def main() -> None:
    benchmarks = {"pgvector": benchmark_pgvector, "lancedb": benchmark_lancedb}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="*", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--work", type=Path, help="A directory that caches the corpus, the space and the versions.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work_directory = (options.work or Path(name)).resolve()
        if not (run_directory := work_directory / f"sync-{options.documents}").exists():
            run_directory.mkdir(parents=True)
            publish_versions(work_directory, run_directory, options.documents)
        store = run_directory / "store"
        print(f"changes alone: {measure_seconds(partial(changes, 'bench-docs/1', 'bench-docs/2', store)):.2f} s")
        for target in options.targets:
            benchmarks[target](store, Path(name))


if __name__ == "__main__":
    main()
