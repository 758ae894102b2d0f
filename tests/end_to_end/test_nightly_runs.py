"""Successive runs of a trained space on one store, with the default gates."""

import codecs
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from lexloom.arrays import normalize_rows
from lexloom.errors import LexloomError
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.job import run
from lexloom_registry import load, resolve
from tests.in_process_engines import IN_PROCESS_COMMAND, run_tasks_in_process
from tests.support import (
    get_computed_stages,
    get_version_checksums,
    load_news_documents,
    open_report_page,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_pipeline,
)

TEXTS = load_news_documents()
SETTINGS = {
    "corpus": {"path": "news.txt"},
    "cooccurrence": {"vocabulary": 1500},
    "spaces": {"words": {"method": "svd", "dim": 30}},
    "embeddings": {"docs": {"space": "words"}},
}
EXPERIMENT = {"spaces": {"words": {"method": "svd", "dim": 30, "passes": 7}, "other": {"method": "svd", "dim": 5}}}


@run_tasks_in_process()
def run_pipeline(texts=None, directory=Path(), overrides=None, **options):
    if texts:
        (directory / "news.txt").write_text("\n".join(texts))
    return run(write_pipeline(directory, **SETTINGS | (overrides or {})), directory / ".lexloom", quiet=True, **options)


def shuffle_words(texts):
    return [" ".join(random.Random(text).sample(text.split(), len(text.split()))) for text in texts]


@pytest.fixture(scope="module")
def initial_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("nightly")


@pytest.fixture(scope="module")
def initial_results(initial_directory):
    """Two runs on a growing corpus."""
    return [run_pipeline(TEXTS[:text_count], initial_directory) for text_count in (270, 285)]


@pytest.fixture(autouse=True)
def copy_store(initial_directory, initial_results, tmp_path):
    shutil.copytree(initial_directory, tmp_path, dirs_exist_ok=True)


def test_grown_corpus_is_promoted_with_the_same_compatibility_id(initial_results):
    first, second = initial_results
    assert second["held"] == {} and second["champions"] == {"words": "news-words/2", "docs": "news-docs/2"}
    assert len({*first["compatibility"].values(), *second["compatibility"].values()}) == 1


def test_previous_vectors_find_their_words_in_the_aligned_space():
    previous = load("news-words/1")
    nearest_words = [matches[0][0] for matches in load("news-words").nearest(previous.vectors[:300], 1)]
    assert np.mean(np.equal(nearest_words, previous.words[:300])) > 0.95


def test_embeddings_come_from_the_aligned_space():
    np.testing.assert_array_equal(load("news-docs").vectors, load("news-words").embed(TEXTS[:285]))


def test_original_undoes_the_alignment():
    [trained_path] = Path(".lexloom/stages/space").glob(f"{resolve('news-words').artifact.manifest.key}/*/vectors.npy")
    np.testing.assert_allclose(load("news-words").original().vectors, np.load(trained_path), atol=1e-5)


def test_third_version_records_its_error_against_the_first(initial_results):
    result = run_pipeline(TEXTS)
    assert (result["held"], result["compatibility"]) == ({}, initial_results[0]["compatibility"])
    artifact, spaces = resolve("news-words").artifact, (load("news-words/1"), load("news-words"))
    words = artifact.read_json("anchor.json")
    first, third = (normalize_rows(space.vectors[list(map(space.row, words))]) for space in spaces)
    assert artifact.metadata["alignment"]["first"]["error"] == pytest.approx(
        1 - np.vecdot(first, third).mean(), abs=1e-5
    )


def test_repeated_run_computes_nothing():
    run_pipeline(TEXTS)
    assert get_computed_stages(run_pipeline()) == set()
    assert {stage["status"] for stage in run_pipeline(dry_run=True)["stages"]} == {"cached"}


@pytest.mark.parametrize(
    ("texts", "gate"),
    [
        (TEXTS[:200], "corpus_drop"),
        (shuffle_words(TEXTS), "neighbor_overlap"),
        ([codecs.encode(text, "rot13") for text in TEXTS], "vocabulary_kept"),
    ],
    ids=["truncated", "shuffled", "other vocabulary"],
)
def test_degraded_corpus_is_registered_but_not_promoted(texts, gate):
    result = run_pipeline(texts)
    assert f"gates.{gate}" in " ".join(result["held"]["words"])
    assert "it was made from news-words/3, which is not champion" in result["held"]["docs"]
    assert result["champions"] == {"words": "news-words/2", "docs": "news-docs/2"}
    assert list(resolve("news-words/3").blocked_reasons) == result["held"]["words"]
    assert gate in Path(result["report"]).read_text()


def test_good_run_after_a_failed_one_is_promoted():
    run_pipeline(TEXTS[:200])
    assert run_pipeline(TEXTS)["champions"]["words"] == "news-words/4"


def test_degraded_corpus_also_blocks_embeddings_of_another_space():
    overrides = {"versions": {"fixed": "news-words/1"}, "embeddings": {"more": {"space": "fixed"}}}
    run_pipeline(overrides=overrides)
    result = run_pipeline(shuffle_words(TEXTS), overrides=overrides)
    assert result["held"]["more"] == ["news-words/3 failed its gates on the same corpus"]


