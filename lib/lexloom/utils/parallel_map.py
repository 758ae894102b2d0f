"""How a method distributes independent jobs without knowing what runs them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Protocol

from lexloom.arrays import Array
from lexloom.utils.threads import map_threads

Arrays = Mapping[str, Array]


class ParallelMap(Protocol):
    def __call__[Shared, Job, Result](
        self, function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], /
    ) -> Iterable[Result]:
        """Yield `function(shared, job)` for each job, in order.

        Everything must be picklable. Large arrays belong in `shared` and in the results, where they may be read-only.
        """


def map_jobs_on_threads[Shared, Job, Result](
    function: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]
) -> Iterable[Result]:
    return map_threads(partial(function, shared), jobs)
