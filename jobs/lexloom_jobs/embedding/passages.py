"""Reads the rows of a shard: its documents, or their chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.batch_reader import BatchReader
from lexloom_jobs.corpus.shards import Shard
from lexloom_jobs.embedding.documents import (
    Fingerprint,
    fill_missing_ids,
    hash_texts,
    measure_string_bytes,
    normalize_texts,
)
from lexloom_registry.formats.attributes import CHUNK_SCHEMA
from lexloom_registry.storage.artifact import StoredFile

SPAN_SCHEMA = CHUNK_SCHEMA.append(pa.field("document", pa.int32()))  # the document's index in its shard or batch
_MAX_REPEATED_BYTES = 1 << 25  # in one batch, where each chunk repeats the fields of its document


@dataclass(frozen=True)
class ListedShard:
    shard: Shard
    fingerprint: Fingerprint  # of the rows of one table: the vectors, or the attributes
    spans: StoredFile | None = None  # a Parquet file of SPAN_SCHEMA, if the rows are chunks

    @property
    def text_bytes(self) -> float:
        return sum(split.text_bytes for split in self.shard)


def iter_passages(shard: ListedShard, corpus: CorpusSettings, fields: Sequence[str] = ()) -> Iterator[pa.Table]:
    """Yield the tables of `BatchReader`, or with `shard.spans`, those of `slice_documents`."""
    reader = BatchReader(shard.shard, corpus, fields, keeps_indentation=bool(shard.spans))
    if not shard.spans:
        yield from reader
        return
    spans = pq.ParquetFile(pa.BufferReader(shard.spans.read())).read(use_threads=False)
    document_indices, document_count = spans["document"].to_numpy(), 0
    for documents in reader:
        start, stop = document_indices.searchsorted([document_count, document_count + len(documents)])
        indices = document_indices[start:stop] - np.int32(document_count)
        yield from slice_documents(
            documents, spans[start:stop].drop_columns("document").append_column("document", [indices])
        )
        document_count += len(documents)


def slice_documents(documents: pa.Table, spans: pa.Table) -> Iterator[pa.Table]:
    """Yield a row for each span: its document's id and fields, the columns of CHUNK_SCHEMA, and its own `text`."""
    texts, fields = documents["text"].to_pylist(), fill_document_ids(documents).drop_columns("text")
    batch_size = max(1, _MAX_REPEATED_BYTES // int(measure_string_bytes(fields).max()))
    for first_index in range(0, len(spans), batch_size):
        batch = spans.slice(first_index, batch_size)
        bounds = zip(*(batch[name].to_numpy().tolist() for name in ("document", "start", "end")), strict=True)
        passages = pa.array([texts[index][start:end] for index, start, end in bounds], pa.large_string())
        table = fields.take(batch["document"]).append_column("text", passages)
        for name in CHUNK_SCHEMA.names:
            table = table.append_column(name, batch[name])
        yield table


def fill_document_ids(documents: pa.Table) -> pa.Table:
    if not documents["id"].null_count:
        return documents
    return documents.set_column(
        0, "id", fill_missing_ids(documents["id"], hash_texts(normalize_texts(documents["text"])))
    )
