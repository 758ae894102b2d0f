"""MLflow's client, with fenced writes, complete searches, and errors that hold no password."""

import sqlite3
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from lexloom.errors import LexloomError
from lexloom_registry.catalog import mlflow_schema
from lexloom_registry.storage.fencing import check_leases
from lexloom_registry.storage.location import LocalLocation, Location
from lexloom_registry.storage.store import make_sqlite_uri, strip_credentials

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_READ_METHOD_PREFIXES = ("get_", "search_")
_MAX_SEARCH_ATTEMPTS = 10


class NotFoundError(LexloomError):
    """MLflow has no model, version, run or experiment of the requested name."""


class Client:
    """Has the methods of `MlflowClient`. Opening it never migrates a database."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._migrated_copy = None
        with translate_mlflow_errors(uri):
            if outdated := find_outdated_database(uri):
                self._migrated_copy = mlflow_schema.get_migrated_copy(outdated[0])
                uri = make_sqlite_uri(self._migrated_copy.path)
            self._client = MlflowClient(uri, uri)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)

        def call(*arguments: Any, **options: Any) -> Any:
            if not name.startswith(_READ_METHOD_PREFIXES):
                self.check_writable()
                check_leases()
            with translate_mlflow_errors(self.uri):
                return method(*arguments, **options)

        return call

    def check_writable(self) -> None:
        if self._migrated_copy:
            raise LexloomError(
                f"The MLflow database {self.uri} has an older schema than the installed MLflow, so it is read-only. "
                "Use the job's MLflow release, or let `lexloom run` back it up and migrate it."
            )

    def list_models(self) -> list[Any]:
        """Return all registered models, ordered by name."""
        return _search_all(
            lambda token: self.search_registered_models(max_results=1000, order_by=["name"], page_token=token),
            lambda model: (model.name, model.creation_timestamp),
        )

    def list_model_versions(self, filter_string: str | None = None) -> list[Any]:
        """Return all matching model versions, ordered by name and number. Their `aliases` are not filled in."""
        order = ["name", "version_number"]
        return _search_all(
            lambda token: self.search_model_versions(filter_string, order_by=order, page_token=token),
            lambda entry: (entry.name, entry.version, entry.creation_timestamp),
        )

    def get_storage_uri(self, entry: Any) -> str:
        """Return the URI of a model version's files. The `source` of a copy only names the original version."""
        if not is_copy(entry):
            return entry.source
        return self.get_model_version_download_uri(entry.name, entry.version)


def is_copy(entry: Any) -> bool:
    return entry.source.startswith("models:/")


def get_or_none(get_entity: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return get_entity(*arguments)
    except NotFoundError:
        return None


def to_mlflow_uri(location: Location) -> str:
    return location.path.as_uri() if isinstance(location, LocalLocation) else location.uri


def is_database_uri(uri: str) -> bool:
    return uri.startswith(_DATABASE_SCHEMES)


def find_outdated_database(uri: str) -> tuple[Path, str] | None:
    """Return the path and revision of a SQLite database that needs migration, and reject any other mismatch."""
    revision = mlflow_schema.read_revision(uri) if is_database_uri(uri) else None
    if revision is None or revision == mlflow_schema.list_supported_revisions()[0]:
        return None
    description = f"The MLflow database {strip_credentials(uri)} has the schema revision {revision}"
    if revision not in mlflow_schema.list_supported_revisions():
        raise LexloomError(f"{description}, which is newer than the installed MLflow. Upgrade MLflow.")
    if (path := mlflow_schema.get_sqlite_path(uri)) is None:
        raise LexloomError(f"{description}, which is outdated. Back it up, then run `mlflow db upgrade` on it.")
    return path, revision


@contextmanager
def translate_mlflow_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, ModuleNotFoundError) as error:  # the last: no driver
        public_uri = strip_credentials(uri)
        message = " ".join(str(error).replace(uri.rstrip("/"), public_uri).split())
        is_not_found = getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST"
        error_class = NotFoundError if is_not_found else LexloomError
        raise error_class(f"MLflow at {public_uri} failed: {message[:600]}") from None


def _search_all(fetch_page: Callable[[str | None], Any], get_identity: Callable[[Any], Hashable]) -> list[Any]:
    """MLflow pages by offset, so a deletion between two pages hides a live entry.

    The deleted entry is then in this listing and not in the next. So two equal listings in a stable order are complete.
    """
    previous_identities = None
    for _ in range(_MAX_SEARCH_ATTEMPTS):
        entries = list(page := fetch_page(None))
        if not page.token:
            return entries
        while page.token:
            entries += (page := fetch_page(page.token))
        identities = list(map(get_identity, entries))
        if identities == previous_identities:
            return entries
        previous_identities = identities
    raise LexloomError(f"MLflow's registry changed during each of {_MAX_SEARCH_ATTEMPTS} listings. Try again.")
