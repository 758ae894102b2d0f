import copy
import csv
import json
import os
import re
import shutil
import subprocess
import sys
from ipaddress import ip_address
from types import SimpleNamespace

import numpy as np
import persim
import pytest
from mlflow import MlflowClient
from ripser import ripser
from scipy.spatial.distance import pdist, squareform

from lexloom.distances import levenshtein_matrix
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.job import run
from lexloom_registry import load
from tests.support import (
    compute_reference_counts,
    get_computed_stages,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    tokenize_reference,
    write_pipeline,
)

FIRST_VERSIONS = {name: f"news-{name}/1" for name in ("words", "w2v", "gpt2", "sbert", "study")}
RETRAINING_STAGES = {"space.words", "alignment.words", "scores.words", "changes.words", "unknown-words", "report"}
LANDMARK_COUNT = 150  # of the `job` fixture


@pytest.fixture
def settings(job):
    """A copy of the job's settings, which a test may change before it calls `rerun_job`."""
    settings = copy.deepcopy(job.settings)
    settings["corpus"]["path"] = str(job.directory / "corpus")
    return settings


@pytest.fixture
def rerun_job(job, settings, tmp_path):
    """A function that runs the job with `settings`, on a copy of its store."""
    store = shutil.copytree(job.store, tmp_path / "store")
    return lambda: run(write_pipeline(tmp_path, **settings), store, quiet=True)


@pytest.fixture
def forbid_engines(monkeypatch):
    patch_engine_launchers(monkeypatch)


def patch_engine_launchers(monkeypatch):
    for name in "_start_spark", "_start_ray":
        monkeypatch.setattr(EngineManager, name, lambda self, name=name: pytest.fail(f"{name} was called"))


@pytest.fixture
def mlflow_client(job):
    uri = f"sqlite:///{job.store}/mlflow.db"
    return MlflowClient(uri, uri)


@pytest.fixture(scope="module")
def study_directory(job, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pulled") / "study"
    environment = os.environ | {"LEXLOOM_CACHE": str(tmp_path_factory.mktemp("cache"))}
    run_cli("pull", "news-study", directory, "--store", job.store, env=environment)
    return directory


@pytest.fixture(scope="module")
def gpt2_clouds(job, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        return [encoding.cloud for encoding in load("news-gpt2", job.store).encode(job.texts)]


@pytest.fixture(scope="module")
def changed_dim_runs(job, tmp_path_factory):
    """A dry run and a run with another `dim`, and then a run with the original settings. None may start an engine."""
    directory = tmp_path_factory.mktemp("changed-dim")
    store = shutil.copytree(job.store, directory / "store")
    settings = copy.deepcopy(job.settings)
    settings["corpus"]["path"] = str(job.directory / "corpus")
    settings["spaces"]["words"]["dim"] = 12
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEXLOOM_CACHE", str(directory / "cache"))
        patch_engine_launchers(patch)
        return SimpleNamespace(
            estimate=run(write_pipeline(directory, **settings), store, dry_run=True),
            result=run(directory / "pipeline.yaml", store, quiet=True),
            champion_dim=load("news-words", store).vectors.shape[1],
            reverted_result=run(job.directory / "pipeline.yaml", store, quiet=True),
        )


def list_stage_names(result, status):
    return [stage["name"] for stage in result["stages"] if stage["status"] == status]


def test_first_run_computes_every_stage(job):
    assert {stage["status"] for stage in job.result["stages"]} == {"computed"}
    assert {"profile-sample", "profile"} < get_computed_stages(job.result)


def test_first_run_registers_champions_and_baselines(job):
    assert job.result["registered"] == FIRST_VERSIONS
    models = run_cli_json("list", "--store", job.store)["models"]
    assert {model["name"]: model["aliases"] for model in models} == {
        f"news-{name}": {"champion": 1, "baseline": 1} for name in FIRST_VERSIONS
    }


def test_run_without_terminal_logs_only_progress_lines(job):
    for line in job.log.splitlines():
        assert re.fullmatch(r"[\d-]+ [\d:]+ [\w.-]+: (started|\d+%|computed in [\d.]+ s)", line)


def test_dry_run_lists_stages_of_first_run(job, forbid_engines):
    estimate = run(job.directory / "pipeline.yaml", "empty-store", dry_run=True)
    assert list_stage_names(estimate, "planned") == list_stage_names(job.result, "computed")


def test_run_connects_only_to_loopback(job):
    if not (job.directory / "trace").exists():
        pytest.skip("strace is not installed")
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (job.directory / "trace").read_text()))
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses


