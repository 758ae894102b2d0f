"""A member of a group of Ray actors. They sum arrays by calling each other, so Ray's authentication covers that too."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import ray

from lexloom.arrays import Array
from lexloom.errors import LexloomError

_MAX_BYTES_IN_FLIGHT = 16 << 20  # of one exchange, over the whole group; a local object store holds several
_RECEIVE_TIMEOUT_SECONDS = 1800


class Mailbox:
    """Holds messages between the actor's thread that receives them and the one that runs the task."""

    def __init__(self) -> None:
        self._messages: dict[tuple[int, int], Array] = {}
        self._condition = threading.Condition()

    def put(self, key: tuple[int, int], array: Array) -> None:
        with self._condition:
            self._messages[key] = array
            self._condition.notify_all()

    def take(self, key: tuple[int, int]) -> Array:
        with self._condition:
            if not self._condition.wait_for(lambda: key in self._messages, _RECEIVE_TIMEOUT_SECONDS):
                raise LexloomError(f"Ray actor {key[1]} sent nothing for {_RECEIVE_TIMEOUT_SECONDS} seconds.")
            return self._messages.pop(key)


class RayWorker:
    def __init__(self, index: int, actors: Sequence[Any], mailbox: Mailbox) -> None:
        self.index, self.group_size = index, len(actors)
        self.status: Any = None
        self._actors, self._mailbox = actors, mailbox
        self._exchange_count = 0

    def publish_status(self, status: Any) -> None:
        self.status = status

    def all_reduce(self, array: Array) -> None:
        """Each actor sums one slice, in the order of the actors, and sends that to all. So all get the same bits."""
        piece_count = -(-array.nbytes * self.group_size // _MAX_BYTES_IN_FLIGHT)
        for piece in np.array_split(array.reshape(-1), max(1, piece_count)):
            slices = np.array_split(piece, self.group_size)
            total = np.add.reduce(self._exchange(slices))
            for target, summed_slice in zip(slices, self._exchange([total] * self.group_size), strict=True):
                target[...] = summed_slice

    def _exchange(self, arrays: Sequence[Array]) -> list[Array]:
        """Send `arrays[i]` to actor i, and return what each actor sent to this one."""
        self._exchange_count += 1
        ray.get([
            actor.receive_array.remote((self._exchange_count, self.index), arrays[index])
            for index, actor in enumerate(self._actors)
            if index != self.index
        ])  # fmt: skip
        return [
            arrays[index] if index == self.index else self._mailbox.take((self._exchange_count, index))
            for index in range(self.group_size)
        ]
