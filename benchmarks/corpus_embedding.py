"""Embeds a large corpus with a word space of 256 dimensions, from JSON Lines to a registered version.

`speed` needs `pip install model2vec`.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from corpora import iter_texts, sample_passages
from measure import CommandMeasurement, get_data_directory, measure_spark_baseline, run_command, run_pipeline

from lexloom.text.tokenizer import Tokenizer
from lexloom_registry import pull

DIM, WORD_COUNT = 256, 100_000
SHORT_LENGTHS = range(8, 33)


def write_documents(path: Path, texts: Iterable[str]) -> None:
    temporary_path = path.with_suffix(".unfinished")
    with temporary_path.open("w", encoding="utf-8") as file:
        for index, text in enumerate(texts):
            file.write(f'{{"id": "doc-{index}", "text": {json.dumps(text, ensure_ascii=False)}}}\n')
    temporary_path.rename(path)


def get_or_create_corpus(work_directory: Path, document_count: int) -> Path:
    """Return a file of distinct passages from Wikipedia."""
    if not (path := work_directory / f"{document_count}.jsonl").exists():
        write_documents(path, sample_passages(get_data_directory("enwiki"), document_count, SHORT_LENGTHS))
    return path


def get_or_create_space(work_directory: Path) -> Path:
    """Return a pulled space with Wikipedia's most frequent words. Its vectors are random, which changes no timing."""
    if not (directory := work_directory / "words").exists():
        texts = islice(iter_texts(get_data_directory("enwiki")), 10_000)
        words = Counter(word for text in texts for word in Tokenizer().split(text)).most_common(WORD_COUNT)
        vectors = np.random.default_rng(0).integers(-999, 999, (len(words), DIM)).tolist()
        lines = (f"{word} {' '.join(map(str, vector))}\n" for (word, _), vector in zip(words, vectors, strict=True))
        with tempfile.TemporaryDirectory() as name:
            Path(name, "words.vec").write_text("".join(lines))
            run_pipeline(
                {"name": "a", "spaces": {"words": {"method": "imported", "path": "words.vec", "pooling": "mean"}}},
                Path(name),
            )
            pull("a-words", directory, Path(name, "store"))
    return directory


def create_pipeline(work_directory: Path, corpus_path: object) -> dict:
    return {
        "name": "bench",
        "corpus": {"path": str(corpus_path), "id_field": "id"},
        "versions": {"words": str(get_or_create_space(work_directory))},
        "embeddings": {"docs": {"space": "words"}},
    }


def print_measurement(name: str, measurement: CommandMeasurement) -> None:
    print(
        f"{name}: {measurement.seconds:.0f} s, {measurement.cpu_seconds:.0f} CPU s,",
        f"{measurement.peak_memory_gb:.1f} GB;",
        f"the driver {measurement.driver_cpu_seconds / measurement.cpu_seconds:.0%}",
        f"and {measurement.driver_memory_gb:.2f} GB",
        flush=True,
    )


def measure_directory_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def benchmark_speed(work_directory: Path, run_directory: Path, document_count: int) -> None:
    corpus_path = get_or_create_corpus(work_directory, document_count)
    pipeline = create_pipeline(work_directory, corpus_path)
    print_measurement("Lexloom", run_pipeline(pipeline, run_directory)[0])
    print_measurement("Unchanged", run_pipeline(pipeline, run_directory)[0])
    store_options = "--store", run_directory / "store"
    print_measurement("Pull", run_command("pull", "bench-docs", run_directory / "pulled", *store_options)[0])
    print_measurement(
        "Spark and model2vec", measure_spark_baseline("model2vec", corpus_path, run_directory / "baseline")
    )


def benchmark_updates(work_directory: Path, run_directory: Path, document_count: int, run_count: int) -> None:
    """Each run edits a random 1% of the documents. `gc` follows each run but the second."""
    with get_or_create_corpus(work_directory, document_count).open() as file:
        texts = [json.loads(line)["text"] for line in file]
    corpus_path, store, rng = run_directory / "a.jsonl", run_directory / "store", np.random.default_rng(0)
    pipeline, added_fractions, first_bytes = create_pipeline(work_directory, corpus_path), [], 0
    for run_index in range(run_count + 1):
        for index in rng.choice(len(texts), len(texts) // 100 if run_index else 0, replace=False):
            texts[index] += " again"
        write_documents(corpus_path, texts)
        if run_index <= 1:
            needs = run_pipeline(pipeline, run_directory, "--dry-run")[1]["needs"]
            print(f"Estimate: {needs['disk'] / 1e6:,.0f} MB of disk, {needs['memory'] / 1e9:.1f} GB of memory")
        previous_bytes = measure_directory_bytes(store)
        measurement, result = run_pipeline(pipeline, run_directory)
        added_bytes = measure_directory_bytes(store) - previous_bytes
        first_bytes = first_bytes or added_bytes
        added_fractions.append(added_bytes / first_bytes)
        print_measurement(
            f"Run {run_index}, {added_bytes / 1e6:,.0f} MB ({added_fractions[-1]:.1%}) added, {result['embeddings']}",
            measurement,
        )
        if run_index != 1:
            run_command("gc", "--store", store)
    growth = measure_directory_bytes(store) / first_bytes - 1
    print(f"An update adds {np.mean(added_fractions[1:]):.1%}, and {growth / run_count:.1%} after gc.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["speed", "updates"])
    parser.add_argument("--documents", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=30, help="for `updates`")
    parser.add_argument("--work", type=Path, help="A directory that caches the corpus and the space.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run_directory, work_directory = Path(name), (options.work or Path(name)).resolve()
        work_directory.mkdir(exist_ok=True)
        if options.benchmark == "speed":
            benchmark_speed(work_directory, run_directory, options.documents)
        else:
            benchmark_updates(work_directory, run_directory, options.documents, options.runs)


if __name__ == "__main__":
    main()
