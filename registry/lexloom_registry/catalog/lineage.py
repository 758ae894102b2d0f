"""Checks which space a version was made from, without importing MLflow."""

from lexloom_registry.catalog.version import Version
from lexloom_registry.formats.model_card import strip_description_files
from lexloom_registry.formats.study import STUDY_KIND


def is_made_from(dependent: Version, space: Version) -> bool:
    manifest = dependent.artifact.manifest
    if manifest.kind == STUDY_KIND:
        return space.artifact.manifest.key in manifest.facts.get("space_keys", {}).values()
    return manifest.inputs.get("space") == strip_description_files(space.artifact).digest
