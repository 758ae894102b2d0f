"""How a method runs one function on several cooperating workers, without knowing what runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from lexloom.arrays import Array

StatusCallback = Callable[[Any], None]


class Worker(Protocol):
    """One member of a group."""

    @property
    def index(self) -> int: ...

    @property
    def group_size(self) -> int: ...

    def all_reduce(self, array: Array, /) -> None:
        """Replace the contiguous `array` with its sum over the group. All workers make the same sequence of calls."""

    def publish_status(self, status: Any, /) -> None:
        """Send a small value to the caller's `on_status`, which may see only the latest one, and only worker 0's."""


class GroupRunner(Protocol):
    def __call__[Result](self, function: Callable[[Worker], Result], on_status: StatusCallback, /) -> Result:
        """Call the picklable `function` on all workers at once, and return the result of worker 0.

        If a worker is lost, `function` is called again on all of them.
        """


@dataclass(frozen=True)
class _LocalWorker:
    on_status: StatusCallback
    index = 0
    group_size = 1

    def all_reduce(self, array: Array) -> None:
        """An array is its own sum over one worker."""

    def publish_status(self, status: Any) -> None:
        self.on_status(status)


def run_on_local_worker[Result](function: Callable[[Worker], Result], on_status: StatusCallback) -> Result:
    return function(_LocalWorker(on_status))
