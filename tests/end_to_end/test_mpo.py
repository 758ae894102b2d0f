import os
import shutil
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

from lexloom.errors import LexloomError
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.job import run
from lexloom_jobs.training import checkpoints
from lexloom_registry import load
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store
from tests.in_process_engines import IN_PROCESS_COMMAND, InProcessEngines, run_tasks_in_process
from tests.support import load_news_documents, run_cli, run_cli_expecting_error, run_cli_json, write_pipeline

pytestmark = pytest.mark.long

SPACES = {"order": {"method": "mpo", "dim": 5, "words": 500}}


@pytest.fixture(scope="module")
def first_run(empty_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mpo")
    (directory / "news.txt").write_text("\n".join(load_news_documents()))
    (directory / "edges.csv").write_text("from,to\n" + "".join(f"n{node},n{(node + 1) % 9}\n" for node in range(9)))
    spaces = SPACES | {"ring": {"method": "mpo-graph", "path": "edges.csv", "dim": 5}}
    study = {"documents": 12, "distances": {"h1": {"metric": "bottleneck", "space": "order", "homology": 1}}}
    pipeline = write_pipeline(directory, corpus={"path": "news.txt"}, spaces=spaces, study=study)
    store = shutil.copytree(empty_store, directory / "store")
    result = run_cli_json("run", pipeline, "--store", store, command=IN_PROCESS_COMMAND)
    return SimpleNamespace(corpus_path=directory / "news.txt", store=store, result=result)


@pytest.fixture(scope="module")
def pulled_directory(first_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pulled") / "order"
    environment = os.environ | {"LEXLOOM_CACHE": str(tmp_path_factory.mktemp("cache"))}
    run_cli("pull", "news-order", directory, "--store", first_run.store, env=environment)
    return directory


@pytest.fixture
def space(pulled_directory):
    return load(str(pulled_directory))


def test_score_command_ranks_correct_word_order_higher(pulled_directory, space):
    texts = ["the police said that he was in the city", "the said police that was he the in city"]
    scores = [result["score"] for result in run_cli_json("score", pulled_directory, *texts)["texts"]]
    assert scores == pytest.approx(space.score(texts))
    assert scores[0] > scores[1]


def test_score_command_highlights_one_transition(pulled_directory):
    assert run_cli("score", pulled_directory, "the qqq of").stdout.count("|") == 1


def test_senses_command_matches_python_api(pulled_directory, space):
    assert run_cli_json("senses", pulled_directory, "police")["senses"] == space.senses("police")


def test_generate_command_matches_python_api(pulled_directory, space):
    assert run_cli("generate", pulled_directory, "the _ said").stdout.strip() == space.fill("the _ said")


def test_contexts_command_prints_complex_numbers_as_pairs(pulled_directory):
    assert np.shape(run_cli_json("contexts", pulled_directory, "he said")["left"]) == (2, 5, 2)


def test_debias_command_rejects_mpo_space(pulled_directory):
    assert "matrices" in run_cli_expecting_error("debias", pulled_directory, "he", "she")


def test_graph_space_has_every_node(first_run):
    assert len(load("news-ring", first_run.store).words) == 9


def test_study_computes_bottleneck_distances_from_mpo_clouds(first_run):
    assert load("news-study", first_run.store).distances["h1"].max() > 0


def test_held_out_curve_is_logged_to_mlflow(first_run, space):
    client = Registry(Store.from_uri(first_run.store)).client
    metrics = client.get_metric_history(first_run.result["run_id"], "objective.order.held_out")
    assert [metric.value for metric in sorted(metrics, key=lambda metric: metric.step)] == space.curve["held_out"]


def test_report_shows_senses(first_run):
    assert "Senses" in Path(first_run.result["report"]).read_text()


@dataclass
class FailingCheckpoints(checkpoints.StoredCheckpoints):
    """Kills its actor after step 3 and fails after step 6, once each. It records the steps in the working directory."""

    directory: Path = field(default_factory=Path.cwd)

    def save_if_due(self, state):
        step_count = len(state.curve["training"])
        with (self.directory / "steps").open("a") as file:
            print(step_count, file=file)
        if step_count in (3, 6) and not (marker_path := self.directory / f"failed-{step_count}").exists():
            marker_path.touch()
            if step_count == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            raise LexloomError("interrupted")
        super().save_if_due(state)


def test_two_actors_resume_after_killed_actor_and_interrupted_run(first_run, registry, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(EngineManager, "run_on_spark", InProcessEngines.run_on_spark)
    settings = {"corpus": {"path": str(first_run.corpus_path)}, "resources": {"cores": 2, "mpo_actors": 2}}
    pipeline = write_pipeline(tmp_path, **settings, spaces=SPACES)
    run(pipeline, store=(reference_store := shutil.copytree(".lexloom", tmp_path / "reference")), quiet=True)

    monkeypatch.setattr(checkpoints, "StoredCheckpoints", FailingCheckpoints)
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with pytest.raises(LexloomError, match="interrupted"):
        run(pipeline, quiet=True)
    run(pipeline, quiet=True)

    assert Path("steps").read_text().split()[:9] == list("123345667")
    space = load("news-order")
    np.testing.assert_array_equal(space.matrices.to_dense(), load("news-order", reference_store).matrices.to_dense())
    assert space.curve["held_out"][-1] == pytest.approx(
        load("news-order", first_run.store).curve["held_out"][-1], abs=0.01
    )
    assert len(list(Path(".lexloom/stages/checkpoint").glob("*/manifest.json"))) == 1


def test_curve_reaches_mlflow_before_training_ends(first_run, registry, tmp_path, monkeypatch, in_process_engines):
    def fail_after_step_4(self, state):
        if len(state.curve["training"]) == 4:
            raise LexloomError("interrupted")

    monkeypatch.setattr(checkpoints.StoredCheckpoints, "save_if_due", fail_after_step_4)
    with pytest.raises(LexloomError, match="interrupted"):
        run(write_pipeline(tmp_path, corpus={"path": str(first_run.corpus_path)}, spaces=SPACES), quiet=True)
    [failed_run] = registry.client.search_runs([registry.client.get_experiment_by_name("news").experiment_id])
    metrics = registry.client.get_metric_history(failed_run.info.run_id, "objective.order.training")
    assert [metric.value for metric in metrics] == load("news-order", first_run.store).curve["training"][:4]


@pytest.fixture(scope="module")
def second_run(first_run, tmp_path_factory):
    """A run on a changed corpus, in a copy of the first run's store."""
    directory = tmp_path_factory.mktemp("second")
    store = shutil.copytree(first_run.store, directory / "store")
    (directory / "news.txt").write_text("\n".join(load_news_documents()[15:]))
    # The evaluation scores of a space this small are noisy, and differ between CPUs.
    pipeline = write_pipeline(directory, corpus={"path": "news.txt"}, gates={"score_drop": 2.0}, spaces=SPACES)
    with pytest.MonkeyPatch.context() as monkeypatch, run_tasks_in_process():
        monkeypatch.chdir(directory)
        monkeypatch.setenv("LEXLOOM_CACHE", str(directory / "cache"))
        result = run(pipeline, store=store, quiet=True)
    return SimpleNamespace(pipeline=pipeline, store=store, result=result)


def test_second_run_warm_starts_from_champion(second_run):
    first_curve = load("news-order/1", second_run.store).curve["training"]
    assert load("news-order", second_run.store).curve["training"][0] > first_curve[5]


def test_second_run_is_promoted_with_same_compatibility_id(first_run, second_run):
    assert second_run.result["champions"] == {"order": "news-order/2"}
    assert second_run.result["compatibility"]["order"] == first_run.result["compatibility"]["order"]


def test_rerun_after_warm_start_registers_no_new_version(second_run, in_process_engines):
    assert run(second_run.pipeline, store=second_run.store, quiet=True)["registered"] == {"order": "news-order/2"}