def test_slow_drift_is_caught_against_the_baseline():
    assert run_pipeline(TEXTS[:240])["held"] == {}
    assert run_pipeline(TEXTS[:205])["held"]["words"][0].startswith(
        "since the baseline news-words/1, the corpus shrank"
    )


def test_alignment_error_above_the_limit_starts_a_new_compatibility_id():
    result = run_pipeline(TEXTS, overrides={"alignment": {"max_error": 0.001}})
    error = resolve("news-words/3").artifact.metadata["alignment"]["first"]["error"]
    assert f"{error:.3f} against news-words/1 exceeds alignment.max_error=0.001" in result["held"]["words"][0]
    assert result["compatibility"]["docs"] == result["compatibility"]["words"] != resolve("news-words").compatibility
    assert "anchor.json" not in get_version_checksums("news-words/3", None)


def test_low_alignment_recall_starts_a_new_compatibility_id():
    result = run_pipeline(shuffle_words(TEXTS), overrides={"alignment": {"max_error": 2.0}})
    assert "alignment.min_found" in result["held"]["words"][0]


def test_disabled_alignment_starts_a_new_compatibility_id():
    assert (
        "it is not aligned" in run_pipeline(TEXTS[1:], overrides={"alignment": {"enabled": False}})["held"]["words"][0]
    )


def test_only_rejects_an_unknown_space():
    assert "no space named 'word'" in run_cli_expecting_error("run", "pipeline.yaml", "--only", "word")


def test_changed_setting_exits_with_3_and_names_the_promote_command():
    run_pipeline(overrides=EXPERIMENT, only=["words"])
    output = run_cli("run", "pipeline.yaml", "--only", "words", expected_status=3).stdout
    assert "passes from 8 to 7" in output and "lexloom promote news-words/3" in output


def test_no_promote_registers_without_a_champion():
    write_pipeline(Path(), **SETTINGS | EXPERIMENT)
    result = run_cli_json("run", "pipeline.yaml", "--only", "other", "--no-promote", command=IN_PROCESS_COMMAND)
    assert (result["registered"], result["champions"]) == ({"other": "news-other/1"}, {"other": None})


def test_promote_accepts_a_changed_setting():
    run_pipeline(overrides=EXPERIMENT, only=["words"])
    assert run_cli_json("promote", "news-words/3") == {"champion": "news-words/3", "previous": "news-words/2"}
    assert run_pipeline(overrides=EXPERIMENT)["held"] == {}


def test_diff_shows_settings_scores_and_words():
    run_pipeline(overrides=EXPERIMENT, only=["words"])
    diff = run_cli_json("diff", "news-words/1", "news-words/3")
    assert (diff["settings"], diff["compatible"]) == ({"passes": [8, 7]}, True)
    assert [entry["version"] for entry in diff["nights"]] == [1, 2, 3]
    assert set(diff["words"]["gained_words"]) <= set(load("news-words/3").words) - set(load("news-words/1").words)
    assert diff["words"]["shifted"][0]["word"] in run_cli("diff", "news-words/1", "news-words/3").stdout


def test_history_shows_a_rollback_and_the_version_that_it_blocks():
    assert "news-words/1" in run_cli("rollback", "news-words").stdout
    assert "was rolled back" in run_pipeline(TEXTS)["held"]["words"][0]
    assert [event["version"] for event in run_cli_json("history", "news-words")["history"]] == [1, 2, 1]
    assert "3 is held:  news-words was rolled back" in run_cli("history", "news-words").stdout


def test_embeddings_load_as_a_pyfunc_from_a_copied_directory(tmp_path):
    import mlflow.pyfunc

    embeddings, directory = load("news-docs"), resolve("news-docs").artifact.location.path
    model = mlflow.pyfunc.load_model(str(shutil.copytree(directory, tmp_path / "copy")))
    np.testing.assert_array_equal(model.predict(embeddings.ids[5:2:-1]), embeddings.vectors[5:2:-1])


def test_file_that_changes_during_a_run_fails_it_and_leaves_no_stale_result(initial_directory, tmp_path, monkeypatch):
    def change_file_and_build(runner, *arguments):
        (tmp_path / "news.txt").write_text("\n".join(TEXTS))
        return build_missing(runner, *arguments)

    build_missing = StageRunner.build_missing
    with monkeypatch.context() as patch, pytest.raises(LexloomError, match=r"news\.txt changed"):
        patch.setattr(StageRunner, "build_missing", change_file_and_build)
        run_pipeline(TEXTS[:290])
    assert run_pipeline()["champions"]["words"] == "news-words/3"
    reference_directory = shutil.copytree(initial_directory, tmp_path / "reference")
    run_pipeline(TEXTS, reference_directory)
    expected_checksums = get_version_checksums("news-words", reference_directory / ".lexloom")
    assert get_version_checksums("news-words", None) == expected_checksums


def test_report_shows_the_changes_since_the_champion(initial_results, browser):
    changes = resolve("news-words").artifact.metadata["changes"]
    with open_report_page(browser, initial_results[1]["report"], plots=None) as page:
        section = page.locator("#changes")
        assert all(word in section.inner_text() for word in (changes["gained_words"][0], changes["shifted"][0]["word"]))


def test_report_charts_the_scores_of_each_version(initial_results):
    page, value = Path(initial_results[1]["report"]).read_text(), initial_results[0]["scores"]["words"]["lee-50"]
    assert f"lee-50, version 1: {value:.3f}" in page
