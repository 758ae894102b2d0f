"""The plan's steps that align a trained space and score it."""

from dataclasses import dataclass, replace
from typing import Any

from lexloom.methods import get_method
from lexloom.settings import MethodSettings
from lexloom_jobs.artifacts.stored_space import SpaceSize, StoredSpace
from lexloom_jobs.config.pipeline import AlignmentSettings
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.evaluation.alignment import (
    AlignmentMetadata,
    create_alignment_stage,
    describe_first_version,
    find_limit_violation,
)
from lexloom_jobs.evaluation.scores import ScoresMetadata, create_scores_stage
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.training.stage import PublishedSpace, SpaceStep, TrainingStep
from lexloom_registry.catalog.names import CHAMPION
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.artifact import Artifact

_COMPATIBILITY_ID_LENGTH = 12


@dataclass(frozen=True, eq=False)
class RegisteredSpaceStep(Step[PublishedSpace, SpaceSize]):
    """A space of the pipeline's `versions` section."""

    def prepare(self, context: PlanContext) -> Work[PublishedSpace]:
        return Work.from_result(_use_version(context.inputs.versions[self.name]))

    def get_result_size(self, result: PublishedSpace) -> SpaceSize:
        return result.space.size

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[SpaceSize]:
        raise AssertionError("a step without stages and dependencies always has a result")


@dataclass(frozen=True, eq=False)
class AlignmentStep(Step[PublishedSpace, SpaceSize]):
    """Gives a trained space its compatibility id. It has a stage only if the space can be aligned to a champion."""

    space_name: str
    training: TrainingStep[Any]

    def prepare(self, context: PlanContext) -> Work[PublishedSpace]:
        trained = context.get_result(self.training)
        if trained.version:
            return Work.from_result(_use_version(trained.version))
        if compatibility := self.training.get_inherited_compatibility(context):
            return Work.from_result(PublishedSpace(trained.space, None, {"compatibility": compatibility}))
        champion = context.versions.find_by_alias(self.space_name, CHAMPION)
        if not champion:
            return Work.from_result(_start_compatibility_id(trained.space, None))
        if reason := _find_unalignable_reason(context, self.training.settings, champion):
            return Work.from_result(_start_compatibility_id(trained.space, reason))
        limits = context.pipeline.alignment
        stage = create_alignment_stage(trained.space, StoredSpace.from_version(champion), limits)
        return Work([stage], lambda artifacts: _apply_alignment(trained.space, artifacts[0], champion, limits))

    def get_result_size(self, result: PublishedSpace) -> SpaceSize:
        return result.space.size

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[SpaceSize]:
        size, champion = context.get_size(self.training), context.versions.find_by_alias(self.space_name, CHAMPION)
        if not champion or _find_unalignable_reason(context, self.training.settings, champion):
            return Estimate([], size)
        champion_size = StoredSpace.from_version(champion).size
        memory_bytes = champion_size.memory_bytes + 3 * champion_size.stored_bytes
        return Estimate([ResourceEstimate(memory_bytes, champion_size.stored_bytes)], size)


@dataclass(frozen=True, eq=False)
class ScoresStep(SingleStageStep[ScoresMetadata]):
    space: SpaceStep

    def create_stage(self, context: PlanContext) -> Stage[ScoresMetadata]:
        return create_scores_stage(context.get_result(self.space).space)

    def select_engine(self, context: PlanContext) -> Engine | None:
        return context.get_result(self.space).space.select_engine(context.engines)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        size = context.get_size(self.space)
        return Estimate([ResourceEstimate(size.memory_bytes)], None, size.is_pretrained)


def _use_version(version: Version) -> PublishedSpace:
    return PublishedSpace(StoredSpace.from_version(version), version, {"compatibility": version.compatibility})


def _find_unalignable_reason(context: PlanContext, settings: MethodSettings, champion: Version) -> str | None:
    if not (context.pipeline.alignment.enabled and get_method(settings.method, dict(settings)).aligner):
        return "it is not aligned"
    return "the method changed" if champion.artifact.manifest.kind != settings.method else None


def _apply_alignment(
    trained: StoredSpace, alignment: Artifact[AlignmentMetadata], champion: Version, limits: AlignmentSettings
) -> PublishedSpace:
    if "alignment" not in alignment.metadata:
        return _start_compatibility_id(
            trained, "it differs from the champion in shape, labels, tokenizer, pooling or every word"
        )
    manifest = trained.artifact.manifest.model_copy(update={"files": alignment.manifest.files})
    aligned = StoredSpace(replace(alignment, manifest=manifest))
    mismatches, first_version = alignment.metadata["alignment"], describe_first_version(champion)
    metadata: Metadata = {"alignment": {"to": champion.number, **mismatches}}
    named_mismatches = {champion.reference: mismatches["champion"], first_version: mismatches["first"]}
    if violation := find_limit_violation(named_mismatches, limits):
        return PublishedSpace(
            aligned, None, metadata | _start_compatibility_id(aligned, violation).compatibility_metadata
        )
    return PublishedSpace(
        aligned, None, metadata | {"compatibility": champion.compatibility, "first_compatible": first_version}
    )


def _start_compatibility_id(space: StoredSpace, reason: str | None) -> PublishedSpace:
    metadata = {"compatibility": space.artifact.digest[:_COMPATIBILITY_ID_LENGTH]}
    return PublishedSpace(space, None, metadata | ({"incompatible": reason} if reason else {}))
