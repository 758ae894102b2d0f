"""Resolves a reference to a version: NAME, NAME@alias, NAME/3, or a pulled directory."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from lexloom.errors import InputError
from lexloom_registry.catalog.names import CHAMPION, NAME_PATTERN, PathOrUri
from lexloom_registry.catalog.sqlite_lookup import find_version_in_sqlite
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.store import Store

if TYPE_CHECKING:
    from lexloom_registry.catalog.mlflow_registry import Registry

_REFERENCE_PATTERN = re.compile(rf"(?P<name>{NAME_PATTERN})(?:@(?P<alias>[\w-]+)|/(?P<number>[0-9]{{1,9}}))?")

Reference = PathOrUri | Version


def resolve(reference: Reference, store: PathOrUri | None = None, *, compatibility: str | None = None) -> Version:
    """Return the version that a reference currently denotes, without reading its data.

    Args:
        reference: NAME (its champion), NAME@alias, NAME/3, a `Version`, or the path of a pulled directory, which
            needs neither a store nor MLflow.
        store: The path or s3:// URI of the store. The default is LEXLOOM_STORE, and then ./.lexloom.
        compatibility: The required compatibility id. The champion then means the last champion that had this id.

    Raises:
        InputError: The store or the version does not exist, or the version has another compatibility id.
        LexloomError: The manifest is corrupt or has a newer format, or a server is unreachable.
    """
    if isinstance(reference, Version):
        version = reference
    else:
        version = _find_pulled_version(reference) or _resolve_in_store(reference, store, compatibility)
    if version.store is None and (store or not version.artifact.manifest.pulled_from):
        version = replace(version, store=Store.from_uri(store))
    if compatibility not in (None, version.compatibility):
        raise InputError(f"{version.reference} has the compatibility id {version.compatibility}, not {compatibility}.")
    return replace(version, is_pinned=True) if compatibility else version


def newer(reference: Reference, store: PathOrUri | None = None, *, compatibility: str | None = None) -> Version | None:
    """Return the champion if it differs from `reference`, as after a promotion or a rollback. No vectors are read.

    Args:
        reference: The version in use, as for `resolve`.
        store: The path or s3:// URI of the store, as for `resolve`.
        compatibility: Consider only the last champion that had this compatibility id.

    Returns:
        The champion, or None if `reference` is the champion or there is none.

    Raises:
        InputError: The store or the version does not exist.
        LexloomError: A server is unreachable.
    """
    current = resolve(reference, store)
    registry = _open_registry(store)
    if registry.get_champion_reference(current.name) in (None, current.reference):
        return None
    if compatibility:
        champion = _find_last_compatible_champion(registry, current.name, compatibility)
    else:
        champion = registry.get_by_alias(current.name, CHAMPION)
    return replace(champion, store=registry.store) if champion and champion.number != current.number else None


def _find_pulled_version(reference: PathOrUri) -> Version | None:
    path = os.fspath(reference)
    artifact = None if "://" in path else Artifact.find(parse_location(path))
    if not (artifact and artifact.manifest.pulled_from):
        return None
    name, _, number = artifact.manifest.pulled_from.rpartition("/")
    if reference == name:
        raise InputError(f"{path!r} is both a model and a pulled directory. Write {path}@{CHAMPION} or ./{path}.")
    return Version(name, int(number), artifact)


def _resolve_in_store(reference: PathOrUri, store: PathOrUri | None, compatibility: str | None) -> Version:
    match = _REFERENCE_PATTERN.fullmatch(reference) if isinstance(reference, str) else None
    if not match:
        raise InputError(
            f"'{reference}' is neither a pulled directory nor a reference like NAME, NAME@alias or NAME/3."
        )
    name, alias = match["name"], match["alias"] or CHAMPION
    number = int(match["number"]) if match["number"] else None
    version = find_version_in_sqlite(Store.from_uri(store), name, number, alias)
    if version is None:
        registry = _open_registry(store)
        version = registry.get_by_alias(name, alias) if number is None else registry.get_version(name, number)
    if compatibility not in (None, version.compatibility) and number is None and alias == CHAMPION:
        return _find_last_compatible_champion(_open_registry(store), name, compatibility) or version
    return version


def _open_registry(store: PathOrUri | None) -> Registry:
    from lexloom_registry.catalog.mlflow_registry import Registry  # imports MLflow, which is slow

    return Registry.open_for_reading(Store.from_uri(store))


def _find_last_compatible_champion(registry: Registry, name: str, compatibility: str | None) -> Version | None:
    from lexloom_registry.catalog.promotion_history import PromotionHistory

    champions = PromotionHistory.load(registry, name).iter_champions()
    return next((version for version in champions if version.compatibility == compatibility), None)
