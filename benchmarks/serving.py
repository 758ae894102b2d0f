"""Times a service's queries on a pulled word space, against gensim's KeyedVectors with the same vectors."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from corpora import sample_passages
from gensim.models import KeyedVectors
from measure import get_data_directory, run_pipeline

from lexloom.evaluation import word_similarity
from lexloom.numerics.quantization import compute_neighbor_recall, round_trip_vectors
from lexloom.spaces.words import WordSpace
from lexloom_jobs.evaluation.datasets import load_word_pairs
from lexloom_registry import load, pull


def compare_times(
    title: str, lexloom_call: Callable[[], object], gensim_call: Callable[[], object], repeats: int = 3
) -> None:
    times = [[], []]
    for _ in range(repeats):
        for durations, call in zip(times, (lexloom_call, gensim_call), strict=True):
            start_time = time.perf_counter()
            call()
            durations.append(time.perf_counter() - start_time)
    lexloom_seconds, gensim_seconds = np.median(times, axis=1)
    print(
        f"{title}: {lexloom_seconds:.3f} s, gensim {gensim_seconds:.3f} s,",
        f"{gensim_seconds / lexloom_seconds:.1f} times",
        flush=True,
    )


def compare_with_gensim(space_directory: Path, work_directory: Path) -> None:
    space = load(space_directory)
    baseline, baseline_path = KeyedVectors(space.vectors.shape[1]), str(work_directory / "gensim")
    baseline.add_vectors(space.words, space.vectors)
    baseline.save(baseline_path)
    scripts = (
        f"from lexloom_registry import load; load({str(space_directory)!r}).neighbors('bank')",
        f"from gensim.models import KeyedVectors; KeyedVectors.load({baseline_path!r}, mmap='r').most_similar('bank')",
    )
    cold_starts = (
        lambda script=script: subprocess.run([sys.executable, "-c", script], check=True) for script in scripts
    )
    compare_times("A new process to its first neighbours", *cold_starts, repeats=7)

    words = space.words[::100]
    assert [word for word, _ in space.neighbors_of(words)[7]] == [word for word, _ in baseline.most_similar(words[7])]
    compare_times(
        "Neighbours of 1,000 words",
        lambda: space.neighbors_of(words),
        lambda: list(map(baseline.most_similar, words)),
        1,
    )

    def compute_mean_vectors(texts: list[str]) -> np.ndarray:
        return np.array([baseline.get_mean_vector(space.tokenizer.split(text), pre_normalize=False) for text in texts])

    for count, length in (20_000, 20), (2000, 200), (200, 2000):
        texts = sample_passages(get_data_directory("enwiki"), count, [length])
        np.testing.assert_allclose(space.embed(texts[:50]), compute_mean_vectors(texts[:50]), atol=1e-5)
        compare_times(
            f"{count:,} texts of {length:,} words",
            lambda texts=texts: space.embed(texts),
            lambda texts=texts: compute_mean_vectors(texts),
        )

    for precision in "float32", "int8", "binary":
        quantized = WordSpace(
            space.words, round_trip_vectors(space.vectors, precision), space.frequencies, space.tokenizer
        )
        scores = [
            f"{name} {word_similarity(quantized, pairs)['value']:.3f}" for name, pairs in load_word_pairs().items()
        ]
        print(f"{precision}: neighbour recall {compute_neighbor_recall(space.vectors, precision):.3f}", *scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--space", type=Path, help="a pulled directory; by default the default svd of Wikipedia is trained"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        if not options.space:
            corpus = {"path": str(get_data_directory("enwiki"))}
            run_pipeline(
                {"name": "bench", "corpus": corpus, "spaces": {"words": {"method": "svd", "pooling": "mean"}}},
                work_directory,
            )
            pull("bench-words", work_directory / "pulled", work_directory / "store")
        compare_with_gensim(options.space or work_directory / "pulled", work_directory)


if __name__ == "__main__":
    main()
