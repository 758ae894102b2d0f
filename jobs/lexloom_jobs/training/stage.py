"""The step that trains a space. `planners` has a subclass for each kind of training input."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NotRequired, Self, TypedDict

from lexloom.methods import get_method
from lexloom.settings import MethodSettings
from lexloom_jobs.artifacts.stored_space import SpaceSize, StoredSpace
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_registry.catalog.names import CHAMPION
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

_TYPICAL_DIM = 768  # of a space whose settings have no `dim`
# Version 2 of these methods differs from version 1 only for the spaces that it saves in format 2.
_METHODS_CORRECTED_IN_FORMAT_2 = frozenset({"imported", "transformer", "sentence-transformer"})


class SpaceMetadata(TypedDict):
    dim: int
    format: NotRequired[int]  # the lowest that reads the space correctly


@dataclass(frozen=True)
class Training[Input]:
    """The parts of a space's stage that depend on its kind of input."""

    inputs: dict[str, str]
    extra_settings: Metadata  # from outside the space's section of the pipeline file
    load_input: Callable[[ArtifactWriter], Input]  # called where training runs, so with an engine it is pickled
    engine: Engine | None = None


@dataclass(frozen=True)
class TrainedSpace:
    space: StoredSpace
    version: Version | None  # the registered version that has this key, whose files `space` then has


@dataclass(frozen=True)
class PublishedSpace(TrainedSpace):
    """A space as later steps use it and as it is registered: after its alignment."""

    compatibility_metadata: Metadata  # `compatibility`, and `alignment` or `incompatible` where they apply


SpaceStep = Step[PublishedSpace, SpaceSize]


@dataclass(frozen=True, eq=False)
class TrainingStep[Input](Step[TrainedSpace, SpaceSize]):
    space_name: str
    settings: Any  # the method's; some subclasses read keys that their methods have in common

    @classmethod
    def create(cls, name: str, settings: MethodSettings, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> Self:
        dependencies = cls.select_dependencies(settings, corpus, spaces)
        return cls(f"space.{name}", name, settings, *dependencies, setting_keys=("spaces", name))

    @staticmethod
    @abstractmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        """Return the values of the subclass's fields."""

    @abstractmethod
    def prepare_training(self, context: PlanContext) -> Training[Input]: ...

    @abstractmethod
    def estimate_training(self, context: PlanContext) -> ResourceEstimate: ...

    def get_inherited_compatibility(self, context: PlanContext) -> str | None:
        """Return the compatibility id of the space that this one was trained to imitate, if there is one."""
        return None

    def prepare(self, context: PlanContext) -> Work[TrainedSpace]:
        training = self.prepare_training(context)
        compute = partial(_train_space, self.settings, training.load_input, None)
        stage_settings = self.settings.model_dump() | training.extra_settings
        method = get_method(self.settings.method, stage_settings)
        stage = Stage("space", method.version, stage_settings, training.inputs, compute)
        # Training or aligning again might give other vectors than the registered ones, which later stages describe.
        if version := context.versions.find_by_key(self.space_name, stage.key):
            space = StoredSpace.from_version(version)
            return Work.from_result(TrainedSpace(space, version), [space.artifact])

        def collect(artifacts: list[Artifact[SpaceMetadata]]) -> TrainedSpace:
            [artifact] = artifacts
            is_format_2_correction = stage.version == 2 and self.settings.method in _METHODS_CORRECTED_IN_FORMAT_2
            if is_format_2_correction and artifact.metadata.get("format") == 1:
                # The stage's first version gave the same vectors, so a version that it registered stays current.
                version = context.versions.find_by_key(self.space_name, replace(stage, version=1).key)
                if version:
                    return TrainedSpace(StoredSpace.from_version(version), version)
            # Like the alignment, a warm start is no part of a version's key.
            manifest = artifact.manifest.model_copy(update={"key": stage.key})
            return TrainedSpace(StoredSpace(replace(artifact, manifest=manifest)), None)

        if champion := self._find_warm_start(context, stage):
            inputs = {**stage.inputs, "earlier": champion.artifact.digest}
            compute = partial(_train_space, self.settings, training.load_input, champion)
            return Work([replace(stage, inputs=inputs, compute=compute)], collect, training.engine)
        return Work([stage], collect, training.engine)

    def get_result_size(self, result: TrainedSpace) -> SpaceSize:
        return result.space.size

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[SpaceSize]:
        resources = self.estimate_training(context)
        space_bytes = resources.published_bytes or resources.stored_bytes
        size = SpaceSize(self.settings.method, getattr(self.settings, "dim", _TYPICAL_DIM), space_bytes)
        return Estimate([replace(resources, published_bytes=space_bytes)], size)

    def _find_warm_start(self, context: PlanContext, stage: Stage) -> StoredSpace | None:
        supports_warm_start = get_training_spec(self.settings.method, stage.settings).supports_warm_start
        if not (supports_warm_start and context.pipeline.alignment.enabled):
            return None
        champion = context.versions.find_by_alias(self.space_name, CHAMPION)
        if champion and champion.artifact.manifest.settings == stage.settings:
            return StoredSpace.from_version(champion)
        return None


def _train_space(
    settings: MethodSettings,
    load_input: Callable[[ArtifactWriter], Any],
    warm_start_space: StoredSpace | None,
    writer: ArtifactWriter,
) -> SpaceMetadata:
    training_input = load_input(writer)
    if warm_start_space:
        training_input = replace(training_input, warm_start_space=warm_start_space.open())
    space = get_method(settings.method, dict(settings)).train(settings, training_input)
    with writer.open_staging_directory() as directory:
        space.save(directory)
        description_path = directory / "space.json"  # optional, since a method chooses its files
        description = json.loads(description_path.read_bytes()) if description_path.exists() else {}
    return SpaceMetadata(dim=space.embed([]).shape[1], format=description.get("format", 1))
