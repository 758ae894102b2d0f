"""Also the contract test of the private MLflow functions that `mlflow_schema` calls."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
from alembic import command
from mlflow.store.db import utils as mlflow_database
from mlflow.store.tracking.dbmodels.initial_models import Base as InitialBase

from lexloom.errors import LexloomError
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry.catalog import mlflow_schema
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store, make_sqlite_uri

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outdated_database(tmp_path_factory):
    """A database with one model, of an MLflow so old that it lacks tables, which a client would add in place."""
    uri = make_sqlite_uri(path := tmp_path_factory.mktemp("outdated") / "mlflow.db")
    InitialBase.metadata.create_all(engine := sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool))
    command.upgrade(mlflow_database._get_alembic_config(uri), mlflow_schema.list_supported_revisions()[15])
    assert not mlflow_database._all_tables_exist(engine)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("insert into registered_models (name) values ('old-words')")
    return path


@pytest.fixture
def database_path(outdated_database):
    Path(".lexloom").mkdir()
    return Path(shutil.copy(outdated_database, ".lexloom")).resolve()


def test_reading_leaves_an_outdated_database_unchanged(database_path, outdated_database):
    assert Registry.open_for_reading(Store.from_uri()).get_model("old-words").name == "old-words"
    assert database_path.read_bytes() == outdated_database.read_bytes()


def test_gc_rejects_an_outdated_database(database_path, outdated_database):
    with pytest.raises(LexloomError, match="read-only"):
        collect_garbage()
    assert database_path.read_bytes() == outdated_database.read_bytes()


def test_run_migrates_after_a_backup(database_path):
    old_revision = mlflow_schema.read_revision(make_sqlite_uri(database_path))
    Registry.open_for_writing(Store.from_uri()).client.set_registered_model_tag("old-words", "key", "value")
    revisions = [mlflow_schema.read_revision(make_sqlite_uri(path)) for path in sorted(Path(".lexloom").glob("*.db*"))]
    assert revisions == [mlflow_schema.list_supported_revisions()[0], old_revision]


def test_database_of_a_newer_mlflow_is_rejected(registry):
    with closing(sqlite3.connect(registry.store.database.uri)) as database, database:
        database.execute("update alembic_version set version_num = 'future'")
    with pytest.raises(LexloomError, match="newer than the installed MLflow"):
        Registry.open_for_writing(registry.store)
