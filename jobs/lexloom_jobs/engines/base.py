"""The interface of an engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Task = Callable[[], Any]
Engine = Callable[[Sequence[Task]], list[Any]]
"""Runs tasks, reports their progress, and returns their results in order."""


class ActorRequirements(NamedTuple):
    use_gpu: bool  # one for each actor, if the cluster has any
    memory_bytes: int
    cpus_per_actor: int  # without a GPU
    cpus_per_gpu: int  # to keep one GPU busy
