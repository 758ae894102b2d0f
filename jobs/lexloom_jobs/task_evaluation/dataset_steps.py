"""The plan's steps that build an evaluation's dataset, from the corpus and the evaluation's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from lexloom.errors import InputError
from lexloom_jobs.config.evaluations import EvaluationSettings
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.evaluation_files import EvaluationFiles
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep, is_large_corpus
from lexloom_jobs.task_evaluation import dataset, sampling
from lexloom_jobs.task_evaluation.dataset import DatasetMetadata
from lexloom_jobs.task_evaluation.sampling import LevelCounts, Population, SampleSize
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest


@dataclass(frozen=True)
class DatasetSize:
    text_count: int
    query_count: int
    text_bytes: float


@dataclass(frozen=True, eq=False)
class LevelCountsStep(ShardStep[LevelCounts]):
    population: Population

    def create_stages(self, context: PlanContext) -> Sequence[Stage[LevelCounts]]:
        return [
            sampling.create_level_counts_stage(shard, context.corpus, self.population)
            for shard in context.inputs.shards
        ]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        return cost_model.estimate_listing(0), ShardSize(document_count)

    def validate(self, context: PlanContext, shards: list[Artifact[LevelCounts]]) -> None:
        super().validate(context, shards)
        field = self.population.field
        if not field or any(any(shard.metadata["annotated_levels"]) for shard in shards):
            return
        if any(shard.metadata["multilabel"] for shard in shards):
            raise InputError(f"The field {field!r} holds several labels in every document that has any, expected one.")
        field_names = next(filter(None, (shard.metadata["fields"] for shard in shards)), "none")
        raise InputError(f"No document has a value in the field {field!r}. The fields are: {field_names}.")


@dataclass(frozen=True, eq=False)
class CandidatesStep(Step[list[Artifact[None]], None]):
    evaluation_name: str
    levels: LevelCountsStep
    sample_size: SampleSize

    def prepare(self, context: PlanContext) -> Work[list[Artifact[None]]]:
        shard_counts = [artifact.metadata for artifact in context.get_result(self.levels)]
        judged_ids = context.inputs.evaluations[self.evaluation_name].judged_ids
        create_stage = partial(
            sampling.create_candidates_stage,
            corpus=context.corpus,
            population=self.levels.population,
            min_levels=sampling.select_min_levels(shard_counts, self.sample_size),
            judged_ids=frozenset(judged_ids),
            judged_ids_digest=compute_digest(judged_ids),
        )
        return Work(list(map(create_stage, context.inputs.shards)), list, _select_corpus_engine(context))

    def estimate_sample(self, context: PlanContext, oversampling_factor: float = 1) -> tuple[int, float]:
        """Return the number of documents and their size in bytes."""
        corpus_count = max(1, sum(shard.document_count for shard in context.get_size(self.levels)))
        corpus_bytes = sum(split.text_bytes for shard in context.inputs.shards for split in shard)
        sampled_count = oversampling_factor * max(self.sample_size.document_count, self.sample_size.annotated_count)
        judged_count = len(context.inputs.evaluations[self.evaluation_name].judged_ids)
        document_count = min(corpus_count, int(sampled_count) + judged_count)
        return document_count, corpus_bytes * document_count / corpus_count

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        shard_count = len(context.inputs.shards)
        missing_count = shard_count if cached_artifacts is None else cached_artifacts.count(None)
        _, text_bytes = self.estimate_sample(context, 2 * sampling.CANDIDATE_FACTOR)  # a level halves the count
        resources = cost_model.estimate_evaluation_texts(text_bytes / shard_count, text_bytes / shard_count)
        return Estimate([resources] * missing_count, None, is_large_corpus(context), may_use_spark=False)


@dataclass(frozen=True, eq=False)
class DatasetStep(SingleStageStep[DatasetMetadata, DatasetSize]):
    evaluation_name: str
    settings: EvaluationSettings
    candidates: CandidatesStep | None  # None for rated pairs

    def create_stage(self, context: PlanContext) -> Stage[DatasetMetadata]:
        files = context.inputs.evaluations[self.evaluation_name]
        settings, inputs = (
            self.settings.model_dump(include={"task", "documents", "max_queries"}),
            {"files": files.digest},
        )
        compute = partial(dataset.write_pairs_dataset, files.pairs)
        if self.candidates:
            shards = context.get_result(self.candidates)
            inputs["candidates"] = compute_digest([shard.digest for shard in shards])
            compute = partial(_write_sampled_dataset, self.settings, files, shards, self.candidates.sample_size)
        return Stage("evaluation-dataset", 3, settings, inputs, compute)

    def select_engine(self, context: PlanContext) -> Engine | None:
        return _select_corpus_engine(context) if self.candidates else None

    def get_result_size(self, result: Artifact[DatasetMetadata]) -> DatasetSize:
        metadata = result.metadata
        return DatasetSize(metadata["texts"], metadata["counts"].get("queries", 0), metadata["characters"])

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[DatasetSize]:
        files = context.inputs.evaluations[self.evaluation_name]
        if self.candidates:
            text_count, text_bytes = self.candidates.estimate_sample(context)
            _, candidate_bytes = self.candidates.estimate_sample(context, 2 * sampling.CANDIDATE_FACTOR)
        else:
            text_count = 2 * len(files.pairs)
            text_bytes = candidate_bytes = sum(len(left) + len(right) for left, right, _ in files.pairs)
        query_count = len(files.judgements.texts) if files.judgements else 0
        if self.settings.query_field:
            query_count = min(text_count, self.settings.max_queries)
        resources = cost_model.estimate_evaluation_texts(candidate_bytes, text_bytes)
        return Estimate([resources], DatasetSize(text_count, query_count, text_bytes), may_use_spark=False)


def plan_dataset(name: str, settings: EvaluationSettings, default_label_field: str | None) -> DatasetStep:
    keys, candidates = ("evaluations", name), None
    if settings.reads_corpus:
        if settings.task == "classification":
            population = Population(settings.seed, settings.label_field or default_label_field, is_label=True)
            sample_size = SampleSize(0, settings.documents)
        else:
            population = Population(settings.seed, settings.query_field)
            annotated_count = min(settings.documents, settings.max_queries) if settings.query_field else 0
            sample_size = SampleSize(settings.documents, annotated_count)
        levels = LevelCountsStep(f"population.{name}", population, setting_keys=keys)
        candidates = CandidatesStep(f"candidates.{name}", name, levels, sample_size, setting_keys=keys)
    return DatasetStep(f"dataset.{name}", name, settings, candidates, setting_keys=keys)


def _select_corpus_engine(context: PlanContext) -> Engine | None:
    return context.engines.run_on_spark if is_large_corpus(context) else None


def _write_sampled_dataset(
    settings: EvaluationSettings,
    files: EvaluationFiles,
    shard_candidates: Sequence[Artifact[None]],
    sample_size: SampleSize,
    writer: ArtifactWriter,
) -> DatasetMetadata:
    sample = sampling.read_sample(shard_candidates, sample_size, frozenset(files.judged_ids))
    if files.judgements:
        return dataset.write_judged_dataset(sample, files.judgements, files.judged_ids, writer)
    if settings.query_field:
        return dataset.write_query_field_dataset(sample, settings.max_queries, writer)
    return dataset.write_labelled_dataset(sample, writer)
