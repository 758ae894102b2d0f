"""Versions and stores that previous releases wrote still load, and give the same outputs."""

import json
import shutil
from pathlib import Path

import pytest

from lexloom.methods import list_method_names
from lexloom_jobs.job import run
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.catalog.publication import Publication
from lexloom_registry.formats.model_card import strip_description_files
from lexloom_registry.storage.manifest import MAX_FORMAT_VERSION
from lexloom_registry.storage.store import Store
from tests.fixtures.answers import compute_fixture_outputs
from tests.support import publish_and_promote, register_word_space, run_cli, write_pipeline

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_DIRECTORIES = sorted(path.parent for path in FIXTURES.glob("format-*/*/manifest.json"))
SLOW_KINDS = {"transformer", "sentence-transformer"}  # they import PyTorch


def make_version_parameter(directory):
    marks = [pytest.mark.slow] if directory.name in SLOW_KINDS else []
    return pytest.param(directory, id=f"{directory.parent.name}/{directory.name}", marks=marks)


@pytest.fixture(params=sorted(FIXTURES.glob("format-*/store.tar.xz")), ids=lambda path: path.parent.name)
def archived_store(request):
    """Its tests fail when a newer MLflow changes its schema, which then needs a migration in Lexloom."""
    shutil.unpack_archive(request.param, ".lexloom")
    return Store.from_uri()


@pytest.mark.parametrize("directory", [make_version_parameter(directory) for directory in VERSION_DIRECTORIES])
def test_stored_version_gives_recorded_outputs(directory):
    expected = json.loads((directory.parent / "answers.json").read_text())[directory.name]
    actual = compute_fixture_outputs(load(directory), resolve(directory).artifact.manifest.format)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_stored_database_keeps_champion_and_history(archived_store):
    assert resolve("old-words").number == 2
    history = PromotionHistory.load(Registry.open_for_writing(archived_store), "old-words")
    assert [event["version"] for event in history.events] == [1, 2, 3, 2]


def test_stored_database_accepts_new_version(archived_store):
    registry = Registry.open_for_writing(archived_store)
    blocked_reasons = register_word_space(registry, "old-words", load("old-words/3"), "new")
    assert "was rolled back" in blocked_reasons[0]
    assert load("old-words/4").words == ["cat", "dog", "the"]


def test_every_kind_has_a_fixture():
    kinds = {resolve(directory).artifact.manifest.kind for directory in VERSION_DIRECTORIES}
    assert kinds == {*list_method_names(), "study", "embeddings"}


def test_every_format_version_has_a_fixture():
    format_versions = {resolve(directory).artifact.manifest.format for directory in VERSION_DIRECTORIES}
    assert format_versions == set(range(1, MAX_FORMAT_VERSION + 1))


def publish_fixture(registry, kind):
    artifact = strip_description_files(resolve(FIXTURES / "format-1" / kind).artifact)
    manifest = artifact.manifest.model_copy(update={"pulled_from": None, "files": {}})
    publish_and_promote(registry, {f"news-{kind}": Publication(manifest, artifact.files)})


def run_import(vectors, rules=1, pooling="mean"):
    Path("a.vec").write_text(vectors)
    spaces = {"imported": {"method": "imported", "path": "a.vec", "pooling": pooling}}
    return run(write_pipeline(Path(), spaces=spaces, tokenizer={"rules": rules}), quiet=True)


def test_run_reuses_a_format_1_version_whose_vectors_are_still_valid(registry):
    publish_fixture(registry, "imported")
    assert run_import("cat 1 0\ndog 0.5 0.5\nthe 0 1\n")["registered"] == {"imported": "news-imported/1"}


@pytest.mark.parametrize(
    ("word", "settings", "expected_format"),
    [("dog", {}, 1), ("Dog", {}, 2), ("dog", {"rules": 2}, 2), ("dog", {"pooling": "weighted"}, 2)],
)
def test_version_gets_the_lowest_format_that_reads_it_correctly(registry, word, settings, expected_format):
    run_import(f"cat 1 0\n{word} 0 1\n", **settings)
    assert resolve("news-imported").artifact.manifest.format == expected_format


@pytest.mark.slow
def test_show_finds_the_space_of_format_1_embeddings(registry):
    for kind in "svd", "embeddings":
        publish_fixture(registry, kind)
    assert "news-svd/1" in run_cli("show", "news-embeddings/1").stdout
