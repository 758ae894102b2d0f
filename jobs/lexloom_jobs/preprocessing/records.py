"""Stores a shard's documents as columns, for the methods that train on untokenized texts."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import pyarrow as pa

from lexloom.text.labels import MAX_LABELS
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader, ReadCounters, check_tokenizable, identify_document
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_table, serialize_table
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

MAX_CORPUS_BYTES = 2 * 10**9  # of text in all shards, which one process loads into memory
_COLUMNS = "id", "text", "label"


class RecordShardMetadata(ReadCounters):
    bytes: int  # of text
    labels: list[str]
    fields: str  # the last record's field names, for messages


def create_records_stage(shard: Shard, corpus: CorpusSettings, tokenizer: Tokenizer) -> Stage[RecordShardMetadata]:
    return Stage(
        "records",
        version=4,
        settings={"corpus": corpus.cache_key_fields | {"label_field": corpus.label_field}},
        inputs={"files": compute_shard_digest(shard)},
        compute=partial(_write_records, shard, corpus),
        precheck=partial(check_tokenizable, shard, corpus, tokenizer),
    )


def compute_column_digest(shards: Sequence[Artifact], name: str) -> str:
    return compute_digest([shard[f"{name}.arrow"].entry.checksum for shard in shards])


def read_column(shards: Sequence[Artifact], name: str) -> list[str]:
    return [value for shard in shards for value in read_table(shard[f"{name}.arrow"])[name].to_pylist()]


def _write_records(shard: Shard, corpus: CorpusSettings, writer: ArtifactWriter) -> RecordShardMetadata:
    reader = DocumentReader(shard, corpus)
    rows = []
    for provided_id, raw_text, label in reader.iter_labeled():
        document_id, _, text = identify_document(provided_id, raw_text)
        rows.append((document_id, text, label))
    columns = {name: pa.array([row[index] for row in rows], pa.large_string()) for index, name in enumerate(_COLUMNS)}
    for name, column in columns.items():
        writer.write(f"{name}.arrow", serialize_table(pa.table({name: column})), bulk=True)
    distinct_labels = dict.fromkeys(label for *_, label in rows if label)
    return {
        **reader.counters,
        "bytes": columns["text"].nbytes,
        "labels": list(islice(distinct_labels, MAX_LABELS + 1)),
        "fields": reader.last_field_names,
    }
