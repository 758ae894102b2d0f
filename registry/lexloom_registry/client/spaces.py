"""Opens spaces, and records the version of each, which a space itself does not know."""

import weakref
from dataclasses import replace

from lexloom.errors import InputError
from lexloom.methods import get_method
from lexloom.spaces import Space
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.pull import ensure_cached_copy, lock_artifact
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.study import STUDY_KIND

# Keyed by identity: a space may be unhashable, and a modified copy must not inherit the version of its original.
_versions_by_object_id: dict[int, Version] = {}


def open_space(version: Version) -> Space:
    """Open an embedding space. Raise InputError if the version is a study or embeddings."""
    with lock_artifact(version) as artifact:
        kind = artifact.manifest.kind
        if kind in (STUDY_KIND, EMBEDDINGS_KIND):
            raise InputError(f"{version.reference} has kind {kind!r}, expected an embedding space.")
        space = get_method(kind).open_space(artifact.find_verified_directory() or ensure_cached_copy(version))
    _versions_by_object_id[id(space)] = replace(version, artifact=artifact)
    weakref.finalize(space, _versions_by_object_id.pop, id(space), None)
    return space


def find_space_version(space: object) -> Version | None:
    """Return the version from which `open_space` opened this very object, or None."""
    return _versions_by_object_id.get(id(space))
