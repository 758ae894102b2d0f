import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store
from tests.registry.syncing.versions import PublishedRows, make_rows


@pytest.fixture(scope="session")
def publish(empty_store, tmp_path_factory):
    """Adds a version to a store that the tests share."""
    directory = shutil.copytree(empty_store, tmp_path_factory.mktemp("sync") / "store")
    return partial(PublishedRows, Registry(Store.from_uri(directory)))


@pytest.fixture(scope="session")
def versions(publish):
    """`first` is version 1. Each of the others is one kind of change to it."""
    return SimpleNamespace(
        first=publish(make_rows("a1 b2 c3 d4")),
        edited=publish(make_rows("a1 b5 d4 e6 f7")),
        shrunk=publish(make_rows("a1 b5")),
        retrained=publish(make_rows("a5 b6 c7"), compatibility="two"),
        wider=publish(make_rows("a1 b2 c3", dim=5), compatibility="three"),
        with_column=publish(make_rows("a1 b2 c3", section=["x", "y", None])),
    )
