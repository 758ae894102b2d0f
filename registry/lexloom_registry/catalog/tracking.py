"""The MLflow run that records one run of a pipeline."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from lexloom.errors import InputError, LexloomError
from lexloom.utils.mappings import flatten_mapping
from lexloom_registry.catalog.mlflow_client import is_database_uri, to_mlflow_uri
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.ownership import STORE_ID_TAG
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import LocalLocation
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.store import Store

RELEASE_TAG = "lexloom.version"
OUTCOME_TAG = "lexloom.outcome"
LINEAGE_FILE = "lineage.json"
RUN_ARTIFACTS = ("report.html", LINEAGE_FILE, "malformed.jsonl")  # those that `gc` may delete
_MAX_TAG_LENGTH = 5000


@dataclass
class TrackedRun:
    registry: Registry
    id: str
    experiment_id: str
    is_finished: bool = False
    _curve_lengths: dict[str, int] = field(default_factory=dict)

    def mark_orphaned_runs_killed(self) -> None:
        """Mark this store's other running runs as killed. Only the holder of the pipeline's lock may call this."""
        client, store = self.registry.client, self.registry.store
        for run in client.search_runs([self.experiment_id], "attributes.status = 'RUNNING'"):
            if run.info.run_id == self.id or RELEASE_TAG not in run.data.tags:
                continue
            if STORE_ID_TAG in run.data.tags:
                is_this_store = run.data.tags[STORE_ID_TAG] == self.registry.store_id
            else:
                is_this_store = run.info.artifact_uri.startswith(f"{to_mlflow_uri(store.runs)}/")
            if is_this_store:
                _record_failure(self.registry, run.info.run_id, "KILLED")

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        self.registry.client.log_batch(
            self.id, params=[Param(key, str(value)) for key, value in flatten_mapping(settings)]
        )

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        """Log nested numbers. Undefined values are skipped."""
        now_ms = int(time.time() * 1000)
        points = [Metric(key, value, now_ms, 0) for key, value in flatten_mapping(metrics)]
        self.registry.client.log_batch(self.id, metrics=points)

    def extend_curves(self, curves: Mapping[str, Any]) -> None:
        """Log the points of nested lists of numbers that no earlier call has logged."""
        now_ms = int(time.time() * 1000)
        for key, values in flatten_mapping(curves):
            if new_steps := range(self._curve_lengths.get(key, 0), len(values)):
                points = [Metric(key, values[step], now_ms, step) for step in new_steps]
                self.registry.client.log_batch(self.id, metrics=points)
                self._curve_lengths[key] = len(values)

    def log_tags(self, tags: Mapping[str, str]) -> None:
        self.registry.client.log_batch(
            self.id, tags=[RunTag(key, value[:_MAX_TAG_LENGTH]) for key, value in tags.items()]
        )

    def log_corpus(self, uri: str, digest: str) -> None:
        dataset = Dataset("corpus", digest, "files", json.dumps({"uri": uri}))
        self.registry.client.log_inputs(self.id, [DatasetInput(dataset)])

    def log_artifact(self, name: str, data: bytes) -> str:
        """Write a file among the run's artifacts, and return its URI."""
        # Written by the store's client, so that one endpoint setting serves every upload.
        location = self.registry.store.runs / f"{self.id}/artifacts/{name}"
        location.write(data)
        return str(location)

    def finish(self) -> None:
        """Mark the run as finished, so that no write remains after a final step. An error still marks it as failed."""
        if not self.is_finished:
            self.registry.client.set_terminated(self.id)
            self.is_finished = True


@contextmanager
def track_run(registry: Registry, experiment_name: str) -> Iterator[TrackedRun]:
    """Start a run in the experiment, which is created if necessary, and end it with the block's outcome."""
    client = registry.client
    with acquire_lock(registry.store):
        check_experiment(registry, experiment_name)
        if experiment := client.get_experiment_by_name(experiment_name):
            experiment_id = experiment.experiment_id
        else:
            experiment_id = client.create_experiment(experiment_name, to_mlflow_uri(registry.store.runs))
        tags = {RELEASE_TAG: version("lexloom"), STORE_ID_TAG: registry.store_id or ""}
        run = TrackedRun(registry, client.create_run(experiment_id, tags=tags).info.run_id, experiment_id)
    try:
        yield run
    except BaseException as error:
        with suppress(LexloomError):  # the first error is the one to report
            _record_failure(registry, run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    run.finish()


def check_experiment(registry: Registry, name: str) -> None:
    """Raise InputError if an existing experiment cannot take this store's runs and versions."""
    if (experiment := registry.client.get_experiment_by_name(name)) is None:
        return
    if experiment.lifecycle_stage != "active":
        raise InputError(f"The MLflow experiment {name!r} was deleted. Restore it, or change the name.")
    if requires_logged_models(registry) and not _is_runs_directory(experiment.artifact_location, registry.store):
        raise InputError(
            f"The MLflow experiment {name!r} keeps its artifacts in {experiment.artifact_location}, so the server "
            f"would reject versions in the local store {registry.store.root}. Rename the experiment or "
            "the pipeline, or use an s3:// store."
        )


def requires_logged_models(registry: Registry) -> bool:
    """An MLflow server accepts a local path as a version's source only inside a run's or a logged model's artifacts."""
    return isinstance(registry.store.root, LocalLocation) and not is_database_uri(registry.client.uri)


def _record_failure(registry: Registry, run_id: str, status: str) -> None:
    """The run may have logged the outcome that it expected before it failed to promote."""
    registry.client.set_terminated(run_id, status)
    registry.client.set_tag(run_id, OUTCOME_TAG, "failed")


def _is_runs_directory(uri: str, store: Store) -> bool:
    if not uri.startswith(("file://", "/")):
        return False
    return Store(parse_location(uri)).canonical_uri == Store(store.runs).canonical_uri
