import itertools
import threading
from contextlib import ExitStack, closing

import numpy  # noqa: F401  loads BLAS
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lexloom.utils.threads import limit_blas_threads, map_threads

TIMEOUT_SECONDS = 30


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def get_thread_id(item):
    return threading.get_ident()


def test_results_keep_input_order_when_tasks_finish_out_of_order():
    third_task_started = threading.Event()  # on two threads, this implies that the second task has finished

    def delay_first_item(item):
        if item == 0:
            assert third_task_started.wait(TIMEOUT_SECONDS)
        elif item == 2:
            third_task_started.set()
        return item

    assert list(map_threads(delay_first_item, range(50))) == list(range(50))


@pytest.mark.parametrize("thread_count", [1, 2])
def test_input_is_not_consumed_before_the_first_result_is_requested(monkeypatch, thread_count):
    monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
    items = itertools.count()
    with closing(map_threads(str, items)):
        assert next(items) == 0


@pytest.mark.parametrize(("thread_count", "expected_look_ahead"), [(1, 0), (2, 6), (4, 12)])
def test_look_ahead_is_bounded(monkeypatch, thread_count, expected_look_ahead):
    monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
    items = iter(range(1000))
    with closing(map_threads(str, items)) as results:
        assert list(itertools.islice(results, 20)) == list(map(str, range(20)))
        assert next(items) == 20 + expected_look_ahead


def test_one_thread_runs_in_the_calling_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(map_threads(get_thread_id, range(10))) == {threading.get_ident()}


def test_one_item_runs_in_the_calling_thread():
    assert list(map_threads(get_thread_id, ["item"])) == [threading.get_ident()]


@pytest.mark.parametrize("items", [[], iter([])], ids=["list", "iterator"])
def test_empty_input_yields_nothing(items):
    assert list(map_threads(str, items)) == []


def test_exception_is_raised_after_the_preceding_results():
    results = map_threads(int, ["1", "invalid", "3"])
    assert next(results) == 1
    with pytest.raises(ValueError, match="invalid"):
        next(results)


def test_closing_the_iterator_joins_the_threads():
    with closing(map_threads(lambda item: threading.current_thread(), range(100))) as results:
        worker_thread = next(results)
    assert not worker_thread.is_alive()


def test_overlapping_blas_limits_restore_thread_count_after_the_last():
    def get_min_thread_count():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with threadpool_limits(2), ExitStack() as first_holder:
        first_holder.enter_context(limit_blas_threads())
        with limit_blas_threads():
            first_holder.close()
            assert get_min_thread_count() == 1
        assert get_min_thread_count() == 2
