"""A `GroupRunner` on Ray. The function and its result go through the store once; nothing in between does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

from lexloom.utils.worker_group import GroupRunner, StatusCallback, Worker
from lexloom_jobs.training.stored_value import StoredValue
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True)
class ActorGroup:
    """Arrays in the function and in its result are read-only."""

    engine: GroupRunner
    writer: ArtifactWriter  # for scratch files

    def __call__[Result](self, function: Callable[[Worker], Result], on_status: StatusCallback) -> Result:
        scratch_writer = self.writer.create_child_writer()
        task = partial(_run_stored_function, StoredValue.write(function, scratch_writer), scratch_writer)
        result: Result = cast(StoredValue, self.engine(task, on_status)).read()
        scratch_writer.discard()
        return result


def _run_stored_function(function: StoredValue, writer: ArtifactWriter, worker: Worker) -> StoredValue | None:
    result = function.read()(worker)
    return StoredValue.write(result, writer) if worker.index == 0 else None
