"""Stores the optimizer state as a stage, so that an interrupted training resumes and gives the same result."""

import time
from dataclasses import dataclass
from functools import partial

from lexloom.mpo.optimizer import Curve, OptimizerState
from lexloom.utils.devices import convert_to_numpy, copy_into
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import remove_artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.store import Store

CHECKPOINT_INTERVAL_SECONDS = 60
_STATE_FILE = "state.arrow"


@dataclass
class StoredCheckpoints:
    """Alternates between two stages, so that one is complete whenever a write is interrupted. It runs on an actor."""

    space_key: str
    store: Store
    interval_seconds: float
    _last_save_time: float = 0
    _latest_slot: int = 1

    @property
    def stage_paths(self) -> list[str]:
        return [self._create_stage(slot).path for slot in (0, 1)]

    def restore_latest(self, state: OptimizerState) -> None:
        self._last_save_time = time.monotonic()
        artifacts = {slot: artifact for slot in (0, 1) if (artifact := self._create_stage(slot).find(self.store))}
        if not artifacts:
            return
        self._latest_slot = max(artifacts, key=lambda slot: len(artifacts[slot].metadata["training"]))
        checkpoint = artifacts[self._latest_slot]
        arrays = read_arrays(checkpoint[_STATE_FILE])
        copy_into(state.weights.array, arrays["weights"])
        copy_into(state.velocity.array, arrays["velocity"])
        state.curve.update(checkpoint.metadata)

    def save_if_due(self, state: OptimizerState) -> None:
        if time.monotonic() - self._last_save_time < self.interval_seconds:
            return
        previous_path, stage = self.stage_paths[self._latest_slot], self._create_stage(1 - self._latest_slot, state)
        remove_artifact(self.store.stages / stage.path)
        stage.build(self.store)
        remove_artifact(self.store.stages / previous_path)
        self._latest_slot, self._last_save_time = 1 - self._latest_slot, time.monotonic()

    def _create_stage(self, slot: int, state: OptimizerState | None = None) -> Stage[Curve]:
        return Stage("checkpoint", 2, {"slot": slot}, {"space": self.space_key}, partial(_write_state, state))


def _write_state(state: OptimizerState | None, writer: ArtifactWriter) -> Curve:
    assert state, "a stage without a state is only looked up, never built"
    arrays = {"weights": convert_to_numpy(state.weights.array), "velocity": convert_to_numpy(state.velocity.array)}
    writer.write(_STATE_FILE, serialize_arrays(arrays), bulk=True)
    return state.curve
