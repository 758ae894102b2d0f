import hashlib

import numpy as np
import pyarrow as pa
import pytest

from lexloom.methods import sentence_transformer
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.embedding.actors import embed_segments
from lexloom_jobs.embedding.staging import compute_segment_name
from lexloom_jobs.embedding.task_report import PendingSegment
from lexloom_jobs.embedding.vector_table import VectorTable
from lexloom_jobs.utils.arrow_io import serialize_table
from lexloom_registry.formats.segments import extract_vectors, read_columns
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest
from lexloom_registry.storage.store import Store
from tests.support import load_news_documents

pytestmark = pytest.mark.slow


@pytest.fixture
def vector_table(tiny_models):
    store = Store.from_uri()
    writer = ArtifactWriter(store.stages / "space/key")
    with writer.open_staging_directory() as directory:
        sentence_transformer.train(sentence_transformer.Settings(model=str(tiny_models / "sbert"))).save(directory)
    manifest = Manifest(kind="space", key="key", settings={"method": "sentence-transformer"}, facts={"dim": 32})
    return VectorTable(store, "news-docs", None, StoredSpace(writer.commit(manifest)), "float32")


def write_pending_segment(vector_table, texts):
    hashes = [hashlib.md5(text.encode()).hexdigest() for text in texts]
    columns = {"id": hashes, "text_hash": hashes, "text": pa.array(texts, pa.large_string())}
    table = pa.table(columns | {"document_count": [1] * len(texts)})
    file = ArtifactWriter(vector_table.store.stages / "scratch/key").write("texts.arrow", serialize_table(table))
    return PendingSegment(compute_segment_name(table), file)


def test_retried_task_embeds_only_the_missing_segments(vector_table, monkeypatch):
    batches = [load_news_documents()[start : start + 3] for start in range(0, 24, 3)]
    segments = [write_pending_segment(vector_table, texts) for texts in batches]
    embed_segments(vector_table, segments[1:2])
    committed_names, commit_vectors = [], VectorTable.commit_vectors

    def record_commit(vector_table, name, keys, vectors):
        committed_names.append(name)
        return commit_vectors(vector_table, name, keys, vectors)

    monkeypatch.setattr(VectorTable, "commit_vectors", record_commit)
    files = embed_segments(vector_table, segments).segments
    assert set(committed_names) == files.keys() - {segments[1].name}
    for segment, texts in zip(segments, batches, strict=True):
        actual = extract_vectors(read_columns(files[segment.name]))
        np.testing.assert_allclose(actual, vector_table.space.open().embed(texts), atol=1e-5)
