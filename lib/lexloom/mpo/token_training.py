"""What each worker does to train on a text. All hold the weights, and apply the same update to them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from lexloom.arrays import Array
from lexloom.mpo.batches import BatchPlan, read_batches
from lexloom.mpo.optimizer import Checkpoints, Curve, Schedule, create_state, run_steps
from lexloom.mpo.potentials import Potential
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.tiers import TieredMatrices
from lexloom.mpo.token_objective import TokenObjective
from lexloom.text.blocks import WordBlock
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import has_gpu
from lexloom.utils.worker_group import Worker


@dataclass(frozen=True)
class TokenTraining:
    read_blocks: Callable[[], Iterable[WordBlock]]
    words: Sequence[str]
    probabilities: Array  # of each word, and last that of all others together
    batch_plan: BatchPlan
    initial_matrices: TieredMatrices
    potential: Potential
    schedule: Schedule
    checkpoints: Checkpoints | None
    allows_gpu: bool

    def run(self, worker: Worker) -> tuple[TieredMatrices, Curve]:
        weights = FactorTables.from_matrices(self.initial_matrices).copy_to_device(
            select_device() if self.allows_gpu else None
        )
        state = create_state(weights, self.potential)
        if self.checkpoints:
            self.checkpoints.restore_latest(state)
        batches = read_batches(self.read_blocks(), self.words, self.batch_plan, worker)
        objective = TokenObjective(weights, batches, self.schedule.step_count, worker)
        for fraction in run_steps(state, objective, self.potential, self.schedule, self.probabilities):
            report_progress(fraction)
            worker.publish_status({name: values.copy() for name, values in state.curve.items()})
            if self.checkpoints and worker.index == 0:
                self.checkpoints.save_if_due(state)
        return weights.convert_to_numpy().matrices, state.curve


def select_device() -> str | None:
    """Return the torch device to train on, or None for numpy and numba."""
    return "cuda" if has_gpu() else None
