import shutil

import pytest

from lexloom_registry.storage.store import Store
from tests.registry.word_spaces import make_publication, publish_models


@pytest.fixture(scope="session")
def two_version_store_template(tmp_path_factory):
    store = Store.from_uri(tmp_path_factory.mktemp("a store, 100% é?"))
    for word in "first", "second":
        publish_models(store, {"news-words": make_publication(store, word)})
    return store.root.path


@pytest.fixture
def two_version_store(two_version_store_template, tmp_path):
    """A store at the default path with news-words/1 ("first", the champion) and news-words/2 ("second").

    It is a copy, which also shows that a store with an embedded database can be moved.
    """
    return Store.from_uri(shutil.copytree(two_version_store_template, tmp_path / ".lexloom"))
