"""The gates of a pipeline that has no space trained on its corpus."""

import json
import random

import pyarrow.json
import pytest

from lexloom_registry import load, resolve
from tests.pipelines import ERROR_PAGE, get_champions, run_pipeline
from tests.support import load_news_documents

GERMAN_WORDS = (
    "der die und nicht mit auf sich auch nach wird eine einem gegen Regierung Polizei Jahr Stadt Menschen sagte Woche "
    "Kinder Wasser Arbeit Schule Zeitung Bericht gestern heute wegen zwischen Minister Unternehmen Bahnhof Wetter"
)


def make_german_text(seed):
    return "Die " + " ".join(random.Random(seed).choices(GERMAN_WORDS.split(), k=60))


def read_texts(path):
    return [text for text in pyarrow.json.read_json(path)["text"].to_pylist() if text.strip()]


def replace_texts(texts, period, count, make_text):
    return [make_text(index) if index % period < count else text for index, text in enumerate(texts)]


@pytest.fixture
def first_run(registry):
    return run_pipeline(load_news_documents()[:150])


@pytest.mark.parametrize(
    ("period", "count", "make_text", "gate"),
    [
        (1, 1, lambda index: ERROR_PAGE, "max_repeated_increase"),
        (3, 1, lambda index: ERROR_PAGE, "max_repeated_increase"),
        (3, 1, lambda index: f"{ERROR_PAGE} Request {index * 7919:x} was blocked by policy.", "max_repeated_increase"),
        (5, 3, make_german_text, "max_unfamiliar_increase"),
    ],
    ids=["all error pages", "a third error pages", "error pages with ids", "mostly German"],
)
def test_degraded_corpus_is_not_promoted(first_run, period, count, make_text, gate):
    result = run_pipeline(replace_texts(load_news_documents()[150:], period, count, make_text))
    assert f"gates.{gate}=" in result["held"]["docs"][0]
    assert get_champions() == (1, 1)


def test_wholly_new_articles_are_promoted(first_run):
    assert run_pipeline(load_news_documents()[150:])["held"] == {}


def test_days_of_reuters_pass_and_a_day_in_another_language_does_not(registry, data):
    stories = read_texts(data / "reuters/stories.jsonl.zst")
    for start in 0, 240, 9000, 17_000:
        assert run_pipeline(stories[start : start + 240])["held"] == {}
    result = run_pipeline(stories[:100] + read_texts(data / "xquad/de.jsonl.zst")[:140])
    assert "unfamiliar vocabulary" in " ".join(result["held"]["docs"])


def test_slow_rise_of_error_pages_is_caught_against_the_baseline(first_run):
    assert run_pipeline(replace_texts(load_news_documents()[:150], 5, 1, lambda index: ERROR_PAGE))["held"] == {}
    [reason] = run_pipeline(replace_texts(load_news_documents()[:150], 5, 2, lambda index: ERROR_PAGE))["held"]["docs"]
    assert reason.startswith("since the baseline news-docs/1, 40% of the documents are copies")


@pytest.mark.parametrize(
    ("texts", "gate"),
    [([chr(0x1F600 + index) for index in range(30)], "max_zero_vectors"), ([ERROR_PAGE] * 30, "max_repeated_increase")],
    ids=["emoji", "error pages"],
)
def test_degenerate_first_version_is_not_promoted(registry, texts, gate):
    result = run_pipeline(texts)
    assert f"gates.{gate}=" in result["held"]["docs"][0]
    assert result["champions"] == {"words": None, "docs": None}


def test_unrelated_corpus_at_another_path_is_not_promoted(first_run):
    [reason] = run_pipeline(load_news_documents()[150:], corpus_path="other.jsonl")["held"]["docs"]
    assert "gates.min_shared_documents=0.05 is not met: 0% of the documents are shared" in reason


def test_moved_corpus_is_promoted(first_run):
    assert run_pipeline(load_news_documents()[20:180], corpus_path="moved.jsonl")["held"] == {}


def test_removing_an_added_document_restores_the_former_champion(first_run):
    run_pipeline(load_news_documents()[:151])
    assert run_pipeline(load_news_documents()[:150])["held"] == {}
    assert (resolve("news-docs").number, len(load("news-docs").ids)) == (1, 150)


def test_former_champion_must_pass_the_gates_against_the_current_one(first_run):
    run_pipeline(load_news_documents())
    assert "gates.corpus_drop" in run_pipeline(load_news_documents()[:150])["held"]["docs"][0]


def test_new_articles_at_a_moved_path_are_promoted(first_run):
    run_pipeline(load_news_documents()[:150], corpus_path="moved.jsonl")
    assert run_pipeline(load_news_documents()[150:], corpus_path="moved.jsonl")["held"] == {}


@pytest.fixture
def champion_without_profile(first_run):
    """As release 0.1.0 wrote it."""
    path = resolve("news-docs").artifact.location.path / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["facts"]["profile"]
    path.write_text(json.dumps(manifest))


def test_unchanged_run_gives_an_old_champion_a_profile(champion_without_profile):
    run_pipeline(load_news_documents()[:150])
    result = run_pipeline(list(map(make_german_text, range(150))))
    assert "gates.max_unfamiliar_increase" in " ".join(result["held"]["docs"])


def test_boilerplate_is_not_promoted_over_a_champion_without_a_profile(champion_without_profile):
    result = run_pipeline([f"{ERROR_PAGE} Request {index} was blocked by policy." for index in range(150)])
    assert "mostly boilerplate" in result["held"]["docs"][0]


def test_old_baseline_gets_the_earliest_profile(champion_without_profile):
    results = [
        run_pipeline(replace_texts(load_news_documents()[150:], 5, count, lambda index: ERROR_PAGE))
        for count in range(3)
    ]
    assert [bool(result["held"]) for result in results] == [False, False, True]
