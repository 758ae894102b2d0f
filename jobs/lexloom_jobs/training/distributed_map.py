"""A `ParallelMap` on Spark or Ray. Arrays go through the store, since they are too large for either engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from lexloom.text.blocks import partition_range
from lexloom.utils.progress import progress_callback, progress_range
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.training.stored_value import StoredValue
from lexloom_registry.storage.artifact_writer import ArtifactWriter

JOBS_PER_RAY_CPU = 4


@dataclass(frozen=True)
class EngineMap:
    """Arrays in the shared value and in the results are read-only."""

    engine: Engine
    max_concurrency: int  # jobs in one round, whose results wait in the store
    writer: ArtifactWriter  # for scratch files
    reports_progress: bool = True  # False where one call says nothing about the progress of the whole

    def __call__[Shared, Job, Result](
        self, function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]
    ) -> Iterator[Result]:
        shared_writer = self.writer.create_child_writer()
        stored_shared = StoredValue.write(shared, shared_writer)
        # Rounds have equal sizes, or Ray would resize its actor pool for the last one.
        for indices in partition_range(len(jobs), -(-len(jobs) // self.max_concurrency)):
            round_writer = self.writer.create_child_writer()
            tasks = [partial(_run_job, function, stored_shared, jobs[index], round_writer) for index in indices]
            with self._scope_progress(indices, len(jobs)):
                stored_results = self.engine(tasks)
            yield from map(StoredValue.read, stored_results)
            round_writer.discard()
        shared_writer.discard()

    def _scope_progress(self, indices: range, job_count: int) -> AbstractContextManager[Any]:
        if self.reports_progress:
            return progress_range(indices.start / job_count, indices.stop / job_count)
        return progress_callback(lambda fraction: None)


def create_ray_map(
    engines: EngineManager, writer: ArtifactWriter, actor_memory_bytes: float, *, use_gpu: bool = False
) -> EngineMap:
    """Use an actor for each CPU or GPU, as far as each can have `actor_memory_bytes`."""
    engine = engines.get_ray_engine(use_gpu=use_gpu, actor_memory_bytes=int(actor_memory_bytes), cpus_per_actor=1)
    return EngineMap(engine, JOBS_PER_RAY_CPU * engines.task_cpu_count, writer)


def _run_job(function: Callable[[Any, Any], Any], shared: StoredValue, job: Any, writer: ArtifactWriter) -> StoredValue:
    return StoredValue.write(function(shared.read(), job), writer)
