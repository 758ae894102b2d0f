"""Estimates the memory and disk that a version of embeddings needs."""

from functools import partial

from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.embedding.assembly import needs_spark
from lexloom_jobs.embedding.change_estimate import estimate_new_text_count
from lexloom_jobs.embedding.columns import select_carried_fields
from lexloom_jobs.embedding.history import EmbeddingHistory
from lexloom_jobs.embedding.sources import RowSources
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.plan import Estimate, PlanContext


def estimate_version(sources: RowSources, context: PlanContext) -> Estimate[None]:
    settings, space, shards = sources.settings, context.get_size(sources.space), context.inputs.shards
    document_count = sum(shard.document_count for shard in context.get_size(sources.listing))
    row_count = context.get_size(sources.chunks) if sources.chunks else document_count
    text_bytes = sum(split.text_bytes for shard in shards for split in shard)
    new_count = min(row_count, _estimate_new_count(sources, context, row_count))
    new_text_bytes = text_bytes * new_count / row_count
    uses_spark = needs_spark(text_bytes, 2 * row_count - new_count)
    attribute_bytes = 0.0
    if sources.chunks or sources.columns:
        has_text = select_carried_fields(settings, context.corpus) != settings.columns
        attribute_bytes = cost_model.estimate_attribute_bytes(
            new_count, len(settings.columns), has_text * new_text_bytes
        )
    resources = cost_model.estimate_embedding(
        new_count,
        settings.dim or space.dim,
        attribute_bytes=attribute_bytes,
        pending_text_bytes=new_text_bytes if space.is_pretrained else 0,
        space_memory_bytes=space.memory_bytes,
        slot_count=min(context.engines.local_slots, len(shards)) if uses_spark else 1,
    )
    return Estimate([resources], None, may_use_spark=uses_spark)


def _estimate_new_count(sources: RowSources, context: PlanContext, row_count: int) -> int:
    if sources.space not in context.results:
        return row_count
    history, table = EmbeddingHistory.load(context, sources.name), sources.create_vector_table(context)
    segments = history.list_segments(table)
    if not segments:
        return row_count
    if not context.reads_changed_files:
        return max(0, row_count - sum(file.entry.size for file in segments.values()) // table.row_bytes)
    row_indexes = history.list_row_indexes(table)
    listings = context.runner.find_artifacts((sources.chunks or sources.listing).create_stages(context))
    changed_shards = [
        shard
        for shard, listing in zip(context.inputs.shards, listings, strict=True)
        if not listing or listing.metadata["fingerprint"] not in row_indexes
    ]
    if not changed_shards:
        return 0
    if sources.chunks:
        return estimate_new_text_count(
            changed_shards, sources.chunks.create_chunker(context).iter_passages, segments.values()
        )
    return estimate_new_text_count(changed_shards, partial(BatchReader, corpus=context.corpus), segments.values())
