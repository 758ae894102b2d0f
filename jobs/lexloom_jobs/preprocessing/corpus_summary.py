"""Combines what the steps that read the corpus have counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.preprocessing.malformed_records import MALFORMED_FILE, MalformedRecord, create_malformed_stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep, merge_malformed_records
from lexloom_jobs.preprocessing.steps import TokensStep, VocabularyStep, count_tokens
from lexloom_jobs.preprocessing.vocabulary import VocabularyMetadata
from lexloom_registry.storage.artifact import Artifact, StoredFile

CorpusCounts = dict[str, int]
"""`documents`, `blank`, `malformed`, `tokens` and the vocabulary's metadata, as far as the pipeline counts them."""


@dataclass(frozen=True)
class CorpusSummary:
    counts: CorpusCounts
    malformed_file: StoredFile | None  # the records that were skipped


@dataclass(frozen=True, eq=False)
class CorpusSummaryStep(Step[CorpusSummary, CorpusCounts]):
    """It has a stage only if records were skipped."""

    shard_steps: Sequence[ShardStep[Any]]
    vocabulary: VocabularyStep | None

    def prepare(self, context: PlanContext) -> Work[CorpusSummary]:
        shards_by_step = [context.get_result(step) for step in self.shard_steps]
        records: list[MalformedRecord] = []
        if shards_by_step:
            records = merge_malformed_records(shards_by_step, context.corpus.allow_malformed)
        sizes_by_step = [
            step.get_result_size(shards) for step, shards in zip(self.shard_steps, shards_by_step, strict=True)
        ]
        vocabulary = context.get_result(self.vocabulary).metadata if self.vocabulary else None
        counts = self._merge_counts(sizes_by_step, len(records), vocabulary)

        def collect(artifacts: list[Artifact]) -> CorpusSummary:
            return CorpusSummary(counts, artifacts[0][MALFORMED_FILE] if artifacts else None)

        return Work([create_malformed_stage(records, context.inputs.files)] if records else [], collect)

    def get_result_size(self, result: CorpusSummary) -> CorpusCounts:
        return result.counts

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[CorpusCounts]:
        sizes_by_step = [context.get_size(step) for step in self.shard_steps]
        malformed_count = max(sum(size.malformed_count for size in sizes) for sizes in sizes_by_step)
        vocabulary = context.get_size(self.vocabulary) if self.vocabulary else None
        counts = self._merge_counts(sizes_by_step, malformed_count, vocabulary)
        return Estimate([ResourceEstimate()] if malformed_count else [], counts)

    def _merge_counts(
        self, sizes_by_step: Sequence[list[ShardSize]], malformed_count: int, vocabulary: VocabularyMetadata | None
    ) -> CorpusCounts:
        counts: dict[str, Any] = {}
        for step, sizes in zip(self.shard_steps, sizes_by_step, strict=True):
            counts["documents"] = sum(size.document_count for size in sizes)
            counts["blank"] = sum(size.blank_count for size in sizes)
            if malformed_count:
                counts["malformed"] = malformed_count
            if isinstance(step, TokensStep):
                counts["tokens"] = count_tokens(sizes)
        return {**counts, **(vocabulary or {})}
