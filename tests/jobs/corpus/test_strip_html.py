from pathlib import Path

import pytest

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.corpus import arrow_parsers
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.discovery import find_files
from lexloom_jobs.corpus.document_reader import DocumentReader
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.task_evaluation.sampling import Population, PopulationReader
from lexloom_jobs.tools.pipeline_template import write_pipeline_template
from tests.support import write_jsonl

TEXTS = ["  <b>One</b><br />two", "<p></p>", " three"]


def open_corpus(path):
    corpus = CorpusSettings(path=path, strip_html=True)
    return tuple(map(Split.from_file, find_files(corpus, Path(), ()))), corpus


@pytest.mark.parametrize("path", ["a.jsonl", "a.txt"])
@pytest.mark.parametrize("keeps_indentation", [False, True])
def test_both_readers_return_stripped_texts(monkeypatch, path, keeps_indentation):
    monkeypatch.setattr(arrow_parsers, "MIN_SPLIT_BYTES", 0)
    write_jsonl(Path("a.jsonl"), [{"text": text} for text in TEXTS])
    Path("a.txt").write_text("\n".join(TEXTS))
    reader, batch_reader = (
        reader_type(*open_corpus(path), keeps_indentation=keeps_indentation)
        for reader_type in (DocumentReader, BatchReader)
    )
    rows = [(row["id"], row["text"]) for table in batch_reader for row in table.to_pylist()]
    assert list(reader) == rows == [(None, "One\ntwo"), (None, "three")]
    assert reader.counters["blank"] == batch_reader.counters["blank"] == 1


def test_queries_from_a_field_are_stripped():
    write_jsonl(Path("a.jsonl"), [{"text": "body", "title": "<h1>R&amp;D</h1>"}])
    [(_, document)] = PopulationReader(*open_corpus("a.jsonl"), Population(0, "title", is_label=False))
    assert document.annotations == ("R&D",)


def test_cache_key_has_the_setting_only_if_it_is_on():
    keys = [CorpusSettings(path="a", strip_html=value).cache_key_fields.keys() for value in (True, False)]
    assert keys[0] - keys[1] == {"strip_html"}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [("a<br />b", {}, True), ("a<br />b", {"strip_html": False}, False), ("a < b, says <ABC>", {}, False)],
)
def test_init_enables_stripping_for_markup(text, options, expected):
    Path("a.txt").write_text(f"{text}\nplain words\n")
    write_pipeline_template("a.txt", Path("pipeline.yaml"), options)
    assert read_pipeline(Path("pipeline.yaml")).corpus.strip_html == expected
