"""Stops a process from writing once it has lost a lease."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_lease_checks: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("lease_checks", default=())


@contextmanager
def fence_writes(check_lease: Callable[[], None]) -> Iterator[None]:
    """Call `check_lease` before each write to S3 or to MLflow that this thread makes in the block."""
    token = _lease_checks.set((*_lease_checks.get(), check_lease))
    try:
        yield
    finally:
        _lease_checks.reset(token)


def check_leases() -> None:
    """Raise LexloomError unless every lease of the calling thread is still held."""
    for check_lease in _lease_checks.get():
        check_lease()
