from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexloom.errors import InputError
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution import cost_model
from lexloom_jobs.job import run
from tests.jobs.plan_helpers import write_texts
from tests.pipelines import write_inputs
from tests.support import (
    compute_reference_counts,
    load_news_documents,
    run_cli,
    run_cli_expecting_error,
    tokenize_reference,
    write_jsonl,
    write_pipeline,
)

SPACES = {"words": {"method": "svd", "dim": 50}}
STUDY_SETTINGS = {"spaces": SPACES | {"w2v": {"method": "word2vec"}}, "study": {}}
EXCEEDED_LIMITS = pytest.mark.parametrize(
    ("resources", "expected_message"), [({"memory": 0.5}, "of memory"), ({"disk": 0.001}, "of disk")]
)


@pytest.fixture(autouse=True)
def forbid_engines(monkeypatch):
    for name in "_start_spark", "_start_ray":
        monkeypatch.setattr(EngineManager, name, lambda self, name=name: pytest.fail(f"{name} was called"))


@pytest.fixture
def news_path(tmp_path):
    return write_texts(tmp_path / "a.jsonl", load_news_documents())


@pytest.fixture(scope="module")
def padded_records():
    """600,000 tokens in all, beside a field that is larger than the text."""
    generator, words = np.random.default_rng(0), np.array(" ".join(load_news_documents()).split())
    texts = [" ".join(generator.choice(words, 200).tolist()) for _ in range(3000)]
    return [{"text": text, "padding": generator.bytes(2000).hex()} for text in texts]


def write_corpus_pipeline(corpus_path, **settings):
    return write_pipeline(Path(), corpus={"path": str(corpus_path)}, **{"spaces": SPACES} | settings)


def estimate_run(corpus_path, **settings):
    return run(write_corpus_pipeline(corpus_path, **settings), "store", dry_run=True)


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.jsonl.zst", "a.parquet", "small-files"])
def test_token_estimate_ignores_format_and_unused_fields(padded_records, tmp_path, name):
    path = tmp_path / name
    if name == "a.txt":
        path.write_text("\n".join(record["text"] for record in padded_records))
    elif name == "a.parquet":
        pq.write_table(pa.Table.from_pylist(padded_records), path, row_group_size=500)
    elif name == "small-files":
        for index in range(300):
            write_jsonl(path / f"{index}.jsonl", padded_records[index::300])
    else:
        write_jsonl(path, padded_records)
        if name.endswith(".zst"):
            path.write_bytes(pa.compress(path.read_bytes(), "zstd", True))
    assert estimate_run(path)["corpus"]["tokens"] == pytest.approx(600_000, rel=0.2)


@pytest.mark.slow
def test_cell_estimate_is_within_factor_of_two():
    documents = [tokenize_reference(text) for text in load_news_documents()]
    words, cells = compute_reference_counts(documents, 5000, 5)
    assert 0.5 < cost_model.estimate_cell_count(sum(map(len, documents)), len(words), 5) / (len(cells) / 2) < 2


def test_dry_run_on_empty_store_plans_every_stage(news_path):
    stages = estimate_run(news_path, **STUDY_SETTINGS)["stages"]
    assert {stage["status"] for stage in stages} == {"planned"}
    assert {"tokens", "counts", "space.w2v", "distance.words-h1", "report"} < {stage["name"] for stage in stages}


def test_small_corpus_fits_default_limits(news_path):
    result = estimate_run(news_path, **STUDY_SETTINGS)
    assert result["refusal"] is None
    assert 0 < result["needs"]["disk"] < 1e8 < result["needs"]["memory"] < 4e9


def test_dry_run_starts_no_engine_and_creates_no_store(news_path, tmp_path):
    pipeline_path = write_corpus_pipeline(news_path, **STUDY_SETTINGS, embeddings={"docs": {"space": "words"}})
    expected_files = read_files(tmp_path)
    run(pipeline_path, "store", dry_run=True)
    assert read_files(tmp_path) == expected_files


@pytest.mark.slow
def test_dry_run_leaves_existing_store_unchanged(registry, tmp_path):
    texts = load_news_documents()
    run(write_inputs(texts[:40]), quiet=True)
    pipeline_path = write_inputs(texts[:45], model_seed=1)
    expected_files = read_files(tmp_path)
    run(pipeline_path, dry_run=True)
    assert read_files(tmp_path) == expected_files


@pytest.mark.slow
def test_dry_run_lists_stages_of_following_run(registry):
    texts, final_statuses = load_news_documents(), {"planned": "computed", "cached": "cached"}

    def check_stages(pipeline_path):
        estimated = run(pipeline_path, dry_run=True)["stages"]
        executed = run(pipeline_path, quiet=True)["stages"]
        expected = [(stage["name"], final_statuses[stage["status"]]) for stage in estimated]
        assert [(stage["name"], stage["status"]) for stage in executed] == expected

    pipeline_path = write_inputs(texts[:40])
    check_stages(pipeline_path)  # nothing is cached
    check_stages(pipeline_path)  # everything is cached
    check_stages(write_inputs(texts[:45]))  # the corpus has changed
    check_stages(write_inputs(texts[:50], model_seed=1))  # the space has changed too


@pytest.mark.slow
def test_cli_prints_memory_estimate(news_path):
    assert "Memory: about" in run_cli("run", write_corpus_pipeline(news_path, **STUDY_SETTINGS), "--dry-run").stdout


@EXCEEDED_LIMITS
def test_dry_run_reports_exceeded_limit(news_path, resources, expected_message):
    assert expected_message in estimate_run(news_path, resources=resources)["refusal"]


@EXCEEDED_LIMITS
def test_run_over_limit_raises_before_writing(news_path, resources, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run(write_corpus_pipeline(news_path, resources=resources), "store")
    assert not Path("store").exists()


@pytest.mark.slow
@EXCEEDED_LIMITS
def test_cli_rejects_run_over_limit_before_writing(news_path, resources, expected_message):
    pipeline_path = write_corpus_pipeline(news_path, resources=resources)
    assert expected_message in run_cli_expecting_error("run", pipeline_path, "--store", "store")
    assert not Path("store").exists()


@pytest.mark.slow
def test_exceeded_limit_names_step_and_settings_to_lower(tmp_path):
    path, shard_count = tmp_path / "a.txt", 2000
    text = "\n".join(load_news_documents() * 8)
    with path.open("w") as file:  # a sparse file, with text only in the shards that the estimator samples
        for index in range(shard_count):
            file.seek(index << 25)
            file.write("\n" + text if (index + 1).bit_count() == 1 else "\n")
        file.truncate(shard_count << 25)
    settings = {"cooccurrence": {"vocabulary": 2_000_000}, "resources": {"memory": 16, "disk": 1e6}}
    message = estimate_run(path, spaces={"words": {"method": "svd", "dim": 1000}}, **settings)["refusal"]
    assert "space.words" in message
    assert "Lower its dim or cooccurrence.vocabulary" in message
