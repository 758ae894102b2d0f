"""Holds the segments that tasks have committed, until a version has them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from lexloom_jobs.embedding.documents import pack_texts
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.concurrency import map_requests
from lexloom_registry.storage.location import BytesLike, Location
from lexloom_registry.storage.manifest import MANIFEST_FILE, compute_digest
from lexloom_registry.storage.store import Store

_SEGMENT_FILE = "segment.parquet"
_STAGE_VERSION = 1


@dataclass(frozen=True)
class SegmentStaging:
    """Each segment is a stage, of a kind that belongs to one model. So the next run finds an interrupted one's work.

    `settings` and `inputs` determine a row's contents from its hash. A version's manifest has them among its own.
    """

    store: Store
    model_name: str
    settings: Metadata
    inputs: dict[str, str]

    @property
    def kind(self) -> str:
        return get_staging_kind(self.model_name)

    def can_reuse(self, artifact: Artifact) -> bool:
        """Return whether a segment or a version was made with these settings and inputs."""
        manifest = artifact.manifest
        has_same_settings = all(manifest.settings.get(key) == value for key, value in self.settings.items())
        return has_same_settings and self.inputs.items() <= manifest.inputs.items()

    def list_segments(self) -> dict[str, StoredFile]:
        """Return the committed segments by name."""
        root = self.store.stages / self.kind
        locations = [root / path.partition("/")[0] for path in _list_manifests(root)]
        return {
            artifact.manifest.inputs["rows"]: artifact[_SEGMENT_FILE]
            for artifact in Artifact.find_all(locations)
            if artifact and _SEGMENT_FILE in artifact.manifest.files and self.can_reuse(artifact)
        }

    def commit_segment(self, name: str, data: BytesLike) -> StoredFile:
        """`name` is `compute_segment_name` of its rows."""
        return self._create_stage(name, partial(_write_segment, data)).build(self.store)[_SEGMENT_FILE]

    def find_segment(self, name: str) -> StoredFile | None:
        artifact = self._create_stage(name, lambda writer: None).find(self.store)
        return artifact[_SEGMENT_FILE] if artifact else None

    def _create_stage(self, name: str, compute: Callable[[ArtifactWriter], None]) -> Stage[None]:
        return Stage(self.kind, _STAGE_VERSION, self.settings, self.inputs | {"rows": name}, compute)


def compute_segment_name(table: pa.Table) -> str:
    """A name depends on the first two columns alone, the ids and hashes, so an index need not wait for the vectors."""
    joined_keys = pc.binary_join_element_wise(table.column(1), table["id"], "")
    rows = pack_texts(joined_keys.cast(pa.large_string()).combine_chunks())
    return xxh3_128_hexdigest(np.diff(rows.offsets).tobytes() + rows.to_bytes())


def get_staging_kind(model_name: str) -> str:
    return f"embeddings-{compute_digest(model_name)}"


def clear_staging(store: Store, model_name: str) -> None:
    """Call this under the pipeline's lock, once the version is registered."""
    root = store.stages / get_staging_kind(model_name)
    map_requests(lambda path: (root / path).remove(), _list_manifests(root))  # first, in case the rest is interrupted
    root.remove_tree()


def _list_manifests(root: Location) -> list[str]:
    return sorted(path for path, _ in root.walk(bool) if path.endswith(f"/{MANIFEST_FILE}"))


def _write_segment(data: BytesLike, writer: ArtifactWriter) -> None:
    writer.write(_SEGMENT_FILE, data, bulk=True)
