"""The plan's steps that give the tokenizer of the spaces that train on the corpus."""

from collections.abc import Sequence
from dataclasses import dataclass

from lexloom.text.phrases import PhraseSettings
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, DerivedStep, Estimate, PlanContext, SingleStageStep
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.preprocessing.phrases import (
    PHRASES_FILE,
    TOKENS_PER_TASK,
    PairShardMetadata,
    PhrasesMetadata,
    create_pairs_stage,
    create_phrases_stage,
)
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep, count_tokens


@dataclass(frozen=True, eq=False)
class PairsStep(ShardStep[PairShardMetadata]):
    def create_stages(self, context: PlanContext) -> Sequence[Stage[PairShardMetadata]]:
        return [create_pairs_stage(shard, context.corpus, context.inputs.tokenizer) for shard in context.inputs.shards]

    def uses_spark(self, context: PlanContext) -> bool:
        return True

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        block_sizes = cost_model.estimate_block_sizes(token_count)
        return cost_model.estimate_pair_counting(block_sizes), ShardSize(document_count, block_sizes=block_sizes)


@dataclass(frozen=True, eq=False)
class PhrasesStep(SingleStageStep[PhrasesMetadata]):
    pairs: PairsStep
    settings: PhraseSettings

    def create_stage(self, context: PlanContext) -> Stage[PhrasesMetadata]:
        shards = context.get_result(self.pairs)
        return create_phrases_stage(shards, context.inputs.tokenizer, self.settings, context.engines)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        token_count, slot_count = count_tokens(context.get_size(self.pairs)), context.engines.local_slots
        resources = cost_model.estimate_phrase_scoring(token_count, TOKENS_PER_TASK, self.settings.limit, slot_count)
        return Estimate([resources], None)


@dataclass(frozen=True)
class CorpusTokenizer:
    """A tokenizer, and what it adds to the key of a space's stage.

    Phrases are an input and not a setting, since gates and warm starts require equal settings from run to run.
    """

    tokenizer: Tokenizer
    stage_settings: Metadata
    stage_inputs: dict[str, str]


@dataclass(frozen=True, eq=False)
class TokenizerStep(DerivedStep[CorpusTokenizer]):
    phrases: PhrasesStep | None

    def compute_result(self, context: PlanContext) -> CorpusTokenizer:
        tokenizer = context.inputs.tokenizer
        if not self.phrases:
            return CorpusTokenizer(tokenizer, {"tokenizer": tokenizer.cache_key_fields}, {})
        artifact = context.get_result(self.phrases)
        return CorpusTokenizer(
            tokenizer.model_copy(update={"terms": (*tokenizer.terms, *artifact.read_json(PHRASES_FILE))}),
            {"tokenizer": tokenizer.cache_key_fields | {"phrases": self.phrases.settings.model_dump()}},
            {"phrases": artifact[PHRASES_FILE].entry.checksum},
        )
