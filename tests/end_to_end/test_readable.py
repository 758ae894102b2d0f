"""The interpretable methods (Tsetlin machines and topics) in one pipeline, and the commands that read them."""

import numpy as np
import pytest

from lexloom.topics import graph
from lexloom_jobs.job import run
from lexloom_registry import load
from tests.end_to_end.conftest import MARKUP_INJECTION
from tests.lib.topics.helpers import generate_themed_documents
from tests.support import (
    VIEWPORT_HEIGHTS,
    open_report_page,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_jsonl,
    write_pipeline,
)

pytestmark = pytest.mark.long

SPACES = {
    "logic": {"method": "tsetlin", "dim": 20, "banks": 2, "examples": 30},
    "classifier": {
        "method": "tsetlin-classifier",
        "clauses": 40,
        "epochs": 10,
        "members": [{}, {"input": "hypervectors", "space": "logic"}],
    },
    "themes": {"method": "topics", "dim": 3, "unit": "sentence"},
}
LABELS = [MARKUP_INJECTION.strip(), "winter", "city"]
PRODUCTS_PER_JOB = 200_000  # small enough that the neighbor graph is built on Spark


def write_corpus(directory, documents_per_theme):
    texts, themes = generate_themed_documents(documents_per_theme)
    records = [{"text": text, "Label": LABELS[theme]} for text, theme in zip(texts, themes, strict=True)]
    write_jsonl(directory / "news.jsonl", [*records, {"text": "It has no label."}])


@pytest.fixture(scope="module")
def pipeline_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("interpretable")


@pytest.fixture(scope="module")
def first_run(pipeline_directory, tmp_path_factory):
    write_corpus(pipeline_directory, 60)
    corpus = {"path": "news.jsonl", "label_field": "label"}
    study = {"documents": 12, "distances": {name: {"metric": "cosine", "space": name} for name in SPACES}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(pipeline_directory)
        monkeypatch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setattr(graph, "_PRODUCTS_PER_JOB", PRODUCTS_PER_JOB)
        return run(write_pipeline(pipeline_directory, corpus=corpus, spaces=SPACES, study=study), quiet=True)


@pytest.fixture
def result(first_run, pipeline_directory, monkeypatch):
    """The result of the first run, with its store as the default store."""
    monkeypatch.chdir(pipeline_directory)
    return first_run


def test_run_reports_classifier_accuracy(result):
    assert result["scores"]["classifier"]["accuracy"] > 0.9


def test_study_correlates_every_pair_of_spaces(result):
    assert len(result["correlations"]) == 3


@pytest.mark.parametrize("width", VIEWPORT_HEIGHTS)
def test_report_shows_escaped_tables_for_each_space(result, browser, width):
    with open_report_page(browser, result["report"], width, plots="section.space [data-plot]") as page:
        text = "".join(page.locator("section.space").all_text_contents())
        for expected in "1 documents had none", "Most typical", "Rules", "<img src=x":
            assert expected in text


def test_predict_command_returns_label_or_null(result):
    predictions = run_cli_json("predict", "news-classifier", "Snow and frost on the sled", "qqq")["predictions"]
    assert [prediction["label"] for prediction in predictions] == ["winter", None]


def test_rules_command_matches_python_api(result):
    assert run_cli_json("rules", "news-logic", "snow")["rules"] == load("news-logic").rules("snow")


def test_rules_command_suggests_closest_label(result):
    assert "Did you mean 'winter'" in run_cli_expecting_error("rules", "news-classifier", "wintr")


def test_topics_command_prints_one_line_per_topic(result):
    assert len(run_cli("topics", "news-themes").stdout.splitlines()) == 3


def test_poem_command_prints_and_writes_same_poem(result, tmp_path):
    poem = run_cli("poem", "news-themes", "--words", "news-logic", "--lines", 6, "-o", tmp_path / "poems").stdout
    assert poem == (tmp_path / "poems" / "poem-0.txt").read_text()
    assert len(poem.splitlines()) == 10


def test_poem_command_rejects_space_without_topics(result):
    assert "needs a topics space" in run_cli_expecting_error("poem", "news-logic")


def test_second_run_preserves_topic_indices(result, pipeline_directory, monkeypatch):
    monkeypatch.setattr(graph, "_PRODUCTS_PER_JOB", PRODUCTS_PER_JOB)
    write_corpus(pipeline_directory, 64)
    assert run(pipeline_directory / "pipeline.yaml", only=["themes"], quiet=True)["held"] == {}
    probe_texts = ["salt tide", "snow frost", "tram neon"]
    first_topics = load("news-themes/1").embed(probe_texts).argmax(axis=1)
    second_topics = load("news-themes/2").embed(probe_texts).argmax(axis=1)
    assert np.array_equal(first_topics, second_topics)
    assert set(first_topics) == {0, 1, 2}


def test_poem_from_generated_text_matches_poem_from_same_corpus_file():
    run_cli("poem-text", "text.txt", "--documents", 80)
    poem = run_cli("poem", "--documents", 80).stdout
    assert poem == run_cli("poem", "--corpus", "text.txt").stdout
    assert len(poem.splitlines()) == 17
