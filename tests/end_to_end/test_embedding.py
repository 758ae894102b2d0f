import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from sentence_transformers import SentenceTransformer

from lexloom.numerics.tiled_matrix import TiledMatrix
from lexloom_jobs import shortcuts
from lexloom_jobs.study import distances
from lexloom_registry import load, pull
from tests.in_process_engines import IN_PROCESS_COMMAND, run_tasks_in_process
from tests.support import (
    load_news_documents,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_jsonl,
)

pytestmark = pytest.mark.long

SPACE_NAMES = ["news-w2v", "news-words"]


@pytest.fixture
def store(job, tmp_path):
    return shutil.copytree(job.store, tmp_path / ".lexloom")


@contextmanager
def use_temporary_directory(tmp_path_factory):
    """Give a module-scoped fixture its own working directory and cache, and yield its MonkeyPatch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("module"))
        patch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield patch


def write_documents(path, texts_by_id):
    return write_jsonl(path, [{"id": document_id, "body": text} for document_id, text in texts_by_id.items()])


def compare_texts(name, texts):
    write_jsonl(Path(name), [{"id": index, "text": text} for index, text in enumerate(texts)])
    return load(shortcuts.compare(name, SPACE_NAMES, quiet=True)["registered"]["study"])


@pytest.fixture(scope="module")
def embed_command(tiny_models, empty_store, tmp_path_factory):
    """One run of `lexloom embed` with a pretrained model."""
    texts = [" ".join(text.split()[:25]) for text in load_news_documents()[:40]]
    documents = {f"n{index}": text for index, text in enumerate(texts)} | {"copy": texts[3]}
    with use_temporary_directory(tmp_path_factory):
        shutil.copytree(empty_store, ".lexloom")
        write_documents(Path("news.jsonl"), documents | {"blank": " "})
        write_documents(Path("other/news.jsonl"), documents)
        result = run_cli_json("embed", tiny_models / "sbert", "news.jsonl", "--output", "out")
        return SimpleNamespace(directory=Path.cwd(), documents=documents, result=result)


def test_embed_writes_model_vectors_to_parquet(embed_command, tiny_models):
    assert embed_command.result["registered"]["vectors"] == "news-by-sbert-vectors/1"
    table = pq.read_table(embed_command.directory / "out/vectors")
    assert table["id"].to_pylist() == list(embed_command.documents)
    expected = SentenceTransformer(str(tiny_models / "sbert")).encode(list(embed_command.documents.values()))
    np.testing.assert_allclose(table["vector"].to_pylist(), expected, atol=1e-5)


def test_embed_skips_duplicate_and_blank_texts(embed_command):
    assert embed_command.result["embeddings"]["vectors"]["embedded"] == len(set(embed_command.documents.values()))
    assert embed_command.result["corpus"]["blank"] == 1


def test_embed_rejects_different_corpus_with_same_name(embed_command, tiny_models):
    message = run_cli_expecting_error("embed", tiny_models / "sbert", "other/news.jsonl", cwd=embed_command.directory)
    assert "Give --name" in message


def test_embed_rejects_different_model_with_same_name(embed_command, tiny_models, tmp_path):
    model = shutil.copytree(tiny_models / "sbert", tmp_path / "sbert")
    assert "Give --name" in run_cli_expecting_error("embed", model, "news.jsonl", cwd=embed_command.directory)


def test_embed_rejects_output_directory_with_unrelated_files(embed_command):
    message = run_cli_expecting_error("embed", "absent", "news.jsonl", "--output", "other", cwd=embed_command.directory)
    assert "which no pull put there" in message


def test_embed_rejects_version_that_is_not_a_space(embed_command):
    message = run_cli_expecting_error("embed", "out", "news.jsonl", cwd=embed_command.directory)
    assert "expected an embedding space" in message


@pytest.fixture(scope="module")
def compare_command(job, tiny_models, tmp_path_factory):
    """One run of `lexloom compare` on a registered space, its pulled copy and a pretrained model."""
    with use_temporary_directory(tmp_path_factory):
        shutil.copytree(job.store, ".lexloom")
        run_cli("pull", "news-words", "copy")
        spaces = "news-words", "./copy", tiny_models / "bert"
        output = run_cli(
            "compare", job.directory / "corpus", *spaces, "--documents", 30, command=IN_PROCESS_COMMAND
        ).stdout
        return SimpleNamespace(directory=Path.cwd(), output=output)


def test_compare_finds_pulled_copy_identical(compare_command):
    assert "identical" in compare_command.output
    study = load("compare-corpus-study", compare_command.directory / ".lexloom")
    verdicts = {(row["first"], row["second"]): row["verdict"] for row in study.correlations}
    assert verdicts["news-words-h1", "news-words-1-h1"] == "identical" != verdicts["news-words-h1", "bert-h1"]


def test_compare_rejects_different_corpus_with_same_name(compare_command, job, tmp_path):
    corpus = shutil.copytree(job.directory / "corpus", tmp_path / "corpus")
    message = run_cli_expecting_error("compare", corpus, "news-words", "./copy", cwd=compare_command.directory)
    assert "Give --name" in message


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["news-words/7"], "no version 7"), (["news-w2v", "--documents", 1], "--documents")],
)
def test_compare_rejects_invalid_argument(job, store, arguments, expected_message):
    assert expected_message in run_cli_expecting_error("compare", job.directory / "corpus", "news-words", *arguments)


def test_tiled_study_equals_dense_study(job, store, in_process_engines, monkeypatch):
    monkeypatch.setattr(distances, "DEFAULT_TILE_SIZE", 25)
    monkeypatch.setattr(distances, "MAX_DENSE_DOCUMENTS", 30)
    shutil.rmtree(store / "stages" / "distance")
    result = shortcuts.compare(job.directory / "corpus", SPACE_NAMES, quiet=True)
    pull(result["registered"]["study"], "tiled")
    tiled, dense = load("tiled"), load("news-study")
    assert isinstance(tiled.distances["edit"], TiledMatrix)
    np.testing.assert_array_equal(tiled.distances["news-w2v-h0"], dense.distances["w2v-h0"])
    row = next(row for row in tiled.correlations if (row["first"], row["second"]) == ("edit", "news-w2v-h0"))
    assert row | {"second": "w2v-h0"} == pytest.approx(dense.correlations[0], abs=1e-5)


@pytest.fixture(scope="module")
def duplicate_studies(job, tmp_path_factory):
    """Studies of 30 texts without and with duplicates, and the results of repeating the first with other sizes."""
    with use_temporary_directory(tmp_path_factory), run_tasks_in_process():
        shutil.copytree(job.store, ".lexloom")
        return SimpleNamespace(
            distinct=compare_texts("a.jsonl", job.texts[:30]),
            duplicated=compare_texts("b.jsonl", job.texts[:30] + job.texts[3:4] * 10),
            resized=[shortcuts.compare("a.jsonl", SPACE_NAMES, documents=size, quiet=True) for size in (12, 100)],
        )


def test_duplicate_texts_do_not_change_correlations(duplicate_studies):
    studies = duplicate_studies
    for row, expected_row in zip(studies.duplicated.correlations, studies.distinct.correlations, strict=True):
        assert row == {  # with `rel`, approx accepts only numbers
            key: pytest.approx(value, rel=1e-6, abs=1e-6) if isinstance(value, float) else value
            for key, value in expected_row.items()
        }


def test_duplicate_texts_have_equal_coordinates(duplicate_studies):
    study = duplicate_studies.duplicated
    assert len(study.ids) == 40
    np.testing.assert_array_equal(study.coordinates["edit"][35], study.coordinates["edit"][3])


def test_compare_promotes_study_with_changed_sample_size(duplicate_studies):
    for result in duplicate_studies.resized:
        assert (result["champions"], result["held"]) == (result["registered"], {})


def test_embed_reports_reused_fields(store, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("7,The police closed the road,Rain fell on the city\n8,He said no,They said yes\n")
    shortcuts.embed("news-words", "a.csv", header=False, text_field="3", quiet=True)
    result = shortcuts.embed("news-words", "a.csv")
    assert result["fields"] == {"text_field": "3", "id_field": "1", "header": False, "unit": None}
    assert "Fields: text from '3'; ids from '1'; no header" in capsys.readouterr().err


def test_compare_prints_inferred_fields(store, job, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"doc": {"text": text[:200]}} for text in job.texts[1:7]])
    output = run_cli("compare", "a.jsonl", *SPACE_NAMES, command=IN_PROCESS_COMMAND).stdout
    assert "Fields: text from 'doc.text'; ids are hashes of the text" in output


def test_embed_rereads_file_replaced_with_equal_size_and_mtime(store, tmp_path):
    for text in "police", "attack":
        (tmp_path / "a.txt").write_text(text)
        os.utime(tmp_path / "a.txt", (0, 0))
        result = shortcuts.embed("news-words", "a.txt", quiet=True)
    np.testing.assert_array_equal(load(result["registered"]["vectors"]).vectors, load("news-words").embed(["attack"]))
