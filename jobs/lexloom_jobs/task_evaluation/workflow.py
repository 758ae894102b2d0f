"""The plan's steps that embed an evaluation's dataset in each space, score the spaces, and compare them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

from lexloom.scoring.significance import Comparison, compare_systems
from lexloom.text.chunking import ChunkSettings
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_jobs.artifacts.stored_space import SpaceSize
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.config.evaluations import EvaluationSettings
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN
from lexloom_jobs.embedding.workflow import EmbeddingsStep
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.task_evaluation.dataset_steps import DatasetStep, plan_dataset
from lexloom_jobs.task_evaluation.item_scores import SystemScores, create_scores_stage, read_main_scores
from lexloom_jobs.task_evaluation.vectors import (
    MAX_DRIVER_CHARACTERS,
    VECTORS_KIND,
    Encoder,
    VectorsMetadata,
    create_vectors_stage,
)
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.formats.embedding_files import select_segments
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

MAX_DRIVER_TEXTS = 10_000  # for each system; the driver scores these about as soon as Spark would have started

log = logging.getLogger(__name__)


class ComparisonMetadata(TypedDict):
    comparisons: list[Comparison]


@dataclass(frozen=True, eq=False)
class VectorsStep(SingleStageStep[VectorsMetadata, int]):
    """Its size is that of its vectors, in bytes."""

    dataset: DatasetStep
    space: SpaceStep
    serving: EmbeddingSettings  # the precision, chunks and dim under which the space is evaluated
    embeddings: EmbeddingsStep | None  # whose segments have vectors under those settings
    preceding_steps: Sequence[VectorsStep] = ()  # of other evaluations, whose texts may be the same

    @property
    def chunks(self) -> ChunkSettings | None:
        return select_chunks(self.dataset, self.serving)

    def create_stage(self, context: PlanContext) -> Stage[VectorsMetadata]:
        def list_reusable_artifacts() -> list[Artifact[VectorsMetadata]]:
            previous_artifacts = PipelineState.from_context(context).list_previous_artifacts(VECTORS_KIND, ())
            return [*map(context.get_result, self.preceding_steps), *previous_artifacts]

        encoder = Encoder(context.get_result(self.space).space, self.serving.precision, self.serving.dim)
        segments = list(select_segments(context.get_result(self.embeddings).files).values()) if self.embeddings else []
        dataset = context.get_result(self.dataset)
        return create_vectors_stage(dataset, encoder, self.chunks, context.runner, segments, list_reusable_artifacts)

    def get_result_size(self, result: Artifact[VectorsMetadata]) -> int:
        return sum(entry.size for entry in result.manifest.files.values())

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[int]:
        return estimate_vectors(context, self.dataset, context.get_size(self.space), self.serving)

    def after_run(self, context: PlanContext, result: Artifact[VectorsMetadata]) -> None:
        method = context.get_result(self.space).space.method
        if self.dataset.settings.task == "classification" and get_training_spec(method).requires_labels:
            message = "Space %s is trained on labels. If evaluation %s has the same documents, its score is too high."
            log.warning(message, self.serving.space, self.dataset.evaluation_name)


@dataclass(frozen=True, eq=False)
class SystemScoresStep(Step[dict[str, Artifact[SystemScores]], None]):
    """A stage for each system."""

    dataset: DatasetStep
    systems: Mapping[str, VectorsStep | None]  # None is the baseline

    def prepare(self, context: PlanContext) -> Work[dict[str, Artifact[SystemScores]]]:
        vectors = {name: context.get_result(step) if step else None for name, step in self.systems.items()}
        return prepare_scoring(context, self.dataset, vectors)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        vector_sizes = [context.get_size(step) if step else None for step in self.systems.values()]
        return estimate_scoring(context, self.dataset, vector_sizes)


@dataclass(frozen=True, eq=False)
class ComparisonStep(SingleStageStep[ComparisonMetadata]):
    """Tests the difference of each pair of systems. It is the last step of an evaluation."""

    scores: SystemScoresStep

    def create_stage(self, context: PlanContext) -> Stage[ComparisonMetadata]:
        artifacts, settings = context.get_result(self.scores), self.scores.dataset.settings
        key_settings = {"task": settings.task, "seed": settings.seed, "systems": list(artifacts)}
        inputs = {name: artifact.digest for name, artifact in artifacts.items()}
        return Stage(
            "evaluation-comparison", 1, key_settings, inputs, partial(_compare_systems, artifacts, settings.seed)
        )

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None, may_use_spark=False)


def select_chunks(dataset: DatasetStep, serving: EmbeddingSettings) -> ChunkSettings | None:
    return serving.chunks if dataset.settings.reads_corpus else None


def estimate_vectors(
    context: PlanContext, dataset_step: DatasetStep, space: SpaceSize, serving: EmbeddingSettings
) -> Estimate[int]:
    dataset = context.get_size(dataset_step)
    row_count = dataset.text_count
    if chunks := select_chunks(dataset_step, serving):
        word_count, size, overlap = int(dataset.text_bytes / BYTES_PER_TOKEN), chunks.size, chunks.overlap
        row_count = cost_model.estimate_chunk_count(word_count, row_count, size, overlap, space.is_pretrained)
    vector_bytes = (row_count + dataset.query_count) * cost_model.estimate_row_bytes(serving.dim or space.dim)
    resources = cost_model.estimate_evaluation_vectors(vector_bytes, dataset.text_bytes, space.memory_bytes)
    return Estimate([resources], vector_bytes, may_use_spark=dataset.text_bytes > MAX_DRIVER_CHARACTERS)


def prepare_scoring(
    context: PlanContext, dataset_step: DatasetStep, vectors: Mapping[str, Artifact[VectorsMetadata] | None]
) -> Work[dict[str, Artifact[SystemScores]]]:
    dataset = context.get_result(dataset_step)
    stages = [create_scores_stage(dataset_step.settings, dataset, artifact) for artifact in vectors.values()]
    engine = context.engines.run_on_spark if dataset.metadata["texts"] > MAX_DRIVER_TEXTS else None
    return Work(stages, lambda artifacts: dict(zip(vectors, artifacts, strict=True)), engine)


def estimate_scoring(
    context: PlanContext, dataset_step: DatasetStep, vector_sizes: Sequence[int | None]
) -> Estimate[None]:
    dataset = context.get_size(dataset_step)
    resources = [
        cost_model.estimate_item_scores(dataset.query_count or dataset.text_count, dataset.text_bytes, vector_bytes)
        for vector_bytes in vector_sizes
    ]
    return Estimate(resources, None, runs_in_tasks=dataset.text_count > MAX_DRIVER_TEXTS, may_use_spark=False)


def get_baseline_name(settings: EvaluationSettings) -> str:
    """No space can have this name, since it has a blank."""
    return "BM25 baseline" if settings.task == "retrieval" else "tf-idf baseline"


def plan_evaluations(
    pipeline: Pipeline, spaces: Mapping[str, SpaceStep], embeddings: Mapping[str, EmbeddingsStep]
) -> dict[str, ComparisonStep]:
    steps = {}
    vector_steps: list[VectorsStep] = []
    for name, settings in pipeline.evaluations.items():
        dataset = plan_dataset(name, settings, pipeline.corpus.label_field if pipeline.corpus else None)
        systems: dict[str, VectorsStep | None] = {}
        for system_name, (entry_name, serving) in _list_systems(pipeline).items():
            space = spaces[serving.space]
            systems[system_name] = step = VectorsStep(
                f"vectors.{name}.{system_name}",
                dataset,
                space,
                serving,
                embeddings.get(entry_name or "") if settings.reads_corpus else None,
                [preceding_step for preceding_step in vector_steps if preceding_step.space is space],
                setting_keys=("evaluations", name),
            )
            vector_steps.append(step)
        systems[get_baseline_name(settings)] = None
        steps[name] = ComparisonStep(f"ranking.{name}", SystemScoresStep(f"evaluation.{name}", dataset, systems))
    return steps


def _list_systems(pipeline: Pipeline) -> dict[str, tuple[str | None, EmbeddingSettings]]:
    """Return the `embeddings` entry of each system, if it has one, and the settings under which it is evaluated.

    A space's first entry gives the settings of the space. A later one with other chunks or another dim is a system too.
    """
    systems: dict[str, tuple[str | None, EmbeddingSettings]] = {}
    for space_name in *pipeline.spaces, *pipeline.versions:
        systems[space_name] = None, EmbeddingSettings(space=space_name)
        variants: set[tuple[ChunkSettings | None, int | None]] = set()
        for name, entry in pipeline.declared_embeddings.items():
            if entry.space == space_name and (entry.chunks, entry.dim) not in variants:
                systems[name if variants else space_name] = name, entry
                variants.add((entry.chunks, entry.dim))
    return systems


def _compare_systems(
    artifacts: Mapping[str, Artifact[SystemScores]], seed: int, writer: ArtifactWriter
) -> ComparisonMetadata:
    scores = {name: read_main_scores(artifact) for name, artifact in artifacts.items()}
    return ComparisonMetadata(comparisons=compare_systems(scores, seed))
