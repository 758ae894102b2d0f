"""One pipeline file, run embedded and on real servers. Only the environment and the corpus URI differ."""

import gzip
import json
import os
import shlex
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import chain
from pathlib import Path

import numpy as np
import psutil
import pytest

from infra import local_cluster
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_registry import Study, load, sync
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.store import Store
from tests.support import (
    CLI_COMMAND,
    get_computed_stages,
    get_version_checksums,
    load_news_documents,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_pipeline,
)

pytestmark = pytest.mark.engine

SETTINGS = {
    "cooccurrence": {"vocabulary": 1000},
    "spaces": {
        "words": {"method": "svd", "dim": 24},
        "w2v": {"method": "word2vec", "dim": 16, "repeatable": True},
        "order": {"method": "mpo", "dim": 5, "words": 500, "passes": 8},
        "sbert": {"method": "sentence-transformer", "model": "sentence-transformers/all-MiniLM-L6-v2"},
    },
    "study": {
        "documents": 12,
        "examples": 0,
        "distances": {
            "edit": {"metric": "levenshtein"},
            "words-h1": {"metric": "bottleneck", "space": "words", "homology": 1},
            "sbert": {"metric": "cosine", "space": "sbert"},
        },
    },
    "embeddings": {"docs": {"space": "words"}},
}
CORPUS = gzip.compress("\n".join(load_news_documents()[:100]).encode())
CORPUS_URI = "s3://lexloom/news.txt.gz"
DETERMINISTIC_MODELS = "words", "w2v", "order", "docs"
RUN_TIMEOUT_SECONDS = 500


@dataclass(frozen=True)
class RunOutputs:
    checksums: dict
    counts_digest: str
    study: Study


@dataclass(frozen=True)
class ClusterRun:
    directory: Path  # the driver's working directory, which contains the files `stdout` and `stderr`
    pipeline_path: Path
    result: dict
    listening_addresses: set


def read_outputs(store):
    checksums = {name: get_version_checksums(f"news-{name}", store.root.uri) for name in DETERMINISTIC_MODELS}
    _, counts, _ = PipelineState(store, "news").load_latest_counts()
    return RunOutputs(checksums, counts.digest, load("news-study", store.root.uri))


def is_busy_spark_executor(process):
    return "CoarseGrainedExecutorBackend" in " ".join(process.cmdline()) and bool(process.children())


def is_busy_ray_actor(process):
    return "TaskActor.run_task" in " ".join(process.cmdline())


def kill_first_match(state_directory, service_prefix, is_target):
    """Return whether a process was killed. Only the processes of this module's cluster are candidates."""
    for name, process_tree in local_cluster.find_processes(state_directory).items():
        if not name.startswith(service_prefix):
            continue
        for process in process_tree:
            with suppress(psutil.Error):
                if is_target(process):
                    process.kill()
                    return True
    return False


def list_listening_addresses(driver, state_directory):
    cluster_processes = chain(*local_cluster.find_processes(state_directory).values())
    pids = {process.pid for process in [driver, *driver.children(recursive=True), *cluster_processes]}
    return {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == "LISTEN"
    }


