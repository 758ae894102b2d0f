"""Overlaps requests to the store, whose time is mostly latency."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

MAX_CONCURRENT_REQUESTS = 32
MAX_CONCURRENT_TRANSFERS = 8  # each holds buffers of several megabytes


def map_requests[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], max_concurrency: int = MAX_CONCURRENT_REQUESTS
) -> list[Result]:
    """Return `function(item)` for each item, in order. After an error, the calls that have not started are skipped."""
    if len(items) <= 1:
        return list(map(function, items))
    context = copy_context()  # holds the caller's lease checks
    with ThreadPoolExecutor(max_concurrency) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
