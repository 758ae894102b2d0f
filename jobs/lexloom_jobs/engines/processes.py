"""Sets the environment of an engine's processes, and finds and kills them by it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_KILL_TIMEOUT_SECONDS = 5
_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def make_thread_limit_variables(thread_count: int) -> dict[str, str]:
    """Two busy thread pools on the same CPUs can be many times slower than one."""
    return {f"{library}_NUM_THREADS": str(thread_count) for library in _THREADED_LIBRARIES}


def kill_processes_with_variable(name: str, value: str) -> None:
    """Kill this user's other processes whose environment has `name=value`, and wait until they have exited.

    Workers outlive their parents, so the process tree does not identify them.
    """
    deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
    # A process may fork between the scan and the signal, so the scan is repeated.
    while (killed := _kill_matching_processes(name, value)) and time.monotonic() < deadline:
        for process in killed:
            with suppress(psutil.Error):  # an orphan remains a zombie until init reaps it
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                    time.sleep(0.01)


def _kill_matching_processes(name: str, value: str) -> list[psutil.Process]:
    killed = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().effective == os.geteuid() and process.environ().get(name) == value:
                process.kill()
                killed.append(process)
    return killed
