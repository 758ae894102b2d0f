"""The registered versions of a pipeline's models, as one run sees them."""

from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_registry.catalog.version import Version

if TYPE_CHECKING:  # imports MLflow, which is slow
    from lexloom_registry.catalog.mlflow_registry import Registry


@dataclass
class RegistrySnapshot:
    """Names are those of the pipeline file. Each alias is resolved once, so that all steps see the same champion."""

    pipeline: Pipeline
    registry: Registry | None  # None before a store's first run
    _versions_by_alias: dict[str, dict[str, Version]] = field(default_factory=dict)

    def find_by_alias(self, name: str, alias: str) -> Version | None:
        if self.registry and name not in self._versions_by_alias:
            self._versions_by_alias[name] = self.registry.get_aliased_versions(self.pipeline.get_model_name(name))
        return self._versions_by_alias.get(name, {}).get(alias)

    def find_by_key(self, name: str, key: str) -> Version | None:
        return self.registry.find_by_key(self.pipeline.get_model_name(name), key) if self.registry else None

    def find_latest(self, name: str) -> Version | None:
        return self.registry.find_latest(self.pipeline.get_model_name(name)) if self.registry else None

    def find_source_space(self, embeddings: Version) -> Version | None:
        from lexloom_registry.catalog.dependents import find_source_space  # imports MLflow

        return find_source_space(self.registry, embeddings) if self.registry else None

    def list_latest(self, name: str, max_count: int) -> list[Version]:
        """Return the latest versions, newest first."""
        versions = self.registry.iter_newest_first(self.pipeline.get_model_name(name)) if self.registry else iter(())
        return list(islice(versions, max_count))
