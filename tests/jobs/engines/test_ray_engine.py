import os
import time
from unittest import mock

import numpy as np
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom.utils.progress import progress_callback, report_progress
from lexloom_jobs.engines.base import ActorRequirements
from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.execution.cost_model import estimate_cpus_per_gpu

MOCK_CLUSTER_URI = "ray://127.0.0.1:9"


@pytest.fixture(scope="module")
def engines():
    # Ray does not verify the GPU count, so GPU assignment can be tested without GPUs.
    with open_engines(cpu_count=2, gpu_count=2) as engines:
        yield engines


@pytest.fixture
def ray_init(ray_engine, monkeypatch):
    """A mock of `ray.init`. `ray.shutdown` is a no-op, since the Ray of the other tests may still be running."""
    monkeypatch.setattr("ray.shutdown", lambda: None)
    with mock.patch("ray.init") as ray_init:
        yield ray_init


def collect_actor_environments(engine):
    def read_environment():
        return os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ["OMP_NUM_THREADS"]

    return set(engine([read_environment] * 4))


@pytest.mark.engine
def test_gpu_actors_get_one_gpu_each_and_divide_the_cpus(engines):
    assert collect_actor_environments(engines.get_ray_engine(use_gpu=True)) == {("0", "1"), ("1", "1")}


@pytest.mark.parametrize(
    ("node_cpus", "max_cpus", "weight_bytes", "expected"),
    [(64, None, 9e7, (8, 8)), (20, None, 9e7, (4, 5)), (64, 10, 9e7, (2, 5)), (16, None, 4.4e8, (8, 2))],
)
def test_gpus_are_used_only_as_far_as_cpus_can_feed_them(ray_engine, node_cpus, max_cpus, weight_bytes, expected):
    requirements = ActorRequirements(True, 1, cpus_per_actor=4, cpus_per_gpu=estimate_cpus_per_gpu(weight_bytes))
    with mock.patch("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": node_cpus, "GPU": 8, "memory": 100}}]):
        pool = ray_engine.RayEngine(max_cpus, None, None)._plan_actor_pool(100, requirements)
    assert (pool.actor_count, pool.cpus_per_actor) == expected


@pytest.mark.engine
def test_cpu_actor_gets_all_cpus_and_no_gpu(engines):
    assert collect_actor_environments(engines.get_ray_engine()) == {("", "2")}


@pytest.mark.engine
def test_group_sums_array_larger_than_object_store_and_publishes_status(engines):
    def sum_and_check(worker):
        values = np.arange(16_000_001.0)
        array = values * (1 + worker.index)
        worker.all_reduce(array)
        assert np.array_equal(array, 3 * values)
        worker.publish_status(f"worker {worker.index}")
        time.sleep(1.5)
        return worker.index, worker.group_size

    statuses = set()
    assert engines.get_ray_group(5, 1)(sum_and_check, statuses.add) == (0, 2)
    assert statuses == {"worker 0"}


@pytest.mark.engine
def test_error_in_one_worker_ends_group_that_waits_for_it(engines):
    def fail_in_second_worker(worker):
        if worker.index:
            raise InputError("bad input")
        worker.all_reduce(np.zeros(4))

    with pytest.raises(InputError, match="bad input"):
        engines.get_ray_group(2, 1)(fail_in_second_worker, print)


@pytest.mark.engine
def test_results_are_in_task_order(engines):
    tasks = [lambda index=index: index for index in range(5)]
    assert engines.get_ray_engine()(tasks) == list(range(5))


@pytest.mark.engine
def test_progress_of_running_task_is_reported(engines):
    def report_and_sleep():
        report_progress(0.5)
        time.sleep(1.5)

    fractions = []
    with progress_callback(fractions.append):
        engines.get_ray_engine()([report_and_sleep])
    assert 0.5 in fractions


@pytest.mark.engine
def test_input_error_in_task_is_raised_unchanged(engines):
    def raise_input_error():
        raise InputError("original message")

    with pytest.raises(InputError, match=r"^original message$"):
        engines.get_ray_engine()([raise_input_error])


def test_aborted_connection_is_retried(ray_engine, ray_init):
    ray_init.side_effect = [ConnectionAbortedError(), None]
    with ray_engine.open_remote_ray(MOCK_CLUSTER_URI, 1, 0):
        assert ray_init.call_count == 2


def test_connection_fails_after_last_retry(ray_engine, ray_init):
    ray_init.side_effect = ConnectionAbortedError()
    with pytest.raises(LexloomError, match="is unreachable"), ray_engine.open_remote_ray(MOCK_CLUSTER_URI, 1, 0):
        pass
