"""The plan's steps of a study: sample, features, distances, statistics and summary."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lexloom_jobs.config.study import DistanceSettings, StudySettings
from lexloom_jobs.corpus.document_reader import ReadCounters
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep
from lexloom_jobs.study import distances
from lexloom_jobs.study.distances import DistanceMetadata, create_distance_stage
from lexloom_jobs.study.examples import create_examples_stage
from lexloom_jobs.study.features import (
    VECTORS_FILE,
    CloudSettings,
    FeaturesMetadata,
    create_features_stage,
    format_diagrams_file_name,
)
from lexloom_jobs.study.sampling import (
    DOCUMENTS_FILE,
    TEXTS_FILE,
    SampleMetadata,
    create_candidates_stage,
    create_sample_stage,
)
from lexloom_jobs.study.statistics import (
    AgreementMetadata,
    MatrixWithGeometry,
    create_agreement_stage,
    create_geometry_stage,
)
from lexloom_jobs.study.summary import StudyMetadata, StudyResults, create_study_stage
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.storage.artifact import Artifact, StoredFile

_MAX_EMPTY_FRACTION = 0.2  # of the sample, before a warning

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class CandidatesStep(ShardStep[ReadCounters]):
    settings: StudySettings

    def create_stages(self, context: PlanContext) -> Sequence[Stage[ReadCounters]]:
        sample_size, seed = self.settings.documents, self.settings.seed
        return [create_candidates_stage(shard, context.corpus, sample_size, seed) for shard in context.inputs.shards]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        resources = cost_model.estimate_candidates(token_count, document_count, self.settings.documents)
        return resources, ShardSize(document_count)


@dataclass(frozen=True, eq=False)
class SampleStep(SingleStageStep[SampleMetadata, int]):
    """Its size is the number of documents."""

    candidates: CandidatesStep

    def create_stage(self, context: PlanContext) -> Stage[SampleMetadata]:
        return create_sample_stage(context.get_result(self.candidates), self.candidates.settings.documents)

    def get_result_size(self, result: Artifact[SampleMetadata]) -> int:
        return result.metadata["documents"]

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[int]:
        document_count = sum(shard.document_count for shard in context.get_size(self.candidates))
        return Estimate([ResourceEstimate()], min(self.candidates.settings.documents, document_count))


@dataclass(frozen=True, eq=False)
class FeaturesStep(SingleStageStep[FeaturesMetadata]):
    sample: SampleStep
    space_name: str
    space: SpaceStep
    cloud_settings: CloudSettings

    def create_stage(self, context: PlanContext) -> Stage[FeaturesMetadata]:
        space, texts_file = context.get_result(self.space).space, context.get_result(self.sample)[TEXTS_FILE]
        return create_features_stage(space, texts_file, self.cloud_settings, context.runner)

    def after_run(self, context: PlanContext, result: Artifact[FeaturesMetadata]) -> None:
        empty_count, sample_size = result.metadata["empty"], context.get_result(self.sample).metadata["documents"]
        if empty_count > _MAX_EMPTY_FRACTION * sample_size:
            message = "Space %s has no in-vocabulary word in %d of the study's %d texts, which dominates its distances."
            log.warning(message, self.space_name, empty_count, sample_size)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        has_diagrams, space_bytes = bool(self.cloud_settings.landmarks), context.get_size(self.space).memory_bytes
        return Estimate([cost_model.estimate_features(context.get_size(self.sample), has_diagrams, space_bytes)], None)


@dataclass(frozen=True, eq=False)
class DistanceStep(SingleStageStep[DistanceMetadata]):
    sample: SampleStep
    features: FeaturesStep | None  # None for a distance between the texts themselves
    settings: DistanceSettings

    def get_items_file(self, context: PlanContext) -> StoredFile:
        """Return the texts, vectors or diagrams that the metric compares."""
        if not self.features:
            return context.get_result(self.sample)[TEXTS_FILE]
        homology = self.settings.homology
        file_name = VECTORS_FILE if homology is None else format_diagrams_file_name(homology)
        return context.get_result(self.features)[file_name]

    def create_stage(self, context: PlanContext) -> Stage[DistanceMetadata]:
        sample_size = context.get_result(self.sample).metadata["documents"]
        return create_distance_stage(self.settings.metric, self.get_items_file(context), sample_size, context.runner)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        sample_size = context.get_size(self.sample)
        is_dense = sample_size <= distances.MAX_DENSE_DOCUMENTS
        return Estimate([cost_model.estimate_distances(sample_size, is_dense, context.engines.local_slots)], None)


@dataclass(frozen=True, eq=False)
class ExamplesStep(SingleStageStep[None]):
    sample: SampleStep
    space: SpaceStep
    example_count: int

    def create_stage(self, context: PlanContext) -> Stage[None]:
        space, texts_file = context.get_result(self.space).space, context.get_result(self.sample)[TEXTS_FILE]
        return create_examples_stage(space, texts_file, self.example_count)

    def select_engine(self, context: PlanContext) -> Engine | None:
        return context.get_result(self.space).space.select_engine(context.engines)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None)


@dataclass(frozen=True, eq=False)
class GeometryStep(Step[dict[str, MatrixWithGeometry], None]):
    """A stage for each distance matrix."""

    sample: SampleStep
    matrices: Mapping[str, DistanceStep]
    seed: int

    def prepare(self, context: PlanContext) -> Work[dict[str, MatrixWithGeometry]]:
        matrices = [context.get_result(step) for step in self.matrices.values()]
        documents_file = context.get_result(self.sample)[DOCUMENTS_FILE]
        return Work(
            [create_geometry_stage(matrix, documents_file, self.seed) for matrix in matrices],
            lambda geometries: dict(zip(self.matrices, zip(matrices, geometries, strict=True), strict=True)),
            _select_statistics_engine(context, self.sample, len(matrices)),
        )

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return _estimate_statistics(context, self.sample, len(self.matrices))


@dataclass(frozen=True, eq=False)
class AgreementStep(Step[dict[tuple[str, str], Artifact[AgreementMetadata]], None]):
    """A stage for each pair of distances."""

    geometry: GeometryStep
    pairs: Sequence[tuple[str, str]]
    settings: StudySettings

    def prepare(self, context: PlanContext) -> Work[dict[tuple[str, str], Artifact[AgreementMetadata]]]:
        matrices, permutation_count = context.get_result(self.geometry), self.settings.permutations
        stages = [
            create_agreement_stage(matrices[left], matrices[right], permutation_count, self.settings.seed)
            for left, right in self.pairs
        ]
        engine = _select_statistics_engine(context, self.geometry.sample, len(stages))
        return Work(stages, lambda artifacts: dict(zip(self.pairs, artifacts, strict=True)), engine)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return (
            _estimate_statistics(context, self.geometry.sample, len(self.pairs)) if self.pairs else Estimate([], None)
        )


@dataclass(frozen=True, eq=False)
class SummaryStep(SingleStageStep[StudyMetadata]):
    sample: SampleStep
    matrices: Mapping[str, DistanceStep]
    features: Mapping[str, FeaturesStep]
    examples: Mapping[str, ExamplesStep]
    geometry: GeometryStep
    agreement: AgreementStep

    def create_stage(self, context: PlanContext) -> Stage[StudyMetadata]:
        results = StudyResults(
            context.get_result(self.sample)[DOCUMENTS_FILE],
            context.get_result(self.geometry),
            context.get_result(self.agreement),
            {name: context.get_result(step) for name, step in self.features.items()},
            {name: context.get_result(step) for name, step in self.examples.items()},
        )
        settings = self.agreement.settings.model_dump(include={"seed", "landmarks", "permutations"})
        settings["distances"] = {
            name: step.settings.model_dump(exclude_none=True) for name, step in self.matrices.items()
        }
        return create_study_stage(results, settings)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None)


def _runs_statistics_in_tasks(context: PlanContext, document_count: int, stage_count: int) -> bool:
    """A task has one CPU. Stages that would leave local CPUs idle run in turn on the driver, each on all of them."""
    return document_count > distances.MAX_DENSE_DOCUMENTS and stage_count >= context.engines.local_slots


def _select_statistics_engine(context: PlanContext, sample: SampleStep, stage_count: int) -> Engine | None:
    document_count = context.get_result(sample).metadata["documents"]
    return context.engines.run_on_spark if _runs_statistics_in_tasks(context, document_count, stage_count) else None


def _estimate_statistics(context: PlanContext, sample: SampleStep, stage_count: int) -> Estimate[None]:
    document_count = context.get_size(sample)
    if _runs_statistics_in_tasks(context, document_count, stage_count):
        return Estimate([cost_model.estimate_statistics(document_count, 1)] * stage_count, None, runs_in_tasks=True)
    return Estimate([cost_model.estimate_statistics(document_count, context.engines.cpu_count)], None)
