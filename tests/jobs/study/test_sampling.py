import hashlib

import pytest

from lexloom_jobs.corpus import shards
from lexloom_jobs.study.sampling import DOCUMENTS_FILE, TEXTS_FILE
from lexloom_jobs.study.steps import CandidatesStep, SampleStep
from tests.in_process_engines import InProcessEngines
from tests.jobs.plan_helpers import create_context, run_step, write_news
from tests.support import load_news_documents, write_jsonl

REPEATED_TEXTS = ["c", "a", "b", "d"] * 10


def draw_sample(corpus_path, id_field=None, **study_settings):
    context = create_context(InProcessEngines(), corpus_path, id_field=id_field, study=study_settings)
    return run_step(SampleStep("sample", CandidatesStep("candidates", context.pipeline.study)), context)


@pytest.fixture
def repetitive_corpus(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("\n".join(REPEATED_TEXTS))
    return path


@pytest.mark.parametrize("shard_bytes", [10**6, 50_000])
def test_sample_has_smallest_id_hashes_for_any_shard_size(tmp_path, monkeypatch, shard_bytes):
    monkeypatch.setattr(shards, "SHARD_BYTES", shard_bytes)
    ids_by_hash = sorted(range(300), key=lambda document_id: hashlib.sha256(f"7:{document_id}".encode()).digest())
    expected_ids, texts = sorted(ids_by_hash[:20]), load_news_documents()
    sample = draw_sample(write_news(tmp_path / "news.jsonl"), id_field="id", documents=20, seed=7)
    assert [int(document["id"]) for document in sample.read_json(DOCUMENTS_FILE)] == expected_ids
    assert sample.read_json(TEXTS_FILE) == [texts[document_id] for document_id in expected_ids]


def test_files_with_identical_ids_are_sampled_equally(tmp_path):
    for file_index in range(3):
        records = [{"id": index, "text": f"{file_index} {index}"} for index in range(50)]
        write_jsonl(tmp_path / "corpus" / f"{file_index}.jsonl", records)
    sample = draw_sample(tmp_path / "corpus", id_field="id", documents=30)
    assert [text[0] for text in sample.read_json(TEXTS_FILE)] == list("0" * 10 + "1" * 10 + "2" * 10)


def test_corpus_smaller_than_sample_keeps_duplicates(repetitive_corpus):
    assert draw_sample(repetitive_corpus).read_json(TEXTS_FILE) == REPEATED_TEXTS


def test_distinct_texts_are_sampled_before_duplicates(repetitive_corpus):
    assert draw_sample(repetitive_corpus, documents=4).read_json(TEXTS_FILE) == REPEATED_TEXTS[:4]
