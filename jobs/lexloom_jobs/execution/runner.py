"""Builds the stages that the store lacks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from lexloom.utils.progress import progress_range, report_progress
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.store import Store

_MAX_WEIGHT_RATIO = 1.25  # of one stage, to the total weight for each Spark slot


@dataclass(frozen=True)
class StageRunner:
    store: Store
    engines: EngineManager
    claim: Callable[[Sequence[str]], None] = lambda paths: None  # protects stage paths from `gc` during the run

    def find_artifacts(self, stages: Sequence[Stage]) -> list[Artifact | None]:
        return Artifact.find_all([self.store.stages / stage.path for stage in stages])

    def build_missing(
        self,
        stages: Sequence[Stage],
        engine: Engine | None,
        progress_context: AbstractContextManager[None] | None = None,
    ) -> list[Artifact]:
        """Return each stage's artifact. Without an `engine` the driver builds them, and may start tasks itself.

        A task commits its stage, so finished ones survive a crash. `progress_context` is entered if any is missing.
        """
        self.claim([stage.path for stage in stages])
        artifacts = {artifact.manifest.key: artifact for artifact in self.find_artifacts(stages) if artifact}
        missing_stages = list({stage.key: stage for stage in stages if stage.key not in artifacts}.values())
        if missing_stages:
            if missing_stages[0].precheck:
                missing_stages[0].precheck()
            with progress_context or nullcontext():
                artifacts |= {artifact.manifest.key: artifact for artifact in self._build(missing_stages, engine)}
        return [artifacts[stage.key] for stage in stages]

    def _build(self, stages: Sequence[Stage], engine: Engine | None) -> list[Artifact]:
        driver_stages, tasks = [], []
        max_weight = _MAX_WEIGHT_RATIO * sum(stage.weight for stage in stages) / self.engines.spark_slots
        for stage in sorted(stages, key=lambda stage: -stage.weight):  # so that the last tasks are short
            if stage.compute_distributed and stage.weight > max_weight:
                driver_stages.append(replace(stage, compute=stage.compute_distributed))
            elif engine:
                tasks.append(stage.create_task(self.store))
            else:
                driver_stages.append(stage)
        artifacts = []
        for index, stage in enumerate(driver_stages):
            with progress_range(index / len(stages), (index + 1) / len(stages)):
                artifacts.append(stage.build(self.store))
                report_progress(1)
        with progress_range(len(driver_stages) / len(stages), 1):
            return artifacts + (engine(tasks) if engine and tasks else [])
