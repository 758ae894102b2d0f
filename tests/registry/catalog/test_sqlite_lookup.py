import shutil

import pytest

from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.sqlite_lookup import find_version_in_sqlite
from lexloom_registry.storage.store import Store
from tests.registry.word_spaces import make_publication, publish_models


@pytest.fixture(scope="module")
def store(two_version_store_template, tmp_path_factory):
    """Version 1 is the champion, version 2 has an alias and a blocked reason, and version 3 is deleted."""
    store = Store.from_uri(shutil.copytree(two_version_store_template, tmp_path_factory.mktemp("lookup") / "store"))
    publish_models(store, {"news-words": make_publication(store, "third")})
    client = Registry(store).client
    client.set_registered_model_alias("news-words", "staging", "2")
    client.set_model_version_tag("news-words", "2", "lexloom_held", '["a reason"]')
    client.delete_model_version("news-words", "3")
    return store


@pytest.mark.parametrize(("number", "alias"), [(1, "champion"), (2, "staging")])
def test_lookup_agrees_with_mlflow(store, number, alias):
    expected = Registry(store).get_version("news-words", number)
    assert find_version_in_sqlite(store, "news-words", number, "") == expected
    assert find_version_in_sqlite(store, "news-words", None, alias) == expected


@pytest.mark.parametrize("number", [0, 3, 4, None])
def test_missing_or_deleted_version_is_not_found(store, number):
    assert find_version_in_sqlite(store, "news-words", number, "unknown") is None
