"""Matches each document with the first row that has its hash: in a segment, or else in the corpus.

The result is a request to that row's owner, with the columns `shard` and `row` of the document, `source` and `offset`
of the match, and `id`, which is null if the match has the document's id. A request for a new row has `hash` too.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.embedding.documents import fill_missing_ids
from lexloom_jobs.embedding.job import AssemblyJob, SegmentGroup, receive_rows, send_rows
from lexloom_jobs.engines.shuffle import Message
from lexloom_registry.formats.hashes import parse_hashes, view_hash_bytes
from lexloom_registry.formats.segments import RowIndex, read_keys
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_TRANSFERS, map_requests

_ROWS_PER_SEND = 1 << 18


def send_segment_keys(job: AssemblyJob, group: SegmentGroup, payloads: list[bytes]) -> Iterator[Message]:
    def read_segment_keys(source: int) -> pa.Table:
        keys = read_keys(job.segments[source][1])
        return _create_key_table(parse_hashes(keys.column(1)), keys["id"], source, 0)

    return _send_to_buckets(job, map_requests(read_segment_keys, group.sources, MAX_CONCURRENT_TRANSFERS))


def send_document_keys(job: AssemblyJob, shard_index: int, payloads: list[bytes]) -> Iterator[Message]:
    def iter_key_tables() -> Iterator[pa.Table]:
        row_count = 0
        for batch in job.table.iter_rows(job.shards[shard_index]):
            hashes = job.table.hash_rows(batch)
            ids = fill_missing_ids(batch["id"], hashes)
            yield _create_key_table(hashes, ids, len(job.segments) + shard_index, row_count)
            row_count += len(batch)

    return _send_to_buckets(job, iter_key_tables())


def match_bucket(
    job: AssemblyJob, unchanged_shards: Sequence[tuple[int, StoredFile]], payloads: list[bytes]
) -> Iterator[Message]:
    """`payloads` hold the keys of segments before those of documents. An unchanged shard has its old row index."""
    if payloads:
        yield from _match_keys(job, receive_rows(payloads))
    for shard_index, row_index_file in unchanged_shards:
        yield from _send_requests_from_row_index(job, shard_index, RowIndex.parse([row_index_file.read()]))


def _create_key_table(hashes: pa.Array, ids: pa.ChunkedArray, source: int, first_offset: int) -> pa.Table:
    offsets = np.arange(first_offset, first_offset + len(hashes), dtype=np.uint32)
    return pa.table({"hash": hashes, "id": ids, "source": np.full(len(hashes), source, np.int32), "offset": offsets})


def _send_to_buckets(job: AssemblyJob, key_tables: Iterable[pa.Table]) -> Iterator[Message]:
    for tables in batch_by_weight(key_tables, len, _ROWS_PER_SEND):
        keys = pa.concat_tables(tables).combine_chunks()
        leading_words = view_hash_bytes(keys["hash"].chunk(0)).view("<u4")[:, 0]
        yield from send_rows(keys, leading_words % np.uint32(job.bucket_count))


def _match_keys(job: AssemblyJob, keys: pa.Table) -> Iterator[Message]:
    documents = keys.slice(int((keys["source"].to_numpy() < len(job.segments)).sum()))
    if not len(documents):
        return
    # A compacted copy must be found before its original, or every run would compact that again.
    candidates = keys.sort_by("source") if job.has_reordered_segments else keys
    matches = candidates.drop_columns("hash").take(pc.index_in(documents["hash"], candidates["hash"]))
    requests = pa.table({
        "shard": documents["source"].to_numpy() - np.int32(len(job.segments)),
        "row": documents["offset"],
        "source": matches["source"],
        "offset": matches["offset"],
        "id": pc.if_else(pc.equal(documents["id"], matches["id"]), None, documents["id"]),
    })  # fmt: skip
    sources = matches["source"].to_numpy()
    is_new, task_indices = sources >= len(job.segments), job.owner_by_source[sources]
    yield from send_rows(requests.filter(~is_new), task_indices[~is_new])
    yield from send_rows(requests.append_column("hash", documents["hash"]).filter(is_new), task_indices[is_new])


def _send_requests_from_row_index(job: AssemblyJob, shard_index: int, index: RowIndex) -> Iterator[Message]:
    source_by_segment: Array = np.array([job.source_by_segment_name[name] for name in index.segment_names], np.int32)
    row_count = 0
    for segments, offsets, ids in index.iter_rows(_ROWS_PER_SEND):
        sources = source_by_segment[segments]
        requests = pa.table({
            "shard": np.full(len(sources), shard_index, np.int32),
            "row": np.arange(row_count, row_count + len(sources), dtype=np.uint32),
            "source": sources,
            "offset": offsets.astype(np.uint32),
            "id": ids.cast(pa.string()),
        })  # fmt: skip
        yield from send_rows(requests, job.owner_by_source[sources])
        row_count += len(sources)
