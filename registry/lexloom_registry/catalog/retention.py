"""Decides which versions have expired, and which directories no version refers to."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from lexloom_registry.catalog.dependents import find_source_space
from lexloom_registry.catalog.mlflow_client import get_or_none
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.ownership import find_owner
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.catalog.publication import LOGGED_MODELS_DIRECTORY, MODEL_TAG, VERSIONS_DIRECTORY
from lexloom_registry.catalog.version import DIRECTORY_TAG
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND

_UNIQUE_ID = re.compile(r"[0-9a-f]{32}")  # of a run or a logged model; every version directory's path has one
_DEPLOYED_STAGES = ("Staging", "Production")


def get_reference(entry: Any) -> str:
    return f"{entry.name}/{entry.version}"


def list_expired_entries(
    registry: Registry, keep_count: int, used_references: Collection[str], claimed_names: Collection[str]
) -> list[Any]:
    """Return the entries of this store that no alias, pipeline, rollback or retained embeddings version needs."""
    expired_entries: list[Any] = []
    retained_embeddings: list[Any] = []
    for model in registry.describe_models():
        name = model["name"]
        retained_numbers = set(model["versions"])
        if (
            name not in claimed_names
            and (owner := find_owner(registry, name))
            and owner.is_this_store
            and not owner.is_copy
        ):
            retained_numbers = _select_retained_numbers(registry, model, keep_count)
        for entry in registry.list_entries(name):
            number = int(entry.version)
            is_expired = (
                number in model["versions"]
                and number not in retained_numbers
                and get_reference(entry) not in used_references
                and entry.current_stage not in _DEPLOYED_STAGES
            )
            if is_expired or model["kind"] == EMBEDDINGS_KIND:
                # A server may also hold the versions of other stores.
                is_in_store = registry.locate_entry(entry).uri.startswith(f"{registry.store.runs}/")
                if is_in_store:
                    (expired_entries if is_expired else retained_embeddings).append(entry)
    if not expired_entries:
        return []
    versions = filter(None, map(registry.open_entry, retained_embeddings))
    spaces = (
        find_source_space(registry, version)
        for version in versions
        if version.artifact.manifest.kind == EMBEDDINGS_KIND
    )
    space_references = {space.reference for space in spaces if space}
    return [entry for entry in expired_entries if get_reference(entry) not in space_references]


def _select_retained_numbers(registry: Registry, model: dict[str, Any], keep_count: int) -> set[int]:
    aliased_numbers = set(model["aliases"].values())
    if not keep_count:
        return aliased_numbers
    recent_numbers = [number for number in model["versions"] if number not in aliased_numbers][-keep_count:]
    history = PromotionHistory.load(registry, model["name"])
    # A service may have pinned an earlier compatibility id, and then loads the last champion that had it.
    last_champions: dict[str | None, int] = {}
    for version in history.iter_champions():
        if len(last_champions) > keep_count:
            break
        last_champions.setdefault(version.compatibility, version.number)
    rollback_numbers = history.list_rollback_targets()[-1:]
    # A run that reproduces a rejected version finds it, and registers no other.
    return {*aliased_numbers, *recent_numbers, *rollback_numbers, *last_champions.values(), *history.rejected_numbers}


@dataclass(frozen=True)
class References:
    """What the versions of all models refer to, copies and versions that other tools registered included."""

    paths: set[str]  # relative to runs/
    unique_ids: set[str]  # in the sources of versions without Lexloom's tags
    run_ids: set[str]

    @classmethod
    def load(cls, registry: Registry, excluded_references: Collection[str]) -> Self:
        references = cls(set(), set(), set())
        for entry in registry.client.list_model_versions():
            if get_reference(entry) in excluded_references:
                continue
            references.run_ids.add(entry.run_id)
            if DIRECTORY_TAG in entry.tags:
                references.paths.add(entry.tags[DIRECTORY_TAG])
            elif uri := get_or_none(registry.client.get_storage_uri, entry):
                references.unique_ids.update(_UNIQUE_ID.findall(uri))
        return references

    def __contains__(self, path: str) -> bool:
        return path in self.paths or not self.unique_ids.isdisjoint(_UNIQUE_ID.findall(path))


def select_orphans(registry: Registry, paths: Iterable[str]) -> list[str]:
    """Of unreferenced directories under runs/, return those that a run in this MLflow wrote for a known model.

    Any other may belong to another MLflow, or to a model that the caller has no permission to see on a server.
    """
    client, orphans = registry.client, []
    for path in paths:
        first, second, name = path.split("/")
        if first == LOGGED_MODELS_DIRECTORY:
            writer = get_or_none(client.get_logged_model, second)
            name = writer and writer.tags.get(MODEL_TAG)
        else:
            writer = get_or_none(client.get_run, second if first == VERSIONS_DIRECTORY else first)
        sees_all_models = registry.is_embedded and first == VERSIONS_DIRECTORY
        if writer and name and (sees_all_models or registry.find_model(name)):
            orphans.append(path)
    return orphans


def delete_logged_model(registry: Registry, path: str) -> None:
    """Delete the logged model whose artifacts were at this path under runs/, if there is one."""
    first, model_id, _ = path.split("/")
    if first == LOGGED_MODELS_DIRECTORY:
        get_or_none(registry.client.delete_logged_model, model_id)
