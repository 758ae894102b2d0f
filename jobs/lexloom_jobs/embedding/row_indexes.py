"""Tells each shard where its documents are stored, and writes its row index."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom_jobs.embedding.job import AssemblyJob, receive_rows, send_rows
from lexloom_jobs.embedding.task_report import TaskReport
from lexloom_jobs.engines.shuffle import TO_DRIVER, Message
from lexloom_registry.formats.embedding_files import format_row_index_path
from lexloom_registry.formats.segments import RowIndex

_NAME_TYPE = pa.binary(16)


def answer_requests(requests: pa.Table, names: Sequence[str], segments: Array, offsets: Array) -> Iterator[Message]:
    """Send each request's address to its shard: the row `offsets[i]` of the segment `names[segments[i]]`."""
    addresses = pa.table({
        "row": requests["row"],
        "segment": pa.array(map(bytes.fromhex, names), _NAME_TYPE).take(segments),
        "offset": offsets.astype(np.int32),
        "id": requests["id"],
    })  # fmt: skip
    return send_rows(addresses, requests["shard"].to_numpy())


def write_row_index(job: AssemblyJob, shard_index: int, payloads: list[bytes]) -> Iterator[Message]:
    fingerprint = job.shards[shard_index].fingerprint
    addresses = receive_rows(payloads)
    rows = addresses["row"].to_numpy()
    if len(rows) != fingerprint.row_count or (np.bincount(rows) != 1).any():
        raise LexloomError(
            f"Got {len(rows):,} rows, expected {fingerprint.row_count:,}. "
            "The corpus may have changed during the run. Run again."
        )
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    addresses = addresses.drop_columns("row").take(order)
    segments = pc.dictionary_encode(addresses["segment"].combine_chunks())
    names = [name.hex() for name in segments.dictionary.to_pylist()]
    offsets, ids = addresses["offset"].to_numpy(), addresses["id"].combine_chunks()
    data = RowIndex.from_rows(names, segments.indices.to_numpy(), offsets, ids).serialize()
    file = job.writer.create_child_writer().write(format_row_index_path(shard_index, fingerprint.hex), data)
    yield TO_DRIVER, TaskReport(row_indexes={shard_index: file})
