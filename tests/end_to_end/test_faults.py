"""After each fault, readers see complete versions, and the next run gives the result of a run without the fault."""

import json
import os
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lexloom.errors import LexloomError
from lexloom_jobs.job import run
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.storage.store import Store
from tests.in_process_engines import run_tasks_in_process
from tests.support import (
    CLI_COMMAND,
    get_computed_stages,
    get_version_checksums,
    load_news_documents,
    run_cli,
    run_on_full_disk,
    write_pipeline,
)

pytestmark = pytest.mark.long

KILL_COMMAND = [sys.executable, Path(__file__).with_name("kill_at_write.py")]
MODELS = "news-words", "news-docs"
KILL_COUNT = int(os.environ.get("LEXLOOM_KILLS", "4"))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """The store `before` the second run, `after` it, and `computed`, which lacks only that run's versions."""
    directory = tmp_path_factory.mktemp("faults")
    pipeline = write_pipeline(
        directory,
        corpus={"path": "news.txt"},
        cooccurrence={"vocabulary": 1500},
        resources={"disk": 1},
        spaces={"words": {"method": "svd", "dim": 30}},
        embeddings={"docs": {"space": "words"}},
    )
    (directory / "news.txt").write_text("\n".join(load_news_documents()[:285]))
    with run_tasks_in_process():
        run(pipeline, directory / "before", quiet=True)
    (directory / "news.txt").write_text("\n".join(load_news_documents()))
    count_writes(directory, "before", "after")
    shutil.copytree(directory / "before", directory / "computed")
    shutil.copytree(directory / "after" / "stages", directory / "computed" / "stages", dirs_exist_ok=True)
    count_writes(directory, "computed", "republished")
    return directory


def count_writes(directory, initial_store, final_store):
    shutil.copytree(directory / initial_store, directory / final_store)
    run_cli(0, "run", "pipeline.yaml", "--store", final_store, command=KILL_COMMAND, cwd=directory)
    (directory / "write_count.txt").rename(directory / f"{initial_store}.write_count")


def assert_versions_are_complete(stores):
    registry = Registry(Store.from_uri())
    for name in MODELS:
        valid_checksums = [get_version_checksums(name, stores / store) for store in ("before", "after")]
        assert get_version_checksums(name, None) in valid_checksums
        assert all(len(load(version).vectors) for version in registry.list_versions(name))


def assert_equals_run_without_fault(stores):
    registry = Registry(Store.from_uri())
    for name in MODELS:
        assert get_version_checksums(name, None) == get_version_checksums(name, stores / "after")
        assert [event["version"] for event in PromotionHistory.load(registry, name).events] == [1, 2]
        assert [version.number for version in registry.list_versions(name)] == [1, 2]


@pytest.mark.parametrize("kill_index", range(KILL_COUNT))
def test_next_run_completes_a_killed_run(stores, in_process_engines, kill_index):
    """Every fourth kill is among the stages, and the others are spread over publishing."""
    total_count, publishing_count = (
        int((stores / f"{name}.write_count").read_text()) for name in ("before", "computed")
    )
    initial_store, write_count = (
        ("computed", publishing_count) if kill_index % 4 else ("before", total_count - publishing_count)
    )
    write_number = 1 + int(write_count * (kill_index + random.Random(kill_index).random()) / KILL_COUNT)
    shutil.copytree(stores / initial_store, ".lexloom")
    environment = os.environ | {"TMPDIR": os.getcwd()}
    run_cli(write_number, "run", stores / "pipeline.yaml", command=KILL_COMMAND, expected_status=-9, env=environment)
    assert_versions_are_complete(stores)

    assert run(stores / "pipeline.yaml", quiet=True)["held"] == {}
    assert_equals_run_without_fault(stores)
    client = Registry(Store.from_uri()).client
    assert not client.search_runs([client.get_experiment_by_name("news").experiment_id], "status = 'RUNNING'")
    collect_garbage()
    assert len(list(Path(".lexloom/runs").glob("versions/*/news-*"))) == 4


def test_second_concurrent_run_waits_and_computes_nothing(stores):
    shutil.copytree(stores / "before", ".lexloom")
    command = [*CLI_COMMAND, "run", stores / "pipeline.yaml", "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    outputs, logs = zip(*(process.communicate(timeout=300) for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0], logs
    assert sorted(bool(get_computed_stages(json.loads(output))) for output in outputs) == [False, True]
    assert "Waiting for another run" in "".join(logs)
    assert_equals_run_without_fault(stores)


@pytest.mark.parametrize("free_kilobytes", [150, 2000], ids=["copying versions", "writing the report"])
def test_full_disk_fails_the_run_before_any_champion_moves(stores, in_process_engines, free_kilobytes):
    shutil.copytree(stores / "computed", ".lexloom")
    script = shlex.join([*CLI_COMMAND, "run", str(stores / "pipeline.yaml")])
    result = run_on_full_disk(".lexloom/runs", free_kilobytes, script, expected_status=1)
    assert "No space left on device" in result.stderr
    assert [resolve(name).number for name in MODELS] == [1, 1]
    run(stores / "pipeline.yaml", quiet=True)
    assert_equals_run_without_fault(stores)


def test_gc_frees_space_on_a_disk_with_no_free_block(stores):
    shutil.copytree(stores / "after", ".lexloom")
    for name in MODELS:
        Registry(Store.from_uri()).client.delete_registered_model_alias(name, "baseline")
    script = shlex.join([*CLI_COMMAND, "gc", "--keep", "0", "--json"])
    result = json.loads(run_on_full_disk(".lexloom", 0, f"TMPDIR=$PWD/.lexloom {script}").stdout)
    assert sorted(result["versions"]) == ["news-docs/1", "news-words/1"]
    assert get_version_checksums("news-docs", None) == get_version_checksums("news-docs", stores / "after")


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("vectors.npy", lambda data: data[:-4], r"vectors\.npy does not match its checksum"),
        ("words.json", lambda data: data.replace(b"the", b"thy"), r"words\.json does not match its checksum"),
        ("manifest.json", lambda data: data.replace(b'"path": "', b'"path": "../'), r"manifest\.json.*'\.\./"),
        ("manifest.json", lambda data: data.replace(b'"format": 2', b'"format": 99'), r"manifest\.json.*version 99"),
    ],
    ids=["truncated", "altered", "outside", "newer"],
)
def test_corrupted_version_is_rejected_with_the_files_name(stores, name, corrupt, message):
    shutil.copytree(stores / "before", ".lexloom")
    [path] = Path(".lexloom/runs").glob(f"versions/*/news-words/{name}")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(LexloomError, match=message):
        load("news-words")
