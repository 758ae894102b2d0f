"""Training on a file or a model, with no corpus."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lexloom.pretrained.prompts import find_known_prompts
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GraphInput, PretrainedInput, PublishedModelInput, WordVectorsInput
from lexloom_jobs.config.names import derive_corpus_name
from lexloom_jobs.corpus.line_reader import check_unchanged
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.preprocessing.checksums import SINGLE_FILE_NAME, ChecksumsStep
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_jobs.readers.word_vectors import read_vectors
from lexloom_jobs.training.stage import SpaceStep, Training, TrainingStep
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest


@dataclass(frozen=True, eq=False)
class _FileTrainingStep[Input](TrainingStep[Input]):
    """Reads the setting `path`. The cache key has the file's checksum, not its path."""

    checksums: ChecksumsStep

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return (_create_checksums_step(settings.path),)

    @abstractmethod
    def read_input(self, file: Split) -> Input: ...

    def prepare_training(self, context: PlanContext) -> Training[Input]:
        def load_input(writer: ArtifactWriter) -> Input:
            file = context.inputs.named_files[self.settings.path]
            training_input = self.read_input(file)
            check_unchanged(file)
            return training_input

        inputs = {"file": context.get_result(self.checksums)[SINGLE_FILE_NAME]}
        return Training(inputs, {"path": "a file"}, load_input)


@dataclass(frozen=True, eq=False)
class GraphTrainingStep(_FileTrainingStep[GraphInput[Any]]):
    def read_input(self, file: Split) -> GraphInput[Any]:
        from lexloom_jobs.readers.edge_list import read_edges  # imports scipy

        return GraphInput(read_edges(file, self.settings.encoding, self.settings.header))

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        settings, text_bytes = self.settings, context.inputs.named_files[self.settings.path].text_bytes
        return cost_model.estimate_graph_training(
            settings.estimate_footprint, settings.walks * settings.walk_length, text_bytes
        )


@dataclass(frozen=True, eq=False)
class WordVectorsTrainingStep(_FileTrainingStep[WordVectorsInput]):
    def read_input(self, file: Split) -> WordVectorsInput:
        return WordVectorsInput(*read_vectors(file, self.settings.encoding, self.settings.words))

    def prepare_training(self, context: PlanContext) -> Training[WordVectorsInput]:
        training = super().prepare_training(context)
        # The file's words determine the case and the terms. Version 1 of the rules has no setting for imports.
        key_fields = context.inputs.tokenizer.model_dump(include={"rules", "characters", "language"})
        tokenizer = Tokenizer(**key_fields)
        return replace(
            training,
            extra_settings=training.extra_settings | ({"tokenizer": key_fields} if tokenizer.rules > 1 else {}),
            load_input=lambda writer: replace(training.load_input(writer), tokenizer=tokenizer),
        )

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        return cost_model.estimate_vector_import(
            context.inputs.named_files[self.settings.path].text_bytes, self.settings.words
        )


@dataclass(frozen=True, eq=False)
class _ModelTrainingStep[Input](TrainingStep[Input]):
    """The cache key has the commit of a model on the hub, or the checksums of a directory."""

    checksums: ChecksumsStep | None

    @staticmethod
    def select_dependencies(settings: Any, corpus: CorpusSteps, spaces: Mapping[str, SpaceStep]) -> tuple[Any, ...]:
        return (None if settings.revision else _create_checksums_step(settings.model),)

    def _identify_model(self, context: PlanContext) -> tuple[dict[str, str], Metadata]:
        """Return the stage's inputs and extra settings."""
        if self.checksums:
            return {"model": compute_digest(context.get_result(self.checksums))}, {"model": "a local folder"}
        return {"model": self.settings.revision}, {}


@dataclass(frozen=True, eq=False)
class PublishedModelTrainingStep(_ModelTrainingStep[PublishedModelInput]):
    def prepare_training(self, context: PlanContext) -> Training[PublishedModelInput]:
        return Training(*self._identify_model(context), lambda writer: PublishedModelInput())

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        weight_bytes = self.settings.get_weight_bytes()
        return ResourceEstimate(3 * weight_bytes, weight_bytes)


@dataclass(frozen=True, eq=False)
class PretrainedTrainingStep(_ModelTrainingStep[PretrainedInput]):
    def prepare_training(self, context: PlanContext) -> Training[PretrainedInput]:
        inputs, extra_settings = self._identify_model(context)
        if self.checksums and (known_prompts := find_known_prompts(self.settings.model)):
            extra_settings["known_prompts"] = known_prompts  # these can depend on the directory's name
        engine = context.engines.get_ray_engine(use_gpu=True)
        return Training(inputs, extra_settings, lambda writer: PretrainedInput(), engine)

    def estimate_training(self, context: PlanContext) -> ResourceEstimate:
        return cost_model.estimate_model_loading(self.settings.get_weight_bytes())


def _create_checksums_step(path: str) -> ChecksumsStep:
    return ChecksumsStep(f"checksums.{derive_corpus_name(path)}", path)
