"""The table of a version that holds each row's chunk number, offsets and carried fields."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.columns import extract_column
from lexloom_jobs.embedding.passages import ListedShard, fill_document_ids, iter_passages
from lexloom_jobs.embedding.staging import SegmentStaging
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.execution.cost_model import estimate_row_bytes
from lexloom_registry.formats import attributes
from lexloom_registry.formats.embedding_files import select_attribute_files
from lexloom_registry.formats.segments import read_row_count
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest
from lexloom_registry.storage.store import Store

MAX_SEGMENT_ROWS = 1 << 16


@dataclass(frozen=True)
class AttributeTable:
    """Implements `VersionTable`. A row's hash covers its id, so equal values do not break up the row index."""

    store: Store
    model_name: str
    corpus: CorpusSettings
    columns: pa.Schema  # the one that is not among `fields` holds the text
    fields: Sequence[str]
    has_chunks: bool

    row_bytes = estimate_row_bytes(dim=0)  # the id and the hash alone
    uses_actors = False

    @cached_property
    def staging(self) -> SegmentStaging:
        digest = compute_digest([self.has_chunks, [[field.name, str(field.type)] for field in self.columns]])
        return SegmentStaging(self.store, self.model_name, {}, {"attributes": digest})

    @property
    def max_segment_rows(self) -> int:
        return MAX_SEGMENT_ROWS

    def select_files(self, version_files: Mapping[str, StoredFile]) -> Mapping[str, StoredFile]:
        return select_attribute_files(version_files)

    def iter_rows(self, shard: ListedShard) -> Iterator[pa.Table]:
        for passages in map(fill_document_ids, iter_passages(shard, self.corpus, self.fields)):
            rows = passages.select(["id", *(attributes.CHUNK_SCHEMA.names if self.has_chunks else ())])
            for field in self.columns:
                is_text = field.name not in self.fields
                column = passages["text"].cast(field.type) if is_text else extract_column(passages, field)
                rows = rows.append_column(field, column)
            yield rows

    def hash_rows(self, rows: pa.Table) -> pa.Array:
        return attributes.hash_rows(rows)

    def store_new_rows(self, name: str, rows: pa.Table, document_counts: Array, writer: ArtifactWriter) -> TaskReport:
        return TaskReport({name: self.staging.commit_segment(name, self.serialize_segment(rows))})

    def serialize_segment(self, stored_rows: pa.Table) -> memoryview:
        return attributes.serialize_attribute_segment(stored_rows)

    def read_empty_mask(self, segment: StoredFile) -> Array:
        return np.zeros(read_row_count(segment), bool)
