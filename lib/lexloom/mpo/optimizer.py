"""Stochastic gradient ascent on an objective of the form ln(product) - ln N. It runs where the weights are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom.mpo.potentials import Potential
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.update import StepSize, apply_update, orthonormalize_rows
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import limit_library_threads

_FINAL_STEP_SCALE = 0.05
_CONVERGENCE_WINDOW_STEPS = 5

Curve = dict[str, list[float]]
"""The objective before each step, under the keys "training" and "held_out"."""


@dataclass(frozen=True)
class ObjectiveResult:
    """The logarithm of the product, per token."""

    training_value: float
    held_out_value: float | None = None
    token_count: float = 1  # the gradient is the sum over this many tokens


Objective = Callable[[int, FactorTables], ObjectiveResult]
"""Takes the index of a step, and adds that step's gradient at the current weights to the zero tables."""


@dataclass(frozen=True)
class Schedule:
    step_count: int
    step_size: StepSize  # of the first step; it falls linearly
    tolerance: float = 0  # training ends early when the objective varies less than this over five steps


@dataclass(frozen=True)
class OptimizerState:
    """Everything that the next step depends on. Training changes it in place."""

    weights: FactorTables
    velocity: FactorTables
    curve: Curve = field(default_factory=lambda: {"training": [], "held_out": []})


class Checkpoints(Protocol):
    def restore_latest(self, state: OptimizerState, /) -> None:
        """Overwrite `state` with the latest checkpoint, if there is one."""

    def save_if_due(self, state: OptimizerState, /) -> None: ...


def create_state(weights: FactorTables, potential: Potential) -> OptimizerState:
    with limit_library_threads():
        list(weights.matrices.map_blocks(orthonormalize_rows))
        potential.apply_constraint(weights.matrices)
    return OptimizerState(weights, weights.create_zeros())


def run_steps(
    state: OptimizerState,
    objective: Objective,
    potential: Potential,
    schedule: Schedule,
    probabilities: Array | None = None,
) -> Iterator[float]:
    """Update `state`, and yield the completed fraction after each step.

    `probabilities` are the words' fractions of the corpus. They are required where a step sees only a sample of it.
    """
    gradient, values = state.weights.create_zeros(), state.curve["training"]
    while (step := len(values)) < schedule.step_count:
        if step >= _CONVERGENCE_WINDOW_STEPS and np.ptp(values[-_CONVERGENCE_WINDOW_STEPS:]) < schedule.tolerance:
            return
        with limit_library_threads():
            result = objective(step, gradient)
            if not math.isfinite(result.training_value):
                raise LexloomError(
                    f"Training diverged: the objective is {result.training_value} in step {step + 1}. "
                    "Try the default potential, or field=complex."
                )
            scale = 1 - (1 - _FINAL_STEP_SCALE) * step / schedule.step_count
            log_potential = apply_update(
                state.weights.matrices,
                state.velocity.matrices,
                gradient.matrices,
                result.token_count,
                probabilities,
                potential,
                schedule.step_size.scale_by(scale),
            )
        values.append(result.training_value - log_potential)
        if result.held_out_value is not None:
            state.curve["held_out"].append(result.held_out_value - log_potential)
        yield (step + 1) / schedule.step_count


def maximize_exact_objective(
    weights: FactorTables,
    evaluate: Callable[[FactorTables, FactorTables], float],
    potential: Potential,
    schedule: Schedule,
) -> OptimizerState:
    """Maximize an objective that needs no sampling. `evaluate` takes the weights, and the tables for their gradient."""
    state, evaluate_weights = create_state(weights, potential), partial(evaluate, weights)
    for fraction in run_steps(
        state, lambda _, gradient: ObjectiveResult(evaluate_weights(gradient)), potential, schedule
    ):
        report_progress(fraction)
    return state
