"""`mpo` through `lexloom run`, on Wikipedia without its last file, against `svd` and Kneser–Ney models."""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from corpora import iter_texts
from kneser_ney import KneserNey
from measure import get_data_directory, run_pipeline

from lexloom.mpo.space import MpoSpace
from lexloom.text.compiled_tokenizer import tokenize_compiled
from lexloom_registry import load, pull

SPAN_COUNT, SPAN_LENGTH = 200_000, 12
Pairs = list[tuple[list[str], list[str]]]


def get_word_ids(space: MpoSpace, words: list[str]) -> np.ndarray:
    return np.array([space.row(word) if word in space else len(space.words) for word in words], np.int32)


def sample_swapped_spans(space: MpoSpace, directory: Path, span_count: int = SPAN_COUNT) -> Pairs:
    """Return spans of in-vocabulary words, each with a copy in which two different adjacent words are swapped."""
    rng, pairs = np.random.default_rng(0), []
    documents = [words for text in iter_texts(directory) if len(words := space.tokenizer.split(text)) > SPAN_LENGTH]
    while len(pairs) < span_count:
        words, index = documents[rng.integers(len(documents))], rng.integers(SPAN_LENGTH - 1)
        span = words[(start := rng.integers(len(words) - SPAN_LENGTH)) : start + SPAN_LENGTH]
        if all(word in space for word in span) and span[index] != span[index + 1]:
            pairs.append((span, [*span[:index], span[index + 1], span[index], *span[index + 2 :]]))
    return pairs


def load_blimp_pairs(space: MpoSpace) -> Pairs:
    records = map(json.loads, pa.input_stream(get_data_directory("blimp") / "pairs.jsonl.zst").read().splitlines())
    return [(space.tokenizer.split(record["good"]), space.tokenizer.split(record["bad"])) for record in records]


def compute_pair_accuracy(score: Callable[[list[list[str]]], np.ndarray], pairs: Pairs) -> float:
    """Return the fraction of pairs whose first text scores higher. A tie counts as half."""
    good, bad = (np.nan_to_num(score(list(texts))) for texts in zip(*pairs, strict=True))
    return float(np.mean(np.where(np.isclose(good, bad, rtol=1e-7), 0.5, good > bad)))


def print_run(title: str, spaces: dict[str, Any], work_directory: Path) -> dict[str, Any]:
    measurement, result = run_pipeline({"name": "bench", "corpus": {"path": "train"}, "spaces": spaces}, work_directory)
    token_count = result["corpus"]["tokens"]
    print(f"{title}: {token_count:,} tokens, {measurement.seconds:.0f} s, {measurement.peak_memory_gb:.1f} GB")
    print("  ", *(f"{stage['name']} {stage['seconds']:.0f} s," for stage in result["stages"]))
    print("  ", result["scores"], result["compatibility"], result["outcome"], flush=True)
    return result


def print_accuracies(space: MpoSpace, work_directory: Path, test_file: Path) -> None:
    link_files(work_directory / "test", [test_file])
    test_sets = {"swaps": sample_swapped_spans(space, work_directory / "test"), "BLiMP": load_blimp_pairs(space)}
    words, block = tokenize_compiled(list(iter_texts(work_directory / "train")), space.tokenizer)
    baseline = KneserNey(get_word_ids(space, words)[block.tokens], len(space.words) + 1, order=3)

    def score_with_baseline(order: int, texts: list[list[str]]) -> np.ndarray:
        return baseline.score([get_word_ids(space, words) for words in texts], order)

    scorers = {
        "mpo": lambda texts: space.score(list(map(" ".join, texts))),
        "Kneser–Ney bigrams": partial(score_with_baseline, 2),
        "Kneser–Ney trigrams": partial(score_with_baseline, 3),
    }
    for title, score in scorers.items():
        accuracies = (f"{name} {compute_pair_accuracy(score, pairs):.4f}" for name, pairs in test_sets.items())
        print(f"{title:<22}", *accuracies, flush=True)


def link_files(directory: Path, files: list[Path]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        (directory / file.name).symlink_to(file)


def add_new_texts(directory: Path, word_count: float, work_directory: Path) -> None:
    """Add the test articles to the corpus, and then film reviews, up to `word_count` words."""
    with (directory / "new.jsonl").open("w") as file:
        for text in chain(iter_texts(work_directory / "test"), iter_texts(get_data_directory("imdb"))):
            print(json.dumps({"text": text}), file=file)
            if (word_count := word_count - len(text.split())) <= 0:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", type=json.loads, default={}, help="for the space, as JSON")
    parser.add_argument("--parts", type=int, default=20, help="of Wikipedia, to train on")
    parser.add_argument("--quality-only", action="store_true", help="skip svd, and the run with 5%% more text")
    parser.add_argument("--output", type=Path, help="the directory to pull the space into")
    options = parser.parse_args()
    *training_files, test_file = sorted(get_data_directory("enwiki").glob("*.jsonl.zst"))
    with tempfile.TemporaryDirectory() as name:
        work_directory, spaces = Path(name), {"order": {"method": "mpo", **options.settings}}
        link_files(work_directory / "train", training_files[: options.parts])
        token_count = print_run("mpo", spaces, work_directory)["corpus"]["tokens"]
        if options.output:
            pull("bench-order", options.output, work_directory / "store")
        print_accuracies(load("bench-order", work_directory / "store"), work_directory, test_file)
        if not options.quality_only:
            add_new_texts(work_directory / "train", 0.05 * token_count, work_directory)
            print_run("mpo with 5% more text", spaces, work_directory)
            link_files(work_directory / "svd" / "train", training_files[: options.parts])
            print_run("svd", {"words": {"method": "svd"}}, work_directory / "svd")


if __name__ == "__main__":
    main()
