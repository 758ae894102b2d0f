"""Exact bottleneck distances against Hera and persim, on one core, on GPT-2 clouds of 100 news articles.

Lexloom computes the full matrix. A baseline computes pairs of it in random order until its time limit, and each of
its distances is compared with Lexloom's.
"""

import os
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import persim
from gudhi import hera

from lexloom.arrays import Array
from lexloom.distances import bottleneck_matrix
from lexloom.methods import transformer
from lexloom.topology import rips_diagrams
from lexloom_jobs.evaluation.datasets import get_gensim_data_path

BASELINES = {"Hera": partial(hera.bottleneck_distance, delta=0), "persim": persim.bottleneck}
SECONDS_PER_BASELINE = 20


def time_baseline(baseline: Callable[[Array, Array], float], diagrams: list[Array], matrix: Array) -> tuple[float, int]:
    """Return the seconds per pair, and the number of pairs compared."""
    pairs = np.random.default_rng(0).permutation(list(combinations(range(len(diagrams)), 2)))
    elapsed_seconds, pair_count = 0.0, 0
    while elapsed_seconds < SECONDS_PER_BASELINE and pair_count < len(pairs):
        row, column = pairs[pair_count]
        start_time = time.perf_counter()
        distance = baseline(diagrams[row], diagrams[column])
        elapsed_seconds, pair_count = elapsed_seconds + time.perf_counter() - start_time, pair_count + 1
        np.testing.assert_allclose(matrix[row, column], distance, rtol=1e-12)
    return elapsed_seconds / pair_count, pair_count


def main() -> None:
    articles = get_gensim_data_path("lee_background.cor").read_text("latin-1").splitlines()[:100]
    gpt2 = transformer.train(transformer.Settings(model="openai-community/gpt2"))
    article_diagrams = [rips_diagrams(encoding.cloud, landmarks=2000) for encoding in gpt2.encode(articles)]
    os.environ["OMP_NUM_THREADS"] = "1"
    for homology, diagrams in (
        ("H0", [article.h0 for article in article_diagrams]),
        ("H1", [article.h1 for article in article_diagrams]),
    ):
        matrix = bottleneck_matrix(diagrams)  # also loads the compiled kernel
        durations = timeit.repeat(partial(bottleneck_matrix, diagrams), number=1, repeat=9)
        lexloom_seconds = statistics.median(durations) / (len(diagrams) * (len(diagrams) - 1) / 2)
        print(f"{homology}, {np.mean([len(diagram) for diagram in diagrams]):.0f} bars a diagram")
        print(f"  Lexloom {lexloom_seconds * 1e6:12,.2f} µs a pair")
        for name, baseline in BASELINES.items():
            seconds, pair_count = time_baseline(baseline, diagrams, matrix)
            print(
                f"  {name:<7} {seconds * 1e6:12,.0f} µs a pair, {seconds / lexloom_seconds:,.0f} times;",
                f"{pair_count} pairs equal",
            )


if __name__ == "__main__":
    main()
