"""The job with its corpus and store on an S3 server, and its registry on an MLflow server."""

import gzip
import os
import shutil
import uuid

import pytest

from lexloom.errors import LexloomError
from lexloom_jobs.job import run
from lexloom_jobs.orchestration import tracked_execution
from lexloom_registry import load
from lexloom_registry.catalog import promotion, publication
from lexloom_registry.storage import locks
from lexloom_registry.storage.factory import parse_location
from tests.in_process_engines import IN_PROCESS_COMMAND
from tests.support import (
    TcpProxy,
    find_free_port,
    get_computed_stages,
    get_version_checksums,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_pipeline,
)

pytestmark = pytest.mark.long


def test_reader_of_an_s3_store_needs_only_its_uri(bucket, mlflow_server, tmp_path):
    parse_location(f"{bucket}/news/a.txt.gz").write(gzip.compress(b"one two three two one"))
    pipeline = write_pipeline(
        tmp_path, corpus={"path": f"{bucket}/news/"}, spaces={"words": {"method": "svd", "dim": 2}}
    )
    store = f"{bucket}/store"
    assert "needs an MLflow server" in run_cli_expecting_error("run", pipeline, "--store", store)

    environment = os.environ | {"MLFLOW_TRACKING_URI": mlflow_server.replace("//", "//user:secret@")}
    result = run_cli_json("run", pipeline, "--store", store, env=environment)
    assert parse_location(result["report"]).read().lstrip().startswith(b"<!doctype html>")
    assert b"secret" not in parse_location(f"{store}/store.json").read()
    assert not (tmp_path / ".lexloom").exists()

    assert get_computed_stages(run_cli_json("run", pipeline, "--store", store)) == set()
    for _ in "download", "cached":
        assert load("news-words", store).words == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("uri_variable", "module", "function_name"),
    [
        ("AWS_ENDPOINT_URL", publication, "_register_version"),
        ("AWS_ENDPOINT_URL", tracked_execution, "promote_releases"),
        ("MLFLOW_TRACKING_URI", publication, "_register_version"),
        ("MLFLOW_TRACKING_URI", promotion, "commit_moves"),
    ],
)
def test_next_run_completes_after_an_outage_during_publishing(
    bucket, mlflow_server, empty_store, tmp_path, monkeypatch, uri_variable, module, function_name
):
    def disconnect_and_call(*arguments, **options):
        proxy.is_forwarding = False
        return function(*arguments, **options)

    (tmp_path / "a.vec").write_text("one 1 0\ntwo 0 1\n")
    name, store, function = uuid.uuid4().hex, f"{bucket}/store", getattr(module, function_name)
    spaces = {space: {"method": "imported", "path": "a.vec"} for space in "ab"}
    shutil.copytree(empty_store, "reference")
    reference_result = run(pipeline := write_pipeline(tmp_path, name=name, spaces=spaces), "reference", quiet=True)
    expected = {
        reference: get_version_checksums(reference, "reference")
        for reference in reference_result["registered"].values()
    }
    environment = {
        "MLFLOW_TRACKING_URI": mlflow_server,
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "AWS_MAX_ATTEMPTS": "1",
    }
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(locks, "LOCK_DURATION_SECONDS", 3)
    with TcpProxy(os.environ[uri_variable]) as proxy:
        monkeypatch.setenv(uri_variable, proxy.uri)
        with monkeypatch.context() as patch, pytest.raises(LexloomError, match=r"MLflow at|s3://"):
            patch.setattr(module, function_name, disconnect_and_call)
            run(pipeline, store, quiet=True)
        proxy.is_forwarding = True
        assert run(pipeline, store, quiet=True)["champions"] == reference_result["registered"]
        assert {reference: get_version_checksums(reference, store) for reference in expected} == expected


def test_local_store_works_with_an_mlflow_server(mlflow_server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    (tmp_path / "a.txt").write_text("one two three two one")
    spaces = {"words": {"method": "svd", "dim": 2}}
    pipeline = write_pipeline(tmp_path, name="local", corpus={"path": "a.txt"}, spaces=spaces)
    run_cli("run", pipeline, command=IN_PROCESS_COMMAND)
    assert load("local-words").words == ["one", "two", "three"]


def test_error_about_an_unreachable_server_has_no_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    message = run_cli("list", expected_status=1).stderr
    assert "MLflow at http://127.0.0.1" in message and "secret" not in message
