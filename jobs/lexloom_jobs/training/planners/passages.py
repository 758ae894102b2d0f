"""Training on a sample of passages, together with another space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.spaces.words import WordSpace
from lexloom.text.blocks import partition_range
from lexloom.token_counting import find_tokenizer
from lexloom.training_inputs import PassageInput, TeacherInput
from lexloom.utils.parallel_map import ParallelMap
from lexloom_jobs.artifacts.stored_space import SpaceSize, StoredSpace
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext
from lexloom_jobs.preprocessing.passage_sample import PassageSampleStep, list_passage_files, read_passages
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_jobs.training.distributed_map import JOBS_PER_RAY_CPU, EngineMap
from lexloom_jobs.training.planners.counts import CountsTrainingStep
from lexloom_jobs.training.stage import SpaceStep, Training, TrainingStep
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

_TEXTS_PER_TEACHER_JOB = 8192


@dataclass(frozen=True, eq=False)
class _SampleTrainingStep[Input](TrainingStep[Input]):
    sample: PassageSampleStep

    def _get_sample(self, context: PlanContext) -> tuple[list[StoredFile], str]:
        files = list_passage_files(context.get_result(self.sample))
        return files, compute_digest(sorted(file.entry.checksum for file in files))

    def _estimate_sample_bytes(self, context: PlanContext) -> int:
        return sum(shard.text_bytes for shard in context.get_size(self.sample))


@dataclass(frozen=True, eq=False)
class PassageTrainingStep(_SampleTrainingStep[PassageInput[Any]]):
    """Reads `words` and `create_word_space_settings`. That space is unpublished, and an equal one shares its stage."""

    word_space: CountsTrainingStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        word_settings = settings.create_word_space_settings()
        return corpus.passages, CountsTrainingStep.create("", word_settings, corpus, spaces)

    @classmethod
    def create(cls, name: str, settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> Self:
        step = super().create(name, settings, corpus, spaces)
        step_name = f"{step.word_space.settings.method}.{name}"
        return replace(
            step, word_space=replace(step.word_space, name=step_name, space_name=name, setting_keys=step.setting_keys)
        )

    def prepare_training(self, context: PlanContext) -> Training[PassageInput[Any]]:
        (files, sample_digest), word_space = self._get_sample(context), context.get_result(self.word_space).space
        manifest = word_space.artifact.manifest
        return Training(
            {"passages": sample_digest, "words": manifest.key},
            {key: manifest.settings[key] for key in ("tokenizer", "cooccurrence")},
            partial(_load_passage_input, files, word_space),
            context.engines.get_ray_engine(),
        )

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        sample_bytes = self._estimate_sample_bytes(context)
        sample_word_count = min(self.settings.words, cost_model.estimate_distinct_words(sample_bytes / BYTES_PER_TOKEN))
        word_count = max(context.get_size(self.word_space.counts)["words"], int(sample_word_count))
        return cost_model.estimate_contrastive_training(self.settings.estimate_footprint(word_count), sample_bytes)


@dataclass(frozen=True, eq=False)
class TeacherTrainingStep(_SampleTrainingStep[TeacherInput]):
    """Reads the settings `teacher`, `count_spans` and `check_teacher_method`."""

    teacher: SpaceStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return corpus.passages, spaces[settings.teacher]

    def get_inherited_compatibility(self, context: PlanContext) -> str | None:
        return context.get_result(self.teacher).compatibility_metadata["compatibility"]

    def prepare_training(self, context: PlanContext) -> Training[TeacherInput]:
        (files, sample_digest), teacher = self._get_sample(context), context.get_result(self.teacher).space
        self.settings.check_teacher_method(teacher.method)

        def load_input(writer: ArtifactWriter) -> TeacherInput:
            engine, artifact = teacher.select_engine(context.engines), teacher.artifact
            stored_tokenizer = find_tokenizer(teacher.method, artifact.files, lambda name: artifact[name].read())
            assert engine and stored_tokenizer.file_name, "the teacher is a pretrained model"
            tokenizer = SubwordTokenizer(artifact[stored_tokenizer.file_name].read(), **stored_tokenizer.settings)
            parallel_map = EngineMap(engine, JOBS_PER_RAY_CPU * context.engines.task_cpu_count, writer)
            return TeacherInput(read_passages(files), tokenizer, partial(_embed_on_actors, parallel_map, teacher))

        return Training({"passages": sample_digest, "teacher": teacher.artifact.digest}, {}, load_input)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        teacher = context.get_size(self.teacher)
        self.settings.check_teacher_method(teacher.method)
        text_bytes = self._estimate_sample_bytes(context)
        actor_bytes = context.engines.count_local_actors(teacher.memory_bytes) and teacher.memory_bytes
        span_count = self.settings.count_spans(text_bytes)
        return cost_model.estimate_distillation(teacher.dim, span_count, text_bytes, actor_bytes)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[SpaceSize]:
        estimate = super().estimate(context, cached_artifacts)
        return replace(estimate, size=replace(estimate.size, dim=context.get_size(self.teacher).dim))


def _load_passage_input(
    files: Sequence[StoredFile], stored_space: StoredSpace, writer: ArtifactWriter
) -> PassageInput[Any]:
    word_space = stored_space.open()
    assert isinstance(word_space, WordSpace)
    return PassageInput(read_passages(files), word_space)


def _embed_on_actors(parallel_map: ParallelMap, teacher: StoredSpace, texts: Sequence[str]) -> Array:
    partitions = partition_range(len(texts), -(-len(texts) // _TEXTS_PER_TEACHER_JOB))
    jobs = [texts[partition.start : partition.stop] for partition in partitions]
    return np.concatenate(list(parallel_map(_embed_queries, teacher, jobs)))


def _embed_queries(teacher: StoredSpace, texts: Sequence[str]) -> Array:
    return teacher.open().embed_queries(texts, "auto")
