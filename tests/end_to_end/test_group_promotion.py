"""A space and what was made from it become champion together."""

import numpy as np
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.shortcuts import embed
from lexloom_registry import load, pull, resolve
from lexloom_registry.catalog.promotion import promote, rollback
from tests.pipelines import ERROR_PAGE, get_champions, run_pipeline
from tests.support import load_news_documents, run_cli, run_cli_json

TEXTS = load_news_documents()[:30]


@pytest.fixture
def changed_model(registry):
    """Version 1 of each model is champion, and version 2 is from another model of the same dimension."""
    run_pipeline(TEXTS)
    assert set(run_pipeline(TEXTS, model_seed=1)["held"]) == {"words", "docs"}


def test_promote_command_moves_the_embeddings_with_their_space(changed_model):
    also_moved = run_cli_json("promote", "news-words/2")["also_moved"]
    assert also_moved == [{"champion": "news-docs/2", "previous": "news-docs/1"}]
    np.testing.assert_array_equal(load("news-docs").vectors, load("news-words").embed(TEXTS))


def test_promoting_embeddings_moves_their_space(registry, changed_model):
    promote(registry, "news-docs", 2)
    assert get_champions() == (2, 2)


@pytest.mark.parametrize("name", ["news-words", "news-docs"])
def test_rollback_moves_both(registry, changed_model, name):
    promote(registry, "news-words", 2)
    rollback(registry, name)
    assert get_champions() == (1, 1)


def test_one_promote_ends_the_rollback_of_both(registry, changed_model):
    promote(registry, "news-words", 2)
    rollback(registry, "news-words")
    promote(registry, "news-words", 1)
    assert run_pipeline(load_news_documents()[:31])["held"] == {}


def test_version_that_a_user_reverted_is_not_promoted_again(registry):
    run_pipeline(TEXTS)
    run_pipeline(load_news_documents()[:31])
    rollback(registry, "news-docs")
    assert "was rolled back" in run_pipeline(load_news_documents()[:31])["held"]["docs"][0]
    promote(registry, "news-docs", 1)
    assert "was reverted" in run_pipeline(load_news_documents()[:31])["held"]["docs"][0]


def test_promoting_a_space_skips_embeddings_of_a_degraded_corpus(registry, changed_model):
    run_pipeline([ERROR_PAGE] * 30, model_seed=1)
    promote(registry, "news-words", 2)
    assert get_champions() == (2, 2)


def test_space_whose_only_embeddings_are_degraded_is_rejected(registry):
    run_pipeline(TEXTS)
    run_pipeline([ERROR_PAGE] * 30, model_seed=1)
    with pytest.raises(InputError, match="news-docs/2 failed gates that the space did not"):
        promote(registry, "news-words", 2)


def test_incompatible_space_without_embeddings_moves_only_with_alone(registry):
    run_pipeline(TEXTS)
    run_pipeline(TEXTS, model_seed=1, only=["words"])
    with pytest.raises(InputError, match="run the whole pipeline first"):
        promote(registry, "news-words", 2)
    promote(registry, "news-words", 2, alone=True)
    assert get_champions() == (2, 1)


def test_rollback_moves_embeddings_of_another_pipeline_that_follow_the_space(registry, changed_model):
    embed("news-words", "news.jsonl", name="other", quiet=True)
    promote(registry, "news-words", 2)
    embed("news-words", "news.jsonl", name="other", quiet=True)
    promote(registry, "other-vectors", 2)
    rollback(registry, "news-words")
    assert load("other-vectors").space == "news-words/1"


def test_copies_do_not_move_with_the_original(registry, changed_model):
    for number in 1, 2:
        registry.client.copy_model_version(f"models:/news-docs/{number}", "prod-docs")
    promote(registry, "prod-docs", 1)
    promote(registry, "news-words", 2)
    assert resolve("prod-docs").number == 1


def test_study_moves_with_its_space(registry, in_process_engines):
    for model_seed in 0, 1:
        distances = {"edit": {"metric": "levenshtein"}, "cosine": {"metric": "cosine", "space": "words"}}
        run_pipeline(TEXTS[:8], model_seed=model_seed, study={"distances": distances, "permutations": 9})
    promote(registry, "news-words", 2)
    assert resolve("news-study").number == 2


def test_failed_alias_write_restores_the_aliases_that_had_moved(registry, changed_model, monkeypatch):
    def set_alias(client, name, alias, number):
        if (name, alias, number) == ("news-words", "champion", "2"):
            raise MlflowException("database is locked")
        original_set_alias(client, name, alias, number)

    original_set_alias = MlflowClient.set_registered_model_alias
    monkeypatch.setattr(MlflowClient, "set_registered_model_alias", set_alias)
    with pytest.raises(LexloomError, match="database is locked"):
        promote(registry, "news-words", 2)
    assert get_champions() == (1, 1)
    assert run_pipeline(load_news_documents()[:31])["held"] == {}


def test_pulled_embeddings_name_the_version_of_their_space(changed_model):
    pull("news-docs/2", "copy")
    assert load("copy").space == "news-words/2"
    assert "news-words/2" in run_cli("show", "copy").stdout


def test_promoting_a_space_skips_embeddings_with_experimental_settings(registry, changed_model):
    run_pipeline(TEXTS, model_seed=1, embeddings={"docs": {"space": "words", "precision": "float32"}}, promote=False)
    promote(registry, "news-words", 2)
    assert get_champions() == (2, 2)


def test_renamed_space_still_moves_with_its_embeddings(registry):
    run_pipeline(TEXTS)
    for model_seed in 0, 1:
        spaces = {"renamed": {"method": "imported", "path": f"model-{model_seed}.vec"}}
        run_pipeline(TEXTS, model_seed=model_seed, spaces=spaces, embeddings={"docs": {"space": "renamed"}})
    promote(registry, "news-renamed", 2)
    assert resolve("news-docs").number == 2
    rollback(registry, "news-docs")
    assert resolve("news-renamed").number == 1


def test_promote_warns_about_another_pipelines_incompatible_embeddings(registry, changed_model, caplog):
    embed("news-words", "news.jsonl", name="other", quiet=True)
    promote(registry, "news-words", 2)
    assert "incompatible with the vectors of other-vectors/1" in caplog.text
