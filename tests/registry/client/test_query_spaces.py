import gc
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.spaces.words import WordSpace
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.publication import Publication
from lexloom_registry.client import spaces
from lexloom_registry.storage.store import Store
from tests.registry.searchable_versions import WORDS, make_space, write_embeddings, write_space
from tests.support import publish_and_promote


@pytest.fixture(scope="module")
def directory(tmp_path_factory, empty_store):
    """A store, and pulled copies. news-words/1 made the embeddings, and the champion is the compatible version 2."""
    directory = tmp_path_factory.mktemp("spaces")
    registry = Registry(Store.from_uri(shutil.copytree(empty_store, directory / "store")))
    source = write_space(directory / "source")
    first_versions = {
        "news-words": source,
        "news-other": write_space(directory / "other", seed=2, compatibility="two", reference="news-other/1"),
        "news-docs": write_embeddings(directory / "docs", source, WORDS, make_space().vectors),
        "news-old": write_embeddings(directory / "old", source, WORDS, make_space().vectors, space=None),
    }
    for artifacts in first_versions, {"news-words": write_space(directory / "aligned", seed=1)}:
        publications = {
            name: Publication(artifact.manifest.model_copy(update={"pulled_from": None}), artifact.files)
            for name, artifact in artifacts.items()
        }
        publish_and_promote(registry, publications)
    assert resolve("news-words", directory / "store").number == 2
    return directory


@pytest.fixture
def store(directory):
    return directory / "store"


def assert_uses_space(docs, seed, **options):
    np.testing.assert_array_equal(docs.embed_queries(WORDS, **options), make_space(seed).vectors)


@pytest.mark.parametrize("name", ["news-docs", "news-old"])
def test_default_space_is_the_version_that_made_the_vectors(store, name):
    assert_uses_space(load(name, store), seed=0)


def test_queries_are_embedded_as_queries(store, monkeypatch):
    monkeypatch.setattr(WordSpace, "embed_queries", lambda space, texts: space.embed(["w5"] * len(texts)))
    assert load("news-docs", store).search(["w0"])[0][0].id == "w5"


def test_space_comes_from_store_of_embeddings_after_default_changes(store, monkeypatch):
    monkeypatch.setenv("LEXLOOM_STORE", str(store))
    version = resolve("news-docs")
    monkeypatch.setenv("LEXLOOM_STORE", "elsewhere")
    assert_uses_space(load(version), seed=0)


def test_default_space_is_opened_once(store):
    docs = load("news-docs", shutil.copytree(store, "copy"))
    docs.search(["w0"])
    shutil.rmtree("copy")
    assert_uses_space(docs, seed=0)


def test_pulled_embeddings_find_space_in_provided_store(directory, store):
    assert_uses_space(load(directory / "docs", store), seed=0)


def test_pulled_embeddings_find_space_in_default_store(directory, store, monkeypatch):
    monkeypatch.setenv("LEXLOOM_STORE", str(store))
    assert_uses_space(load(directory / "docs"), seed=0)


@pytest.mark.parametrize("name", ["docs", "old"])
def test_pulled_embeddings_without_store_ask_for_space(directory, name):
    with pytest.raises(InputError, match=r"No Lexloom store .* pass `space`"):
        load(directory / name).search(["w0"])


def test_different_space_with_the_recorded_reference_is_rejected(store):
    write_embeddings("docs", write_space("words", seed=3), WORDS, make_space(3).vectors)
    with pytest.raises(InputError, match="news-words/1 is a different space"):
        load("./docs", store).search(["w0"])


@pytest.mark.parametrize("convert", [load, resolve, lambda reference, store: reference])
def test_compatible_space_embeds_queries(store, convert):
    assert_uses_space(load("news-docs", store), seed=1, space=convert("news-words", store))


@pytest.mark.parametrize("convert", [load, resolve, lambda reference, store: reference])
def test_incompatible_space_of_equal_dimension_is_rejected(store, convert):
    with pytest.raises(InputError, match=r"news-other/1 is incompatible .* id two, expected one"):
        load("news-docs", store).search(["w0"], space=convert("news-other", store))


def test_second_reference_replaces_retained_space(store):
    docs = load("news-docs", store)
    docs.search(["w0"], space="news-words/2")
    assert_uses_space(docs, seed=0, space="news-words/1")


def test_modified_copy_of_loaded_space_is_rejected(store):
    space = load("news-words/1", store)
    with pytest.raises(InputError, match="WordSpace with no known compatibility id"):
        load("news-docs", store).search(["w0"], space=replace(space, vectors=-space.vectors))


def test_space_argument_rejects_embeddings(store):
    with pytest.raises(InputError, match="expected an embedding space"):
        load("news-docs", store).search(["w0"], space="news-docs")


def test_version_record_does_not_outlive_its_space(store):
    object_id = id(load("news-words", store))
    gc.collect()
    assert object_id not in spaces._versions_by_object_id


def test_version_of_release_0_1_0_is_searched_with_its_pulled_space():
    fixtures = Path(__file__).parents[2] / "fixtures" / "format-1"
    docs, space = load(fixtures / "embeddings"), load(fixtures / "svd")
    [[hit]] = docs.search(space.words[:1], k=1, space=space)
    cosines = docs.vectors @ space.vectors[0] / np.linalg.norm(docs.vectors, axis=1) / np.linalg.norm(space.vectors[0])
    assert hit.score == pytest.approx(cosines.max(), abs=1e-6)
