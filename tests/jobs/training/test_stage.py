from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from lexloom.methods import imported
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import WordVectorsInput
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.training.stage import Training, TrainingStep
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.factory import parse_location


@dataclass(frozen=True, eq=False)
class StubTrainingStep(TrainingStep):
    training: Training

    @staticmethod
    def select_dependencies(settings, corpus, spaces):
        raise NotImplementedError

    def prepare_training(self, context):
        return self.training

    def estimate_training(self, context):
        raise NotImplementedError


def build_stage(words):
    training = Training({}, {}, lambda writer: WordVectorsInput(words, np.eye(2, dtype=np.float32), Tokenizer(rules=1)))
    step = StubTrainingStep("space.words", "words", imported.Settings(path="vectors.txt", pooling="mean"), training)
    context = SimpleNamespace(versions=RegistrySnapshot(pipeline=None, registry=None))
    [stage] = step.prepare(context).stages
    return stage


@pytest.mark.parametrize(("words", "expected"), [(["the", "snow"], 1), (["The", "snow"], 2)])
def test_space_stage_reports_the_saved_format(tmp_path, words, expected):
    assert build_stage(words).compute(ArtifactWriter(parse_location(tmp_path)))["format"] == expected


def test_method_version_changes_the_key(monkeypatch):
    previous_key = build_stage([]).key
    monkeypatch.setattr(imported, "METHOD", replace(imported.METHOD, version=imported.METHOD.version + 1))
    assert build_stage([]).key != previous_key
