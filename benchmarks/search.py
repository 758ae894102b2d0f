"""Times exact search over a million rows, against FAISS's IndexFlatIP. It needs `pip install faiss-cpu`.

Each library runs in its own process with all CPUs, and goes from the queries' texts to ids. Imports are not timed, and
the files are in the page cache. A first call starts from the files: FAISS reads the pulled Parquet into its index.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measure import measure_command, run_pipeline

from lexloom_registry import load, pull

WORD_COUNT, WORDS_PER_TEXT = 10_000, 8

type Search = Callable[[list[str], int], list[list[str]]]


def generate_texts(count: int, seed: int) -> list[str]:
    rows = np.random.default_rng(seed).integers(WORD_COUNT, size=(count, WORDS_PER_TEXT))
    return [" ".join(f"w{word}" for word in row) for row in rows.tolist()]


def create_version(directory: Path, row_count: int, dim: int) -> None:
    """Embed random texts with random word vectors. The cost of an exact search does not depend on their meaning."""
    directory.mkdir(parents=True, exist_ok=True)
    vectors = np.random.default_rng(0).standard_normal((WORD_COUNT, dim)).round(4).tolist()
    lines = (f"w{word} {' '.join(map(str, vector))}\n" for word, vector in enumerate(vectors))
    (directory / "words.vec").write_text("".join(lines))
    (directory / "corpus.txt").write_text("\n".join(generate_texts(row_count, seed=1)))
    spaces = {"words": {"method": "imported", "path": "words.vec"}}
    settings = {"corpus": {"path": "corpus.txt"}, "spaces": spaces, "embeddings": {"docs": {"space": "words"}}}
    run_pipeline({"name": "bench", **settings}, directory)
    pull("bench-docs", directory / "pulled", directory / "store")


def open_lexloom(reference: str | Path, directory: Path) -> Search:
    docs = load(reference, directory / "store")
    return lambda queries, k: [[hit.id for hit in hits] for hits in docs.search(queries, k)]


def open_faiss(directory: Path) -> Search:
    import faiss

    space = load("bench-words", directory / "store")
    table = pq.read_table(directory / "pulled" / "vectors", columns=["id", "vector"])
    ids, vectors = table["id"].combine_chunks(), np.concatenate([chunk.flatten() for chunk in table["vector"].chunks])
    vectors = vectors.reshape(len(ids), -1)
    faiss.normalize_L2(vectors)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda queries, k: [ids.take(rows).to_pylist() for rows in index.search(space.embed_queries(queries), k)[1]]


def run_worker(arguments: argparse.Namespace) -> None:
    directory = arguments.directory
    open_search = {
        "store": lambda: open_lexloom("bench-docs", directory),
        "pulled": lambda: open_lexloom(directory / "pulled", directory),
        "faiss": lambda: open_faiss(directory),
    }[arguments.worker]
    __import__("faiss" if arguments.worker == "faiss" else "lexloom_registry.client.search")
    __import__("pandas")  # pyarrow would import it during the first call
    search = None
    if arguments.calls == "repeated":
        search = open_search()
        for _ in range(2):
            search(generate_texts(2, seed=3), arguments.k)
    results = []
    for query_count in arguments.queries:
        queries, durations = generate_texts(query_count, seed=2), []
        for _ in range(arguments.repeats):
            start_time = time.perf_counter()
            ids = (search or open_search())(queries, arguments.k)
            durations.append(time.perf_counter() - start_time)
        results.append({"seconds": float(np.median(durations)), "ids": ids})
    print(json.dumps(results))


def compare_with_faiss(directory: Path, arguments: argparse.Namespace) -> None:
    results = {}
    for worker in ["faiss", "store", "pulled"] if arguments.calls == "first" else ["faiss", "store"]:
        command = [sys.executable, __file__, *sys.argv[1:], "--directory", directory, "--worker", worker]
        measurement = measure_command(command)
        results[worker] = json.loads(measurement.output)
        print(f"{worker}: peak memory {measurement.peak_memory_gb:.2f} GB", flush=True)
    faiss_results = results.pop("faiss")
    for source, source_results in results.items():
        for query_count, result, baseline in zip(arguments.queries, source_results, faiss_results, strict=True):
            common_count = sum(len({*a} & {*b}) for a, b in zip(result["ids"], baseline["ids"], strict=True))
            print(
                f"{arguments.calls} call, {source}, {query_count:,} queries: {result['seconds']:.3f} s,",
                f"FAISS {baseline['seconds']:.3f} s, {baseline['seconds'] / result['seconds']:.2f} times;",
                f"{common_count / (query_count * arguments.k):.2%} of hits in common",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", choices=["first", "repeated"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--dim", type=int, default=256)
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 10, 100, 1000])
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3, help="The median is printed.")
    parser.add_argument("--cache", type=Path, help="A directory that retains the versions between runs.")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--directory", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        run_worker(arguments)
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(arguments.cache or temporary_directory, f"search-{arguments.rows}-{arguments.dim}").resolve()
        if not (directory / "pulled" / "manifest.json").exists():
            create_version(directory, arguments.rows, arguments.dim)
        compare_with_faiss(directory, arguments)


if __name__ == "__main__":
    main()
