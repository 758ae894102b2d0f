"""A trained space, as the stages after training see it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from lexloom.methods import get_method
from lexloom.spaces import Space
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution import cost_model
from lexloom_registry.catalog.version import Version
from lexloom_registry.formats.model_card import strip_description_files
from lexloom_registry.storage.artifact import Artifact


@dataclass(frozen=True)
class SpaceSize:
    """What estimates need to know about a space, which may not exist yet."""

    method: str
    dim: int
    stored_bytes: float

    @property
    def is_pretrained(self) -> bool:
        return get_training_spec(self.method).source == "model"

    @property
    def memory_bytes(self) -> float:
        """The estimated memory of a process that opens the space."""
        return cost_model.estimate_open_space_bytes(self.stored_bytes, self.is_pretrained)


@dataclass(frozen=True)
class StoredSpace:
    artifact: Artifact

    @classmethod
    def from_version(cls, version: Version) -> Self:
        return cls(strip_description_files(version.artifact))

    def __hash__(self) -> int:
        return hash(self.artifact.location)

    @property
    def method(self) -> str:
        return self.artifact.manifest.settings["method"]

    @property
    def size(self) -> SpaceSize:
        stored_bytes = sum(entry.size for entry in self.artifact.manifest.files.values())
        return SpaceSize(self.method, self.artifact.metadata["dim"], stored_bytes)

    def select_engine(self, engines: EngineManager) -> Engine | None:
        """Return Ray for a pretrained model. Any other space runs wherever its caller does."""
        size = self.size
        if not size.is_pretrained:
            return None
        cpus_per_gpu = cost_model.estimate_cpus_per_gpu(size.stored_bytes)
        return engines.get_ray_engine(
            use_gpu=True, actor_memory_bytes=int(size.memory_bytes), cpus_per_gpu=cpus_per_gpu
        )

    def open(self) -> Space:
        """Open the space. Each process caches the last one, for its next task."""
        return _open_cached_space(self)[0]


@lru_cache(maxsize=1)
def _open_cached_space(space: StoredSpace) -> tuple[Space, object]:
    _open_cached_space.cache_clear()  # frees the previous model before the next is loaded
    download_directory = None
    directory = space.artifact.find_verified_directory()
    if directory is None:
        download_directory = TemporaryDirectory()  # deleted when the cache drops it
        directory = Path(download_directory.name)
        space.artifact.copy_to(directory)
    return get_method(space.method).open_space(directory), download_directory
