"""Caches the checksums of input files, so that a space is keyed by their contents without reading them every run."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypedDict

from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact import compute_checksum
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import FileStat, Location
from lexloom_registry.storage.manifest import compute_digest

SINGLE_FILE_NAME = "file"

_FilesByName = dict[str, tuple[Location, FileStat]]


class ChecksumsMetadata(TypedDict):
    checksums: dict[str, str]


@dataclass(frozen=True, eq=False)
class ChecksumsStep(Step[dict[str, str], None]):
    """The result is the SHA-256 of each file: by relative path for a directory, or else under SINGLE_FILE_NAME."""

    path: str  # one of the pipeline's named files, or a model's directory

    def prepare(self, context: PlanContext) -> Work[dict[str, str]]:
        files = self._list_files(context)
        inputs = {name: compute_digest([str(location), *stat.cache_key]) for name, (location, stat) in files.items()}
        stage = Stage("checksums", 1, {}, inputs, lambda writer: ChecksumsMetadata(checksums=_compute_checksums(files)))
        return Work([stage], lambda artifacts: artifacts[0].metadata["checksums"])

    def compute_without_storing(self, context: PlanContext) -> dict[str, str]:
        return _compute_checksums(self._list_files(context))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None)

    def _list_files(self, context: PlanContext) -> _FilesByName:
        if split := context.inputs.named_files.get(self.path):
            return {SINGLE_FILE_NAME: (split.file.location, split.file.stat)}
        directory = parse_location(self.path)
        return {name: (directory / name, stat) for name, stat in directory.walk(bool) if "/." not in f"/{name}"}


def _compute_checksums(files: _FilesByName) -> dict[str, str]:
    return {name: _compute_cached_checksum(location, stat) for name, (location, stat) in files.items()}


@lru_cache
def _compute_cached_checksum(location: Location, stat: FileStat) -> str:
    """Cached because a run needs each checksum twice: in its dry run, and in the stage."""
    checksum = compute_checksum(location)
    location.check_unchanged(stat)
    return checksum
