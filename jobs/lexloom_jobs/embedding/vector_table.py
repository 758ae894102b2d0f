"""The table of a version that holds a vector for each distinct text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array, truncate_vectors
from lexloom.errors import LexloomError
from lexloom.numerics.quantization import compute_transform_recall
from lexloom.spaces import Precision
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.embedding.documents import hash_texts, normalize_texts, pack_texts
from lexloom_jobs.embedding.passages import ListedShard, iter_passages
from lexloom_jobs.embedding.staging import SegmentStaging
from lexloom_jobs.embedding.task_report import NeighborRecall, PendingSegment, TaskReport
from lexloom_jobs.execution.cost_model import estimate_row_bytes
from lexloom_jobs.utils.arrow_io import serialize_table
from lexloom_registry.formats import segments
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.store import Store

SEGMENT_BYTES = 1 << 25  # the limit for a segment's vectors, before `dim`
_RECALL_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class VectorTable:
    """Implements `VersionTable`."""

    store: Store
    model_name: str
    corpus: CorpusSettings
    space: StoredSpace
    precision: Precision
    truncated_dim: int | None = None

    @cached_property
    def staging(self) -> SegmentStaging:
        settings = {"method": self.space.method, "precision": self.precision, "dim": self.truncated_dim}
        return SegmentStaging(self.store, self.model_name, settings, {"space": self.space.artifact.digest})

    @property
    def dim(self) -> int:
        return self.truncated_dim or self.space.size.dim

    @property
    def row_bytes(self) -> int:
        return estimate_row_bytes(self.dim)

    @property
    def max_segment_rows(self) -> int:
        return max(1, SEGMENT_BYTES // (4 * self.space.size.dim))

    @property
    def uses_actors(self) -> bool:
        return self.space.size.is_pretrained

    def select_files(self, version_files: Mapping[str, StoredFile]) -> Mapping[str, StoredFile]:
        return version_files

    def iter_rows(self, shard: ListedShard) -> Iterator[pa.Table]:
        return (passages.select(["id", "text"]) for passages in iter_passages(shard, self.corpus))

    def hash_rows(self, rows: pa.Table) -> pa.Array:
        return hash_texts(normalize_texts(rows["text"]))

    def store_new_rows(self, name: str, rows: pa.Table, document_counts: Array, writer: ArtifactWriter) -> TaskReport:
        texts = normalize_texts(rows["text"])
        table = pa.table(
            {"id": rows["id"], "text_hash": rows.column(1), "text": texts, "document_count": document_counts}
        )
        if self.uses_actors:
            file = writer.create_child_writer().write("texts.arrow", serialize_table(table), bulk=True)
            report = TaskReport(pending_segments=[PendingSegment(name, file)])
        else:
            report = self.commit_vectors(name, table, self.space.open().embed(pack_texts(texts), self.precision))
        report.embedded_count = len(table)
        return report

    def commit_vectors(self, name: str, texts: pa.Table, vectors: Array) -> TaskReport:
        """`texts` has the columns of a pending segment, and `vectors` are the space's, before `dim`."""
        if vectors.shape != (len(texts), self.space.size.dim) or not np.isfinite(vectors).all():
            raise LexloomError(
                f"The {self.space.method} model did not return a finite vector for each of {len(texts):,} texts."
            )
        report = TaskReport()
        if self.truncated_dim:
            report.neighbor_recalls.append(_measure_recall(vectors, self.truncated_dim))
            vectors = truncate_vectors(vectors, self.truncated_dim)
        report.segments[name] = self.staging.commit_segment(name, segments.serialize_segment(texts, vectors))
        report.empty_count = count_masked_documents(texts, ~vectors.any(axis=1))
        return report

    def serialize_segment(self, stored_rows: pa.Table) -> memoryview:
        return segments.serialize_segment(stored_rows, segments.extract_vectors(stored_rows))

    def read_empty_mask(self, segment: StoredFile) -> Array:
        return segments.read_empty_mask(segment)


def count_masked_documents(texts: pa.Table, row_mask: Array) -> int:
    return int(texts["document_count"].to_numpy()[row_mask].sum())


def _measure_recall(vectors: Array, dim: int) -> NeighborRecall:
    sample = vectors[np.linspace(0, len(vectors) - 1, min(len(vectors), _RECALL_SAMPLE_SIZE), dtype=int)]
    return NeighborRecall(len(sample), compute_transform_recall(sample, lambda rows: rows[:, :dim]))
