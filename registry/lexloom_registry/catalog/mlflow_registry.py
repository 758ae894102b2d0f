"""Looks up versions in MLflow's model registry."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from lexloom.errors import InputError, LexloomError, format_suggestion
from lexloom_registry.catalog import mlflow_schema
from lexloom_registry.catalog.mlflow_client import Client, find_outdated_database, get_or_none, translate_mlflow_errors
from lexloom_registry.catalog.names import CHAMPION, NAME_PATTERN
from lexloom_registry.catalog.version import DIRECTORY_TAG, KEY_TAG, KIND_TAG, Version
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import Location
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.store import Store, make_sqlite_uri

log = logging.getLogger(__name__)


class Registry:
    """A store together with its MLflow. An *entry* is MLflow's record of a model version."""

    def __init__(self, store: Store) -> None:
        self.store = store
        tracking_uri = store.get_tracking_uri()
        self.is_embedded = tracking_uri is None
        self.client = Client(tracking_uri or make_sqlite_uri(store.database))

    @classmethod
    def open_for_reading(cls, store: Store) -> Self:
        """Open an existing store, without creating or migrating anything."""
        store.check_readable()
        return cls(store)

    @classmethod
    def open_for_writing(cls, store: Store) -> Self:
        """Open a store for a run, creating it or migrating its SQLite database if necessary."""
        store.prepare_for_run()
        with acquire_lock(store):
            _prepare_database(store)
            registry = cls(store)
            registry.client.search_registered_models(max_results=1)  # an unreachable server's URI is not recorded
        store.record_tracking_uri()
        store.create_id()
        return registry

    @cached_property
    def store_id(self) -> str | None:
        return self.store.read_id()

    def describe_models(self) -> list[dict[str, Any]]:
        """Describe each model that has a Lexloom version, ordered by name."""
        return [
            {
                "name": model.name,
                "kind": entries[-1].tags[KIND_TAG],
                "versions": [int(entry.version) for entry in entries],
                "aliases": {alias: int(number) for alias, number in model.aliases.items()},
            }
            for model in self.client.list_models()
            if re.fullmatch(NAME_PATTERN, model.name) and (entries := self.list_entries(model.name))
        ]

    def get_model(self, name: str) -> Any:
        if not re.fullmatch(NAME_PATTERN, name):
            raise InputError(f"Expected a model's name alone, with no version or alias, got {name!r}.")
        if (model := self.find_model(name)) is None:
            valid_names = [model["name"] for model in self.describe_models()]
            raise InputError(f"No model or pulled directory is named {name!r}. {format_suggestion(name, valid_names)}")
        return model

    def find_model(self, name: str) -> Any:
        return get_or_none(self.client.get_registered_model, name)

    def get_version(self, name: str, number: int) -> Version:
        entry = self._get_entry(name, number)
        if (version := self.open_entry(entry)) is None:
            raise LexloomError(f"The files of {name}/{number} are missing from {self.locate_entry(entry)}.")
        return version

    def find_version(self, name: str, number: int) -> Version | None:
        """Return None if the version or its files were deleted."""
        entry = get_or_none(self.client.get_model_version, name, str(number))
        return self.open_entry(entry) if entry and DIRECTORY_TAG in entry.tags else None

    def find_by_key(self, name: str, key: str) -> Version | None:
        """Return the first version with this key whose files still exist."""
        return next(filter(None, map(self.open_entry, self.list_entries(name, key))), None)

    def find_latest(self, name: str) -> Version | None:
        return next(self.iter_newest_first(name), None)

    def iter_newest_first(self, name: str) -> Iterator[Version]:
        """Yield the versions whose files still exist."""
        return filter(None, map(self.open_entry, reversed(self.list_entries(name))))

    def get_by_alias(self, name: str, alias: str) -> Version:
        aliases = self.get_model(name).aliases
        if alias not in aliases:
            hint = f"Did you mean {name}/{alias}?" if alias.isdigit() else format_suggestion(alias, aliases)
            raise InputError(f"{name} has no alias {alias!r}. {hint}")
        return self.get_version(name, int(aliases[alias]))

    def get_aliased_versions(self, name: str) -> dict[str, Version]:
        """Return the version of each alias. A model that does not exist has none."""
        aliases = model.aliases if (model := self.find_model(name)) else {}
        versions = {alias: self.find_version(name, int(number)) for alias, number in aliases.items()}
        return {alias: version for alias, version in versions.items() if version}

    def get_champion_reference(self, name: str) -> str | None:
        number = self.get_model(name).aliases.get(CHAMPION)
        return f"{name}/{number}" if number else None

    def list_versions(self, name: str) -> list[Version]:
        aliases = self.get_model(name).aliases
        return [
            replace(version, aliases=tuple(sorted(alias for alias in aliases if int(aliases[alias]) == version.number)))
            for version in filter(None, map(self.open_entry, self.list_entries(name)))
        ]

    def list_entries(self, name: str, key: str | None = None) -> list[Any]:
        """Return the entries of a model that Lexloom published, oldest first."""
        key_filter = f" and tags.{KEY_TAG} = '{key}'" if key else ""
        return [
            entry for entry in self.client.list_model_versions(f"name = '{name}'{key_filter}") if KEY_TAG in entry.tags
        ]

    def open_entry(self, entry: Any) -> Version | None:
        if (artifact := Artifact.find(self.locate_entry(entry))) is None:
            return None
        return Version.from_tags(entry.name, int(entry.version), artifact, entry.aliases, entry.run_id, entry.tags)

    def locate_entry(self, entry: Any) -> Location:
        # An embedded store can be moved or mounted elsewhere, which outdates the absolute URI.
        return (
            self.store.runs / entry.tags[DIRECTORY_TAG]
            if self.is_embedded
            else parse_location(self.client.get_storage_uri(entry))
        )

    def _get_entry(self, name: str, number: int) -> Any:
        self.get_model(name)
        if (entry := get_or_none(self.client.get_model_version, name, str(number))) is None:
            latest_number = max((int(entry.version) for entry in self.list_entries(name)), default=0)
            suffix = " any more" if 0 < number < latest_number else ""
            raise InputError(f"{name} has no version {number}{suffix}. Its latest is {latest_number}.")
        if DIRECTORY_TAG not in entry.tags:
            raise InputError(f"{name}/{number} was not published by Lexloom.")
        return entry


def _prepare_database(store: Store) -> None:
    uri = store.get_tracking_uri() or make_sqlite_uri(store.database)
    with translate_mlflow_errors(uri):
        if not store.has_registry():
            mlflow_schema.create_database(Path(store.database.uri))
        elif outdated := find_outdated_database(uri):
            path, revision = outdated
            backup_path = path.with_name(f"{path.name}.{revision}.backup")
            log.warning("Migrating %s to the installed MLflow's schema. Backup: %s", path, backup_path)
            mlflow_schema.migrate_database(path, backup_path)
