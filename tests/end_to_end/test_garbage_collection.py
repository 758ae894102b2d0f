import shutil
import threading
import time

import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.execution.claims import protect_from_gc
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.job import run
from lexloom_jobs.orchestration import tracked_execution
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage import locks
from lexloom_registry.storage.store import Store
from tests.support import find_free_port, get_computed_stages, run_cli, run_cli_json, write_pipeline


def list_file_sizes(store):
    return {path: path.stat().st_size for path in store.rglob("*") if path.is_file()}


def run_svd(job, store, dim):
    settings = {"corpus": {"path": str(job.directory / "corpus")}, "cooccurrence": job.settings["cooccurrence"]}
    pipeline = write_pipeline(store.parent, **settings, spaces={"words": {"method": "svd", "dim": dim}})
    return run(pipeline, store, quiet=True)


@pytest.fixture(scope="module")
def initial_store(job, tmp_path_factory):
    """Six versions of news-words. The first is champion, the third has an alias, and the last run used the second."""
    store = shutil.copytree(job.store, tmp_path_factory.mktemp("gc") / "store")
    for dim in 2, 3, 4, 5, 6, 2:
        run_svd(job, store, dim)
    Registry(Store.from_uri(store)).client.set_registered_model_alias("news-words", "staging", "3")
    return store


@pytest.fixture
def store(initial_store, tmp_path):
    return shutil.copytree(initial_store, tmp_path / ".lexloom")


def test_dry_run_predicts_exactly_what_is_deleted(store):
    sizes = list_file_sizes(store)
    prediction = run_cli_json("gc", "--keep", 1, "--dry-run")
    assert list_file_sizes(store) == sizes
    assert collect_garbage(keep=1) == prediction | {"dry_run": False}
    assert prediction["bytes"] == sum(sizes[path] for path in sizes.keys() - list_file_sizes(store).keys())


def test_aliased_used_and_recent_versions_stay(store):
    assert "Freed" in run_cli("gc", "--keep", 1).stdout
    assert [load(f"news-words/{number}").vectors.shape[1] for number in (1, 2, 3, 6)] == [24, 2, 3, 6]
    assert len(load("news-study").ids) == 60
    for number in 4, 5:
        with pytest.raises(InputError, match=f"no version {number}"):
            load(f"news-words/{number}")


def test_stages_of_the_latest_run_stay(job, store):
    collect_garbage(keep=1)
    assert get_computed_stages(run_svd(job, store, 2)) == set()


def test_deleted_version_is_trained_again_from_the_retained_counts(job, store):
    collect_garbage(keep=1)
    result = run_svd(job, store, 4)
    space_stages = {"space.words", "alignment.words", "scores.words", "changes.words", "unknown-words"}
    assert get_computed_stages(result) == {*space_stages, "report"}
    assert result["registered"] == {"words": "news-words/7"}


def test_claimed_stages_and_models_stay(store):
    stage_paths = [f"space/{path.name}" for path in (store / "stages" / "space").iterdir()]
    with protect_from_gc(Store.from_uri()) as claim:
        claim([*stage_paths, "news-words"])
        result = collect_garbage(keep=0)
    assert result["stages"] and not result["versions"]
    assert all((store / "stages" / path).exists() for path in stage_paths)


def test_claims_of_a_killed_run_are_ignored(store):
    with protect_from_gc(Store.from_uri()) as claim:
        claim(["news-words"])
        shutil.copytree(store / "leases", "leases")
    shutil.copytree("leases", store / "leases", dirs_exist_ok=True)  # the same files, with no lock held
    assert collect_garbage(keep=0)["versions"]


def test_run_survives_gc_after_every_step(job, store, monkeypatch):
    def add_gc(function):
        def call_then_collect(*arguments):
            result = function(*arguments)
            deleted_stage_counts.append(collect_garbage(store, keep=0)["stages"])
            return result

        return call_then_collect

    deleted_stage_counts = []
    monkeypatch.setattr(StageRunner, "build_missing", add_gc(StageRunner.build_missing))
    for name in "register_releases", "log_lineage":
        monkeypatch.setattr(tracked_execution, name, add_gc(getattr(tracked_execution, name)))
    for dim in 5, 7:  # one that is registered, and one that is not
        assert load(run_svd(job, store, dim)["registered"]["words"]).vectors.shape[1] == dim
    assert sum(deleted_stage_counts)


def test_claim_waits_for_gc_to_finish(root):
    def claim_stage():
        with protect_from_gc(Store(root)) as claim:
            claim(["a/stage"])
            events.append("claimed")

    events, thread = [], threading.Thread(target=claim_stage)
    with locks.acquire_lease(Store(root), "gc"):
        thread.start()
        time.sleep(0.5)
        events.append("collected")
    thread.join()
    assert events == ["collected", "claimed"]


def test_nothing_is_deleted_while_mlflow_is_unreachable(store, monkeypatch):
    sizes = list_file_sizes(store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(LexloomError, match="MLflow at"):
        collect_garbage(keep=0)
    assert list_file_sizes(store) == sizes