def test_mlflow_run_has_settings_timings_and_scores(job, mlflow_client):
    mlflow_run = mlflow_client.get_run(job.result["run_id"])
    assert mlflow_run.info.status == "FINISHED"
    assert mlflow_run.data.params["spaces.words.dim"] == "24"
    assert mlflow_run.data.metrics["seconds.counts"] > 0
    assert mlflow_run.data.metrics["scores.words.lee-50"] == job.result["scores"]["words"]["lee-50"]


def test_mlflow_version_links_to_its_run(job, mlflow_client):
    assert mlflow_client.get_model_version_by_alias("news-words", "champion").run_id == job.result["run_id"]


def test_lineage_lists_corpus_files_and_stage_inputs(job, mlflow_client):
    with open(mlflow_client.download_artifacts(job.result["run_id"], "lineage.json")) as file:
        lineage = json.load(file)
    assert [file["path"] for file in lineage["files"]] == [str(job.directory / "corpus" / "news.jsonl")]
    artifacts = {stage["name"]: stage["folders"][0] for stage in lineage["stages"]}
    assert artifacts["space.words"]["inputs"]["counts"] == artifacts["counts"]["digest"]


def test_pulled_study_has_matrices_correlations_and_report(study_directory):
    names = {path.name for path in study_directory.iterdir()}
    assert names >= {"edit.npy", "w2v-h0.npy", "gpt2-h1.npy", "sbert.npy", "correlations.csv", "report.html"}


def test_study_ids_are_in_corpus_order(study_directory):
    assert load(study_directory).ids == [f"<b>{index}" for index in range(60)]


def test_study_edit_distances_equal_direct_computation(job, study_directory):
    np.testing.assert_array_equal(np.load(study_directory / "edit.npy"), levenshtein_matrix(job.texts))


def test_study_cosine_distances_equal_scipy(job, study_directory):
    expected = pdist(load("news-sbert", job.store).embed(job.texts), "cosine")
    np.testing.assert_allclose(squareform(load(study_directory).distances["sbert"]), expected, atol=1e-6)


def test_study_diagrams_and_bottleneck_distances_equal_ripser_and_persim(study_directory, gpt2_clouds):
    study = load(study_directory)
    row, column = [index for index, cloud in enumerate(gpt2_clouds) if len(cloud) <= LANDMARK_COUNT][:2]
    expected_diagrams = [
        ripser(squareform(pdist(gpt2_clouds[index])), distance_matrix=True)["dgms"][1] for index in (row, column)
    ]
    assert study.distances["gpt2-h1"][row, column] == pytest.approx(persim.bottleneck(*expected_diagrams), abs=1e-4)
    np.testing.assert_allclose(study.diagrams["gpt2-h1"][row], expected_diagrams[0], atol=1e-4)


def test_study_reports_subsampled_truncated_and_empty_clouds(study_directory, gpt2_clouds):
    summary = json.loads((study_directory / "study.json").read_text())["clouds"]
    is_subsampled = [len(cloud) > LANDMARK_COUNT for cloud in gpt2_clouds]
    assert [radius > 0 for radius in summary["gpt2"]["covering_radii"]] == is_subsampled
    assert (summary["gpt2"]["truncated"], summary["w2v"]["empty"]) == (0, 1)
    assert summary["sbert"]["truncated"] == sum(len(cloud) > 62 for cloud in gpt2_clouds)


def test_study_mantel_statistics_equal_pearson_correlations(study_directory):
    study = load(study_directory)
    rows = list(csv.DictReader((study_directory / "correlations.csv").read_text().splitlines()))
    assert len(rows) == 6
    for row in rows:
        condensed_matrices = [squareform(study.distances[row[column]]) for column in ("first", "second")]
        assert float(row["mantel"]) == pytest.approx(np.corrcoef(condensed_matrices)[0, 1])


def test_champion_has_reference_vocabulary_and_configured_dim(job):
    space = load("news-words@champion", store=job.store)
    assert space.words == compute_reference_counts([tokenize_reference(text) for text in job.texts], 1000, 1)[0]
    assert space.vectors.shape == (1000, 24)


def test_neighbors_command_equals_python_api(job):
    entries = run_cli_json("neighbors", "news-words", "Police", "-k", 3, "--store", job.store)["neighbors"]
    expected = load("news-words", job.store).neighbors("police", k=3)
    assert [(entry["word"], entry["similarity"]) for entry in entries] == expected


