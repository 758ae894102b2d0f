"""`reject` on a pipeline with a space and its embeddings."""

import shutil
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError
from lexloom_jobs.cli.main import app
from lexloom_registry import resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.promotion import promote
from lexloom_registry.catalog.rejection import reject
from lexloom_registry.storage.store import Store
from tests.pipelines import get_champions, run_pipeline
from tests.support import load_news_documents, run_cli_json

TEXTS = load_news_documents()[:30]
NEW_MODEL = {"model_seed": 1, "gates": {"on_incompatible": "promote", "neighbor_overlap": 0.0}}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory, empty_store):
    """Version 1 of each model is champion, and version 2 has passed its gates with --no-promote."""
    with chdir(directory := tmp_path_factory.mktemp("rejection")):
        shutil.copytree(empty_store, ".lexloom")
        run_pipeline(TEXTS)
        assert run_pipeline(TEXTS, promote=False, **NEW_MODEL)["held"] == {}
    return directory


@pytest.fixture
def registry(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    return Registry(Store.from_uri())


def test_command_rejects_a_space_with_its_embeddings(registry):
    assert run_cli_json("reject", "news-words/2") == {"rejected": "news-words/2", "also_rejected": ["news-docs/2"]}


def test_run_that_reproduces_rejected_embeddings_promotes_neither_them_nor_their_space(registry):
    reject(registry, "news-docs", 2)
    assert "it was rejected as news-docs/2" in run_pipeline(TEXTS, **NEW_MODEL)["held"]["docs"][0]
    assert get_champions() == (1, 1)


def test_new_embeddings_of_a_rejected_version_are_not_promoted(registry):
    reject(registry, "news-words", 2)
    result = run_pipeline(TEXTS, name="other", spaces={}, versions={"words": "news-words/2"})
    assert result["held"] == {"docs": ["it was made from news-words/2, which was rejected"]}


@pytest.mark.parametrize("arguments", [("history", "news-docs"), ("show", "news-docs/2")])
def test_rejection_is_shown(registry, arguments):
    assert "rejected" not in CliRunner().invoke(app, arguments).stdout
    reject(registry, "news-words", 2)
    assert "rejected" in CliRunner().invoke(app, arguments).stdout


def test_promote_undoes_the_rejection_of_the_group(registry):
    reject(registry, "news-words", 2)
    promote(registry, "news-words", 2)
    assert get_champions() == (2, 2)
    assert not resolve("news-words").is_rejected and not resolve("news-docs").is_rejected


def test_space_does_not_bring_along_embeddings_that_were_rejected_by_name(registry):
    reject(registry, "news-docs", 2)
    with pytest.raises(InputError, match="news-docs/2 was rejected"):
        promote(registry, "news-words", 2)


def test_embeddings_do_not_bring_along_a_rejected_space(registry):
    reject(registry, "news-words", 2)
    with pytest.raises(InputError, match="news-words/2, which was rejected"):
        promote(registry, "news-docs", 2)
