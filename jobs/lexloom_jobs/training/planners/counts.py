"""Training on what Spark has counted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lexloom.training_inputs import ContextCountsInput, CountsInput
from lexloom_jobs.artifacts.count_bands import list_band_files, read_band, read_counts
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE, read_vocabulary
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.preprocessing.context_counts import ContextCountSettings
from lexloom_jobs.preprocessing.cooccurrence import CountsMetadata
from lexloom_jobs.preprocessing.steps import (
    ContextCountsStep,
    CorpusSteps,
    CountsStep,
    TokensStep,
    VocabularyStep,
    count_tokens,
)
from lexloom_jobs.preprocessing.tokenizer_steps import TokenizerStep
from lexloom_jobs.training.distributed_map import EngineMap
from lexloom_jobs.training.stage import SpaceStep, Training, TrainingStep
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True, eq=False)
class CountsTrainingStep(TrainingStep[CountsInput]):
    counts: CountsStep
    tokenizer: TokenizerStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return corpus.counts, corpus.counts_tokenizer

    def prepare_training(self, context: PlanContext) -> Training[CountsInput]:
        matrix, resolved = context.get_result(self.counts), context.get_result(self.tokenizer)

        def load_input(writer: ArtifactWriter) -> CountsInput:
            counts = read_counts(matrix.artifact, matrix.vocabulary_file)
            _, task_concurrency = self._select_strategy(matrix.artifact.metadata, context.engines)
            if task_concurrency:
                spark_map = EngineMap(context.engines.run_on_spark, task_concurrency, writer, reports_progress=False)
                counts = replace(counts, parallel_map=spark_map)
            return CountsInput(counts, resolved.tokenizer)

        inputs = {"counts": matrix.artifact.digest, "vocabulary": matrix.vocabulary_file.entry.checksum}
        window = matrix.artifact.manifest.settings["window"]
        return Training(
            inputs | resolved.stage_inputs, resolved.stage_settings | {"cooccurrence": {"window": window}}, load_input
        )

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        return self._select_strategy(context.get_size(self.counts), context.engines)[0]

    def _select_strategy(self, counts: CountsMetadata, engines: EngineManager) -> tuple[ResourceEstimate, int | None]:
        """Return the resources and, if the counts stay in the store, how many Spark tasks may be submitted at once."""
        word_count, cell_count, slot_count = counts["words"], counts["stored_cells"], engines.local_slots
        footprint = self.settings.estimate_footprint(word_count)
        in_memory = cost_model.estimate_in_memory_counts_training(footprint, cell_count, slot_count)
        estimate_distributed = partial(
            cost_model.estimate_distributed_counts_training, footprint, cell_count, word_count, slot_count
        )
        available_bytes = engines.memory_bytes - cost_model.IDLE_BYTES - estimate_distributed(0).memory_bytes
        fitting_task_count = max(1, int(available_bytes / cost_model.estimate_band_task_bytes(cell_count, word_count)))
        distributed = estimate_distributed(min(slot_count, fitting_task_count))
        max_in_memory_bytes = cost_model.MAX_COUNTS_MEMORY_FRACTION * engines.memory_bytes - cost_model.IDLE_BYTES
        if in_memory.memory_bytes <= max(max_in_memory_bytes, distributed.memory_bytes):
            return in_memory, None
        # Where the slots limit memory already, Spark gets all tasks of a round.
        return distributed, fitting_task_count if fitting_task_count < slot_count else word_count


@dataclass(frozen=True, eq=False)
class ContextCountsTrainingStep(TrainingStep[ContextCountsInput]):
    """Reads the settings `words`, `context`, `positions` and `min_count`."""

    tokens: TokensStep
    vocabulary: VocabularyStep
    counts: Mapping[str, ContextCountsStep]
    tokenizer: TokenizerStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        count_settings = {"presence": ContextCountSettings(settings.words, settings.context)}
        if settings.positions:
            count_settings["positions"] = ContextCountSettings(settings.words, None, settings.min_count)
        counts = {name: corpus.get_context_counts(name, value) for name, value in count_settings.items()}
        return corpus.tokens, corpus.vocabulary, counts, corpus.tokenizer

    def prepare_training(self, context: PlanContext) -> Training[ContextCountsInput]:
        vocabulary_file = context.get_result(self.vocabulary)[VOCABULARY_FILE]
        resolved = context.get_result(self.tokenizer)
        artifacts = {name: context.get_result(step) for name, step in self.counts.items()}

        def load_input(writer: ArtifactWriter) -> ContextCountsInput:
            readers = {
                name: partial(map, read_band, list_band_files(counts).values()) for name, counts in artifacts.items()
            }
            token_count = count_tokens(self.tokens.get_result_size(context.get_result(self.tokens)))
            vocabulary = read_vocabulary(vocabulary_file)
            return ContextCountsInput(
                readers["presence"], readers.get("positions"), vocabulary, token_count, resolved.tokenizer
            )

        inputs = {name: counts.digest for name, counts in artifacts.items()}
        inputs["vocabulary"] = vocabulary_file.entry.checksum
        return Training(inputs | resolved.stage_inputs, resolved.stage_settings, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        footprint = self.settings.estimate_footprint(
            min(self.settings.words, context.get_size(self.vocabulary)["words"])
        )
        return cost_model.estimate_in_memory_counts_training(footprint, 0, context.engines.local_slots)
