"""The base of the steps that read the corpus, with one stage for each shard."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lexloom.errors import InputError, Setting
from lexloom_jobs.corpus.document_reader import ReadCounters, format_malformed_limit_message
from lexloom_jobs.corpus.size_estimator import ShardSizeEstimator
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.malformed_records import MalformedRecord
from lexloom_registry.storage.artifact import Artifact

_MAX_DRIVER_SHARDS = 4  # the driver reads this many before Spark would have started


@dataclass(frozen=True)
class ShardSize:
    document_count: int
    blank_count: int = 0
    malformed_count: int = 0
    block_sizes: Sequence[int] = ()  # of a token shard
    text_bytes: int = 0  # of a record shard
    labels: Sequence[str] = ()  # of a record shard


@dataclass(frozen=True, eq=False)
class ShardStep[ShardMetadata: ReadCounters](Step[list[Artifact[ShardMetadata]], list[ShardSize]]):
    @abstractmethod
    def create_stages(self, context: PlanContext) -> Sequence[Stage[ShardMetadata]]: ...

    @abstractmethod
    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]: ...

    def uses_spark(self, context: PlanContext) -> bool:
        return is_large_corpus(context)

    def validate(self, context: PlanContext, shards: list[Artifact[ShardMetadata]]) -> None:
        """Raise InputError if the corpus cannot be used."""
        merge_malformed_records([shards], context.corpus.allow_malformed)
        if not any(shard.metadata["documents"] for shard in shards):
            blank_count = sum(shard.metadata["blank"] for shard in shards)
            hint = (
                t" All {blank_count:,} records are blank. Check {Setting('corpus.text_field')}." if blank_count else ""
            )
            raise InputError(t"The corpus is empty: {context.corpus.path} holds no text.{hint}")

    def estimate_text_sizes(self, context: PlanContext, shard_indices: Sequence[int]) -> list[tuple[int, int]]:
        """Return the token and document counts of these shards, from samples of their files."""
        estimator, shards = ShardSizeEstimator(), context.inputs.shards
        return [estimator.estimate(shards[index], shards[index], context.corpus) for index in shard_indices]

    def prepare(self, context: PlanContext) -> Work[list[Artifact[ShardMetadata]]]:
        def collect(shards: list[Artifact[ShardMetadata]]) -> list[Artifact[ShardMetadata]]:
            self.validate(context, shards)
            return shards

        engine = context.engines.run_on_spark if self.uses_spark(context) else None
        return Work(self.create_stages(context), collect, engine)

    def get_result_size(self, result: list[Artifact[ShardMetadata]]) -> list[ShardSize]:
        return list(map(_measure_shard, result))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[list[ShardSize]]:
        if cached_artifacts is None:  # a dependency is not cached
            cached_artifacts = [None] * len(context.inputs.shards)
        missing_indices = [index for index, artifact in enumerate(cached_artifacts) if not artifact]
        estimates = [
            self.estimate_shard(*text_size) for text_size in self.estimate_text_sizes(context, missing_indices)
        ]
        sizes = [*map(_measure_shard, filter(None, cached_artifacts)), *(size for _, size in estimates)]
        return Estimate([resources for resources, _ in estimates], sizes, self.uses_spark(context), may_use_spark=False)


def count_tokens(shards: Sequence[ShardSize]) -> int:
    return sum(sum(shard.block_sizes) for shard in shards)


def is_large_corpus(context: PlanContext) -> bool:
    return len(context.inputs.shards) > _MAX_DRIVER_SHARDS


def merge_malformed_records(
    shards_by_step: Iterable[Sequence[Artifact[ReadCounters]]], max_count: int
) -> list[MalformedRecord]:
    """Return the union over steps, which read different fields. Raise InputError if it exceeds `max_count`."""
    counts: Counter[MalformedRecord] = Counter()
    for shards in shards_by_step:
        counts |= Counter(MalformedRecord(*row) for shard in shards for row in shard.metadata["malformed"])
    records = list(counts.elements())
    if len(records) > max_count:
        record = records[max_count]
        raise InputError(f"{record.file}: {record.message}. {format_malformed_limit_message(max_count)}.")
    return records


def _measure_shard(shard: Artifact) -> ShardSize:
    metadata = shard.metadata
    return ShardSize(
        metadata["documents"],
        metadata["blank"],
        len(metadata["malformed"]),
        metadata.get("blocks", ()),
        metadata.get("bytes", 0),
        metadata.get("labels", ()),
    )
