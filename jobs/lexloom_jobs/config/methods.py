"""What a pipeline needs to know about each kind of training input before it plans anything."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from lexloom import training_inputs
from lexloom.methods import get_method

Source = Literal["model", "file", "counts", "tokens", "records", "passages"]


@dataclass(frozen=True)
class TrainingSpec:
    source: Source
    supports_warm_start: bool = False
    requires_labels: bool = False
    requires_word_spaces: bool = False  # as its dependencies


_TRAINING_SPECS: dict[type, TrainingSpec] = {
    training_inputs.PretrainedInput: TrainingSpec("model"),
    training_inputs.PublishedModelInput: TrainingSpec("model"),
    training_inputs.WordVectorsInput: TrainingSpec("file"),
    training_inputs.GraphInput: TrainingSpec("file", supports_warm_start=True),
    training_inputs.CountsInput: TrainingSpec("counts"),
    training_inputs.ContextCountsInput: TrainingSpec("tokens"),
    training_inputs.TokenInput: TrainingSpec("tokens"),
    training_inputs.ParallelTokenInput: TrainingSpec("tokens", supports_warm_start=True),
    training_inputs.GroupTokenInput: TrainingSpec("tokens", supports_warm_start=True),
    training_inputs.LabeledTextInput: TrainingSpec("records", requires_labels=True, requires_word_spaces=True),
    training_inputs.DocumentInput: TrainingSpec("records", supports_warm_start=True),
    training_inputs.PassageInput: TrainingSpec("tokens", supports_warm_start=True),
    training_inputs.TeacherInput: TrainingSpec("passages"),
}


def get_training_spec(method_name: str, setting_keys: Container[str] = ()) -> TrainingSpec:
    """`setting_keys` select a method's variant, as for `get_method`."""
    return _TRAINING_SPECS[get_method(method_name, setting_keys).input_type]
