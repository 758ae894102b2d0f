"""Overlaps the steps of a stream of work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def prefetch[Item](items: Iterable[Item], depth: int) -> Iterator[Iterator[Item]]:
    """Iterate over `items` on a background thread, at most `depth` items ahead of the consumer.

    An error is raised at its position in the stream. Leaving the context waits for the item in progress, if any.
    """
    boxed_items = ((item,) for item in items)  # unlike other iterators, a generator ends at its first error
    executor = ThreadPoolExecutor(1, thread_name_prefix="prefetch")

    def iter_items() -> Iterator[Item]:
        futures = deque(executor.submit(next, boxed_items, None) for _ in range(depth))
        while (box := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, boxed_items, None))
            yield box[0]

    try:
        yield iter_items()
    finally:
        executor.shutdown(cancel_futures=True)


def iter_results_with_lag[Result](pending_results: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Call each function only after the next one exists, so that a device has queued work while the host waits.

    If `pending_results` raises an error, the results before it are yielded first.
    """
    queue: deque[Callable[[], Result]] = deque()
    iterator = iter(pending_results)
    while True:
        try:
            queue.append(next(iterator))
        except StopIteration:
            break
        except Exception:
            yield from (get_result() for get_result in queue)
            raise
        if len(queue) > 1:
            yield queue.popleft()()
    yield from (get_result() for get_result in queue)
