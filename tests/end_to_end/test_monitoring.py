"""What a run tells MLflow and Prometheus about its outcome, its gates and its corpus."""

import shutil
import time
from contextlib import chdir
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.job import run
from lexloom_jobs.publishing import metrics_file
from lexloom_registry import load
from lexloom_registry.catalog import promotion
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store
from tests.pipelines import get_champions, run_pipeline
from tests.support import load_news_documents, tokenize_reference

TEXTS = [" ".join(tokenize_reference(text)[:40]) for text in load_news_documents()[:40]]
SHRUNK_TEXTS = [*TEXTS[:14], *TEXTS[:2], *(f"<p>{text}</p>" for text in TEXTS[14:18])]


def read_gauge(path, name, /, **labels):
    samples = [sample for family in text_string_to_metric_families(Path(path).read_text()) for sample in family.samples]
    [value] = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
    return value


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("monitoring")


@pytest.fixture(scope="module")
def held_result(directory, empty_store):
    with chdir(directory):
        shutil.copytree(empty_store, ".lexloom")
        assert run_pipeline(TEXTS)["outcome"] == "promoted"
        return run_pipeline(SHRUNK_TEXTS, metrics_file="metrics/news.prom")


def test_health_has_duplicates_markup_and_unknown_words(directory, held_result):
    space, words = load("news-words", directory / ".lexloom"), tokenize_reference(" ".join(SHRUNK_TEXTS))
    unknown_fraction = sum(word not in space.words for word in words) / len(words)
    expected = {"duplicates": 0.1, "boilerplate": 0, "markup": 0.2, "unknown_words": unknown_fraction}
    assert held_result["health"] == pytest.approx(expected)


def test_mlflow_run_has_the_outcome_gates_and_health(directory, held_result):
    data = Registry(Store.from_uri(directory / ".lexloom")).client.get_run(held_result["run_id"]).data
    assert (data.tags["lexloom.outcome"], data.tags["lexloom.failed_gates.docs"]) == ("held", "corpus_drop")
    gate_metrics = [data.metrics[f"gates.docs.corpus_drop.champion.{key}"] for key in ("value", "limit", "passed")]
    assert gate_metrics == [0.5, 0.2, 0]
    assert data.metrics["gates.docs.max_zero_vectors.passed"] == data.metrics["held.docs"] == 1
    assert data.metrics["health.markup"] == 0.2


def test_metrics_file_of_a_held_run_has_the_outcome_gates_and_health(directory, held_result):
    [path] = (directory / "metrics").iterdir()
    assert [read_gauge(path, "lexloom_run_outcome", outcome=key) for key in ("held", "promoted")] == [1, 0]
    labels = {"pipeline": "news", "name": "docs", "gate": "corpus_drop", "against": "champion"}
    assert [read_gauge(path, f"lexloom_gate_{key}", **labels) for key in ("value", "limit", "passed")] == [0.5, 0.2, 0]
    assert read_gauge(path, "lexloom_corpus_health_ratio", measure="markup") == 0.2


@pytest.mark.parametrize(("texts", "expected"), [(TEXTS, "unchanged"), (SHRUNK_TEXTS, "registered")])
def test_outcome_without_promotion_is_never_held(directory, held_result, tmp_path, texts, expected):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    assert run_pipeline(texts, promote=False, gates={"min_shared_documents": 0.0})["outcome"] == expected


def test_invalid_pipeline_file_writes_a_failed_outcome_and_the_time():
    Path("broken.yaml").write_text("gates: 1")
    start_time = time.time()
    with pytest.raises(InputError):
        run("broken.yaml", metrics_file="news.prom")
    assert read_gauge("news.prom", "lexloom_run_outcome", pipeline="broken", outcome="failed") == 1
    assert start_time <= read_gauge("news.prom", "lexloom_run_end_timestamp_seconds") <= time.time()


def test_error_in_promotion_is_a_failed_outcome(registry, monkeypatch):
    def fail_to_commit(*arguments):
        raise LexloomError("unreachable")

    monkeypatch.setattr(promotion, "commit_moves", fail_to_commit)
    with pytest.raises(LexloomError, match="unreachable"):
        run_pipeline(TEXTS, metrics_file="news.prom")
    [tracked_run] = registry.client.search_runs([registry.client.get_experiment_by_name("news").experiment_id])
    assert tracked_run.data.tags["lexloom.outcome"] == "failed"
    assert read_gauge("news.prom", "lexloom_run_outcome", pipeline="news", outcome="failed") == 1


def test_error_in_writing_the_metrics_does_not_fail_a_run_that_has_promoted(registry, monkeypatch, caplog):
    def fail_to_write(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(metrics_file, "write_to_textfile", fail_to_write)
    run_pipeline(TEXTS, metrics_file="news.prom")
    assert get_champions() == (1, 1) and "news.prom was not written" in caplog.text


@pytest.mark.parametrize("path", [".", "news.yaml/news.prom", "s3://bucket/news.prom"])
def test_unwritable_metrics_path_is_rejected_before_the_run(path):
    with pytest.raises(InputError, match="metrics file"):
        run_pipeline(TEXTS, metrics_file=path)
    assert not Path(".lexloom").exists()
