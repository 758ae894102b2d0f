"""A plan is a graph of steps. `executor` computes it, and `dry_run` estimates it.

A stage's key depends on the contents of its inputs, so stages cannot exist before those are computed. A step stands
for the stages of one line of a run's output, such as `tokens`, and creates them once its dependencies have results.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, cast

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.inputs import PipelineInputs
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.errors import prefix_errors
from lexloom_registry.storage.artifact import Artifact


@dataclass(frozen=True)
class Work[Result]:
    """The stages of a step, and how their artifacts become its result."""

    stages: Sequence[Stage]
    collect: Callable[[list[Artifact]], Result]
    engine: Engine | None = None  # None builds them on the driver
    reused_artifacts: Sequence[Artifact] = ()  # of registered versions that replace stages

    @staticmethod
    def from_result[Value](result: Value, reused_artifacts: Sequence[Artifact] = ()) -> Work[Value]:
        return Work((), lambda artifacts: result, reused_artifacts=reused_artifacts)


@dataclass(frozen=True)
class Estimate[Size]:
    """What a step that is not cached would need, and the size that its result would have."""

    resources: Sequence[ResourceEstimate]  # for each stage that would be computed
    size: Size
    runs_in_tasks: bool = False  # then as many stages run at once as there are local slots
    may_use_spark: bool = True  # False if it starts Spark only with `runs_in_tasks`


CachedArtifacts = Sequence[Artifact | None] | None
"""The artifact of each of a step's stages, or None for a missing one. None as a whole if the stages are unknown."""


@dataclass(frozen=True, eq=False)
class Step[Result, Size](ABC):
    """A node of the plan. Its dependencies are the steps in its fields, also inside tuples and mappings.

    `Result` is what later steps compute from. `Size` is what they estimate their resources from.
    """

    name: str
    setting_keys: tuple[str, ...] = field(default=(), kw_only=True)  # the setting that its input errors are about

    @abstractmethod
    def prepare(self, context: PlanContext) -> Work[Result]:
        """Create the stages from the dependencies' results. It must not write anything or start an engine."""

    @abstractmethod
    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[Size]:
        """Estimate from the dependencies' sizes. Only the dry run calls this, for a step that is not cached."""

    def get_result_size(self, result: Result) -> Size:
        """Return the size of a cached result. A step whose `Size` is not None overrides this."""
        return cast(Size, None)

    def compute_without_storing(self, context: PlanContext) -> Result | None:
        """Return the result in a dry run, if that only takes reading and shows that later steps are cached."""
        return None

    def after_run(self, context: PlanContext, result: Result) -> None:  # noqa: B027
        """Do what only a real run may: write state or log a warning."""

    @property
    def dependencies(self) -> list[Step[Any, Any]]:
        return list(_iter_steps([getattr(self, step_field.name) for step_field in fields(self)]))

    def annotate_errors(self) -> AbstractContextManager[None]:
        return prefix_errors(*self.setting_keys) if self.setting_keys else nullcontext()


@dataclass(frozen=True, eq=False)
class SingleStageStep[StageMetadata: Mapping[str, Any] | None, Size = None](Step[Artifact[StageMetadata], Size]):
    """A step whose result is the artifact of its one stage."""

    @abstractmethod
    def create_stage(self, context: PlanContext) -> Stage[StageMetadata]: ...

    def select_engine(self, context: PlanContext) -> Engine | None:
        return None

    def prepare(self, context: PlanContext) -> Work[Artifact[StageMetadata]]:
        return Work([self.create_stage(context)], lambda artifacts: artifacts[0], self.select_engine(context))


@dataclass(frozen=True, eq=False)
class DerivedStep[Result](Step[Result, None]):
    """A step with no stages, which combines the results of its dependencies."""

    @abstractmethod
    def compute_result(self, context: PlanContext) -> Result: ...

    def prepare(self, context: PlanContext) -> Work[Result]:
        return Work.from_result(self.compute_result(context))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([], None)


@dataclass(frozen=True)
class PlanContext:
    """The environment of one walk over a plan, and what the walk has found so far."""

    inputs: PipelineInputs
    runner: StageRunner
    versions: RegistrySnapshot
    reads_changed_files: bool = False  # for `--dry-run`; the check before a real run only has time for their start
    log_curve: Callable[[str, Mapping[str, list[float]]], None] = lambda space_name, curve: None  # while it trains
    results: dict[Step[Any, Any], Any] = field(default_factory=dict)  # always real, never estimated
    sizes: dict[Step[Any, Any], Any] = field(default_factory=dict)  # only in a dry run

    @property
    def pipeline(self) -> Pipeline:
        return self.inputs.pipeline

    @property
    def corpus(self) -> CorpusSettings:
        assert self.pipeline.corpus, "a pipeline that reads a corpus has one"
        return self.pipeline.corpus

    @property
    def engines(self) -> EngineManager:
        return self.runner.engines

    def get_result[Result](self, step: Step[Result, Any]) -> Result:
        return self.results[step]

    def get_size[Size](self, step: Step[Any, Size]) -> Size:
        return self.sizes[step]


def sort_steps(targets: Iterable[Step[Any, Any]]) -> list[Step[Any, Any]]:
    """Return the targets in order, each after those of its dependencies that have not been listed yet."""
    sorted_steps: dict[Step[Any, Any], None] = {}

    def add_step(step: Step[Any, Any]) -> None:
        if step not in sorted_steps:
            for dependency in step.dependencies:
                add_step(dependency)
            sorted_steps[step] = None

    for target in targets:
        add_step(target)
    return list(sorted_steps)


def _iter_steps(value: object) -> Iterator[Step[Any, Any]]:
    if isinstance(value, Step):
        yield value
    elif isinstance(value, Mapping):
        yield from _iter_steps(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _iter_steps(item)