@pytest.fixture(scope="module")
def state_directory(tools_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    local_cluster.start_cluster(directory, tools_directory)
    yield directory
    local_cluster.stop_cluster(directory)


@pytest.fixture(scope="module")
def embedded_outputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("embedded")
    (directory / "news.txt.gz").write_bytes(CORPUS)
    pipeline_path = write_pipeline(directory, corpus={"path": "news.txt.gz"}, **SETTINGS)
    run_cli("run", pipeline_path, "--store", directory / "store")
    return read_outputs(Store.from_uri(directory / "store"))


@pytest.fixture(scope="module")
def cluster_variables(state_directory, embedded_outputs):
    """Set the cluster's variables for the rest of the module. The embedded run must finish before that."""
    lines = (state_directory / "env").read_text().splitlines()
    variables = dict(shlex.split(line)[1].split("=", 1) for line in lines)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        parse_location(CORPUS_URI).write(CORPUS)
        yield variables


@pytest.fixture(scope="module")
def cluster_run(state_directory, cluster_variables, tmp_path_factory):
    """A run on the cluster, during which one Spark executor and one Ray actor are killed."""
    directory = tmp_path_factory.mktemp("driver")
    pipeline_path = write_pipeline(directory, corpus={"path": CORPUS_URI}, **SETTINGS)
    command = [*CLI_COMMAND, "run", pipeline_path, "--json"]
    pending_kills = {"spark-worker": is_busy_spark_executor, "ray": is_busy_ray_actor}
    listening_addresses = set()
    deadline = time.monotonic() + RUN_TIMEOUT_SECONDS
    with (
        (directory / "stdout").open("w") as stdout,
        (directory / "stderr").open("w") as stderr,
        psutil.Popen(command, cwd=directory, stdout=stdout, stderr=stderr) as driver,
    ):
        while driver.poll() is None and time.monotonic() < deadline:
            for service_prefix, is_target in list(pending_kills.items()):
                if kill_first_match(state_directory, service_prefix, is_target):
                    del pending_kills[service_prefix]
            with suppress(psutil.Error):
                listening_addresses |= list_listening_addresses(driver, state_directory)
            time.sleep(0.5 if pending_kills else 3)
        if driver.poll() is None:
            driver.terminate()
    assert driver.returncode == 0 and not pending_kills, (directory / "stderr").read_text()
    return ClusterRun(directory, pipeline_path, json.loads((directory / "stdout").read_text()), listening_addresses)


def test_run_that_loses_an_executor_and_an_actor_equals_embedded_run(cluster_run, embedded_outputs):
    outputs = read_outputs(Store.from_uri())
    assert outputs.checksums == embedded_outputs.checksums
    assert outputs.counts_digest == embedded_outputs.counts_digest
    for name, matrix in outputs.study.distances.items():
        np.testing.assert_allclose(matrix, embedded_outputs.study.distances[name], atol=1e-5)


def test_all_processes_listen_only_on_loopback(cluster_run):
    addresses = cluster_run.listening_addresses
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses


def test_run_creates_no_local_store(cluster_run):
    assert not (cluster_run.directory / ".lexloom").exists()


def test_run_promotes_every_version(cluster_run):
    assert cluster_run.result["champions"] == cluster_run.result["registered"]


def test_second_run_computes_no_stage(cluster_run):
    assert get_computed_stages(run_cli_json("run", cluster_run.pipeline_path)) == set()


def test_mlflow_loads_champion_as_pyfunc(cluster_run):
    from mlflow import pyfunc

    assert pyfunc.load_model("models:/news-words@champion").predict(["the police"]).shape == (1, 24)


def test_champion_syncs_from_s3_to_pgvector(cluster_run, cluster_variables):
    assert sync("news-docs", cluster_variables["PGVECTOR_URI"]).upserts == len(load("news-docs"))


def test_no_secret_is_logged_or_stored(cluster_run, cluster_variables, state_directory):
    from mlflow import MlflowClient

    spark_conf = Path(cluster_variables["SPARK_CONF_DIR"], "spark-defaults.conf").read_text()
    spark_secret = spark_conf.split("secret ")[1].split()[0]
    secrets = [cluster_variables["AWS_SECRET_ACCESS_KEY"], cluster_variables["RAY_AUTH_TOKEN"], spark_secret]
    log_paths = [*state_directory.glob("*.log"), cluster_run.directory / "stdout", cluster_run.directory / "stderr"]
    texts = [path.read_text(errors="replace") for path in log_paths]
    texts.append(str(MlflowClient().get_run(cluster_run.result["run_id"])))
    root = Store.from_uri().root
    texts += [(root / name).read().decode() for name, _ in root.walk(bool) if name.endswith((".json", "MLmodel"))]
    assert not [secret for secret in secrets for text in texts if secret in text]


def test_s3_rejects_wrong_secret_key(cluster_variables):
    variables = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "403" in run_cli_expecting_error("count", "news", "a", "b", env=variables)


def test_ray_rejects_wrong_token(cluster_variables):
    script = (
        "from lexloom_jobs.engines.manager import open_engines\n"
        "with open_engines() as engines: engines.get_ray_engine()([int])"
    )
    variables = os.environ | {"RAY_AUTH_TOKEN": "wrong"}
    process = subprocess.run([CLI_COMMAND[0], "-c", script], env=variables, capture_output=True)
    assert b"is unreachable" in process.stderr


def test_local_store_is_rejected(cluster_variables, tmp_path):
    pipeline_path = write_pipeline(tmp_path, corpus={"path": CORPUS_URI}, spaces={"words": {"method": "svd"}})
    assert "cannot access the local store" in run_cli_expecting_error("run", pipeline_path, "--store", "local")
