"""Runs tasks on Ray actors, which stay alive so that a model is loaded once."""

import logging
import math
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

# Ray reads these variables on import. The first one binds it to loopback, on Linux too.
if not os.environ.get("LEXLOOM_RAY"):
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
    os.environ["RAY_AUTH_MODE"] = "token"

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from lexloom.errors import LexloomError
from lexloom.utils.progress import report_progress
from lexloom.utils.worker_group import StatusCallback, Worker
from lexloom_jobs.engines.base import ActorRequirements, Task
from lexloom_jobs.engines.directories import open_engine_directory
from lexloom_jobs.engines.ray_actor import TaskActor
from lexloom_jobs.engines.ray_adapter import initialize_ray
from lexloom_jobs.engines.signals import defer_signals

log = logging.getLogger(__name__)

_ACTOR_START_TIMEOUT_SECONDS = 300
_ACTOR_RESPONSE_TIMEOUT_SECONDS = 1800
_POLL_INTERVAL_SECONDS = 0.5
_MAX_ACTOR_RESTARTS = 10
_MAX_TASK_RETRIES = 2
_MAX_CONNECTION_ATTEMPTS = 5
_OBJECT_STORE_BYTES = 100 << 20  # small, since tasks exchange data through Lexloom's store


class _PoolConfig(NamedTuple):
    actor_count: int
    cpus_per_actor: int
    uses_gpu: bool


