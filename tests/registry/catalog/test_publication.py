import pytest

from lexloom.errors import LexloomError
from lexloom_registry.catalog.mlflow_registry import Registry
from tests.registry.word_spaces import make_publication, publish_models


def test_existing_key_registers_no_version(two_version_store):
    store = two_version_store
    assert publish_models(store, {"news-words": make_publication(store, "first")}) == ["news-words/1"]
    expected = {"name": "news-words", "kind": "svd", "versions": [1, 2], "aliases": {"champion": 1, "baseline": 1}}
    assert Registry(store).describe_models() == [expected]


def test_failed_copy_of_one_model_registers_no_model(two_version_store):
    store = two_version_store
    valid, corrupt = make_publication(store, "valid"), make_publication(store, "corrupt")
    corrupt.files["words.json"].location.write(b"[]")
    with pytest.raises(LexloomError, match="checksum"):
        publish_models(store, {"news-a": valid, "news-b": corrupt})
    assert [model.name for model in Registry(store).client.search_registered_models()] == ["news-words"]


def test_version_with_deleted_files_is_published_again(two_version_store):
    store = two_version_store
    store.runs.remove_tree()
    assert publish_models(store, {"news-words": make_publication(store, "second")}) == ["news-words/3"]
