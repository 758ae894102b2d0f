"""Finds a version in a store's embedded database without importing MLflow, which takes seconds."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from lexloom_registry.catalog.version import DIRECTORY_TAG, Version
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.store import Store

_MODEL_FILTER = "workspace = 'default' and name = ?"
_ALIASES_QUERY = f"select alias, version from registered_model_aliases where {_MODEL_FILTER}"
_TAGS_QUERY = f"select key, value from model_version_tags where {_MODEL_FILTER} and version = ?"
_RUN_ID_QUERY = (
    f"select run_id from model_versions where {_MODEL_FILTER} and version = ? and current_stage != 'Deleted_Internal'"
)


def find_version_in_sqlite(store: Store, name: str, number: int | None, alias: str) -> Version | None:
    """Look up a version by `number`, or by `alias` if `number` is None.

    After None, the caller must query MLflow, which either finds the version or explains the error.
    """
    if store.get_tracking_uri() or not store.database.get_stat():
        return None
    database_uri = Path(store.database.uri).as_uri() + "?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(database_uri, uri=True)) as database:
        database.execute("begin")
        numbers_by_alias = dict(database.execute(_ALIASES_QUERY, [name]))
        if number is None:
            number = numbers_by_alias.get(alias)
        tags = dict(database.execute(_TAGS_QUERY, [name, number]))
        run_row = database.execute(_RUN_ID_QUERY, [name, number]).fetchone()
        if not (number and run_row and DIRECTORY_TAG in tags):
            return None
        if artifact := Artifact.find(store.runs / tags[DIRECTORY_TAG]):
            aliases = [alias_name for alias_name, target in numbers_by_alias.items() if target == number]
            return Version.from_tags(name, number, artifact, aliases, run_row[0], tags)
    return None
