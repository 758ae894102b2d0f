"""The Ray actor that runs tasks. Workers import this module, so unlike `ray_engine` it has no import side effects."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from lexloom.arrays import Array
from lexloom.utils.progress import progress_callback
from lexloom.utils.worker_group import Worker
from lexloom_jobs.engines.base import Task
from lexloom_jobs.engines.processes import make_thread_limit_variables
from lexloom_jobs.engines.ray_worker import Mailbox, RayWorker


class TaskActor:
    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count
        self._progress = 0.0
        self._mailbox = Mailbox()
        self._worker: RayWorker | None = None

    def run_task(self, task: Task) -> Any:
        os.environ.update(make_thread_limit_variables(self._thread_count))
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            with threadpool_limits(self._thread_count), progress_callback(self._set_progress):
                return task()
        finally:
            self._progress = 0.0

    def run_group_task(self, task: Callable[[Worker], Any], index: int, actors: Sequence[Any]) -> Any:
        self._worker = RayWorker(index, actors, self._mailbox)
        try:
            return self.run_task(partial(task, self._worker))
        finally:
            self._worker = None

    def receive_array(self, key: tuple[int, int], array: Array) -> None:
        self._mailbox.put(key, array)

    def get_status(self) -> Any:
        return worker.status if (worker := self._worker) else None

    def _set_progress(self, fraction: float) -> None:
        self._progress = fraction

    def get_progress(self) -> float:
        return self._progress
