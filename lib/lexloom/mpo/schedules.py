"""How many steps each kind of training takes, and how large they are."""

import math

import numpy as np

from lexloom.mpo.optimizer import Schedule
from lexloom.mpo.update import StepSize
from lexloom.spaces.words import WordSpace
from lexloom.text.blocks import Vocabulary

_MIN_WARM_START_STEP_FRACTION = 1 / 6
_MIN_WARM_START_STEP_SCALE = 0.05


def plan_exact_steps(max_steps: int, tolerance: float) -> Schedule:
    """Plan for an objective whose gradient has no sampling noise."""
    return Schedule(max_steps, StepSize(learning_rate=0.4, max_relative_norm=1), tolerance)


def plan_stochastic_steps(step_count: int, dim: int) -> Schedule:
    """The noise of a word's gradient grows with `dim`, and so does the number of occurrences that a full step needs."""
    return Schedule(step_count, StepSize(learning_rate=0.25, max_relative_norm=0.25, prior_count=dim))


def measure_change(vocabulary: Vocabulary, previous: WordSpace) -> float:
    """Return twice the total change in the word counts, as a fraction of the tokens, up to 1."""
    previous_counts = dict(zip(previous.words, previous.frequencies.tolist(), strict=True))
    differences = vocabulary.frequencies - np.array([previous_counts.get(word, 0) for word in vocabulary.words])
    return min(1, float(2 * np.abs(differences).sum() / vocabulary.frequencies.sum()))


def shorten_for_warm_start(schedule: Schedule, change: float) -> Schedule:
    """Constant steps would underfit a corpus that has multiplied, and overfit one that hardly changes between runs."""
    return Schedule(
        math.ceil(schedule.step_count * max(change, _MIN_WARM_START_STEP_FRACTION)),
        schedule.step_size.scale_by(max(change**0.75, _MIN_WARM_START_STEP_SCALE)),
    )
