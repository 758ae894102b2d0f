"""Finds the space that embeds the queries for a version of embeddings, and rejects an incompatible one."""

import os
import threading

from lexloom.errors import InputError
from lexloom.spaces import Space
from lexloom_registry.catalog.lineage import is_made_from
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.resolve import Reference, resolve
from lexloom_registry.client.spaces import find_space_version, open_space
from lexloom_registry.formats.embeddings import get_space_compatibility
from lexloom_registry.storage.store import Store


class QuerySpaces:
    """Opens the source space once, on first use, and retains the last other space that a reference named."""

    def __init__(self, embeddings: Version) -> None:
        self._embeddings = embeddings
        self._source_space: Space | None = None
        self._last_opened: tuple[Version, Space] | None = None
        self._lock = threading.Lock()

    def get_space(self, requested: Space | Reference | None) -> Space:
        """Return the requested space, by default the one that made the vectors."""
        if requested is None:
            with self._lock:
                if self._source_space is None:
                    self._source_space = self._open_source_space()
                return self._source_space
        space = self._open_reference(requested) if isinstance(requested, str | os.PathLike | Version) else requested
        self._check_compatible(space)
        return space

    def _open_source_space(self) -> Space:
        store = self._embeddings.store or Store.from_uri()
        source_name = self._embeddings.artifact.metadata.get("space", "its space")
        try:
            version = self._find_source_version(store)
        except InputError as error:
            reason = str(error)
        else:
            if version and is_made_from(self._embeddings, version):
                return open_space(version)
            reason = f"Its {version.reference} is a different space." if version else "No version there matches."
        raise InputError(
            f"Queries for {self._embeddings.reference} need {source_name}, which is not in {store.root}. {reason} "
            "To use another copy or a compatible version, pass `space` (--space REF)."
        )

    def _find_source_version(self, store: Store) -> Version | None:
        if reference := self._embeddings.artifact.metadata.get("space"):
            return resolve(reference, store.root.uri)
        # Release 0.1.0 recorded only the key. These modules import MLflow, which is slow.
        from lexloom_registry.catalog.dependents import find_source_space
        from lexloom_registry.catalog.mlflow_registry import Registry

        return find_source_space(Registry.open_for_reading(store), self._embeddings)

    def _open_reference(self, reference: Reference) -> Space:
        store = self._embeddings.store
        version = resolve(reference, store.root.uri if store else None)  # on every call, since an alias can move
        with self._lock:
            if self._last_opened is None or self._last_opened[0].artifact != version.artifact:
                self._last_opened = version, open_space(version)
            return self._last_opened[1]

    def _check_compatible(self, space: object) -> None:
        version = find_space_version(space)
        if version is None:
            raise InputError(
                f"space must be a reference, or a space that lexloom_registry.load returned, got a "
                f"{type(space).__name__} with no known compatibility id. A copy of a loaded space has none."
            )
        expected_id = get_space_compatibility(self._embeddings.artifact.metadata)
        has_expected_id = expected_id is not None and version.compatibility == expected_id
        if not (has_expected_id or is_made_from(self._embeddings, version)):
            raise InputError(
                f"{version.reference} is incompatible with the vectors of {self._embeddings.reference}: "
                f"it has the compatibility id {version.compatibility}, expected {expected_id}."
            )
