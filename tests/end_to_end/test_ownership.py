import shutil
import uuid
from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom_jobs.debiasing import remove_direction
from lexloom_jobs.shortcuts import embed
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.promotion import rollback
from lexloom_registry.catalog.tracking import track_run
from lexloom_registry.storage.store import Store
from tests.pipelines import get_champions, run_pipeline
from tests.support import load_news_documents

TEXTS = load_news_documents()[:20]


@pytest.fixture
def pipeline_name(mlflow_server, monkeypatch):
    """An unused pipeline name on the shared MLflow server."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    return uuid.uuid4().hex


def delete_owner_tags(registry, *model_names):
    """Release 0.1.0 wrote none."""
    for model_name in model_names:
        for key in "lexloom_store", "lexloom_store_id", "lexloom_pipeline":
            registry.client.delete_registered_model_tag(model_name, key)


@pytest.mark.parametrize("is_tagged", [True, False])
def test_second_store_on_one_server_is_rejected_before_any_work(pipeline_name, bucket, is_tagged):
    prod, dev = f"{bucket}/prod", f"{bucket}/dev"
    run_pipeline(TEXTS, prod, name=pipeline_name)
    if not is_tagged:
        delete_owner_tags(Registry(Store.from_uri(prod)), f"{pipeline_name}-words", f"{pipeline_name}-docs")
    with pytest.raises(InputError, match=f"belongs to the store {prod}"):
        run_pipeline(load_news_documents()[:21], dev, name=pipeline_name)
    assert list(Store.from_uri(dev).root.walk(bool)) == []
    assert (
        run_pipeline(load_news_documents()[:22], prod, name=pipeline_name)["champions"]["docs"]
        == f"{pipeline_name}-docs/2"
    )


def test_copy_of_a_store_cannot_change_the_originals_models(pipeline_name):
    for text_count in 20, 21:
        run_pipeline(load_news_documents()[:text_count], "prod", name=pipeline_name)
    shutil.copytree("prod", "dev")
    for change in (
        lambda: run_pipeline(load_news_documents()[:22], "dev", name=pipeline_name),
        lambda: rollback(Registry(Store.from_uri("dev")), f"{pipeline_name}-docs"),
        lambda: remove_direction(f"{pipeline_name}-words", "the", "of", store="dev"),
    ):
        with pytest.raises(InputError, match=r"belongs to the store .*prod"):
            change()
    assert get_champions(pipeline_name, "prod") == (1, 2)


def test_store_at_the_same_path_on_another_machine_is_rejected(pipeline_name):
    run_pipeline(TEXTS, "store", name=pipeline_name)
    Path("store").rename("first-machine")
    with pytest.raises(InputError, match="another store with the same URI"):
        run_pipeline(TEXTS, "store", name=pipeline_name)


def test_run_does_not_mark_another_stores_run_as_killed(pipeline_name, bucket):
    with track_run(Registry.open_for_writing(Store.from_uri(f"{bucket}/prod")), pipeline_name) as prod_run:
        run_pipeline(TEXTS, f"{bucket}/dev", name=pipeline_name)
        assert prod_run.registry.client.get_run(prod_run.id).info.status == "RUNNING"


def test_experiment_with_proxied_artifacts_is_rejected_before_any_work(pipeline_name, mlflow_server):
    Registry(Store.from_uri()).client.create_experiment(pipeline_name)
    with pytest.raises(InputError, match="keeps its artifacts in mlflow-artifacts:"):
        run_pipeline(TEXTS, name=pipeline_name)
    assert not Path(".lexloom").exists()


@pytest.mark.parametrize("is_tagged", [True, False])
def test_model_name_of_another_pipeline_is_rejected(registry, is_tagged):
    run_pipeline(TEXTS, name="a-b", embeddings={"c": {"space": "words"}})
    if not is_tagged:
        delete_owner_tags(registry, "a-b-c")
    with pytest.raises(InputError, match="'a-b-c' belongs to the pipeline 'a-b', not to 'a'"):
        run_pipeline(load_news_documents()[:21], name="a", embeddings={"b-c": {"space": "words"}})
    assert resolve("a-b-c").number == 1 and registry.find_model("a-words") is None


def test_embed_cannot_take_a_pipelines_name(registry):
    report = Path(run_pipeline(TEXTS)["report"])
    expected_report = report.read_bytes()
    with pytest.raises(InputError, match="'news' belongs to `lexloom run`"):
        embed("news-words", "news.jsonl", name="news", quiet=True)
    assert report.read_bytes() == expected_report


def test_pipeline_cannot_take_the_name_of_an_embed_command(registry):
    run_pipeline(TEXTS)
    embed("news-words", "news.jsonl", name="other", quiet=True)
    with pytest.raises(InputError, match="'other' belongs to `lexloom embed`"):
        run_pipeline(TEXTS, name="other")


def test_model_of_another_tool_is_rejected(registry):
    registry.client.create_registered_model("news-docs")
    registry.client.create_model_version("news-docs", "s3://other/model")
    with pytest.raises(InputError, match="not published by Lexloom"):
        run_pipeline(TEXTS)


def test_model_of_copies_is_rejected(registry):
    run_pipeline(TEXTS)
    registry.client.copy_model_version("models:/news-words/1", "prod-words")
    with pytest.raises(InputError, match="holds copies"):
        run_pipeline(TEXTS, name="prod")


def test_failed_first_run_releases_its_names(registry, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("lexloom_jobs.orchestration.tracked_execution.register_releases", lambda *arguments: 1 / 0)
        run_pipeline(TEXTS)
    assert registry.client.list_models() == []


def test_moved_embedded_store_keeps_its_models(registry):
    run_pipeline(TEXTS)
    Path(".lexloom").rename("moved")
    assert run_pipeline(load_news_documents()[:21], "moved")["held"] == {}
    assert len(load("news-docs", "moved").ids) == 21
