"""Writes a run's outcome, gates and health for the textfile collector of Prometheus's node exporter."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from lexloom.errors import InputError
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.publishing.outcome import OUTCOMES
from lexloom_registry.catalog.names import PathOrUri, parse_version_number
from lexloom_registry.storage.atomic import reserve_temporary_path

_GATE_GAUGES = {
    "value": "The value that a gate measured.",
    "limit": "The limit of that value.",
    "passed": "1 if the gate passed, and otherwise 0.",
}

log = logging.getLogger(__name__)


@dataclass
class RunMetrics:
    """What is known about a run so far."""

    pipeline_name: str
    summary: Metadata | None = None  # a run that ends without one has failed


@contextmanager
def export_metrics(file: PathOrUri | None, pipeline_name: str) -> Iterator[RunMetrics]:
    """Replace the file when the block ends, however it ends."""
    metrics, start_time = RunMetrics(pipeline_name), time.monotonic()
    path = _check_writable(file) if file else None
    try:
        yield metrics
    finally:
        try:
            if path:  # it renames a temporary file, whose name the collector ignores
                write_to_textfile(str(path), _collect_gauges(metrics, time.monotonic() - start_time))
        except OSError as error:  # the champions may have moved, and an earlier error matters more
            log.warning("The metrics file %s was not written: %s", path, error)


def _check_writable(file: PathOrUri) -> Path:
    if re.match(r"\w\w+:/", str(file)):
        raise InputError(f"The metrics file must be a local path, got {file}.")
    if (path := Path(file)).is_dir():
        raise InputError(f"The metrics file {path} already exists and is a directory.")
    try:
        with reserve_temporary_path(path.parent) as temporary_path:
            temporary_path.touch()
    except OSError as error:
        raise InputError(f"Cannot write the metrics file {path}: {error.strerror}.") from error
    return path


def _collect_gauges(metrics: RunMetrics, duration_seconds: float) -> CollectorRegistry:
    registry, summary = CollectorRegistry(), metrics.summary

    def add_gauge(name: str, description: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """A row has the labels' values and then the gauge's, which is None if it is undefined."""
        gauge = Gauge(f"lexloom_{name}", description, ["pipeline", *labels], registry=registry)
        for *label_values, value in rows:
            if value is not None:
                gauge.labels(metrics.pipeline_name, *label_values).set(value)

    outcome = summary["outcome"] if summary else "failed"
    add_gauge("run_outcome", "1 for the last run's outcome.", ["outcome"], [(key, key == outcome) for key in OUTCOMES])
    add_gauge("run_end_timestamp_seconds", "When the last run ended.", [], [[time.time()]])
    add_gauge("run_duration_seconds", "How long it took.", [], [[duration_seconds]])
    if not summary:
        return registry

    champions = summary["champions"]
    add_gauge("held", "1 if it was not promoted.", ["name"], [(name, name in summary["held"]) for name in champions])
    numbers = [(name, parse_version_number(champion)) for name, champion in champions.items() if champion]
    add_gauge("champion_version", "The champion's version number.", ["name"], numbers)
    # A label has the alias and not the version, which would start a new series with every run.
    gates = [(name, gate) for name, results in summary["gates"].items() for gate in results]
    for key, description in _GATE_GAUGES.items():
        rows = [(name, gate["gate"], gate["alias"] or "", gate[key]) for name, gate in gates]
        add_gauge(f"gate_{key}", description, ["name", "gate", "against"], rows)
    add_gauge("corpus_health_ratio", "A fraction of the documents or words.", ["measure"], summary["health"].items())
    scores = [
        (name, key, score["value"] if isinstance(score, dict) else score)
        for name, space_scores in summary["scores"].items()
        for key, score in space_scores.items()
    ]
    add_gauge("score", "An evaluation's main score, or a standard score.", ["name", "score"], scores)
    return registry
