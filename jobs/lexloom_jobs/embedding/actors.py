"""Embeds pending segments on the Ray actors of a transformer."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from lexloom.utils.batching import batch_by_weight
from lexloom.utils.progress import report_progress
from lexloom_jobs.embedding.documents import pack_texts
from lexloom_jobs.embedding.task_report import PendingSegment, TaskReport
from lexloom_jobs.embedding.vector_table import VectorTable, count_masked_documents
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.utils.arrow_io import read_table
from lexloom_registry.formats.segments import read_empty_mask
from lexloom_registry.storage.concurrency import map_requests

if TYPE_CHECKING:
    from lexloom.pretrained.sliding_window_space import WindowedSpace

_MAX_TASK_BYTES = 1 << 28  # ten seconds of a fast GPU, which is idle while a task's first segment is read
_READER_THREAD_COUNT = 2
_WRITER_THREAD_COUNT = 4


def embed_on_actors(table: VectorTable, segments: Sequence[PendingSegment], engines: EngineManager) -> list[TaskReport]:
    engine = table.space.select_engine(engines)
    assert engine, "only a pretrained space has pending segments"
    task_bytes = min(_MAX_TASK_BYTES, sum(segment.file.entry.size for segment in segments) / engines.task_cpu_count)
    batches = batch_by_weight(segments, lambda segment: segment.file.entry.size, task_bytes)
    return engine([partial(embed_segments, table, batch) for batch in batches])


def embed_segments(table: VectorTable, segments: Sequence[PendingSegment]) -> TaskReport:
    """Read, embed and commit concurrently. A retried task skips the segments that its last attempt committed."""
    report, missing_segments = TaskReport(), []
    committed_files = map_requests(lambda segment: table.staging.find_segment(segment.name), segments)
    for segment, file in zip(segments, committed_files, strict=True):
        if file:
            empty_count = count_masked_documents(read_table(segment.file), read_empty_mask(file))
            report.add(TaskReport({segment.name: file}, empty_count=empty_count))
        else:
            missing_segments.append(segment)

    space = cast("WindowedSpace", table.space.open())
    pending_texts: deque[pa.Table] = deque()  # read, and not yet embedded
    writes: deque[Future[TaskReport]] = deque()
    with ThreadPoolExecutor(_READER_THREAD_COUNT) as readers, ThreadPoolExecutor(_WRITER_THREAD_COUNT) as writers:

        def iter_texts() -> Iterator[Sequence[str]]:
            files = (segment.file for segment in missing_segments)
            for texts in readers.map(read_table, files, buffersize=_READER_THREAD_COUNT):
                pending_texts.append(texts)
                yield pack_texts(texts["text"].combine_chunks())

        results = zip(missing_segments, space.embed_batches(iter_texts(), table.precision), strict=True)
        for index, (segment, vectors) in enumerate(results):
            writes.append(writers.submit(table.commit_vectors, segment.name, pending_texts.popleft(), vectors))
            if len(writes) > _WRITER_THREAD_COUNT:
                report.add(writes.popleft().result())
            report_progress((index + 1) / len(missing_segments))
        for write in writes:
            report.add(write.result())
    return report
