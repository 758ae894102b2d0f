from pathlib import Path

import pytest

from lexloom_jobs.preprocessing import passage_sample
from lexloom_jobs.preprocessing.passage_sample import PassageSampleStep, list_passage_files, read_passages
from tests.in_process_engines import InProcessEngines
from tests.jobs.plan_helpers import create_context, run_step, write_texts

TEXTS = [f"Document number {index} has a few more words." for index in range(2000)]


def sample_passages(name, texts):
    context = create_context(InProcessEngines(), write_texts(Path(name), texts))
    return read_passages(list_passage_files(run_step(PassageSampleStep("passages"), context)))


def test_small_corpus_gives_each_distinct_text_once_in_a_fixed_order():
    passages = sample_passages("a.jsonl", TEXTS[:50] * 2)
    assert sorted(passages) == sorted(TEXTS[:50])
    assert sample_passages("b.jsonl", TEXTS[49::-1]) == passages


def test_sample_is_bounded_and_stable_when_the_corpus_grows(monkeypatch):
    monkeypatch.setattr(passage_sample, "MAX_SAMPLE_BYTES", 20_000)
    before, after = sample_passages("a.jsonl", TEXTS[:1900]), sample_passages("b.jsonl", TEXTS)
    assert 5_000 < sum(map(len, after)) <= 20_000
    assert set(before) == set(after) - set(TEXTS[1900:])


@pytest.mark.parametrize("unit", ["word ", "語"])
def test_long_text_is_split_without_loss(unit):
    passages = list(passage_sample.split_passages(text := unit * 6001))
    assert "".join(passages) == text
    assert all(1250 < len(passage) < 2600 and set(passage.split()) <= {"word", passage} for passage in passages)
