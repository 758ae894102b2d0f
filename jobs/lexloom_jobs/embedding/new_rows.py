"""Puts the new rows of a shard into segments."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array, compute_offsets
from lexloom_jobs.embedding.documents import fill_missing_ids, measure_string_bytes
from lexloom_jobs.embedding.job import AssemblyJob, receive_rows
from lexloom_jobs.embedding.row_indexes import answer_requests
from lexloom_jobs.embedding.staging import compute_segment_name
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.engines.shuffle import TO_DRIVER, Message
from lexloom_registry.formats.embedding_files import ROW_HASH
from lexloom_registry.formats.hashes import format_hashes


def store_new_rows(job: AssemblyJob, shard_index: int, payloads: list[bytes]) -> Iterator[Message]:
    """Handle the requests for the hashes that first occur in this shard."""
    if not payloads:
        return
    requests = receive_rows(payloads)
    offsets = requests["offset"].to_numpy()
    document_counts = np.bincount(offsets, minlength=job.shards[shard_index].fingerprint.row_count)
    request_by_row = np.zeros(len(document_counts), np.uint32)
    request_by_row[offsets] = np.arange(len(offsets))
    is_new = document_counts > 0
    hashes = requests["hash"].take(request_by_row[is_new]).combine_chunks()

    report, names, row_counts, remaining_counts = TaskReport(), [], [], document_counts[is_new]
    tables = _read_new_rows(job, shard_index, is_new, hashes)
    for rows in _split_into_segments(tables, job.table.max_segment_rows, job.max_segment_text_bytes):
        names.append(compute_segment_name(rows))
        row_counts.append(len(rows))
        segment_counts, remaining_counts = np.split(remaining_counts, [len(rows)])
        report.add(job.table.store_new_rows(names[-1], rows, segment_counts, job.writer))
    yield TO_DRIVER, report

    ranks, segment_starts = (is_new.cumsum() - 1)[offsets], compute_offsets(row_counts)
    segments = segment_starts.searchsorted(ranks, "right") - 1
    yield from answer_requests(requests, names, segments, ranks - segment_starts[segments])


def _read_new_rows(job: AssemblyJob, shard_index: int, is_new: Array, hashes: pa.Array) -> Iterator[pa.Table]:
    """`is_new` has an item for each row of the shard, and `hashes` one for each new row."""
    row_count = new_count = 0
    for batch in job.table.iter_rows(job.shards[shard_index]):
        mask = is_new[row_count : row_count + len(batch)]
        row_count += len(batch)
        if mask.any():
            rows = batch if mask.all() else batch.filter(mask)
            row_hashes = hashes[new_count : new_count + len(rows)]
            new_count += len(rows)
            rows = rows.set_column(0, "id", fill_missing_ids(rows["id"], row_hashes))
            yield rows.add_column(1, ROW_HASH, format_hashes(row_hashes))


def _split_into_segments(tables: Iterable[pa.Table], max_rows: int, max_text_bytes: int) -> Iterator[pa.Table]:
    buffer = None
    for table in tables:
        buffer = pa.concat_tables([buffer, table]) if buffer else table
        text_ends = measure_string_bytes(buffer.drop_columns(["id", ROW_HASH])).cumsum()
        start = 0
        while True:
            byte_limit = (text_ends[start - 1] if start else 0) + max_text_bytes
            stop = min(start + max_rows, int(text_ends.searchsorted(byte_limit)) + 1)
            if stop > len(buffer):
                break
            yield buffer[start:stop]
            start = stop
        buffer = buffer[start:]
    if buffer:
        yield buffer
