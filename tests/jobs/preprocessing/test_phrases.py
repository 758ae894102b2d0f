"""Terms and phrases, from the pipeline's settings to the stored spaces."""

import json
import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom.methods import get_method
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.corpus import shards
from lexloom_jobs.execution.dry_run import estimate_plan
from lexloom_jobs.execution.plan import sort_steps
from lexloom_jobs.preprocessing import phrases
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_jobs.training.planners.counts import CountsTrainingStep
from lexloom_jobs.training.planners.files import WordVectorsTrainingStep
from lexloom_jobs.training.planners.records import DocumentTrainingStep
from tests.in_process_engines import InProcessEngines
from tests.jobs.plan_helpers import create_context, run_step, write_news, write_texts
from tests.support import load_news_documents

SVD = {"method": "svd", "dim": 8, "passes": 0}


def find_terms(path, **settings):
    context = create_context(InProcessEngines(), path, tokenizer=settings)
    return run_step(CorpusSteps(context.pipeline).tokenizer, context).tokenizer.terms


def plan_space(path, step_type=CountsTrainingStep, space=SVD, **settings):
    context = create_context(
        InProcessEngines(), path, tokenizer=settings, spaces={"words": space}, cooccurrence={"vocabulary": 600}
    )
    return step_type.create("words", context.pipeline.spaces["words"], CorpusSteps(context.pipeline), {}), context


def train_space(*arguments, **settings):
    return run_step(*plan_space(*arguments, **settings)).space


def compute_reference_phrases(texts, min_count, min_npmi):
    runs = [run.split() for text in texts for run in re.split(r"[^a-z0-9\s]", text.lower())]
    word_counts = Counter(word for run in runs for word in run)
    pair_counts, total = Counter(pair for run in runs for pair in pairwise(run)), word_counts.total()
    return sorted(
        f"{left} {right}"
        for (left, right), count in pair_counts.items()
        if count >= min_count
        and math.log(count * total / (word_counts[left] * word_counts[right])) / -math.log(count / total) >= min_npmi
    )


@pytest.mark.parametrize("shard_count", [1, 5])
def test_phrases_equal_reference_for_any_shard_count(monkeypatch, shard_count):
    texts = [re.sub(r"[^ -~]|['_]", "", text) for text in load_news_documents()[:100]]
    path = write_texts(Path("news.jsonl"), texts)
    monkeypatch.setattr(shards, "SHARD_BYTES", path.stat().st_size // shard_count + 1)
    monkeypatch.setattr(phrases, "TOKENS_PER_TASK", 5000)
    expected = compute_reference_phrases(texts, 5, 0.7)
    assert "bin laden" in expected
    assert list(find_terms(path, phrases={"min_count": 5, "min_npmi": 0.7})) == expected


@pytest.mark.parametrize(
    ("texts", "settings", "expected"),
    [
        (["a b", "a b", "c d"], {"phrases": {"min_count": 1, "limit": 1}}, ("a b",)),
        (["a b"], {"phrases": True}, ()),
        (["?"], {"phrases": True}, ()),
        (["北京。", "上海"], {"phrases": {"min_count": 1}, "characters": True}, ("上海", "北京")),
        (
            ["c++ code", "post covid"],
            {"phrases": {"min_count": 1}, "terms": ["c++", "covid-19"]},
            ("c++", "covid-19", "c++ code"),
        ),
    ],
    ids=["limit", "no-frequent-word", "no-word", "characters", "terms-stay-whole"],
)
def test_phrases_follow_the_settings(texts, settings, expected):
    assert find_terms(write_texts(Path("a.jsonl"), texts), **settings) == expected


def test_runs_with_different_phrases_have_equal_settings_and_align():
    old, new = (train_space(write_news(Path("news.jsonl"), count), phrases=True) for count in (100, 120))
    assert old.artifact.manifest.settings == new.artifact.manifest.settings
    old_space, new_space = old.open(), new.open()
    assert old_space.tokenizer.terms != new_space.tokenizer.terms
    assert get_method("svd").aligner.align(new_space, old_space).trace("Bin Laden").tokens == ["bin laden"]


def test_dry_run_estimates_phrases_and_then_finds_them_cached():
    path = write_news(Path("news.jsonl"), 40)

    def estimate_steps():
        step, context = plan_space(path, phrases=True)
        return estimate_plan(sort_steps([step]), context)

    planned_names = [estimate.name for estimate in estimate_steps() if estimate.memory_bytes and estimate.stored_bytes]
    assert planned_names == ["pairs", "phrases", "tokens", "vocabulary", "counts", "space.words"]
    train_space(path, phrases=True)
    assert {estimate.status for estimate in estimate_steps()} == {"cached"}


def test_changed_terms_file_changes_the_tokens():
    path = write_texts(Path("a.jsonl"), load_news_documents()[:20] + ["C# and F#"] * 5)
    for term in "c#", "f#":
        Path("terms.txt").write_text(f"\n{term}\n")
        assert [word for word in train_space(path, terms_file="terms.txt").open().words if "#" in word] == [term]


def test_topics_store_their_phrases_in_format_2():
    settings = {"method": "topics", "dim": 3, "iterations": 2}
    space = train_space(write_news(Path("news.jsonl"), 60), DocumentTrainingStep, settings, phrases=True)
    assert json.loads(space.artifact["space.json"].read()) == {"format": 2}
    assert space.open().tokenizer.terms == find_terms("news.jsonl", phrases=True) != ()


def test_import_uses_the_characters_setting():
    Path("a.vec").write_text("北京 1 0\n我 0 1\n")
    settings = {"method": "imported", "path": "a.vec"}
    space = train_space(write_news(Path("news.jsonl"), 1), WordVectorsTrainingStep, settings, characters=True)
    assert space.open().tokenizer == Tokenizer(characters=True, terms=("北京",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": "c++"}, "should be a list"),
        ({"terms": ["\u00ad "]}, "a term needs a letter"),
        ({"rules": 1, "phrases": True}, "phrases requires rules: 2"),
        ({"terms_file": "missing.txt"}, "tokenizer.terms_file: .*missing.txt is missing"),
        ({"terms_file": "long.txt"}, "long.txt, line 2: a term may have up to 200"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    Path("long.txt").write_text("c++\n" + "x" * 201)
    with pytest.raises((InputError, ValueError), match=message):
        find_terms(write_texts(Path("a.jsonl"), ["a"]), **settings)
