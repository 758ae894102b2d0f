"""Derives the two tables of a version, and their shards, from the steps that have read the corpus."""

from dataclasses import dataclass, replace

import pyarrow as pa

from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.embedding.attribute_table import AttributeTable
from lexloom_jobs.embedding.chunks import SPANS_FILE, ChunksStep
from lexloom_jobs.embedding.columns import ColumnsStep, select_carried_fields
from lexloom_jobs.embedding.documents import Fingerprint
from lexloom_jobs.embedding.listing import ListingStep, get_fingerprint
from lexloom_jobs.embedding.passages import ListedShard
from lexloom_jobs.embedding.vector_table import VectorTable
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.storage.manifest import compute_digest


@dataclass(frozen=True)
class RowSources:
    name: str  # of the entry in `embeddings`
    settings: EmbeddingSettings
    space: SpaceStep
    listing: ListingStep
    chunks: ChunksStep | None
    columns: ColumnsStep | None

    def create_vector_table(self, context: PlanContext) -> VectorTable:
        model_name, space = context.pipeline.get_model_name(self.name), context.get_result(self.space).space
        settings = self.settings
        return VectorTable(context.runner.store, model_name, context.corpus, space, settings.precision, settings.dim)

    def create_attribute_table(self, context: PlanContext) -> AttributeTable | None:
        if not (self.chunks or self.columns):
            return None
        schema = (
            self.columns.resolve_schema(context, context.get_result(self.columns)) if self.columns else pa.schema([])
        )
        model_name, fields = (
            context.pipeline.get_model_name(self.name),
            select_carried_fields(self.settings, context.corpus),
        )
        return AttributeTable(context.runner.store, model_name, context.corpus, schema, fields, bool(self.chunks))

    def compute_fingerprints(self, context: PlanContext) -> dict[str, Fingerprint]:
        """Return those of the whole corpus: `documents`, and `chunks` and `columns` if they are set."""
        steps = {"documents": self.listing, "chunks": self.chunks, "columns": self.columns}
        return {
            key: Fingerprint.concatenate(map(get_fingerprint, context.results[step]))
            for key, step in steps.items()
            if step
        }

    def list_shards(self, context: PlanContext) -> tuple[list[ListedShard], list[ListedShard]]:
        """Return the shards that have rows: with the fingerprints of their texts, and of their attributes."""
        vector_shards, attribute_shards = [], []
        listings = context.results[self.chunks or self.listing]
        for index, (shard, listing) in enumerate(zip(context.inputs.shards, listings, strict=True)):
            fingerprint = get_fingerprint(listing)
            if not fingerprint.row_count:
                continue
            vector_shards.append(ListedShard(shard, fingerprint, listing[SPANS_FILE] if self.chunks else None))
            if self.columns:
                digest = compute_digest(
                    [fingerprint.hex, context.get_result(self.columns)[index].metadata["fingerprint"]]
                )
                fingerprint = replace(fingerprint, value=int(digest, 16))
            attribute_shards.append(replace(vector_shards[-1], fingerprint=fingerprint))
        return vector_shards, attribute_shards
