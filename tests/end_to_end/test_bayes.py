"""A bayes space through a pipeline that counts in many tasks, and the command that reads it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from lexloom_jobs.job import run
from lexloom_jobs.preprocessing import context_counts
from lexloom_registry import load
from tests.lib.bayes.helpers import DOCUMENTS, ROW_BY_WORD, WORD_COUNTS, train_bayes_space
from tests.support import open_report_page, run_cli_expecting_error, run_cli_json, write_pipeline

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def pipeline_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("bayes")


@pytest.fixture(scope="module")
def first_run(pipeline_directory, tmp_path_factory):
    (pipeline_directory / "news.txt").write_text("\n".join(map(" ".join, DOCUMENTS)))
    spaces = {"profiles": {"method": "bayes", "words": 300, "positions": True, "dim": 10}}
    study = {"documents": 12, "distances": {"cosine": {"metric": "cosine", "space": "profiles"}}}
    pipeline = write_pipeline(pipeline_directory, corpus={"path": "news.txt"}, spaces=spaces, study=study)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(pipeline_directory)
        monkeypatch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setattr(context_counts, "TOKENS_PER_TASK", 4000)
        monkeypatch.setattr("lexloom_jobs.corpus.shards.SHARD_BYTES", 20_000)
        return run(pipeline, quiet=True)


@pytest.fixture
def result(first_run, pipeline_directory, monkeypatch):
    """The result of the run, with its store as the default store."""
    monkeypatch.chdir(pipeline_directory)
    return first_run


@pytest.fixture
def space(result):
    return load("news-profiles")


def select_shared_cells(space):
    """Return the indices of the same word pairs in `space` and in the single-process reference."""
    # The vocabularies may differ in the words that tie with the least frequent one.
    words = [word for word in space.words if WORD_COUNTS[word] > space.frequencies[-1]]
    rows = [space.row(word) for word in words]
    reference_rows = [ROW_BY_WORD[word] for word in words]
    return np.ix_(rows, rows), np.ix_(reference_rows, reference_rows)


def test_distributed_positional_profiles_match_single_process(space):
    cells, reference_cells = select_shared_cells(space)
    actual = space.profiles(True).toarray().reshape(300, 300, 20)[cells]
    expected = train_bayes_space().profiles(True).toarray().reshape(300, 300, 20)[reference_cells]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_distributed_presence_profiles_correlate_with_single_process(space):
    # These scores depend on the whole vocabulary, so they are not exactly equal.
    cells, reference_cells = select_shared_cells(space)
    actual = space.profiles().toarray()[cells]
    expected = train_bayes_space().profiles().toarray()[reference_cells]
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.99


def test_sense_command_matches_python_api(space):
    entries = run_cli_json("sense", "news-profiles", "prime", "--position", 1)["sense"]
    assert [(entry["word"], entry["score"]) for entry in entries] == space.sense("prime", k=20, position=1)


def test_sense_command_rejects_position_zero(result):
    assert "position must be" in run_cli_expecting_error("sense", "news-profiles", "prime", "--position", 0)


def test_study_computes_distances_in_bayes_space(result):
    assert load("news-study").distances["cosine"].max() > 0


def test_report_shows_positional_profiles(result, browser):
    with open_report_page(browser, result["report"]) as page:
        assert page.locator("table.exhibit th").all_inner_texts()[1:4] == ["Near", "Before", "After"]


def test_refined_profiles_improve_digit_accuracy(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))
    baseline_accuracy, refined_accuracy = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert refined_accuracy > baseline_accuracy > 0.8
