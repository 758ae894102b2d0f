from pathlib import Path

import pytest

from lexloom_registry import load
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store


@pytest.fixture
def open_with_external_database(empty_store, tmp_path, monkeypatch):
    """A function that opens a store for writing, with MLFLOW_TRACKING_URI set only during the call."""
    (tmp_path / "other.db").write_bytes((empty_store / "mlflow.db").read_bytes())  # skips MLflow's migrations

    def open_store(store):
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
            Registry.open_for_writing(store)

    return open_store


def test_run_with_external_database_does_not_hide_embedded_versions(two_version_store, open_with_external_database):
    open_with_external_database(two_version_store)
    assert load("news-words/2").words[0] == "second"


def test_new_store_records_absolute_tracking_uri(open_with_external_database):
    store = Store.from_uri("new")
    open_with_external_database(store)
    assert store.get_tracking_uri() == f"sqlite:///{Path.cwd()}/other.db"


@pytest.mark.slow
def test_interrupted_database_creation_leaves_usable_store(monkeypatch):
    def raise_interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.add_column", raise_interrupt)  # called midway through MLflow's migrations
        Registry.open_for_writing(Store.from_uri())
    assert not Store.from_uri().database.get_stat()
    assert Registry.open_for_writing(Store.from_uri()).describe_models() == []
