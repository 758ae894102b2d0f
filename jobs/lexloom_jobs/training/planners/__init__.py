"""The training step for each class of `lexloom.training_inputs`."""

from typing import Any

from lexloom import training_inputs
from lexloom_jobs.training.planners import counts, files, passages, records, tokens
from lexloom_jobs.training.stage import TrainingStep

TRAINING_STEPS: dict[type, type[TrainingStep[Any]]] = {
    training_inputs.PretrainedInput: files.PretrainedTrainingStep,
    training_inputs.PublishedModelInput: files.PublishedModelTrainingStep,
    training_inputs.WordVectorsInput: files.WordVectorsTrainingStep,
    training_inputs.GraphInput: files.GraphTrainingStep,
    training_inputs.CountsInput: counts.CountsTrainingStep,
    training_inputs.ContextCountsInput: counts.ContextCountsTrainingStep,
    training_inputs.TokenInput: tokens.TokenTrainingStep,
    training_inputs.ParallelTokenInput: tokens.ParallelTokenTrainingStep,
    training_inputs.GroupTokenInput: tokens.GroupTokenTrainingStep,
    training_inputs.LabeledTextInput: records.LabeledTextTrainingStep,
    training_inputs.DocumentInput: records.DocumentTrainingStep,
    training_inputs.PassageInput: passages.PassageTrainingStep,
    training_inputs.TeacherInput: passages.TeacherTrainingStep,
}
