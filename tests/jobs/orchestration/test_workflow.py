import builtins
import io
import os

import pytest

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.orchestration.workflow import build_plan


@pytest.fixture(scope="module")
def pipeline():
    """Has a space for each kind of training input. None of its paths exists."""
    spaces = {
        "classifier": {"method": "tsetlin-classifier"},
        "topics": {"method": "topics"},
        "words": {"method": "svd"},
        "w2v": {"method": "word2vec"},
        "bayes": {"method": "bayes"},
        "mpo": {"method": "mpo"},
        "imported": {"method": "imported", "path": "missing.vec"},
        "model": {"method": "transformer", "model": "./missing-model"},
    }
    return Pipeline.model_validate({
        "name": "news",
        "corpus": {"path": "missing.jsonl", "label_field": "label"},
        "spaces": spaces,
        "versions": {"registered": "missing-version"},
        "study": {},
        "embeddings": {"docs": {"space": "words"}},
    })  # fmt: skip


def test_build_plan_reads_no_file(pipeline, monkeypatch):
    build_plan(pipeline)  # imports the methods' modules
    accessed_paths = []
    with monkeypatch.context() as patch:
        for module, name in (builtins, "open"), (io, "open"), (os, "open"), (os, "stat"), (os, "scandir"):
            patch.setattr(module, name, lambda path, *arguments, **options: accessed_paths.append(path))
        build_plan(pipeline)
    assert accessed_paths == []


@pytest.mark.parametrize("is_gated", [True, False])
def test_plan_lists_each_step_after_its_dependencies(pipeline, is_gated):
    preceding_steps = set()
    for step in build_plan(pipeline, is_gated=is_gated).steps:
        assert step not in preceding_steps
        assert set(step.dependencies) <= preceding_steps, step.name
        preceding_steps.add(step)


def test_spaces_share_corpus_steps(pipeline):
    names = [step.name for step in build_plan(pipeline).steps]
    assert [names.count(name) for name in ("tokens", "vocabulary", "counts", "records")] == [1, 1, 1, 1]


def test_ids_and_labels_are_validated_before_any_training(pipeline):
    names = [step.name for step in build_plan(pipeline).steps]
    first_training_index = next(index for index, name in enumerate(names) if name.startswith("space."))
    assert {"sample", "records"} <= set(names[:first_training_index])


def list_step_names(spaces):
    corpus = {"path": "missing.jsonl", "label_field": "label"}
    pipeline = Pipeline.model_validate({"name": "news", "corpus": corpus, "spaces": spaces})
    return [step.name for step in build_plan(pipeline).steps]


def test_spaces_with_equal_context_settings_share_one_counting_step():
    step_names = list_step_names({"small": {"method": "bayes", "dim": 10}, "large": {"method": "bayes", "dim": 20}})
    assert step_names.count("presence") == 1


def test_space_with_dependencies_is_trained_last():
    classifier = {"method": "tsetlin-classifier", "input": "hypervectors", "space": "words"}
    step_names = list_step_names({"classifier": classifier, "topics": {"method": "topics"}, "words": {"method": "svd"}})
    assert [name for name in step_names if name.startswith("space.")][-1] == "space.classifier"
