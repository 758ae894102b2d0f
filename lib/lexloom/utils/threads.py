"""Runs kernels that release the GIL on the CPUs allocated to this process."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

_BUFFERED_TASKS_PER_THREAD = 3


def get_thread_count() -> int:
    """Return OMP_NUM_THREADS, which holds the CPU allocation of a Spark task or Ray actor, or else the CPU count."""
    configured_count = os.environ.get("OMP_NUM_THREADS", "")
    if configured_count.isdigit():
        return max(1, int(configured_count))
    return os.process_cpu_count() or 1


def map_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, computed lazily on a thread pool.

    The look-ahead is bounded, since results may be large. With one thread or one item, no pool is started.
    """
    thread_count = get_thread_count()
    if isinstance(items, Sized):
        thread_count = min(thread_count, len(items))
    if thread_count <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, items, buffersize=_BUFFERED_TASKS_PER_THREAD * thread_count)


def limit_library_threads() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to one thread, so that a caller with a thread pool does not oversubscribe the CPUs."""
    return _get_threadpool_controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> Any:
    """Discovery takes milliseconds, and only an import loads a new library, so `module_count` is the cache key."""
    import scipy.linalg  # noqa: F401  numba loads scipy's BLAS lazily, on its first matrix product
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SharedBlasLimit:
    """The limit is global to the process, so the first holder sets it and the last one restores it."""

    def __init__(self) -> None:
        self._lock, self._holder_count, self._exit_stack = threading.Lock(), 0, ExitStack()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if not self._holder_count:
                self._exit_stack.enter_context(self._controller.limit(limits=1))
            self._holder_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._holder_count -= 1
                if not self._holder_count:
                    self._exit_stack.close()

    @cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")


_BLAS_LIMIT = _SharedBlasLimit()


def limit_blas_threads() -> AbstractContextManager[None]:
    """Limit numpy's BLAS to one thread. Unlike `limit_library_threads`, it is thread-safe and does not import scipy."""
    return _BLAS_LIMIT.hold()


def has_gpu() -> bool:
    """Return whether CUDA_VISIBLE_DEVICES, which Ray sets, assigns a usable GPU to this process."""
    if not (os.environ.get("CUDA_VISIBLE_DEVICES") and find_spec("torch")):
        return False  # without importing torch, which takes seconds
    import torch

    return torch.cuda.is_available()
