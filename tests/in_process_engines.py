"""Stand-ins for Spark and Ray, which take 10 to 30 seconds to start. As a script, it runs the CLI on them."""

import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import cloudpickle

from lexloom.utils.worker_group import run_on_local_worker
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.engines.shuffle import run_shuffle_in_process

IN_PROCESS_COMMAND = [sys.executable, "-P", __file__]


class InProcessEngines(EngineManager):
    """Pickles each task as Spark or Ray would, but runs it in this process."""

    def __init__(self):
        super().__init__(ExitStack(), 2, 0, 8e9, None)

    def run_on_spark(self, tasks):
        return [cloudpickle.loads(cloudpickle.dumps(task))() for task in tasks]

    def run_shuffle_on_spark(self, rounds):
        return run_shuffle_in_process(cloudpickle.loads(cloudpickle.dumps(rounds)))

    def get_ray_engine(self, **options):
        return self.run_on_spark

    def get_ray_group(self, max_actors, actor_memory_bytes):
        return lambda task, on_status: run_on_local_worker(cloudpickle.loads(cloudpickle.dumps(task)), on_status)


@contextmanager
def run_tasks_in_process():
    """Make every `EngineManager` act as `InProcessEngines`, under its own resource limits."""
    names = "run_on_spark", "run_shuffle_on_spark", "get_ray_engine", "get_ray_group"
    with patch.multiple(EngineManager, **{name: getattr(InProcessEngines, name) for name in names}):
        yield


if __name__ == "__main__":
    from lexloom_jobs.cli.main import main

    with run_tasks_in_process():
        main()
