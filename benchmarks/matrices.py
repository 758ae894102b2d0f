"""Edit and cosine matrices and the Mantel test against their baselines, and bottleneck distance on its worst cases."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from corpora import sample_passages
from gudhi import hera
from measure import get_data_directory
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix
from skbio.stats.distance import mantel as skbio_mantel

from lexloom.agreement import mantel
from lexloom.distances import bottleneck_matrix, cosine_matrix, levenshtein_matrix


def compare_times(
    title: str,
    lexloom_call: Callable[[], Any],
    baseline_call: Callable[[], Any],
    repeats: int = 3,
    tolerance: float = 1e-5,
) -> None:
    """Print the minimum time of each, after one call that loads Lexloom's kernels."""
    times, results = [np.inf, np.inf], [lexloom_call(), None]
    for _ in range(repeats):
        for index, compute in enumerate((lexloom_call, baseline_call)):
            results[index], start_time = None, time.perf_counter()
            results[index] = compute()
            times[index] = min(times[index], time.perf_counter() - start_time)
    np.testing.assert_allclose(*(np.ravel(result)[::97] for result in results), atol=tolerance)
    print(
        f"{title:<52}{times[0]:9.4f} s against {times[1]:9.4f} s, {times[1] / times[0]:7.2f} times as fast", flush=True
    )


def time_edit_distance(count: int, word_count: int) -> None:
    texts = sample_passages(get_data_directory("enwiki"), count, [word_count])

    def baseline_call() -> np.ndarray:
        tokenized = [text.split() for text in texts]
        return cdist(tokenized, tokenized, scorer=Levenshtein.distance, workers=-1)

    compare_times(
        f"Edit, {count:,} texts of {word_count} words", lambda: levenshtein_matrix(texts), baseline_call, repeats=2
    )


def time_cosine_distance(count: int, dim: int, dtype: type) -> None:
    vectors = np.random.default_rng(0).standard_normal((count, dim)).astype(dtype)
    normalized = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    # The baseline is only the product of rows that are already L2-normalized.
    title = f"Cosine, {count:,} × {dim} in {dtype.__name__}"
    compare_times(title, lambda: 1 - cosine_matrix(vectors)[0], lambda: (normalized @ normalized.T)[0])


def time_mantel_test(size: int) -> None:
    left, right = (squareform(pdist(points)) for points in np.random.default_rng(0).standard_normal((2, size, 5)))
    distance_matrices = DistanceMatrix(left), DistanceMatrix(right)
    title = f"Mantel, {size:,} texts and 999 permutations"
    compare_times(
        title, lambda: mantel(left, right).correlation, lambda: skbio_mantel(*distance_matrices)[0], repeats=2
    )


def time_bottleneck_worst_cases(size: int) -> None:
    rng = np.random.default_rng(0)

    def sample_diagram(sample_values: Callable[[], np.ndarray]) -> np.ndarray:
        births = sample_values()
        return np.column_stack([births, births + 1 + sample_values()]).astype(float)

    sample_uniform, sample_integers = (lambda: rng.uniform(0, 10, size)), (lambda: rng.integers(0, 12, size))
    base, tied = sample_diagram(sample_uniform), sample_diagram(sample_integers)
    cases = {
        "unrelated": (base, sample_diagram(sample_uniform)),
        "nearly equal": (base, base + rng.normal(0, 1e-3, base.shape)),
        "moved by a few neighbours": (base, base + rng.normal(0, 0.1, base.shape)),
        "all shifted": (base, base + 0.2),
        "many ties": (tied, sample_diagram(sample_integers)),
        "many ties, one bar moved": (tied, tied + (np.arange(size) == 0)[:, None]),
        "dense, far from the diagonal": [sample_diagram(sample_uniform) / 10 + [0, 50] for _ in range(2)],
    }
    for name, (a, b) in cases.items():
        title, baseline_call = (
            f"Bottleneck, {size:,} bars, {name}",
            lambda a=a, b=b: hera.bottleneck_distance(a, b, delta=0),
        )
        compare_times(title, lambda a=a, b=b: bottleneck_matrix([a], [b]), baseline_call, repeats=1, tolerance=1e-12)


def main() -> None:
    for count, word_count in (3000, 20), (1000, 200):
        time_edit_distance(count, word_count)
    for shape in (1000, 384, np.float32), (10_000, 384, np.float32), (10_000, 768, np.float64):
        time_cosine_distance(*shape)
    for size in 100, 1000, 2500:
        time_mantel_test(size)
    time_bottleneck_worst_cases(3000)


if __name__ == "__main__":
    main()
