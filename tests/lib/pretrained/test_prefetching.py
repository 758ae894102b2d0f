import threading
from itertools import count

import pytest

from lexloom.pretrained.prefetching import iter_results_with_lag, prefetch


def test_prefetch_keeps_the_order_and_none_items():
    with prefetch([1, None, 3, 4], 2) as items:
        assert list(items) == [1, None, 3, 4]


def test_prefetch_reads_ahead_by_exactly_its_depth():
    counter, has_read_ahead = count(), threading.Event()

    def iter_numbers():
        for number in counter:
            if number == 2:
                has_read_ahead.set()
            yield number

    with prefetch(iter_numbers(), 2) as numbers:
        next(numbers)
        assert has_read_ahead.wait(timeout=10)
    assert next(counter) == 3


def test_prefetch_raises_an_error_at_its_position():
    with prefetch((1 // number for number in (1, 0, 1)), 3) as items:
        assert next(items) == 1
        with pytest.raises(ZeroDivisionError):
            next(items)


def test_result_is_awaited_after_the_next_one_has_started():
    events = []

    def start_work(name):
        events.append(f"start {name}")
        return lambda: events.append(f"wait {name}")

    list(iter_results_with_lag(map(start_work, "abc")))
    assert events == ["start a", "start b", "wait a", "start c", "wait b", "wait c"]
