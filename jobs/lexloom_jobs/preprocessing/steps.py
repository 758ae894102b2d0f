"""The plan's steps from corpus files to tokens, counts and records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lexloom.errors import InputError
from lexloom.text.labels import check_labels
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_jobs.artifacts.token_blocks import count_partitions, list_blocks
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN
from lexloom_jobs.corpus.size_estimator import ShardSizeEstimator
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.context_counts import (
    ContextCountSettings,
    ContextCountsMetadata,
    create_context_counts_stage,
)
from lexloom_jobs.preprocessing.cooccurrence import TOKENS_PER_TASK, CountsMetadata, create_counts_stage
from lexloom_jobs.preprocessing.imported_counts import create_imported_counts_stage
from lexloom_jobs.preprocessing.passage_sample import PassageSampleStep
from lexloom_jobs.preprocessing.records import MAX_CORPUS_BYTES, RecordShardMetadata, create_records_stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep
from lexloom_jobs.preprocessing.shard_step import count_tokens as count_tokens
from lexloom_jobs.preprocessing.tokenization import TokenShardMetadata, create_token_stages, list_unread_splits
from lexloom_jobs.preprocessing.tokenizer_steps import PairsStep, PhrasesStep, TokenizerStep
from lexloom_jobs.preprocessing.vocabulary import VocabularyMetadata, create_vocabulary_stage
from lexloom_registry.storage.artifact import Artifact, StoredFile

_TEXT_BYTES_PER_CELL = 8  # in a file of imported counts


@dataclass(frozen=True, eq=False)
class TokensStep(ShardStep[TokenShardMetadata]):
    tokenizer: TokenizerStep

    def create_stages(self, context: PlanContext) -> Sequence[Stage[TokenShardMetadata]]:
        tokenizer, state = context.get_result(self.tokenizer).tokenizer, PipelineState.from_context(context)
        return create_token_stages(context.inputs.shards, context.corpus, tokenizer, state, context.engines)

    def uses_spark(self, context: PlanContext) -> bool:
        return True

    def validate(self, context: PlanContext, shards: list[Artifact[TokenShardMetadata]]) -> None:
        super().validate(context, shards)
        if not any(any(shard.metadata["blocks"]) for shard in shards):
            raise InputError(f"The corpus is empty: {context.corpus.path} holds no words.")

    def estimate_text_sizes(self, context: PlanContext, shard_indices: Sequence[int]) -> list[tuple[int, int]]:
        estimator, shards = ShardSizeEstimator(), context.inputs.shards
        corpus = context.corpus.model_copy(update={"id_field": None})
        unread_splits = shards
        if self.tokenizer in context.results:  # otherwise the phrases are not known yet
            tokenizer = context.get_result(self.tokenizer).tokenizer
            unread_splits = list_unread_splits(shards, corpus, tokenizer, PipelineState.from_context(context))
        return [estimator.estimate(shards[index], unread_splits[index], corpus) for index in shard_indices]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        block_sizes = cost_model.estimate_block_sizes(token_count)
        size = ShardSize(document_count, block_sizes=block_sizes)
        return cost_model.estimate_tokenization(block_sizes, document_count), size


@dataclass(frozen=True, eq=False)
class RecordsStep(ShardStep[RecordShardMetadata]):
    def create_stages(self, context: PlanContext) -> Sequence[Stage[RecordShardMetadata]]:
        pipeline, corpus = context.pipeline, context.corpus
        if not pipeline.reads_labels:
            corpus = corpus.model_copy(update={"label_field": None})
        return [create_records_stage(shard, corpus, context.inputs.tokenizer) for shard in context.inputs.shards]

    def validate(self, context: PlanContext, shards: list[Artifact[RecordShardMetadata]]) -> None:
        super().validate(context, shards)
        _check_text_bytes(self.get_result_size(shards))
        if not context.pipeline.reads_labels:
            return
        try:
            check_labels(sorted({label for shard in shards for label in shard.metadata["labels"]}))
        except InputError as error:
            field_names = next(shard.metadata["fields"] for shard in shards if shard.metadata["fields"])
            raise InputError(
                f"corpus.label_field is {context.corpus.label_field!r}. {error} The fields are: {field_names}."
            ) from error

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        size = ShardSize(document_count, text_bytes=BYTES_PER_TOKEN * token_count)
        return cost_model.estimate_records(token_count, document_count), size

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[list[ShardSize]]:
        estimate = super().estimate(context, cached_artifacts)
        _check_text_bytes(estimate.size)
        return estimate


@dataclass(frozen=True, eq=False)
class VocabularyStep(SingleStageStep[VocabularyMetadata, VocabularyMetadata]):
    tokens: TokensStep

    def create_stage(self, context: PlanContext) -> Stage[VocabularyMetadata]:
        blocks, settings = list_blocks(context.get_result(self.tokens)), context.pipeline.cooccurrence
        state = PipelineState.from_context(context)
        return create_vocabulary_stage(blocks, settings.vocabulary, settings.min_count, context.engines, state)

    def get_result_size(self, result: Artifact[VocabularyMetadata]) -> VocabularyMetadata:
        return result.metadata

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[VocabularyMetadata]:
        token_count, settings = count_tokens(context.get_size(self.tokens)), context.pipeline.cooccurrence
        distinct_count = cost_model.estimate_distinct_words(token_count)
        word_count = int(min(settings.vocabulary, distinct_count / settings.min_count**0.8)) + 1
        size = VocabularyMetadata(words=word_count, distinct_words=int(distinct_count), known_tokens=token_count)
        return Estimate([cost_model.estimate_vocabulary(token_count, word_count, context.engines.local_slots)], size)


@dataclass(frozen=True)
class CountMatrix:
    artifact: Artifact[CountsMetadata]
    vocabulary_file: StoredFile  # names the rows


@dataclass(frozen=True, eq=False)
class CountsStep(Step[CountMatrix, CountsMetadata]):
    def get_result_size(self, result: CountMatrix) -> CountsMetadata:
        return result.artifact.metadata


@dataclass(frozen=True, eq=False)
class CooccurrenceStep(CountsStep):
    tokens: TokensStep
    vocabulary: VocabularyStep

    def prepare(self, context: PlanContext) -> Work[CountMatrix]:
        blocks = list_blocks(context.get_result(self.tokens))
        vocabulary_file = context.get_result(self.vocabulary)[VOCABULARY_FILE]
        window, state = context.pipeline.cooccurrence.window, PipelineState.from_context(context)
        stage = create_counts_stage(blocks, vocabulary_file, window, context.engines, state)
        return Work([stage], lambda artifacts: CountMatrix(artifacts[0], vocabulary_file))

    def after_run(self, context: PlanContext, result: CountMatrix) -> None:
        vocabulary, shards = context.get_result(self.vocabulary), context.get_result(self.tokens)
        tokenizer = context.get_result(self.tokens.tokenizer).tokenizer
        PipelineState.from_context(context).save_counts(vocabulary, result.artifact, shards, tokenizer)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[CountsMetadata]:
        shards, word_count = context.get_size(self.tokens), context.get_size(self.vocabulary)["words"]
        window = context.pipeline.cooccurrence.window
        cell_count = cost_model.estimate_cell_count(count_tokens(shards), word_count, window)
        size = CountsMetadata(stored_cells=cell_count, words=word_count)
        return Estimate([_estimate_counting(context, shards, word_count, window)], size)


@dataclass(frozen=True, eq=False)
class ImportedCountsStep(CountsStep):
    matrix_path: str
    words_path: str

    def prepare(self, context: PlanContext) -> Work[CountMatrix]:
        files = context.inputs.named_files
        stage = create_imported_counts_stage(files[self.matrix_path], files[self.words_path], context.inputs.tokenizer)
        return Work([stage], lambda artifacts: CountMatrix(artifacts[0], artifacts[0][VOCABULARY_FILE]))

    def after_run(self, context: PlanContext, result: CountMatrix) -> None:
        PipelineState.from_context(context).save_counts(result.artifact, result.artifact, [], context.inputs.tokenizer)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[CountsMetadata]:
        cell_count = int(context.inputs.named_files[self.matrix_path].text_bytes / _TEXT_BYTES_PER_CELL)
        size = CountsMetadata(stored_cells=cell_count, words=int((2 * cell_count) ** 0.5) + 1)
        return Estimate([cost_model.estimate_count_import(cell_count)], size)


@dataclass(frozen=True, eq=False)
class ContextCountsStep(SingleStageStep[ContextCountsMetadata]):
    tokens: TokensStep
    vocabulary: VocabularyStep
    settings: ContextCountSettings  # its word count may exceed the vocabulary's

    def create_stage(self, context: PlanContext) -> Stage[ContextCountsMetadata]:
        blocks, vocabulary = list_blocks(context.get_result(self.tokens)), context.get_result(self.vocabulary)
        settings = replace(self.settings, word_count=min(self.settings.word_count, vocabulary.metadata["words"]))
        return create_context_counts_stage(blocks, vocabulary[VOCABULARY_FILE], settings, context.engines)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        word_count = min(self.settings.word_count, context.get_size(self.vocabulary)["words"])
        resources = _estimate_counting(context, context.get_size(self.tokens), word_count, self.settings.window)
        slot_factor = self.settings.depth**0.25  # most pairs occur once, so in only one position slot
        stored_bytes = resources.stored_bytes * slot_factor / self.settings.min_count**2
        scratch_bytes = resources.scratch_bytes * slot_factor
        return Estimate(
            [replace(resources, stored_bytes=stored_bytes, scratch_bytes=scratch_bytes, hint="its words")], None
        )


@dataclass(frozen=True)
class CorpusSteps:
    """The steps that a pipeline's spaces share. A plan holds only those that some space depends on."""

    pipeline: Pipeline
    _context_counts: dict[ContextCountSettings, ContextCountsStep] = field(default_factory=dict)

    @cached_property
    def tokenizer(self) -> TokenizerStep:
        """A space that trains on the corpus takes its tokenizer from this step's result."""
        settings = self.pipeline.tokenizer.phrases
        return TokenizerStep("tokenizer", PhrasesStep("phrases", PairsStep("pairs"), settings) if settings else None)

    @cached_property
    def counts_tokenizer(self) -> TokenizerStep:
        """`tokenizer`, unless the counts are imported: those have no phrases."""
        return TokenizerStep("tokenizer", None) if self.pipeline.cooccurrence.matrix else self.tokenizer

    @cached_property
    def tokens(self) -> TokensStep:
        return TokensStep("tokens", self.tokenizer)

    @cached_property
    def passages(self) -> PassageSampleStep:
        return PassageSampleStep("passages")

    @cached_property
    def records(self) -> RecordsStep:
        return RecordsStep("records")

    @cached_property
    def vocabulary(self) -> VocabularyStep:
        return VocabularyStep("vocabulary", self.tokens)

    @cached_property
    def counts(self) -> CountsStep:
        settings = self.pipeline.cooccurrence
        if settings.matrix and settings.words:
            return ImportedCountsStep("counts", settings.matrix, settings.words)
        return CooccurrenceStep("counts", self.tokens, self.vocabulary)

    def get_context_counts(self, name: str, settings: ContextCountSettings) -> ContextCountsStep:
        """Return one step for all spaces with equal `settings`."""
        step = ContextCountsStep(name, self.tokens, self.vocabulary, settings)
        return self._context_counts.setdefault(settings, step)


def _estimate_counting(
    context: PlanContext, shards: Sequence[ShardSize], word_count: int, window: int
) -> ResourceEstimate:
    token_count, block_count = count_tokens(shards), sum(len(shard.block_sizes) for shard in shards)
    position_count = token_count + window * sum(shard.document_count for shard in shards)
    task_count = count_partitions(block_count, position_count, context.engines.spark_slots, TOKENS_PER_TASK)
    return cost_model.estimate_counting(token_count, word_count, window, task_count, context.engines.local_slots)


def _check_text_bytes(shards: Sequence[ShardSize]) -> None:
    if (text_bytes := sum(shard.text_bytes for shard in shards)) > MAX_CORPUS_BYTES:
        raise InputError(
            f"The corpus has about {text_bytes / 1e9:,.1f} GB of text, which exceeds the method's limit of 2 GB. "
            "Use a subset of the corpus."
        )
