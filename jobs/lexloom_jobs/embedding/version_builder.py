"""Builds the manifest and the files of a version of embeddings, or finds a registered version that equals it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from lexloom.utils.progress import progress_range
from lexloom_jobs.embedding.actors import embed_on_actors
from lexloom_jobs.embedding.assembly import assemble_table
from lexloom_jobs.embedding.history import EmbeddingHistory
from lexloom_jobs.embedding.listing import plan_repeated_id_count
from lexloom_jobs.embedding.passages import ListedShard
from lexloom_jobs.embedding.sources import RowSources
from lexloom_jobs.embedding.task_report import NeighborRecall, TaskReport
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_registry.catalog.version import Version
from lexloom_registry.formats.embedding_files import (
    ATTRIBUTES_PREFIX,
    SEGMENTED_FORMAT,
    format_row_index_path,
    format_segment_path,
    select_segments,
)
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.model_card import strip_description_files
from lexloom_registry.storage.artifact import StoredFile, compute_files_digest
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest, compute_digest

_MEASURED_KEYS = "empty", "dead_rows", "repeated_ids", "neighbors_kept", "neighbor_sample"
_SHUFFLE_PROGRESS_FRACTION = 0.02  # for each table, when actors follow


@dataclass(frozen=True)
class EmbeddedCorpus:
    manifest: Manifest
    files: dict[str, StoredFile]
    embedded_count: int = 0  # texts, in this run

    @property
    def counts(self) -> Metadata:
        segments, metadata = select_segments(self.files).values(), self.manifest.facts
        return {
            "documents": metadata["documents"],
            "embedded": self.embedded_count,
            "parts": len(segments),
            "new_parts": sum(not file.entry.shared for file in segments),
            "empty": metadata["empty"],
        } | {key: metadata[key] for key in ("rows", "columns", "neighbors_kept", "neighbor_sample") if key in metadata}


class VersionBuilder:
    def __init__(
        self, sources: RowSources, context: PlanContext, history: EmbeddingHistory, drops_all_dead_rows: bool
    ) -> None:
        self._sources, self._context, self._history = sources, context, history
        self._drops_all_dead_rows = drops_all_dead_rows
        self._vectors, self._attributes = sources.create_vector_table(context), sources.create_attribute_table(context)
        self._manifest = self._create_manifest()
        self._keyed_version = context.versions.find_by_key(sources.name, self._manifest.key)
        self._files: dict[str, StoredFile] = {}
        self._report = TaskReport()
        self.staging_kind = self._vectors.staging.kind

    def find_equal_version(self) -> Version | None:
        for version in filter(None, [*self._history.versions, self._keyed_version]):
            stored = version.artifact.manifest
            is_equal = (stored.settings, stored.inputs) == (self._manifest.settings, self._manifest.inputs)
            needs_compaction = self._drops_all_dead_rows and stored.facts.get("dead_rows")
            if is_equal and not needs_compaction and self._history.is_intact(version):
                return version
        return None

    def reuse_version(self, version: Version) -> EmbeddedCorpus:
        stored = version.artifact.manifest
        metadata = {key: stored.facts[key] for key in _MEASURED_KEYS if key in stored.facts}
        return EmbeddedCorpus(
            self._complete_manifest(stored.key, metadata), strip_description_files(version.artifact).files
        )

    def assemble_tables(self, writer: ArtifactWriter) -> None:
        """The attributes come first, so that a value of the wrong type stops the run before any embedding."""
        context, vectors = self._context, self._vectors
        vector_shards, attribute_shards = self._sources.list_shards(context)
        shared_arguments = self._history, context.engines, writer, self._drops_all_dead_rows
        table_count = 2 if self._attributes else 1
        fraction = _SHUFFLE_PROGRESS_FRACTION if vectors.uses_actors else 1 / table_count
        if self._attributes:
            with progress_range(0, fraction):
                report = assemble_table(self._attributes, attribute_shards, *shared_arguments)
            self._add_table(report, attribute_shards, ATTRIBUTES_PREFIX)
        with progress_range((table_count - 1) * fraction, table_count * fraction):
            id_tasks = plan_repeated_id_count(context.get_result(self._sources.listing))
            report = assemble_table(vectors, vector_shards, *shared_arguments, extra_tasks=id_tasks)
        if report.pending_segments:
            with progress_range(table_count * fraction, 1):
                for actor_report in embed_on_actors(vectors, report.pending_segments, context.engines):
                    report.add(actor_report)
        self._add_table(report, vector_shards, "")

    def collect_result(self) -> EmbeddedCorpus:
        """Return what `assemble_tables` has built."""
        report, key = self._report, self._manifest.key
        digest = compute_files_digest({path: file.entry for path, file in self._files.items()})
        # The version with this key has dead rows or lacks a file. Equal files restore it, and others are a new version.
        if self._keyed_version and strip_description_files(self._keyed_version.artifact).digest != digest:
            key = compute_digest([key, digest])
        metadata = {
            "empty": report.empty_count,
            "dead_rows": report.dead_row_count,
            "repeated_ids": report.repeated_id_count,
            **self._summarize_recall(),
        }
        return EmbeddedCorpus(self._complete_manifest(key, metadata), self._files, report.embedded_count)

    def _create_manifest(self) -> Manifest:
        sources, vectors, attributes = self._sources, self._vectors, self._attributes
        fingerprints = sources.compute_fingerprints(self._context)
        settings = {"method": vectors.space.method, "precision": vectors.precision} | sources.settings.row_settings
        inputs = vectors.staging.inputs | {key: fingerprint.hex for key, fingerprint in fingerprints.items()}
        metadata: Metadata = {"documents": fingerprints["documents"].row_count}
        if sources.chunks:
            metadata["rows"] = fingerprints["chunks"].row_count
        metadata |= {"dim": vectors.dim, "space_key": vectors.space.artifact.manifest.key}
        if attributes:
            inputs |= attributes.staging.inputs
            if attributes.columns:
                metadata["columns"] = {field.name: str(field.type) for field in attributes.columns}
        key = compute_digest([settings, inputs])
        return Manifest(
            format=SEGMENTED_FORMAT, kind=EMBEDDINGS_KIND, key=key, settings=settings, inputs=inputs, facts=metadata
        )

    def _complete_manifest(self, key: str, metadata: Metadata) -> Manifest:
        return self._manifest.model_copy(update={"key": key, "facts": self._manifest.facts | metadata})

    def _add_table(self, report: TaskReport, shards: Sequence[ListedShard], prefix: str) -> None:
        self._report.add(report)
        self._files |= {prefix + format_segment_path(name): file for name, file in report.segments.items()}
        for index, shard in enumerate(shards):
            self._files[prefix + format_row_index_path(index, shard.fingerprint.hex)] = report.row_indexes[index]

    def _summarize_recall(self) -> Metadata:
        """Full vectors exist only while they are new, so a small update repeats the figure of a larger sample."""
        recalls = list(self._report.neighbor_recalls)
        for version in self._history.list_versions(self._vectors)[:1]:
            if sample_size := version.artifact.metadata.get("neighbor_sample"):
                recalls.append(NeighborRecall(sample_size, version.artifact.metadata["neighbors_kept"]))
        if not recalls:
            return {}
        max_size = max(recall.sample_size for recall in recalls)
        fraction = fmean(recall.fraction for recall in recalls if recall.sample_size == max_size)
        return {"neighbors_kept": round(fraction, 4), "neighbor_sample": max_size}
