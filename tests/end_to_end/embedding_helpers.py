"""Small corpora and pipelines for the tests of embeddings with chunks, columns and changes."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lexloom_jobs.corpus import shards
from lexloom_jobs.embedding import assembly, attribute_table, listing, vector_table
from lexloom_jobs.job import run
from lexloom_jobs.preprocessing import shard_step
from lexloom_registry import pull
from lexloom_registry.formats import embedding_rows
from tests.pipelines import format_word_vectors
from tests.support import write_jsonl, write_pipeline

WORDS = [line.split()[0] for line in format_word_vectors(0).splitlines()]
ROW_BYTES = 4 * 4


def shrink_partitions(monkeypatch):
    """Give a corpus of a few hundred documents many shards, buckets, segments and batches, and keep it off Spark."""
    monkeypatch.setattr(shards, "SHARD_BYTES", 8000)
    monkeypatch.setattr(shard_step, "_MAX_DRIVER_SHARDS", 1000)
    monkeypatch.setattr(vector_table, "SEGMENT_BYTES", 100 * ROW_BYTES)
    monkeypatch.setattr(attribute_table, "MAX_SEGMENT_ROWS", 80)
    monkeypatch.setattr(assembly, "ROWS_PER_BUCKET", 200)
    monkeypatch.setattr(listing, "IDS_PER_TASK", 100)
    monkeypatch.setattr(embedding_rows, "BATCH_BYTES", 70 * ROW_BYTES)
    Path("words.vec").write_text(format_word_vectors(0))


def generate_text(rng):
    return " ".join(rng.choices(WORDS, k=8))


def write_embedding_pipeline(entry=None, **settings):
    sections = {
        "corpus": {"path": "a.jsonl", "id_field": "id"},
        "spaces": {"words": {"method": "imported", "path": "words.vec"}},
        "embeddings": {"docs": {"space": "words"} | (entry or {})},
    }
    return write_pipeline(Path(), **sections | settings)


def embed_records(records, *, compact=False, **entry):
    write_jsonl(Path("a.jsonl"), records)
    return run(write_embedding_pipeline(entry), quiet=True, compact=compact)


def pull_table(reference, directory="pulled"):
    pull(reference, directory)
    return pa.concat_tables(map(pq.read_table, sorted(Path(directory, "vectors").iterdir())))
