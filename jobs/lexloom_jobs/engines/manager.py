"""Spark and Ray, each started when a stage first submits tasks to it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import psutil
from threadpoolctl import threadpool_limits

from lexloom.errors import InputError
from lexloom.utils.worker_group import GroupRunner
from lexloom_jobs.engines.base import ActorRequirements, Engine, Task
from lexloom_jobs.engines.directories import remove_orphaned_engines
from lexloom_jobs.engines.processes import override_environment
from lexloom_jobs.engines.shuffle import ShuffleTask
from lexloom_registry.storage.location import LocalLocation
from lexloom_registry.storage.store import Store

if TYPE_CHECKING:
    from lexloom_jobs.engines.ray_engine import RayEngine
    from lexloom_jobs.engines.spark_engine import SparkEngine

_DEFAULT_CPUS_PER_ACTOR = 4  # without GPUs: more threads gain little, and every actor holds a copy of the model
_DEFAULT_CLUSTER_CPU_COUNT = 16
_TASK_MEMORY_FRACTION = 0.6  # of the memory limit, for all concurrent tasks together
_SPARK_TASK_MEMORY_BYTES = 1 << 30
_CGROUP_MEMORY_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")  # of cgroup v2 and v1


class EngineManager:
    """LEXLOOM_SPARK and LEXLOOM_RAY are the URIs of clusters. An engine without one starts on this machine."""

    def __init__(
        self,
        exit_stack: ExitStack,
        cpu_count: int,
        gpu_count: int | None,
        memory_bytes: float,
        cluster_cpu_count: int | None,
    ) -> None:
        self._exit_stack = exit_stack
        self._gpu_count = gpu_count
        self._cluster_cpu_count = cluster_cpu_count
        self._task_memory_bytes = int(memory_bytes * _TASK_MEMORY_FRACTION)
        self._spark_uri = os.environ.get("LEXLOOM_SPARK")
        self._ray_uri = os.environ.get("LEXLOOM_RAY")
        self._uses_cluster = bool(self._spark_uri or self._ray_uri)
        self._spark: SparkEngine | None = None
        self._ray: RayEngine | None = None

        self.cpu_count = cpu_count
        self.memory_bytes = memory_bytes  # for all processes on this machine together
        self.task_cpu_count = (cluster_cpu_count or _DEFAULT_CLUSTER_CPU_COUNT) if self._uses_cluster else cpu_count
        # The number of concurrent Spark tasks on this machine, and in total.
        slots_by_memory = self._task_memory_bytes // _SPARK_TASK_MEMORY_BYTES
        self.local_slots = 0 if self._spark_uri else max(1, min(cpu_count, slots_by_memory))
        self.spark_slots = self.local_slots or self.task_cpu_count

    def check_store_accessible(self, store: Store) -> None:
        if self._uses_cluster and isinstance(store.root, LocalLocation):
            raise InputError(
                f"The workers of a cluster cannot access the local store {store.root}. "
                "Use an s3:// store, or unset LEXLOOM_SPARK and LEXLOOM_RAY."
            )

    def run_on_spark(self, tasks: Sequence[Task]) -> list[Any]:
        return self._start_spark().run(tasks) if tasks else []

    def run_shuffle_on_spark(self, rounds: Sequence[Sequence[ShuffleTask]]) -> list[Any]:
        return self._start_spark().run_shuffle(rounds)

    def get_ray_engine(
        self,
        *,
        use_gpu: bool = False,
        actor_memory_bytes: int = 1 << 30,
        cpus_per_actor: int = _DEFAULT_CPUS_PER_ACTOR,
        cpus_per_gpu: int = 1,
    ) -> Engine:
        """Return an engine that runs tasks on Ray actors. With `use_gpu`, each actor gets one GPU, if there are any."""
        requirements = ActorRequirements(use_gpu, actor_memory_bytes, cpus_per_actor, cpus_per_gpu)
        return lambda tasks: self._start_ray().run(tasks, requirements)

    def get_ray_group(self, max_actors: int, actor_memory_bytes: int) -> GroupRunner:
        """Return a runner on up to `max_actors` actors. Each has a share of a node's CPUs, and a GPU if possible."""
        requirements = ActorRequirements(True, actor_memory_bytes, 1, 1)
        return lambda task, on_status: self._start_ray().run_group(max_actors, requirements, task, on_status)

    def count_local_actors(self, actor_memory_bytes: float) -> int:
        """Return the maximum number of actors on this machine, which is 0 with a Ray cluster."""
        if self._ray_uri:
            return 0
        return max(1, min(self.cpu_count, int(self._task_memory_bytes // actor_memory_bytes)))

    def _start_spark(self) -> SparkEngine:
        from lexloom_jobs.engines.spark_engine import open_spark

        if self._spark is None:
            slot_count = self.local_slots or self._cluster_cpu_count
            self._spark = self._exit_stack.enter_context(open_spark(self._spark_uri, slot_count))
        return self._spark

    def _start_ray(self) -> RayEngine:
        from lexloom_jobs.engines.ray_engine import open_local_ray, open_remote_ray

        if self._ray is None:
            if self._ray_uri:
                engine_context = open_remote_ray(self._ray_uri, self._cluster_cpu_count, self._gpu_count)
            else:
                engine_context = open_local_ray(self.cpu_count, self._gpu_count, self._task_memory_bytes)
            self._ray = self._exit_stack.enter_context(engine_context)
        return self._ray


@contextmanager
def open_engines(
    cpu_count: int | None = None,
    gpu_count: int | None = None,
    memory_gigabytes: float | None = None,
    cluster_cpu_count: int | None = None,
) -> Iterator[EngineManager]:
    """Yield an engine manager. However the block ends, no process that an engine started outlives it.

    The engines of drivers that were killed are removed first, whether or not this run starts one.
    """
    remove_orphaned_engines()
    cpu_count = cpu_count or joblib.cpu_count()  # respects a container's CPU quota, unlike the standard library
    memory_bytes = memory_gigabytes * 1e9 if memory_gigabytes else _detect_memory_bytes()
    with ExitStack() as exit_stack:
        exit_stack.enter_context(override_environment(OMP_NUM_THREADS=str(cpu_count)))
        exit_stack.enter_context(threadpool_limits(cpu_count))
        yield EngineManager(exit_stack, cpu_count, gpu_count, memory_bytes, cluster_cpu_count)


def _detect_memory_bytes() -> int:
    """Return the physical memory, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for name in _CGROUP_MEMORY_LIMIT_FILES:
        path = Path("/sys/fs/cgroup", name)
        text = path.read_text().strip() if os.access(path, os.R_OK) else ""
        if text.isdigit():
            limits.append(int(text))
    return min(limits)
