"""Rounds of tasks, each of which sends messages to the tasks of the next round, as in MapReduce."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lexloom.utils.progress import progress_range, report_progress

TO_DRIVER = -1

type Message = tuple[int, Any]  # the index of a task in the next round, or TO_DRIVER; and a picklable payload
type ShuffleTask = Callable[[list[Any]], Iterable[Message]]
"""Receives its payloads in the order of their senders. It may run twice, and must then send equivalent messages."""
type ShuffleEngine = Callable[[Sequence[Sequence[ShuffleTask]]], list[Any]]
"""Runs rounds of tasks, and returns the payloads that they sent TO_DRIVER, in any order."""

type _Envelope = tuple[int, tuple[int | None, Any]]  # the recipient, the sender or None for TO_DRIVER, and the payload


def run_shuffle_in_process(rounds: Sequence[Sequence[ShuffleTask]]) -> list[Any]:
    """A `ShuffleEngine` for inputs that fit in memory."""
    inboxes: dict[int, list[_Envelope]] = defaultdict(list)
    for round_index, tasks in enumerate(rounds):
        outboxes: dict[int, list[_Envelope]] = defaultdict(list)
        with progress_range(round_index / len(rounds), (round_index + 1) / len(rounds)):
            for task_index, task in enumerate(tasks):
                for envelope in run_shuffle_task(task, task_index, inboxes.pop(task_index, ())):
                    outboxes[envelope[0]].append(envelope)
                report_progress((task_index + 1) / len(tasks))
        inboxes = outboxes
    return extract_results(inboxes[0])


def run_shuffle_task(task: ShuffleTask, task_index: int, envelopes: Iterable[_Envelope]) -> Iterator[_Envelope]:
    """Run `task` on its messages. Those for the driver travel through task 0 of each later round."""
    messages = []
    for _, (sender, payload) in envelopes:
        if sender is None:
            yield 0, (None, payload)
        else:
            messages.append((sender, payload))
    messages.sort(key=lambda message: message[0])
    payloads = [payload for _, payload in messages]
    messages.clear()
    for recipient, payload in task(payloads):
        yield (0, (None, payload)) if recipient == TO_DRIVER else (recipient, (task_index, payload))


def extract_results(envelopes: Iterable[_Envelope]) -> list[Any]:
    return [payload for _, (_, payload) in envelopes]
