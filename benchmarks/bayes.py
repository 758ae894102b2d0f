"""Bayesian profiles of Wikipedia at 50,000 words: against scikit-learn, and with positions through `lexloom run`."""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from corpora import iter_texts
from measure import get_data_directory, run_pipeline
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from lexloom.bayes.profiles import select_top_entries
from lexloom.methods.bayes import Settings
from lexloom_registry import load, pull, resolve

SETTINGS = Settings()


def compute_reference_profiles(directory: Path, space: object) -> csr_array:
    """Compute the profiles with the vocabulary and tokenizer of `space`."""

    def iter_contexts():
        for words in map(space.tokenizer.split, iter_texts(directory)):
            chunk_count = -(-len(words) // SETTINGS.context)
            yield from (
                words[len(words) * index // chunk_count : len(words) * (index + 1) // chunk_count]
                for index in range(chunk_count)
            )

    occurrences = CountVectorizer(analyzer=iter, vocabulary=space.words, binary=True, dtype=np.int32).transform(
        iter_contexts()
    )
    counts = csr_array(occurrences.T @ occurrences)
    context_counts, row_sums = counts.diagonal(), counts.sum(axis=1)
    counts.data[counts.data < SETTINGS.min_count] = 0
    counts.setdiag(0)
    counts.eliminate_zeros()
    rows, columns = np.repeat(row_sums, np.diff(counts.indptr)), context_counts[counts.indices]
    scores = columns / (columns + 250) * np.log(counts.data / rows / (columns / context_counts.sum()))
    counts.data = np.where(scores > SETTINGS.threshold, scores, 0).astype(np.float32)
    counts.eliminate_zeros()
    return select_top_entries(counts, SETTINGS.keep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="the directory to pull the space into, with positions")
    options, corpus_directory = parser.parse_args(), get_data_directory("enwiki")
    for positions in False, True:
        with tempfile.TemporaryDirectory() as temporary_name:
            work_directory, spaces = Path(temporary_name), {"profiles": {"method": "bayes", "positions": positions}}
            measurement, result = run_pipeline(
                {"name": "bench", "corpus": {"path": str(corpus_directory)}, "spaces": spaces}, work_directory
            )
            space, version = (
                load("bench-profiles", work_directory / "store"),
                resolve("bench-profiles", work_directory / "store"),
            )
            size = sum(entry.size for entry in version.artifact.manifest.files.values())
            print(
                f"Positions {positions} {measurement.seconds:.0f} s, {measurement.peak_memory_gb:.1f} GB, "
                f"stored {size / 1e9:.2f} GB"
            )
            print("  ", *(f"{stage['name']} {stage['seconds']:.1f} s," for stage in result["stages"]), result["scores"])
            texts = list(islice(iter_texts(corpus_directory), 100))
            space.represent(texts[:1])
            start_time = time.perf_counter()
            space.represent(texts)
            tokens_per_second = sum(len(space.tokenizer.split(text)) for text in texts) / (
                time.perf_counter() - start_time
            )
            print(f"   represent: {tokens_per_second:,.0f} tokens a second", flush=True)
            if positions and options.output:
                pull(version, options.output)
            if not positions:
                start_time, profiles = time.perf_counter(), space.profiles()
                reference = compute_reference_profiles(corpus_directory, space)
                print(
                    f"scikit-learn: {time.perf_counter() - start_time:.0f} s,",
                    f"{reference.nnz:,} entries to {profiles.nnz:,}",
                )
                print(f"   entries that differ by over 0.00001: {(abs(reference - profiles) > 1e-5).nnz}", flush=True)


if __name__ == "__main__":
    main()