def test_analogy_command_equals_python_api(job):
    environment = os.environ | {"LEXLOOM_STORE": str(job.store)}
    output = run_cli("analogy", "news-words/1", "he", "his", "they", env=environment).stdout
    assert output.split()[::2] == [word for word, _ in load("news-words", job.store).analogy("he", "his", "they")]


def test_show_command_prints_dim(job):
    assert re.search(r"dim +24", run_cli("show", "news-words", "--store", job.store).stdout)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["neighbors", "news-words", "qwerty"], "'qwerty' is not among"),
        (["neighbors", "news-gpt2", "the"], "no word vectors"),
        (["show", "news-words/9"], "no version 9"),
    ],
)
def test_invalid_query_is_rejected(job, arguments, expected_message):
    assert expected_message in run_cli_expecting_error(*arguments, "--store", job.store)


def test_pulled_versions_load_offline_without_heavy_imports(job):
    for name in "words", "gpt2":
        run_cli("pull", f"news-{name}", name, "--store", job.store)
    script = """
import sys, numpy
from lexloom_registry import load
assert len(load("words").neighbors("police")) == 10 and load("words").embed(["the police"]).any()
assert not {"mlflow", "numba", "torch", "pyspark", "ray", "boto3", "scipy"} & set(sys.modules)
numpy.save("vectors.npy", load("gpt2").embed(["the police"]))
"""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "none"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    np.testing.assert_allclose(np.load("vectors.npy"), load("news-gpt2", job.store).embed(["the police"]), atol=1e-6)


def test_second_run_computes_nothing(rerun_job, settings, forbid_engines):
    settings["resources"] = {"cores": 1}
    result = rerun_job()
    assert (get_computed_stages(result), result["registered"]) == (set(), FIRST_VERSIONS)


def test_changed_dim_reuses_counts_and_study(changed_dim_runs):
    assert get_computed_stages(changed_dim_runs.result) == RETRAINING_STAGES


def test_dry_run_lists_stages_that_changed_dim_recomputes(changed_dim_runs):
    planned_names = list_stage_names(changed_dim_runs.estimate, "planned")
    assert planned_names == list_stage_names(changed_dim_runs.result, "computed")


def test_changed_dim_is_registered_but_not_promoted(changed_dim_runs):
    result = changed_dim_runs.result
    assert result["held"]["words"][0] == "since the champion news-words/1, settings changed: dim from 24 to 12"
    assert result["registered"] == FIRST_VERSIONS | {"words": "news-words/2"}
    assert result["champions"] == FIRST_VERSIONS
    assert changed_dim_runs.champion_dim == 24


def test_reverted_dim_reuses_first_version(changed_dim_runs):
    assert changed_dim_runs.reverted_result["registered"] == FIRST_VERSIONS


def test_changed_window_reuses_tokens_and_word2vec(rerun_job, settings):
    settings["cooccurrence"]["window"] = 2
    assert get_computed_stages(rerun_job()) == {"counts", *RETRAINING_STAGES}


def test_added_distance_reuses_diagrams(rerun_job, settings):
    settings["study"]["distances"]["gpt2-h0"] = {"metric": "bottleneck", "space": "gpt2", "homology": 0}
    result = rerun_job()
    expected_stages = {"distance.gpt2-h0", "geometry", "agreement", "study", "study-report", "report"}
    assert get_computed_stages(result) == expected_stages
    assert result["registered"] == FIRST_VERSIONS | {"study": "news-study/2"}


def test_moved_corpus_is_read_but_trains_nothing(rerun_job, settings, tmp_path):
    settings["corpus"]["path"] = str(shutil.copytree(settings["corpus"]["path"], tmp_path / "moved"))
    result = rerun_job()
    assert get_computed_stages(result) == {"tokens", "candidates", "profile-sample"}
    assert result["registered"] == FIRST_VERSIONS


def test_moved_model_directory_recomputes_only_checksums(rerun_job, settings, forbid_engines, tmp_path):
    gpt2_settings = settings["spaces"]["gpt2"]
    gpt2_settings["model"] = str(shutil.copytree(gpt2_settings["model"], tmp_path / "moved"))
    assert get_computed_stages(rerun_job()) == {"checksums.moved"}


def test_registered_version_replaces_its_deleted_stage(rerun_job, forbid_engines, tmp_path):
    shutil.rmtree(tmp_path / "store" / "stages" / "space")
    result = rerun_job()
    assert get_computed_stages(result) == set()
    assert result["registered"] == FIRST_VERSIONS
