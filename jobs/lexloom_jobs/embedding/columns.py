"""The plan's step that finds the types of the carried fields, and fingerprints their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from lexloom.errors import InputError, format_suggestion
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.columns import CELL_PREFIX, FIELD_PREFIX, infer_types, merge_types, resolve_type
from lexloom_jobs.corpus.document_reader import check_readable
from lexloom_jobs.corpus.fields import iter_leaves, normalize_field_name
from lexloom_jobs.corpus.line_reader import ignore_malformed
from lexloom_jobs.corpus.record_parsers import sample_records
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.embedding.documents import Fingerprint
from lexloom_jobs.embedding.listing import ListingMetadata
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.shard_step import ShardSize, ShardStep
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter


class ColumnsMetadata(ListingMetadata):
    types: str  # the result of `merge_types`, serialized, in hexadecimal


@dataclass(frozen=True, eq=False)
class ColumnsStep(ShardStep[ColumnsMetadata]):
    settings: EmbeddingSettings

    def create_stages(self, context: PlanContext) -> Sequence[Stage[ColumnsMetadata]]:
        corpus, fields = context.corpus, select_carried_fields(self.settings, context.corpus)
        return [
            Stage(
                "columns",
                version=1,
                settings={"corpus": corpus.cache_key_fields, "fields": fields},
                inputs={"files": compute_shard_digest(shard)},
                compute=partial(_scan_shard, shard, corpus, fields),
                precheck=partial(check_readable, shard, corpus),
            )
            for shard in context.inputs.shards
        ]

    def estimate_shard(self, token_count: int, document_count: int) -> tuple[ResourceEstimate, ShardSize]:
        return cost_model.estimate_listing(0), ShardSize(document_count)

    def validate(self, context: PlanContext, shards: list[Artifact[ColumnsMetadata]]) -> None:
        super().validate(context, shards)
        self.resolve_schema(context, shards)

    def resolve_schema(self, context: PlanContext, shards: Sequence[Artifact[ColumnsMetadata]]) -> pa.Schema:
        """Return the type of each of `settings.columns`. A field is unknown only if no record of any file has it."""
        distinct_types = dict.fromkeys(shard.metadata["types"] for shard in shards)
        schemas = (pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(types))) for types in distinct_types)
        merged_types = merge_types(field for schema in schemas for field in schema)
        types = dict.fromkeys(self.settings.columns, pa.string())
        for name in select_carried_fields(self.settings, context.corpus):
            types[name] = resolve_type(name, merged_types)
            if types[name] is None:
                hint = format_suggestion(name, _list_field_names(context))
                raise InputError(f"no record of the corpus has the field {name!r}. {hint}")
        return pa.schema(types)


def select_carried_fields(settings: EmbeddingSettings, corpus: CorpusSettings) -> list[str]:
    """Return the columns that are read from the records. The one that remains, if any, holds each row's text."""
    if len(corpus.text_fields) > 1 and not settings.chunks:
        return settings.columns
    text_key = normalize_field_name(corpus.text_fields[-1])
    return [name for name in settings.columns if normalize_field_name(name) != text_key]


def _list_field_names(context: PlanContext) -> list[str]:
    corpus, file = context.corpus, context.inputs.shards[0][0].file
    if file.format == "text":
        return corpus.text_fields
    records = sample_records(file, corpus, corpus.text_fields, ignore_malformed, all_fields=True)
    return list(dict.fromkeys(name for record in records for name, _ in iter_leaves(record)))


def _scan_shard(shard: Shard, corpus: CorpusSettings, fields: Sequence[str], writer: ArtifactWriter) -> ColumnsMetadata:
    reader, types, fingerprints = BatchReader(shard, corpus, fields), pa.schema([]), []
    for batch in reader:
        types = merge_types([*types, *infer_types(batch)])
        names = ["text", *(prefix + name for name in fields for prefix in (FIELD_PREFIX, CELL_PREFIX))]
        columns = [batch[name] if name in batch.column_names else pa.nulls(len(batch), pa.string()) for name in names]
        fingerprints.append(Fingerprint.from_rows(*columns))
    fingerprint = Fingerprint.concatenate(fingerprints)
    return {**reader.counters, "fingerprint": fingerprint.hex, "types": types.serialize().to_pybytes().hex()}
