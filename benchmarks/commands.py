"""Times each command, in a new process, on stores made from 100, 2,500 and 25,000 IMDB reviews."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from corpora import load_imdb
from measure import run_pipeline
from PIL import Image

from lexloom_registry import load

SPACES = {
    "svd": {"method": "svd", "dim": 100},
    "mpo": {"method": "mpo", "dim": 8, "words": 5000, "passes": 5},
    "bayes": {"method": "bayes", "dim": 50},
    "logic": {"method": "tsetlin", "words": 2000},
    "judge": {"method": "tsetlin-classifier"},
    "topics": {"method": "topics", "unit": "sentence", "max_words": 12, "dim": 5},
}
COMMANDS = [
    "--help",
    "init reviews.jsonl -o other.yaml",
    "run pipeline.yaml --dry-run",
    "run pipeline.yaml",
    "list",
    "show b-svd",
    "history b-svd",
    "diff b-svd b-svd",
    "gc --dry-run",
    "pull b-svd pulled",
    "export b-svd words.bin",
    "neighbors b-svd film",
    *(f"{query} ./pulled {words}" for query, words in [("neighbors", "film"), ("analogy", "he his they")]),
    *(f"{query} ./pulled {words}" for query, words in [("project", "good bad film"), ("evaluate", ""), ("axes", "")]),
    "evaluate ./pulled --pairs pairs.csv --analogies analogies.txt",
    "debias b-svd she he",
    "promote b-svd/2",
    "rollback b-svd",
    "approximate matrix.csv 1 10 100",
    "approximate picture.png 1 10 100 --output ranks",
    "count b good film",
    "export-counts b counts.bin",
    "sense b-bayes good film",
    *(f"{query} b-mpo film" for query in ("senses", "score", "contexts")),
    "generate b-mpo",
    "rules b-logic film",
    "predict b-judge dull",
    "topics b-topics",
    "poem b-topics",
    "poem-text generated.txt --documents {count}",
    "poem-sheet poems poems test",
    "poem-tally test/key.json answers.csv",
    "embed b-svd reviews.jsonl",
    "compare reviews.jsonl b-svd b-bayes",
]


def create_store(review_count: int, work_directory: Path) -> dict[str, float]:
    """Run the pipeline. Return its seconds, its peak memory and the seconds of each stage."""
    texts, labels = load_imdb()["test"]
    records = (
        {"text": texts[index], "label": labels[index]}
        for index in np.random.default_rng(0).permutation(25_000)[:review_count]
    )
    work_directory.mkdir(exist_ok=True)
    (work_directory / "reviews.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pipeline = {"name": "b", "corpus": {"path": "reviews.jsonl", "label_field": "label"}, "spaces": SPACES}
    measurement, result = run_pipeline(pipeline | {"cooccurrence": {"min_count": 3}}, work_directory)
    (work_directory / "store").rename(work_directory / ".lexloom")
    stages = {f"  {stage['name']}": stage["seconds"] for stage in result["stages"]}
    return {"the first run, GB": measurement.peak_memory_gb, "the first run": measurement.seconds} | stages


def write_input_files(review_count: int, work_directory: Path) -> None:
    """Write the commands' input files, with sizes proportional to `review_count`."""
    rng, poem_count = np.random.default_rng(0), 1 + review_count // 100
    matrix = rng.random((int((160 * review_count) ** 0.5),) * 2)
    np.savetxt(work_directory / "matrix.csv", matrix, "%.4f", ",")
    Image.fromarray((255 * matrix).astype(np.uint8)).save(work_directory / "picture.png")
    words = rng.choice(load("b-svd", work_directory / ".lexloom").words, (review_count, 4))
    (work_directory / "pairs.csv").write_text("".join(f"{a},{b},{len(c)}\n" for a, b, c, _ in words))
    (work_directory / "analogies.txt").write_text("\n".join(map(" ".join, words)))
    (work_directory / "poems").mkdir()
    for number in range(poem_count):
        (work_directory / f"poems/{number}.txt").write_text("\n".join(map(" ".join, words[number : number + 13])))
    (work_directory / "answers.csv").write_text("".join(f"{number + 1},human\n" for number in range(2 * poem_count)))


def time_commands(review_count: int, work_directory: Path) -> dict[str, float]:
    seconds = create_store(review_count, work_directory)
    write_input_files(review_count, work_directory)
    for command in COMMANDS:
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "lexloom_jobs", *command.format(count=review_count).split()],
            cwd=work_directory,
            check=True,
            capture_output=True,
        )
        seconds[command] = time.perf_counter() - start_time
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[100, 2500, 25_000])
    rows = defaultdict(list)
    for review_count in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as work_directory:
            for name, value in time_commands(review_count, Path(work_directory)).items():
                rows[name].append(value)
    for name, values in rows.items():
        print(f"{name:62}", *(f"{value:8.2f}" for value in values))


if __name__ == "__main__":
    main()
