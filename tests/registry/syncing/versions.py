"""Publishes Arrow tables as versions of embeddings, without a pipeline."""

import hashlib
import uuid

import pyarrow as pa

from lexloom_registry import resolve, sync
from lexloom_registry.catalog.publication import Publication
from lexloom_registry.formats.embedding_files import format_part_path
from lexloom_registry.formats.segments import serialize_part
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest
from tests.support import publish_and_promote
from tests.sync_targets import sort_rows


def make_rows(documents, dim=3, **columns):
    """`documents` has pairs of an id and a text, or strings like `a1` for the id `a` and the text `1`."""
    ids, texts = zip(*(documents.split() if isinstance(documents, str) else documents), strict=True)
    digests = [hashlib.sha256(text.encode()).digest() for text in texts]
    vectors = pa.array([[byte / 4 - 30 for byte in digest[:dim]] for digest in digests], pa.list_(pa.float32(), dim))
    return pa.table({"id": ids, "text_hash": [digest.hex()[:32] for digest in digests], "vector": vectors, **columns})


class PublishedRows:
    def __init__(self, registry, table, name="news-docs", compatibility="one"):
        key = uuid.uuid4().hex
        writer = ArtifactWriter(registry.store.stages / key)
        for index, start in enumerate(range(0, len(table), 1000)):
            writer.write(format_part_path(index), serialize_part(table.slice(start, 1000)))
        metadata = {"documents": len(table), "dim": table["vector"].type.list_size, "compatibility": compatibility}
        metadata["space_key"] = "absent"
        if table.num_columns > 3:
            metadata["columns"] = table.column_names[3:]
        if "chunk" in table.column_names:
            metadata["rows"] = len(table)
        publication = Publication(Manifest(kind="embeddings", key=key, facts=metadata), writer.get_stored_files())
        self.reference = publish_and_promote(registry, {name: publication}, promote=False)[0][name]
        self.store, self.table = registry.store.root.path, table
        self.version = resolve(self.reference, self.store)

    @property
    def rows(self):
        return sort_rows(self.table.to_pylist())

    def sync(self, database, **options):
        return sync(self.reference, database.uri, self.store, **options)
