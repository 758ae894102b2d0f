"""Training on whole documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lexloom.settings import Footprint, MethodSettings
from lexloom.training_inputs import DocumentInput, LabeledTextInput
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.preprocessing.records import compute_column_digest, read_column
from lexloom_jobs.preprocessing.shard_step import ShardSize
from lexloom_jobs.preprocessing.steps import CorpusSteps, RecordsStep
from lexloom_jobs.preprocessing.tokenizer_steps import TokenizerStep
from lexloom_jobs.training.distributed_map import EngineMap, create_ray_map
from lexloom_jobs.training.stage import SpaceStep, Training, TrainingStep
from lexloom_registry.storage.artifact_writer import ArtifactWriter

_JOBS_PER_SPARK_SLOT = 16
_TOKENS_PER_SENTENCE = 15


@dataclass(frozen=True, eq=False)
class LabeledTextTrainingStep(TrainingStep[LabeledTextInput]):
    records: RecordsStep
    spaces: Mapping[str, SpaceStep]
    tokenizer: TokenizerStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return corpus.records, {name: spaces[name] for name in settings.get_dependency_names()}, corpus.tokenizer

    def prepare_training(self, context: PlanContext) -> Training[LabeledTextInput]:
        shards, resolved = context.get_result(self.records), context.get_result(self.tokenizer)
        spaces = {name: context.get_result(step).space for name, step in self.spaces.items()}

        def load_input(writer: ArtifactWriter) -> LabeledTextInput:
            footprint, token_count = _estimate_footprint(self.settings, self.records.get_result_size(shards))
            actor_bytes = cost_model.estimate_training_actor_bytes(footprint, token_count)
            return LabeledTextInput(
                read_column(shards, "text"),
                read_column(shards, "label"),
                resolved.tokenizer,
                create_ray_map(context.engines, writer, actor_bytes),
                {name: space.open() for name, space in spaces.items()},
            )

        inputs = {column: compute_column_digest(shards, column) for column in ("text", "label")}
        inputs |= {f"space.{name}": space.artifact.digest for name, space in spaces.items()}
        return Training(inputs | resolved.stage_inputs, resolved.stage_settings, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        shards = context.get_size(self.records)
        footprint, token_count = _estimate_footprint(self.settings, shards)
        label_count = max(2, len({label for shard in shards for label in shard.labels}))
        actor_count = context.engines.count_local_actors(
            cost_model.estimate_training_actor_bytes(footprint, token_count)
        )
        space_bytes = sum(context.get_size(step).stored_bytes for step in self.spaces.values())
        return cost_model.estimate_classifier_training(footprint, token_count, label_count, actor_count, space_bytes)


@dataclass(frozen=True, eq=False)
class DocumentTrainingStep(TrainingStep[DocumentInput[Any]]):
    """Reads the settings `unit`, `texts`, `dim` and `neighbors`."""

    records: RecordsStep
    tokenizer: TokenizerStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return corpus.records, corpus.tokenizer

    def prepare_training(self, context: PlanContext) -> Training[DocumentInput[Any]]:
        shards, resolved, engines = (
            context.get_result(self.records),
            context.get_result(self.tokenizer),
            context.engines,
        )

        def load_input(writer: ArtifactWriter) -> DocumentInput[Any]:
            parallel_map = EngineMap(engines.run_on_spark, _JOBS_PER_SPARK_SLOT * engines.spark_slots, writer)
            return DocumentInput(
                read_column(shards, "text"), read_column(shards, "id"), resolved.tokenizer, parallel_map
            )

        inputs = {column: compute_column_digest(shards, column) for column in ("text", "id")}
        return Training(inputs | resolved.stage_inputs, resolved.stage_settings, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        settings, shards = self.settings, context.get_size(self.records)
        footprint, token_count = _estimate_footprint(settings, shards)
        if settings.unit == "sentence":
            text_count = token_count // _TOKENS_PER_SENTENCE
        else:
            text_count = sum(shard.document_count for shard in shards)
        return cost_model.estimate_topic_training(
            footprint,
            token_count,
            min(settings.texts, text_count),
            settings.dim,
            settings.neighbors,
            context.engines.local_slots,
        )


def _estimate_footprint(settings: MethodSettings, shards: Sequence[ShardSize]) -> tuple[Footprint, int]:
    """Also returns the estimated token count, since records are not tokenized."""
    token_count = sum(shard.text_bytes for shard in shards) // BYTES_PER_TOKEN
    return settings.estimate_footprint(int(cost_model.estimate_distinct_words(token_count))), token_count
