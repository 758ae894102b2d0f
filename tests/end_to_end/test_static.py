"""The three forms of `static` in one pipeline, first on real Spark and Ray."""

from contextlib import nullcontext

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom_jobs.job import run
from lexloom_jobs.shortcuts import embed
from lexloom_registry import load, resolve
from lexloom_registry.exports import export
from tests.end_to_end.doc_pages import execute_snippet, extract_code_blocks
from tests.in_process_engines import run_tasks_in_process
from tests.lib.pretrained.helpers import assert_equals_library
from tests.lib.static.helpers import DOCUMENTS
from tests.support import get_computed_stages, write_jsonl, write_pipeline

pytestmark = pytest.mark.engine


def write_corpus(directory, document_count):
    records = [{"id": index, "text": text} for index, text in enumerate(DOCUMENTS[:document_count])]
    return write_jsonl(directory / "news.jsonl", records)


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny_models):
    """Return the store, the pipeline file, and the results before and after the corpus has grown by 4%."""
    directory = tmp_path_factory.mktemp("static")
    spaces = {
        "words": {"method": "svd", "dim": 48},
        "local": {"method": "static", "dim": 48},
        "sbert": {"method": "sentence-transformer", "model": str(tiny_models / "sbert")},
        "fast": {"method": "static", "teacher": "sbert"},
    }
    embeddings = {"local-docs": {"space": "local"}, "docs": {"space": "sbert"}}
    corpus = {"path": "news.jsonl", "id_field": "id"}
    path, results = write_pipeline(directory, corpus=corpus, spaces=spaces, embeddings=embeddings), []
    for document_count, engines in (250, nullcontext()), (260, run_tasks_in_process()):
        write_corpus(directory, document_count)
        with engines:
            results.append(run(path, directory / "store", quiet=True))
    return directory / "store", path, results


def test_equal_svd_space_is_trained_once(runs):
    assert {"space.words", "svd.local"} & get_computed_stages(runs[2][0]) == {"space.words"}


def test_grown_corpus_keeps_the_compatibility_id(runs):
    store, _, results = runs
    first, second = (resolve(f"news-local/{number}", store) for number in (1, 2))
    assert "local" not in results[1]["held"]
    assert second.compatibility == first.compatibility
    assert 0 < second.artifact.metadata["alignment"]["champion"]["text_error"] < 0.1


def test_unchanged_corpus_trains_nothing(runs):
    store, path, results = runs
    result = run(path, store, quiet=True)
    assert result["registered"] == results[1]["registered"]
    assert not {name for name in get_computed_stages(result) if name.startswith(("space.", "svd.", "passages"))}


def test_search_finds_a_document_by_a_misspelt_span(runs):
    assert "Hill Top" in DOCUMENTS[0]
    assert load("news-local-docs", runs[0]).search(["bushfire towrads Hill Top"], k=1)[0][0].id == "0"


def test_student_has_the_compatibility_id_of_its_teacher(runs):
    assert len({resolve(name, runs[0]).compatibility for name in ("news-sbert", "news-fast/1", "news-fast/2")}) == 1


def test_student_searches_the_vectors_of_its_teacher(runs, monkeypatch):
    monkeypatch.setenv("LEXLOOM_STORE", str(runs[0]))
    variables, [[hits]] = execute_snippet(*extract_code_blocks("docs/text-vectors.md", "python"))
    [query] = (student := load("news-fast")).embed_queries(["who won the election?"])
    assert hits[0].score == pytest.approx((variables["docs"].vectors @ query).max(), abs=1e-5)
    with pytest.raises(InputError, match="incompatible"):
        load("news-local-docs", runs[0]).search(["the police said"], space=student)


def test_exported_model_is_embedded_as_a_published_one(runs, tmp_path):
    export("news-local", "model", runs[0], format="sentence-transformers")
    space = load("news-local", runs[0])
    assert_equals_library(space, "model", DOCUMENTS[:9])

    result = embed("model", write_corpus(tmp_path, 9), quiet=True, chunks={"size": 2000})
    assert resolve(result["registered"]["model"]).artifact.manifest.kind == "static"
    np.testing.assert_allclose(load(result["registered"]["vectors"]).vectors, space.embed(DOCUMENTS[:9]), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teacher": "words"}, "teacher words has method svd"),
        ({"teacher": "missing"}, "no space is named 'missing'"),
        ({"teacher": "words", "model": "a/b"}, "model: unknown key"),
        ({"model": "a/b", "dim": 8}, "dim: unknown key"),
    ],
)
def test_invalid_settings_are_rejected(tmp_path, settings, message):
    spaces = {"words": {"method": "svd"}, "fast": {"method": "static", **settings}}
    with pytest.raises(InputError, match=message):
        run(write_pipeline(tmp_path, corpus={"path": str(write_corpus(tmp_path, 3))}, spaces=spaces), quiet=True)