class RayEngine:
    def __init__(self, max_cpus: int | None, max_gpus: int | None, node_memory_bytes: int | None) -> None:
        """`node_memory_bytes` is the memory for the actors of one node, and overrides the value that Ray reports."""
        self._max_cpus = max_cpus
        self._max_gpus = max_gpus
        self._node_memory_bytes = node_memory_bytes
        self._actors: list[Any] = []
        self._pool_config: _PoolConfig | None = None

    def run(self, tasks: Sequence[Task], requirements: ActorRequirements) -> list[Any]:
        with _translate_task_errors():
            self._scale_actor_pool(self._plan_actor_pool(len(tasks), requirements))
            return self._dispatch_tasks(tasks)

    def run_group(
        self, max_actors: int, requirements: ActorRequirements, task: Callable[[Worker], Any], on_status: StatusCallback
    ) -> Any:
        """Run `task` on all actors at once, as a `GroupRunner`."""
        restart_count = 0
        with _translate_task_errors():
            while True:
                try:
                    self._scale_actor_pool(self._plan_actor_pool(max_actors, requirements))
                    return self._run_group_once(task, on_status)
                except RayActorError:  # also a task's error that a call to a lost actor caused
                    restart_count += 1
                    if restart_count > _MAX_ACTOR_RESTARTS:
                        raise
                    log.warning("A Ray actor was lost, so its group restarts.")
                finally:
                    # After an error the others wait for the failed actor. Otherwise this frees their memory.
                    self._kill_actors()

    def _run_group_once(self, task: Callable[[Worker], Any], on_status: StatusCallback) -> Any:
        first_actor = self._actors[0]
        refs = running_refs = [
            actor.run_group_task.options(max_task_retries=0).remote(task, index, self._actors)
            for index, actor in enumerate(self._actors)
        ]
        while running_refs:
            finished_refs, running_refs = ray.wait(running_refs, timeout=_POLL_INTERVAL_SECONDS)
            ray.get(finished_refs)
            # A retry would wait for a restart, for which the other actors may hold all resources.
            methods = first_actor.get_progress, first_actor.get_status
            polled_refs = [method.options(max_task_retries=0).remote() for method in methods]
            progress, status = ray.get(polled_refs, timeout=_ACTOR_RESPONSE_TIMEOUT_SECONDS)
            if status is not None:
                report_progress(progress)
                on_status(status)
        return ray.get(refs[0])

    def _kill_actors(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        self._actors, self._pool_config = [], None

    def _plan_actor_pool(self, max_actors: int, requirements: ActorRequirements) -> _PoolConfig:
        """Return a pool of at most `max_actors`, limited by the CPUs, GPUs and memory of the live nodes.

        Ray leaves an unschedulable actor pending indefinitely, so a request never exceeds a node's resources.
        """
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        if not nodes:
            raise LexloomError("The Ray cluster has no node with a CPU. Start a worker.")
        gpu_nodes = [node for node in nodes if node.get("GPU")]
        use_gpu = requirements.use_gpu and self._max_gpus != 0 and bool(gpu_nodes)
        if use_gpu:
            nodes = gpu_nodes
            max_actors = min(max_actors, self._max_gpus or max_actors)
            if self._max_cpus:
                max_actors = min(max_actors, math.ceil(self._max_cpus / requirements.cpus_per_gpu))
        max_actors_per_node = math.ceil(max_actors / len(nodes))

        def count_actor_slots(node: dict[str, float]) -> int:
            if use_gpu:  # an actor on a further GPU would only take CPUs from those that already wait for tokens
                slots_by_compute = min(node["GPU"], math.ceil(node["CPU"] / requirements.cpus_per_gpu))
            else:
                slots_by_compute = node["CPU"] // requirements.cpus_per_actor
            slots_by_memory = (self._node_memory_bytes or node["memory"]) // requirements.memory_bytes
            return max(1, int(min(slots_by_compute, slots_by_memory, max_actors_per_node)))

        actor_count = min(max_actors, sum(map(count_actor_slots, nodes)))
        assigned_cpus = min(int(node["CPU"]) // count_actor_slots(node) for node in nodes)
        if self._max_cpus:
            actor_count = min(actor_count, self._max_cpus)
            assigned_cpus = min(assigned_cpus, self._max_cpus // actor_count)
        return _PoolConfig(actor_count, assigned_cpus, use_gpu)

    def _scale_actor_pool(self, config: _PoolConfig) -> None:
        """Replace the actors unless they already match `config`, and wait until the new ones have started."""
        if config == self._pool_config:
            return
        self._kill_actors()
        actor_class = ray.remote(
            num_cpus=config.cpus_per_actor,
            num_gpus=int(config.uses_gpu),
            max_concurrency=2,  # the second thread serves short calls while the first runs a task
            max_restarts=_MAX_ACTOR_RESTARTS,
            max_task_retries=_MAX_TASK_RETRIES,
            scheduling_strategy="SPREAD",
        )(TaskActor)
        self._actors = [actor_class.remote(config.cpus_per_actor) for _ in range(config.actor_count)]
        self._pool_config = config
        ray.get([actor.get_progress.remote() for actor in self._actors], timeout=_ACTOR_START_TIMEOUT_SECONDS)

    def _dispatch_tasks(self, tasks: Sequence[Task]) -> list[Any]:
        pending_tasks = list(enumerate(tasks))[::-1]
        idle_actors = list(self._actors)
        running_tasks: dict[Any, tuple[int, Any]] = {}  # the task index and the actor, by object ref
        results: dict[int, Any] = {}
        while pending_tasks or running_tasks:
            while pending_tasks and idle_actors:
                index, task = pending_tasks.pop()
                actor = idle_actors.pop()
                running_tasks[actor.run_task.remote(task)] = index, actor
            ready_refs, _ = ray.wait(list(running_tasks), timeout=_POLL_INTERVAL_SECONDS)
            if ready_refs:
                index, actor = running_tasks.pop(ready_refs[0])
                results[index] = ray.get(ready_refs[0])
                idle_actors.append(actor)
                report_progress(len(results) / len(tasks))
            else:
                progress_refs = [actor.get_progress.remote() for _, actor in running_tasks.values()]
                # An actor whose node is down never responds.
                partial_progress = sum(ray.get(progress_refs, timeout=_ACTOR_RESPONSE_TIMEOUT_SECONDS))
                report_progress((len(results) + partial_progress) / len(tasks))
        return [results[index] for index in range(len(tasks))]


@contextmanager
def _translate_task_errors() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, LexloomError | OSError):
            raise error.cause from None
        raise LexloomError(f"A task on Ray failed: {error}") from None
    except GetTimeoutError:
        raise LexloomError(
            "Timed out waiting for Ray's actors. Their nodes may be down, or in use by another job."
        ) from None
    except (RayError, ConnectionError) as error:
        raise LexloomError(f"A Ray actor was lost: {error}") from None


@contextmanager
def open_remote_ray(uri: str, max_cpus: int | None, max_gpus: int | None) -> Iterator[RayEngine]:
    try:
        try:
            _connect_with_retries(uri)
        except (OSError, RayError, RuntimeError, ValueError) as error:
            reason = " ".join(str(error).split())[:400]
            raise LexloomError(f"Ray at {uri} is unreachable: {reason}") from None
        yield RayEngine(max_cpus, max_gpus, None)
    finally:
        _shut_down_ray()


def _connect_with_retries(uri: str) -> None:
    """The head node forks a server for each client, and a few percent of them crash from a race in gRPC."""
    for attempt in range(1, _MAX_CONNECTION_ATTEMPTS + 1):
        try:
            with defer_signals():
                initialize_ray(uri)
            return
        except ConnectionAbortedError:
            if attempt == _MAX_CONNECTION_ATTEMPTS:
                raise
            _shut_down_ray()


@contextmanager
def open_local_ray(cpu_count: int, gpu_count: int | None, memory_bytes: int) -> Iterator[RayEngine]:
    """Start Ray on loopback, with an authentication token that only this process and its children have."""
    with open_engine_directory("ray") as directory:
        try:
            with defer_signals(), directory.mark_child_processes(), _translate_startup_errors():
                initialize_ray(
                    "local",
                    directory.path,
                    num_cpus=cpu_count,
                    num_gpus=gpu_count,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                )
            yield RayEngine(cpu_count, gpu_count, memory_bytes)
        finally:
            _shut_down_ray()


@contextmanager
def _translate_startup_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises a bare Exception when its node times out
        raise LexloomError(f"Ray did not start: {error}") from error


def _shut_down_ray() -> None:
    """Ray's native code may report the loss of a running task on stderr, so stderr is discarded meanwhile."""
    with defer_signals(), open(os.devnull, "wb") as null_device, open(os.dup(2), "wb") as original_stderr:
        os.dup2(null_device.fileno(), 2)
        try:
            ray.shutdown()
        finally:
            os.dup2(original_stderr.fileno(), 2)
