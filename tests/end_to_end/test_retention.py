"""What `lexloom gc` and `mlflow gc` must not delete, and what bounds a store's size."""

import sys
import uuid
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow import MlflowClient

from lexloom.methods import imported
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.promotion import promote
from lexloom_registry.storage.store import Store
from tests.pipelines import run_pipeline
from tests.support import load_news_documents, run_cli


@pytest.fixture(params=["embedded", "server"])
def pipeline_name(request, monkeypatch):
    """An unused pipeline name, for a local store at the default path."""
    if request.param == "server":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue("mlflow_server"))
    else:
        request.getfixturevalue("registry")
    return uuid.uuid4().hex


def run_versions(count, **settings):
    return [run_pipeline(load_news_documents()[: 20 + index], **settings) for index in range(count)]


def test_files_stay_while_a_copy_refers_to_them(pipeline_name):
    run_versions(3, name=pipeline_name)
    client = Registry(Store.from_uri()).client
    client.copy_model_version(f"models:/{pipeline_name}-docs/2", f"{pipeline_name}-copy")
    client.set_registered_model_alias(f"{pipeline_name}-copy", "champion", "1")
    assert collect_garbage(keep=0)["versions"] == [f"{pipeline_name}-docs/2"]
    assert len(load(f"{pipeline_name}-copy").ids) == 21


def test_copies_never_expire(pipeline_name):
    run_versions(1, name=pipeline_name)
    Registry(Store.from_uri()).client.copy_model_version(f"models:/{pipeline_name}-docs/1", f"{pipeline_name}-copy")
    assert collect_garbage(keep=0)["versions"] == []
    assert len(load(f"{pipeline_name}-copy/1").ids) == 20


def test_deleting_a_copy_keeps_the_originals_files(pipeline_name):
    run_versions(1, name=pipeline_name)
    client = Registry(Store.from_uri()).client
    client.copy_model_version(f"models:/{pipeline_name}-docs/1", f"{pipeline_name}-copy")
    client.delete_model_version(f"{pipeline_name}-copy", "1")
    collect_garbage(keep=0)
    assert len(load(f"{pipeline_name}-docs").ids) == 20


def test_files_of_a_deleted_model_are_freed(registry):
    run_versions(1)
    directory = resolve("news-docs").artifact.location.path
    registry.client.delete_registered_model("news-docs")
    collect_garbage()
    assert not directory.exists()


def test_files_of_an_unreferenced_version_are_deleted(pipeline_name):
    run_versions(3, name=pipeline_name)
    expired, orphaned = (resolve(f"{pipeline_name}-docs/{number}").artifact.location.path for number in (2, 1))
    Registry(Store.from_uri()).client.delete_model_version(f"{pipeline_name}-docs", "1")
    collect_garbage(keep=0)
    assert not expired.exists() and not orphaned.exists()
    shared_names = {path.name for path in Path(".lexloom/runs/shared").iterdir()}
    assert shared_names == resolve(f"{pipeline_name}-docs").artifact.shared_paths


def test_files_stay_while_an_untagged_version_refers_to_them(registry):
    run_versions(3)
    directory = resolve("news-docs/2").artifact.location
    registry.client.create_registered_model("other")
    registry.client.create_model_version("other", directory.path.as_uri())
    assert collect_garbage(keep=0)["versions"] == ["news-docs/2"]
    assert (directory / "manifest.json").get_stat()


def test_deletion_between_two_pages_of_a_search_loses_no_files(registry, monkeypatch):
    def search_in_small_pages(client, filter_string=None, *, order_by=None, page_token=None):
        if page_token and not filter_string and pending_deletions:
            client.delete_model_version("a", pending_deletions.pop())
        return search(client, filter_string, 3, order_by, page_token)

    run_versions(1)
    registry.client.create_registered_model("a")
    pending_deletions = [str(registry.client.create_model_version("a", "s3://other/model").version) for _ in range(3)]
    search = MlflowClient.search_model_versions
    monkeypatch.setattr(MlflowClient, "search_model_versions", search_in_small_pages)
    assert "news-docs" in {entry.name for entry in registry.client.list_model_versions()}
    pending_deletions = [str(registry.client.create_model_version("a", "s3://other/model").version) for _ in range(3)]
    collect_garbage()
    assert len(load("news-docs").ids) == 20


def test_champion_outlives_its_mlflow_run(registry):
    [result] = run_versions(1)
    registry.client.delete_run(result["run_id"])
    uri = registry.client.uri
    run_cli("gc", "--backend-store-uri", uri, "--tracking-uri", uri, command=[sys.executable, "-m", "mlflow"])
    assert not Path(f".lexloom/runs/{result['run_id']}/artifacts/report.html").exists()
    collect_garbage(keep=0)
    assert len(load("news-docs").ids) == 20 and load("news-words").words


def test_version_on_a_server_lies_outside_its_runs_artifacts(pipeline_name):
    [result] = run_versions(1, name=pipeline_name)
    assert result["run_id"] + "/artifacts" not in resolve(f"{pipeline_name}-docs").artifact.location.uri


def test_only_recent_runs_and_those_of_retained_versions_keep_their_reports(registry):
    run_ids = [result["run_id"] for result in run_versions(5)]
    Path(f".lexloom/runs/{run_ids[1]}/artifacts/notes.txt").write_text("logged by a user")
    collect_garbage(keep=1)
    remaining = {(path.parts[2], path.name) for path in Path(".lexloom/runs").glob("*/artifacts/*")}
    expected = {(run_ids[index], name) for index in (0, 3, 4) for name in ("report.html", "lineage.json")}
    assert remaining == expected | {(run_ids[1], "notes.txt")}


def test_space_stays_while_retained_embeddings_name_it(registry):
    for model_seed in range(3):
        run_pipeline(load_news_documents()[:20], model_seed=model_seed)
    registry.client.set_registered_model_alias("news-docs", "staging", "2")
    promote(registry, "news-words", 3)
    assert sorted(collect_garbage(keep=0)["versions"]) == ["news-docs/1", "news-words/1"]
    assert load(load("news-docs@staging").space).words


def test_full_run_releases_the_version_of_a_previous_partial_run(registry):
    texts = load_news_documents()[:20]
    run_pipeline(texts)
    run_pipeline(texts, model_seed=1, only=["words"], promote=False)
    assert collect_garbage(keep=0, dry_run=True)["versions"] == []
    run_pipeline(texts)
    assert "news-words/2" in collect_garbage(keep=0)["versions"]


def test_raised_method_version_registers_a_new_version(registry, monkeypatch):
    references = []
    for version in 1, 3:
        monkeypatch.setattr(imported, "METHOD", replace(imported.METHOD, version=version))
        references.append(run_pipeline(load_news_documents()[:20])["registered"]["words"])
    assert references == ["news-words/1", "news-words/2"]
