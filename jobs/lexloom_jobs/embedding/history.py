"""Finds what earlier runs have stored with the same space and settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lexloom_jobs.embedding.table import VersionTable
from lexloom_jobs.execution.plan import PlanContext
from lexloom_registry.catalog.names import CHAMPION
from lexloom_registry.catalog.version import Version
from lexloom_registry.formats.embedding_files import (
    get_row_count,
    parse_fingerprint,
    select_row_indexes,
    select_segments,
)
from lexloom_registry.storage.artifact import SHARED_DIRECTORY, StoredFile
from lexloom_registry.storage.store import Store

_LATEST_VERSION_COUNT = 5


@dataclass(frozen=True)
class EmbeddingHistory:
    """The latest versions and the champion, so that a run that was not promoted causes no work in the next."""

    store: Store
    versions: Sequence[Version]  # newest first

    @classmethod
    def load(cls, context: PlanContext, name: str) -> EmbeddingHistory:
        champion = context.versions.find_by_alias(name, CHAMPION)
        versions = context.versions.list_latest(name, _LATEST_VERSION_COUNT)
        if champion and champion.number not in (version.number for version in versions):
            versions.append(champion)
        return cls(context.runner.store, versions)

    def is_intact(self, version: Version) -> bool:
        return all(self._exists(file) for file in version.artifact.files.values() if file.entry.shared)

    def list_versions(self, table: VersionTable) -> list[Version]:
        return [version for version in self.versions if table.staging.can_reuse(version.artifact)]

    def list_segments(self, table: VersionTable, version_count: int | None = None) -> dict[str, StoredFile]:
        """Return the segments by name, newest first: a compacted copy of a row precedes the original."""
        segments = table.staging.list_segments()
        for version in self.list_versions(table)[:version_count]:
            for name, file in select_segments(table.select_files(version.artifact.files)).items():
                if self._exists(file):
                    segments.setdefault(name, file)
        return segments

    def list_row_indexes(self, table: VersionTable) -> dict[str, StoredFile]:
        """Return the newest row index for each fingerprint of a shard."""
        return {
            parse_fingerprint(path): file
            for version in filter(self.is_intact, reversed(self.list_versions(table)))
            for path, file in select_row_indexes(table.select_files(version.artifact.files)).items()
        }

    def measure_row_bytes(self, table: VersionTable) -> int:
        """Return the bytes of segments for each row of the newest version, or 0 without one."""
        for version in self.list_versions(table):
            segments, metadata = select_segments(table.select_files(version.artifact.files)), version.artifact.metadata
            return sum(file.entry.size for file in segments.values()) // get_row_count(metadata)
        return 0

    def _exists(self, file: StoredFile) -> bool:
        return self._shared_file_sizes.get(file.entry.path) == file.entry.size

    @cached_property
    def _shared_file_sizes(self) -> dict[str, int]:
        return {path: stat.size for path, stat in (self.store.runs / SHARED_DIRECTORY).walk(bool)}
