"""Evaluations: the scores and the cost of retrieval on SciFact and Wikipedia, and the paired tests' error rate.

`scifact` embeds the corpus with a truncating model and evaluates it in the same run. It then deletes the evaluation's
stages and runs again, so that the evaluation alone has to start Ray and load the model.

`wikipedia` embeds chunks of Wikipedia with a word space, which is the cheapest kind, and evaluates it by titles.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, override

import psutil
from measure import get_data_directory

from lexloom.settings import validate_settings
from lexloom_jobs.cli.ranking_format import format_rankings
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.orchestration.run import run_pipeline
from lexloom_registry.storage.store import Store


class CpuTimeDisplay(ProgressDisplay):
    """Attributes the CPU time of this process and its descendants to each step that is computed."""

    def __init__(self) -> None:
        super().__init__()
        self.cpu_seconds: defaultdict[str, float] = defaultdict(float)
        self._seconds_by_pid: dict[int, float] = {}

    @override
    @contextmanager
    def show_progress(self, name: str) -> Iterator[None]:
        previous_total = self._sample_total_seconds()
        with super().show_progress(name):
            yield
        self.cpu_seconds[name] = self._sample_total_seconds() - previous_total

    def _sample_total_seconds(self) -> float:
        for process in psutil.Process(), *psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self._seconds_by_pid[process.pid] = sum(process.cpu_times()[:2])
        return sum(self._seconds_by_pid.values())


def measure_pipeline(settings: dict[str, Any], data_directory: Path, store_directory: Path) -> None:
    """Run the pipeline without its evaluation's stages, and print the time of embedding and of the evaluation."""
    store, display = Store.from_uri(store_directory), CpuTimeDisplay()
    inputs = resolve_inputs(validate_settings(Pipeline, settings), data_directory, store)
    for directory in store_directory.glob("stages/evaluation-*"):
        shutil.rmtree(directory)
    result = run_pipeline(inputs, store, display)
    print(format_rankings(result["evaluations"]))
    [(evaluation_name, evaluation)] = result["evaluations"].items()
    steps = {
        stage["name"]: {"seconds": stage["seconds"], "cpu": round(display.cpu_seconds[stage["name"]], 1)}
        for stage in result["stages"]
    }

    def sum_times(name_parts: set[str]) -> dict[str, float]:
        times = [step for name, step in steps.items() if name_parts.intersection(name.split("."))]
        return {key: round(sum(step[key] for step in times), 1) for key in ("seconds", "cpu")}

    [entry] = [entry for entry in evaluation["ranking"] if not entry["is_baseline"]]
    counts = {key: entry[key] for key in ("embedded", "reused")}
    totals = {"embeddings": sum_times({"documents", "docs"}), "evaluation": sum_times({evaluation_name}) | counts}
    print(json.dumps(totals | {"steps": steps}), flush=True)


def run_scifact(model: str, store_directory: Path) -> None:
    corpus = {"path": "corpus.jsonl.zst", "text_field": ["title", "text"], "id_field": "_id"}
    settings = {
        "name": "scifact",
        "corpus": corpus,
        "spaces": {"model": {"method": "sentence-transformer", "model": model, "long_texts": "truncate"}},
        "embeddings": {"docs": {"space": "model"}},
        "evaluations": {"search": {"task": "retrieval", "queries": "queries.jsonl", "qrels": "qrels/test.tsv"}},
    }
    measure_pipeline(settings, get_data_directory("scifact"), store_directory)


def run_wikipedia(space_directory: Path, pattern: str, document_count: int, store_directory: Path) -> None:
    embeddings = {"space": "words", "chunks": {"size": 200, "overlap": 30}, "columns": ["title", "text"], "dim": 128}
    settings = {
        "name": "wikipedia",
        "corpus": {"path": pattern, "text_field": "text", "id_field": "id"},
        "versions": {"words": str(space_directory.resolve())},
        "embeddings": {"docs": embeddings},
        "evaluations": {"titles": {"task": "retrieval", "query_field": "title", "documents": document_count}},
    }
    measure_pipeline(settings, get_data_directory("enwiki"), store_directory)


def measure_error_rates(trial_count: int) -> None:
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.lib.scoring import helpers

    for task in "retrieval", "similarity", "classification":
        generate_systems = getattr(helpers, f"generate_{task}_systems")
        count = helpers.count_significant_trials(generate_systems, [1.0, 1.0], trial_count)
        print(f"{task}: two equally good spaces differ in {count} of {trial_count} trials", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["scifact", "wikipedia", "error-rates"])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--store", type=Path, help="a store to keep, whose embeddings a later call reuses")
    parser.add_argument("--once", action="store_true", help="skip the second run")
    parser.add_argument("--space", type=Path, help="for wikipedia: a pulled word space of at least 128 dimensions")
    parser.add_argument("--files", default="part-*.jsonl.zst", help="for wikipedia: a glob of the corpus's files")
    parser.add_argument("--documents", type=int, default=2000, help="for wikipedia: the size of the sample")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    if options.benchmark == "wikipedia" and not options.space:
        parser.error("wikipedia needs --space")
    if options.benchmark == "error-rates":
        measure_error_rates(options.trials)
        return
    with tempfile.TemporaryDirectory() as directory:
        store_directory = (options.store or Path(directory)).resolve()
        if options.benchmark == "wikipedia":
            run_wikipedia(options.space, options.files, options.documents, store_directory)
            return
        run_scifact(options.model, store_directory)
        if not options.once:  # in a new process, which has imported and loaded nothing
            arguments = ["scifact", "--once", "--model", options.model, "--store", str(store_directory)]
            subprocess.run([sys.executable, __file__, *arguments], check=True)


if __name__ == "__main__":
    main()
