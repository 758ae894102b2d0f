"""Creates and migrates MLflow's database. This is the only module that uses MLflow's private API.

MLflow migrates an outdated database in place as soon as a client opens it, so the revision is checked first.
"""

import os
import shutil
import sqlite3
import tempfile
import weakref
from contextlib import closing
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as mlflow_database

from lexloom_registry.storage.store import make_sqlite_uri


def read_revision(uri: str) -> str | None:
    """Return the schema revision of the database at `uri`, or None if it has no schema yet."""
    if (path := get_sqlite_path(uri)) and not path.exists():
        return None
    with _create_engine(uri).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@cache
def list_supported_revisions() -> list[str]:
    """Return the revisions that the installed MLflow can migrate from, its current one first."""
    scripts = ScriptDirectory.from_config(mlflow_database._get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]


def get_sqlite_path(uri: str) -> Path | None:
    url = sqlalchemy.make_url(uri)
    return Path(url.database) if url.get_backend_name() == "sqlite" and url.database else None


def create_database(path: Path) -> None:
    """An interrupted migration leaves a database that MLflow cannot open, so it runs on a temporary file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        mlflow_database._initialize_tables(_create_engine(make_sqlite_uri(Path(directory, path.name))))
        Path(directory, path.name).replace(path)


def migrate_database(path: Path, backup_path: Path) -> None:
    """Copy a SQLite database to `backup_path`, then replace its contents with a migrated copy in one transaction."""
    _copy_database(path, backup_path)
    migrated_copy = MigratedCopy(backup_path)
    _copy_database(migrated_copy.path, path)


class MigratedCopy:
    """A temporary copy of a SQLite database at the current revision, deleted with this object."""

    def __init__(self, source_path: Path) -> None:
        directory = tempfile.mkdtemp(prefix="lexloom-mlflow-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        self.path = Path(directory, source_path.name)
        _copy_database(source_path, self.path)
        mlflow_database._upgrade_db(_create_engine(make_sqlite_uri(self.path)))


def get_migrated_copy(path: Path) -> MigratedCopy:
    """Reuse the last copy while the database is unchanged, since a service polls it."""
    return _get_migrated_copy(path, os.stat(path).st_ctime_ns)


@lru_cache(maxsize=1)
def _get_migrated_copy(path: Path, changed_at_ns: int) -> MigratedCopy:
    return MigratedCopy(path)


def _copy_database(source_path: Path, target_path: Path) -> None:
    with closing(sqlite3.connect(source_path)) as source, closing(sqlite3.connect(target_path)) as target:
        source.backup(target)


def _create_engine(uri: str) -> Any:
    return sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
