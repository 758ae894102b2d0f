"""Records which results a user has rejected.

The record is a tag of the model, named after the result, so it outlives the version. The version has a tag too, for
readers that do not load the model.
"""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TypedDict

from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.version import REJECTED_TAG, Version
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.storage.manifest import compute_digest

_TAG_PREFIX = f"{REJECTED_TAG}."


class Rejection(TypedDict):
    versions: list[int]  # those that had this result at the time
    time: str
    source: str | None  # the `get_source_id` of the space that it was rejected with


def get_result_id(version: Version) -> str:
    """Equal embeddings have several keys, since compaction changes their files."""
    manifest = version.artifact.manifest
    return compute_digest([manifest.settings, manifest.inputs]) if manifest.kind == EMBEDDINGS_KIND else manifest.key


def get_source_id(space: Version) -> str:
    return f"{space.name}:{get_result_id(space)}"


def parse_rejections(model_tags: Mapping[str, str]) -> dict[str, Rejection]:
    """Return the rejections by result id."""
    return {
        key.removeprefix(_TAG_PREFIX): json.loads(value)
        for key, value in model_tags.items()
        if key.startswith(_TAG_PREFIX)
    }


def record_rejection(registry: Registry, version: Version, space: Version | None = None) -> None:
    result_id = get_result_id(version)
    equal_versions = _list_versions_with_result(registry, version.name, result_id)
    rejection = Rejection(
        versions=[equal_version.number for equal_version in equal_versions],
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        source=get_source_id(space) if space else None,
    )
    registry.client.set_registered_model_tag(version.name, _TAG_PREFIX + result_id, json.dumps(rejection))
    for equal_version in equal_versions:
        tag_rejected_version(registry, equal_version)


def tag_rejected_version(registry: Registry, version: Version) -> None:
    if not version.is_rejected:
        registry.client.set_model_version_tag(version.name, str(version.number), REJECTED_TAG, "true")


def delete_rejection(registry: Registry, name: str, result_id: str) -> None:
    for version in _list_versions_with_result(registry, name, result_id):
        if version.is_rejected:
            registry.client.delete_model_version_tag(name, str(version.number), REJECTED_TAG)
    registry.client.delete_registered_model_tag(name, _TAG_PREFIX + result_id)


def _list_versions_with_result(registry: Registry, name: str, result_id: str) -> list[Version]:
    return [version for version in registry.list_versions(name) if get_result_id(version) == result_id]
