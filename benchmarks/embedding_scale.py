"""Embeds a billion synthetic tokens in 20 million documents with a word space, and kills processes on the way.

It needs 30 GB of disk.
"""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import psutil
from corpora import SyntheticCorpus
from corpus_embedding import create_pipeline, get_or_create_space, print_measurement, write_documents
from measure import get_data_directory, measure_command

from lexloom.arrays import compute_offsets
from lexloom_registry import load

TOKENS_PER_DOCUMENT = 50
CHECKED_DOCUMENT_STRIDE = 1000


def generate_texts() -> Iterator[str]:
    corpus = SyntheticCorpus(get_data_directory("enwiki"))
    token_count = len(corpus.block.tokens)
    for copy in count():
        lengths = np.random.default_rng(copy).integers(10, 2 * TOKENS_PER_DOCUMENT - 9, token_count // 10)
        offsets = compute_offsets(lengths)
        for texts in corpus.iter_copy_texts(copy, offsets[offsets <= token_count]):
            yield from texts.to_pylist()


class ProcessKiller:
    """Kills a Spark worker once the store has `segment_count` new segments, and the driver at twice as many."""

    def __init__(self, store: Path, segment_count: int) -> None:
        self._store, self._segment_count, self._has_killed_worker = store, segment_count, False

    def __call__(self, driver: psutil.Process) -> None:
        staged_count = len(list(self._store.glob("stages/embeddings-*/*/manifest.json")))
        if staged_count >= 2 * self._segment_count:
            print(f"Killing the driver after {staged_count} segments", flush=True)
            driver.kill()
        elif staged_count >= self._segment_count and not self._has_killed_worker:
            workers = [child for child in driver.children(recursive=True) if "spark_daemon" in str(child.cmdline())]
            print(f"Killing a task after {staged_count} segments", flush=True)
            max(workers, key=lambda worker: worker.memory_info().rss).kill()
            self._has_killed_worker = True


def verify_version(store: Path, corpus_path: Path, space_directory: Path) -> None:
    """Check every id, and a sample of the vectors against `embed`."""
    space, document_count = load(space_directory), 0
    with corpus_path.open() as file:
        for ids, vectors in load("bench-docs", store).iter_batches():
            lines = list(islice(file, len(ids)))
            assert ids == [f"doc-{index}" for index in range(document_count, document_count + len(ids))]
            texts = [json.loads(line)["text"] for line in lines[::CHECKED_DOCUMENT_STRIDE]]
            np.testing.assert_array_equal(vectors[::CHECKED_DOCUMENT_STRIDE], space.embed(texts))
            document_count += len(ids)
        assert not file.readline()
    print(f"Verified {document_count:,} documents")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=20_000_000)
    parser.add_argument("--work", type=Path, help="A directory that caches the corpus and the space.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work_directory, store = (options.work or Path(name)).resolve(), Path(name, "store")
        work_directory.mkdir(exist_ok=True)
        if not (corpus_path := work_directory / f"synthetic-{options.documents}.jsonl").exists():
            write_documents(corpus_path, islice(generate_texts(), options.documents))
        pipeline_path = Path(name, "pipeline.yaml")
        pipeline_path.write_text(json.dumps(create_pipeline(work_directory, corpus_path)))
        command = [sys.executable, "-m", "lexloom_jobs", "run", pipeline_path, "--store", store, "--json"]
        killer = ProcessKiller(store, segment_count=max(2, options.documents // 100_000))
        print_measurement("Killed run", measure_command(command, killer, expected_status=-signal.SIGKILL))
        measurement = measure_command(command)
        print_measurement(f"Next run, {json.loads(measurement.output)['embeddings']}", measurement)
        verify_version(store, corpus_path, get_or_create_space(work_directory))


if __name__ == "__main__":
    main()
