"""The settings of a pipeline."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, SerializeAsAny, field_validator, model_validator

from lexloom.counts.matrix import MAX_WINDOW
from lexloom.errors import InputError, Setting, format_suggestion
from lexloom.methods import get_method, has_word_vectors, list_method_names
from lexloom.settings import MethodSettings, StrictSettings
from lexloom.spaces.words import MAX_WORDS
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.config.evaluations import STANDARD_SCORE_NAMES, EvaluationSettings, list_standard_scores
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.config.names import Name
from lexloom_jobs.config.study import DistanceSettings, StudySettings, create_default_distances
from lexloom_jobs.config.tokenizer import TokenizerSettings
from lexloom_jobs.utils.errors import prefix_errors
from lexloom_registry.catalog.gates import Gates
from lexloom_registry.formats.study import STUDY_KIND


def _validate_method_settings(values: Any) -> Any:
    method = values.get("method") if isinstance(values, dict) else None
    if not isinstance(method, str):
        raise ValueError(f"needs a method, as in {{method: svd}}. Valid methods: {', '.join(list_method_names())}")
    if method not in list_method_names():
        raise ValueError(f"unknown method {method!r}. {format_suggestion(method, list_method_names())}")
    return get_method(method, values).settings_type.model_validate(values)


class CooccurrenceSettings(StrictSettings):
    vocabulary: int = Field(100_000, ge=1, le=MAX_WORDS)
    min_count: int = Field(1, ge=1, lt=2**63)
    window: int = Field(5, ge=1, le=MAX_WINDOW)
    matrix: str | None = None
    words: str | None = None

    @model_validator(mode="after")
    def _validate_matrix_and_words(self) -> Self:
        if (self.matrix is None) != (self.words is None):
            raise ValueError("matrix and words must be set together")
        return self


class AlignmentSettings(StrictSettings):
    enabled: bool = True
    max_error: float = Field(0.25, ge=0, le=2)
    min_found: float = Field(0.5, ge=0, le=1)


class ResourceSettings(StrictSettings):
    cores: int | None = Field(None, ge=1, le=1024)
    gpus: int | None = Field(None, ge=0, le=64)
    memory: float | None = Field(None, gt=0, le=1e6)
    disk: float | None = Field(None, gt=0, le=1e9)
    cluster_cores: int | None = Field(None, ge=1, le=100_000)
    mpo_actors: int = Field(1, ge=1, le=64)


class Pipeline(StrictSettings):
    name: Name
    corpus: CorpusSettings | None = None
    tokenizer: TokenizerSettings = TokenizerSettings()
    cooccurrence: CooccurrenceSettings = CooccurrenceSettings()
    spaces: dict[Name, Annotated[SerializeAsAny[MethodSettings], BeforeValidator(_validate_method_settings)]] = Field(
        {}
    )
    versions: dict[Name, str] = Field({})
    study: StudySettings | None = None
    embeddings: dict[Name, EmbeddingSettings] = Field({})
    evaluations: dict[Name, EvaluationSettings] = Field({})
    alignment: AlignmentSettings = AlignmentSettings()
    gates: Gates = Gates()
    resources: ResourceSettings = ResourceSettings()
    _skipped_embeddings: dict[str, EmbeddingSettings] = PrivateAttr({})

    @field_validator("study", mode="before")
    @classmethod
    def _reject_null_study(cls, study: Any) -> Any:
        if study is None:
            raise ValueError("should be `{}` for the defaults, or be omitted")
        return study

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        if not (self.spaces or self.study or self.embeddings or self.evaluations):
            raise ValueError("there is nothing to do. Set spaces, study (`study: {}` has the defaults), or both")
        if self.reads_corpus and not self.corpus:
            raise InputError.from_setting(["corpus"], "this key is required")
        self._check_unique_names()
        for name, space in self.spaces.items():
            with prefix_errors("spaces", name):
                space.check_vocabulary(self.cooccurrence.vocabulary)
                space.check_dependencies(self.spaces)
        for name, space in self.spaces.items():
            self._check_space_inputs(name, space)
        for keys, entries in (["study", "distances"], self.distances), (["embeddings"], self.embeddings):
            for name, entry in entries.items():
                if entry.space is not None:
                    self._check_space_exists(entry.space, [*keys, name, "space"])
        for name, evaluation in self.evaluations.items():
            self._check_evaluation(name, evaluation)
        methods = {space.method for space in self.spaces.values()}
        score_names = [
            *self.evaluations,
            *(name for method in sorted(methods) for name in list_standard_scores(method)),
        ]
        for name in self.gates.min_scores:
            if name not in score_names:
                message = f"this pipeline has no score named {name!r}. {format_suggestion(name, score_names)}"
                raise InputError.from_setting(["gates", "min_scores", name], message)
        return self

    def _check_evaluation(self, name: str, evaluation: EvaluationSettings) -> None:
        keys, corpus = ["evaluations", name], self.corpus
        if name in STANDARD_SCORE_NAMES:
            raise InputError.from_setting(keys, "this name is reserved for a standard score. Choose another")
        if not (self.spaces or self.versions):
            raise InputError.from_setting(keys, "there is no space to evaluate. Set spaces or versions")
        if not corpus:
            return
        if evaluation.qrels and not corpus.id_field:
            raise InputError.from_setting(
                keys, t"qrels needs {Setting('corpus.id_field')}, the field with the judged ids"
            )
        if evaluation.task == "classification" and not (evaluation.label_field or corpus.label_field):
            raise InputError.from_setting(keys, "the task classification needs label_field, or corpus.label_field")
        text_keys = {field.strip().casefold() for field in corpus.text_fields}
        if evaluation.query_field and text_keys == {evaluation.query_field.strip().casefold()}:
            message = (
                t"{evaluation.query_field!r} is the only {Setting('corpus.text_field')}, so no text is left to find"
            )
            raise InputError.from_setting(keys, message)
        if evaluation.label_field and evaluation.label_field.strip().casefold() in text_keys:
            message = t"{evaluation.label_field!r} is in {Setting('corpus.text_field')}, so each text reveals its label"
            raise InputError.from_setting(keys, message)

    def _check_unique_names(self) -> None:
        usage_by_name = {STUDY_KIND: "the study"}
        for section in "spaces", "versions", "embeddings":
            for name in getattr(self, section):
                if name in usage_by_name:
                    message = f"this name is reserved for {usage_by_name[name]}. Choose another"
                    raise InputError.from_setting([section, name], message)
                usage_by_name[name] = f"{section}.{name}"

    def _check_space_inputs(self, name: str, space: MethodSettings) -> None:
        keys, spec = ["spaces", name], get_training_spec(space.method, dict(space))
        if spec.requires_labels and not (self.corpus and self.corpus.label_field):
            message = f"{space.method} needs corpus.label_field, the field with each text's label"
            raise InputError.from_setting(keys, message)
        for dependency in space.get_dependency_names():
            self._check_space_exists(dependency, keys)
            dependency_settings = self.spaces.get(dependency)
            if spec.requires_word_spaces and dependency_settings and not has_word_vectors(dependency_settings.method):
                raise InputError.from_setting(keys, f"the space {dependency!r} has no word vectors")

    def _check_space_exists(self, name: str, setting_keys: Sequence[str]) -> None:
        valid_names = [*self.spaces, *self.versions]
        if name not in valid_names:
            hint = format_suggestion(name, valid_names)
            raise InputError.from_setting(setting_keys, f"no space is named {name!r}. {hint}")

    @property
    def reads_corpus(self) -> bool:
        sources = {get_training_spec(space.method, dict(space)).source for space in self.spaces.values()}
        return (
            bool(self.study or self.embeddings)
            or any(evaluation.reads_corpus for evaluation in self.evaluations.values())
            or bool(sources & {"tokens", "records", "passages"})
            or ("counts" in sources and not self.cooccurrence.matrix)
        )

    @property
    def reads_labels(self) -> bool:
        return any(get_training_spec(space.method).requires_labels for space in self.spaces.values())

    def select_spaces(self, names: Sequence[str]) -> Self:
        """Return a pipeline with only the spaces in `names` and their dependencies, or `self` if `names` is empty."""
        if not names:
            return self
        required_names = set(names)
        for name in names:
            if name not in self.spaces:
                raise InputError(f"The pipeline has no space named {name!r}. {format_suggestion(name, self.spaces)}")
            required_names.update(self.spaces[name].get_dependency_names())
        spaces = {name: space for name, space in self.spaces.items() if name in required_names}
        versions = {name: reference for name, reference in self.versions.items() if name in required_names}
        selection = self.model_copy(update={"spaces": spaces, "versions": versions, "study": None, "embeddings": {}})
        selection._skipped_embeddings = self.declared_embeddings
        return selection

    @property
    def declared_embeddings(self) -> dict[str, EmbeddingSettings]:
        """The entries of the pipeline file. Their chunks and dim apply to the evaluations of a partial run too."""
        return self.embeddings or self._skipped_embeddings

    def get_model_name(self, space: str) -> str:
        return f"{self.name}-{space}"

    @property
    def model_names(self) -> list[str]:
        """The registered models that a run publishes to."""
        study_names = [STUDY_KIND] if self.study else []
        return [self.get_model_name(name) for name in (*self.spaces, *study_names, *self.embeddings)]

    @property
    def distances(self) -> dict[str, DistanceSettings]:
        """The study's distances. The default is edit distance, and cosine, H0 and H1 distances for every space."""
        if not self.study:
            return {}
        return self.study.distances or create_default_distances([*self.spaces, *self.versions])
