"""Times each public function on a tiny input, a typical one and ten times that, with the memory that it allocates.

The spaces are those of commands.py, from 2,500 IMDB reviews. The inputs are from Wikipedia.
"""

import argparse
import re
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from commands import SPACES, create_store
from corpora import sample_passages
from measure import get_data_directory

from lexloom import agreement, directions, distances, evaluation, topology
from lexloom.bayes.grids import GridProfiles
from lexloom.low_rank import approximate
from lexloom.methods import sentence_transformer, tsetlin_classifier
from lexloom.mpo.reduction import reduce_matrices
from lexloom.poems.composing import compose, sentence_topics
from lexloom.poems.templates import Template
from lexloom.topics.collocations import collocations
from lexloom_jobs.stored_counts import StoredCounts
from lexloom_registry import load, newer, pull, resolve
from lexloom_registry.client.diff import diff_versions
from lexloom_registry.exports import export

SIZES = 20, 1000, 10_000
Calls = dict[str, Callable[[], object]]


def create_space_calls(spaces: dict, texts: list[str]) -> Calls:
    """Return calls whose input is n texts, one text of n words, or n words."""
    n, calls = len(texts), {}
    svd, mpo, bayes, tsetlin, classifier, topics = map(spaces.get, SPACES)
    long_text, words = " ".join(" ".join(texts).split()[:n]), list(islice(cycle(tsetlin.words), n))
    for name, space in spaces.items():
        batch = texts[: n // 10] if name == "sbert" else texts
        calls[f"{name}.embed"] = lambda space=space, batch=batch: space.embed(batch)
        calls[f"{name}.encode"] = lambda space=space, batch=batch: sum(1 for _ in space.encode(batch))
        calls[f"{name}.trace"] = lambda space=space: space.trace(long_text)
    direction, questions = directions.direction(svd, "she", "he"), np.random.default_rng(0).choice(svd.words, (n, 4))
    return calls | {
        "svd.neighbors_of": lambda: svd.neighbors_of(words),
        "mpo.neighbors_of": lambda: mpo.neighbors_of(words),
        "svd.nearest": lambda: svd.nearest(np.resize(svd.vectors, (n, svd.vectors.shape[1]))),
        "mpo.score": lambda: mpo.score(texts),
        "mpo.grammar": lambda: mpo.grammar(long_text),
        "mpo.contexts": lambda: mpo.contexts(long_text),
        "mpo.generate, n/50 words": lambda: mpo.generate(max(2, n // 50)),
        "mpo.fill, 3 words": lambda: mpo.fill(f"_ {long_text.replace('_', '')} _ _"),
        "bayes.represent": lambda: bayes.represent(texts),
        "judge.predict": lambda: classifier.predict(texts),
        "judge.explain": lambda: classifier.explain(long_text),
        "project": lambda: directions.project(svd, direction, words),
        "bias": lambda: directions.bias(svd, svd, direction, words),
        "analogy_accuracy": lambda: evaluation.analogy_accuracy(svd, {"all": questions.tolist()}),
        "word_similarity": lambda: evaluation.word_similarity(svd, [(a, b, len(a)) for a, b, *_ in questions.tolist()]),
        "compose, n/100 lines": lambda: compose(topics, lines=max(2, n // 100)),
    }


def create_query_calls(spaces: dict, k: int) -> Calls:
    """Return calls that have up to `k` results, or whose cost depends only on the space."""
    svd, mpo, bayes, tsetlin, classifier, _ = map(spaces.get, SPACES)
    return {
        "svd.neighbors": lambda: svd.neighbors("film", k),
        "svd.analogy": lambda: svd.analogy("he", "his", "they", k),
        "mpo.senses": lambda: mpo.senses("film", k=k),
        "bayes.sense": lambda: bayes.sense("good", "film", k=k),
        "bayes.profiles": bayes.profiles,
        "logic.rules": lambda: tsetlin.rules("film", k),
        "judge.rules": lambda: classifier.rules(classifier.labels[0], k),
        "axes": lambda: directions.axes(bayes, k),
        "without_direction": lambda: directions.without_direction(svd, directions.direction(svd, "she", "he")),
        "resolve": lambda: resolve("b-svd"),
        "load": lambda: load("b-svd"),
        "newer": lambda: newer("b-svd"),
        "pull": lambda: pull("b-svd", tempfile.mkdtemp(dir=".")),
        "export": lambda: export("b-svd", "words.txt"),
        "diff": lambda: diff_versions("b-svd", "b-bayes", k=k),
        "StoredCounts.count": lambda: StoredCounts.of("b").count("good", "film"),
    }


def create_array_calls(texts: list[str], vectors: np.ndarray) -> Calls:
    """A square matrix has 1,000·n entries, so ten times the input is 3.2 times the items."""
    n, rng = len(texts), np.random.default_rng(0)
    item_count = min(n, int((1000 * n) ** 0.5))
    left, right = (distances.cosine_matrix(half[:item_count]) for half in np.array_split(vectors, 2, axis=1))
    diagrams, grids = list(np.sort(rng.random((item_count, 50, 2)))), rng.integers(-1, 6, (n, 8, 8))
    grid_profiles, labels = GridProfiles.fit(grids), [" was " in text for text in texts]
    return {
        "bottleneck_matrix": lambda: distances.bottleneck_matrix(diagrams),
        "cosine_matrix": lambda: distances.cosine_matrix(vectors[:item_count]),
        "angular_matrix": lambda: distances.angular_matrix(vectors[:item_count]),
        "levenshtein_matrix": lambda: distances.levenshtein_matrix(texts[:item_count]),
        "normalized_levenshtein_matrix": lambda: distances.normalized_levenshtein_matrix(texts[:item_count]),
        "compare": lambda: agreement.compare(left, right, np.array(list(map(len, texts[:item_count])))),
        "mantel": lambda: agreement.mantel(left, right),
        "classical_mds": lambda: agreement.classical_mds(left),
        "approximate": lambda: list(approximate(left, [1, 10])),
        "rips_diagrams": lambda: topology.rips_diagrams(vectors),
        "principal_components": lambda: topology.principal_components(vectors, 3),
        "GridProfiles.fit": lambda: GridProfiles.fit(grids),
        "GridProfiles.represent": lambda: grid_profiles.represent(grids),
        "reduce_matrices, n/100 of 6 × 6": lambda: reduce_matrices(
            left.ravel()[: 36 * (2 + n // 100)].reshape(-1, 6, 6), 2
        ),
        "collocations": lambda: collocations(texts, size=3, gap=1),
        "Template.documents": lambda: list(Template.read().documents(n)),
        "sentence_topics": lambda: sentence_topics(texts, dim=2, max_words=100),
        "tsetlin_classifier.train": lambda: tsetlin_classifier.train(tsetlin_classifier.Settings(), texts, labels),
    }


def measure_call(call: Callable[[], object]) -> str:
    """Tracing slows a call, so a first call measures the memory and loads the kernels, and a second is timed."""
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start_time = time.perf_counter()
    call()
    return f"{time.perf_counter() - start_time:9.3f} s {peak_bytes / 1e6:5.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="A directory that caches the store.")
    parser.add_argument("--only", default="", help="A pattern for the functions' names.")
    arguments, texts = parser.parse_args(), sample_passages(get_data_directory("enwiki"), SIZES[-1], range(20, 180))
    with tempfile.TemporaryDirectory() as temporary:
        if not ((work_directory := arguments.work or Path(temporary)) / ".lexloom").exists():
            create_store(2500, work_directory)
        with chdir(work_directory):
            spaces = {name: load(f"b-{name}") for name in SPACES}
            model = sentence_transformer.Settings(model="sentence-transformers/all-MiniLM-L6-v2")
            spaces["sbert"], vectors = sentence_transformer.train(model), spaces["svd"].embed(texts)
            columns = [
                create_space_calls(spaces, texts[:n])
                | create_query_calls(spaces, n)
                | create_array_calls(texts[:n], vectors[:n])
                for n in SIZES
            ]
            print(f"{'n':34}", *(f"{n:20,}" for n in SIZES))
            for name in filter(re.compile(arguments.only).search, columns[0]):
                print(f"{name:34}", *(measure_call(calls[name]) for calls in columns), flush=True)


if __name__ == "__main__":
    main()
