"""Training on the token shards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GroupTokenInput, ParallelTokenInput, TokenInput
from lexloom_jobs.artifacts.token_blocks import (
    StoredBlock,
    compute_blocks_digest,
    list_blocks,
    read_blocks,
    read_word_blocks,
)
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE, read_vocabulary
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.preprocessing.steps import CorpusSteps, TokensStep, VocabularyStep, count_tokens
from lexloom_jobs.preprocessing.tokenizer_steps import TokenizerStep
from lexloom_jobs.training import checkpoints
from lexloom_jobs.training.actor_group import ActorGroup
from lexloom_jobs.training.distributed_map import create_ray_map
from lexloom_jobs.training.stage import SpaceStep, Training, TrainingStep
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True, eq=False)
class _TokenShardTrainingStep[Input](TrainingStep[Input]):
    tokens: TokensStep
    vocabulary: VocabularyStep
    tokenizer: TokenizerStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return corpus.tokens, corpus.vocabulary, corpus.tokenizer

    def _get_files(self, context: PlanContext) -> tuple[list[StoredBlock], StoredFile]:
        return list_blocks(context.get_result(self.tokens)), context.get_result(self.vocabulary)[VOCABULARY_FILE]

    def _create_training(
        self, context: PlanContext, load_input: Callable[[ArtifactWriter], Input], engine: Engine | None = None
    ) -> Training[Input]:
        blocks, vocabulary_file = self._get_files(context)
        inputs = {"tokens": compute_blocks_digest(blocks), "vocabulary": vocabulary_file.entry.checksum}
        resolved = context.get_result(self.tokenizer)
        return Training(inputs | resolved.stage_inputs, resolved.stage_settings, load_input, engine)


@dataclass(frozen=True, eq=False)
class TokenTrainingStep(_TokenShardTrainingStep[TokenInput]):
    def prepare_training(self, context: PlanContext) -> Training[TokenInput]:
        load_input = partial(_load_token_input, *self._get_files(context), context.get_result(self.tokenizer).tokenizer)
        return self._create_training(context, load_input, context.engines.get_ray_engine())

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        footprint = self.settings.estimate_footprint(context.get_size(self.vocabulary)["words"])
        return cost_model.estimate_actor_training(footprint)


@dataclass(frozen=True, eq=False)
class ParallelTokenTrainingStep(_TokenShardTrainingStep[ParallelTokenInput[Any]]):
    """Reads the settings `banks` and `count_training_tokens`."""

    def prepare_training(self, context: PlanContext) -> Training[ParallelTokenInput[Any]]:
        def load_input(writer: ArtifactWriter) -> ParallelTokenInput[Any]:
            blocks, vocabulary_file = self._get_files(context)
            vocabulary = read_vocabulary(vocabulary_file)
            footprint = self.settings.estimate_footprint(len(vocabulary.words))
            token_count = self.settings.count_training_tokens(sum(block.token_count for block in blocks))
            actor_bytes = cost_model.estimate_training_actor_bytes(footprint, token_count)
            return ParallelTokenInput(
                partial(read_blocks, blocks, vocabulary_file),
                vocabulary,
                context.get_result(self.tokenizer).tokenizer,
                create_ray_map(context.engines, writer, actor_bytes),
            )

        return self._create_training(context, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        footprint = self.settings.estimate_footprint(context.get_size(self.vocabulary)["words"])
        token_count = self.settings.count_training_tokens(count_tokens(context.get_size(self.tokens)))
        actor_count = context.engines.count_local_actors(
            cost_model.estimate_training_actor_bytes(footprint, token_count)
        )
        return cost_model.estimate_parallel_token_training(
            footprint, token_count, min(self.settings.banks, actor_count)
        )


@dataclass(frozen=True, eq=False)
class GroupTokenTrainingStep(_TokenShardTrainingStep[GroupTokenInput[Any]]):
    """Reads the settings' `estimate_worker_bytes`."""

    def prepare_training(self, context: PlanContext) -> Training[GroupTokenInput[Any]]:
        def load_input(writer: ArtifactWriter) -> GroupTokenInput[Any]:
            blocks, vocabulary_file = self._get_files(context)
            vocabulary, token_count = read_vocabulary(vocabulary_file), sum(block.token_count for block in blocks)
            actor_bytes = self._estimate_actor_bytes(len(vocabulary.words), token_count)
            engine = context.engines.get_ray_group(context.pipeline.resources.mpo_actors, int(actor_bytes))
            store, interval_seconds = context.runner.store, checkpoints.CHECKPOINT_INTERVAL_SECONDS
            stored_checkpoints = checkpoints.StoredCheckpoints(writer.location.name, store, interval_seconds)
            context.runner.claim(stored_checkpoints.stage_paths)
            return GroupTokenInput(
                partial(read_word_blocks, blocks),
                token_count,
                vocabulary,
                context.get_result(self.tokenizer).tokenizer,
                stored_checkpoints,
                run_group=ActorGroup(engine, writer),
                log_curve=partial(context.log_curve, self.space_name),
            )

        return self._create_training(context, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        word_count = context.get_size(self.vocabulary)["words"]
        actor_bytes = self._estimate_actor_bytes(word_count, count_tokens(context.get_size(self.tokens)))
        actor_count = min(context.pipeline.resources.mpo_actors, context.engines.count_local_actors(actor_bytes))
        return cost_model.estimate_group_training(
            self.settings.estimate_footprint(word_count), actor_count * actor_bytes
        )

    def _estimate_actor_bytes(self, word_count: int, token_count: int) -> float:
        return cost_model.estimate_group_actor_bytes(self.settings.estimate_worker_bytes(word_count, token_count))


def _load_token_input(
    blocks: Sequence[StoredBlock], vocabulary_file: StoredFile, tokenizer: Tokenizer, writer: ArtifactWriter
) -> TokenInput:
    return TokenInput(partial(read_blocks, blocks, vocabulary_file), read_vocabulary(vocabulary_file), tokenizer)
