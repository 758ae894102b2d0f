"""Looks up many stages on S3 with one listing, in place of a request for each manifest."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.location import LocalLocation, Location
from lexloom_registry.storage.manifest import MANIFEST_FILE, Manifest
from lexloom_registry.storage.store import Store

MIN_LISTED_STAGES = 64
_MAX_LISTED_FILES_PER_STAGE = 30  # past this, as in a store without `gc`, single requests are faster


@dataclass
class ManifestCache:
    """The manifests of a pipeline's last run. One is used only if a listing shows that its files still exist."""

    store: Store
    pipeline_name: str

    def find_artifacts(self, paths: Sequence[str]) -> Sequence[Artifact | None]:
        """Return the artifact at each stage path, or None."""
        stored_paths = self._list_files(paths)
        if stored_paths is None:
            return Artifact.find_all([self.store.stages / path for path in paths])
        committed_paths = [path for path in paths if f"{path}/{MANIFEST_FILE}" in stored_paths]
        uncached_paths = [path for path in committed_paths if not self._is_current(path, stored_paths)]
        artifacts = Artifact.find_all([self.store.stages / path for path in uncached_paths])
        for path, artifact in zip(uncached_paths, artifacts, strict=True):
            self._manifests[path] = artifact.manifest if artifact else None
        manifests = {path: self._manifests[path] for path in committed_paths}
        return [
            Artifact(self.store.stages / path, manifest) if (manifest := manifests.get(path)) else None
            for path in paths
        ]

    def save(self, artifacts: Iterable[Artifact]) -> None:
        """Replace the stored cache. It takes only the kinds that have enough stages to be listed."""
        if isinstance(self.store.root, LocalLocation):
            return
        manifests = [artifact.manifest for artifact in artifacts]
        counts = Counter(manifest.kind for manifest in manifests)
        listed_manifests = [manifest for manifest in manifests if counts[manifest.kind] >= MIN_LISTED_STAGES]
        self._location.write(json.dumps([manifest.model_dump() for manifest in listed_manifests]).encode())

    @property
    def _location(self) -> Location:
        return self.store.pipelines / f"{self.pipeline_name}/manifests.cache"  # `gc` parses the *.json files

    @cached_property
    def _manifests(self) -> dict[str, Manifest | None]:
        records = json.loads(self._location.read()) if self._location.get_stat() else []
        return {f"{record['kind']}/{record['key']}": Manifest.model_validate(record) for record in records}

    def _is_current(self, path: str, stored_paths: set[str]) -> bool:
        """A stage that was deleted and computed again has its files under another prefix."""
        manifest = self._manifests.get(path)
        return manifest is not None and all(f"{path}/{entry.path}" in stored_paths for entry in manifest.files.values())

    def _list_files(self, paths: Sequence[str]) -> set[str] | None:
        """Return the files of the stages' kinds, or None if a listing would not save time."""
        if len(paths) < MIN_LISTED_STAGES or isinstance(self.store.root, LocalLocation):
            return None
        kinds, max_count = {path.partition("/")[0] for path in paths}, _MAX_LISTED_FILES_PER_STAGE * len(paths)
        listing = (f"{kind}/{name}" for kind in kinds for name, _ in (self.store.stages / kind).walk(bool))
        stored_paths = set(islice(listing, max_count))
        return stored_paths if len(stored_paths) < max_count else None
