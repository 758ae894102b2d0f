"""Static text embeddings: a table of token vectors, from the corpus alone, from a teacher, or as published."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from lexloom.errors import InputError
from lexloom.methods import Method, svd
from lexloom.pretrained.loader import PretrainedSettings
from lexloom.settings import Footprint, MethodSettings
from lexloom.spaces.words import MAX_DIM, MAX_WORDS
from lexloom.static import alignment
from lexloom.static.space import SubwordTableSpace, WordTableSpace, open_static_space
from lexloom.training_inputs import PassageInput, PublishedModelInput, TeacherInput

TEACHER_METHODS = "sentence-transformer", "transformer"
_CHARACTERS_PER_SPAN = 150  # of the corpus, so that the spans hold about half of its text
_MIN_DEFAULT_SPANS, _MAX_DEFAULT_SPANS = 2000, 100_000


class Settings(MethodSettings):
    method: Literal["static"] = "static"
    dim: int = Field(300, ge=1, le=MAX_DIM)
    words: int = Field(200_000, ge=0, le=MAX_WORDS)
    steps: int = Field(600, ge=0, le=100_000)
    seed: int = Field(0, ge=0, lt=2**32)

    def create_word_space_settings(self) -> MethodSettings:
        return svd.Settings(dim=self.dim)

    def check_vocabulary(self, word_count: int) -> None:
        self.create_word_space_settings().check_vocabulary(word_count)

    def estimate_footprint(self, word_count: int) -> Footprint:
        return Footprint(memory_bytes=28 * self.dim * word_count, storage_bytes=(2 * self.dim + 200) * word_count)


class StudentSettings(MethodSettings):
    method: Literal["static"] = "static"
    teacher: str = Field(min_length=1)
    spans: int | None = Field(None, ge=1, le=2_000_000)
    seed: int = Field(0, ge=0, lt=2**32)

    def count_spans(self, character_count: int) -> int:
        return self.spans or min(max(character_count // _CHARACTERS_PER_SPAN, _MIN_DEFAULT_SPANS), _MAX_DEFAULT_SPANS)

    def get_dependency_names(self) -> list[str]:
        return [self.teacher]

    def check_dependencies(self, spaces: Mapping[str, MethodSettings]) -> None:
        if teacher := spaces.get(self.teacher):
            self.check_teacher_method(teacher.method)

    def check_teacher_method(self, method: str) -> None:
        if method not in TEACHER_METHODS:
            raise InputError(f"teacher {self.teacher} has method {method}, expected {' or '.join(TEACHER_METHODS)}")


class PublishedSettings(PretrainedSettings):
    method: Literal["static"] = "static"


def train(settings: Settings, data: PassageInput[WordTableSpace]) -> WordTableSpace:
    from lexloom.static.contrastive import train_word_table

    return train_word_table(
        data.word_space, data.passages, settings.words, settings.steps, settings.seed, data.warm_start_space
    )


def distill(settings: StudentSettings, data: TeacherInput) -> SubwordTableSpace:
    from lexloom.static.distillation import distill_table

    span_count = settings.count_spans(sum(map(len, data.passages)))
    return distill_table(data.passages, data.tokenizer, data.embed_queries, span_count, settings.seed)


def load(settings: PublishedSettings, data: PublishedModelInput | None = None) -> SubwordTableSpace:
    from lexloom.static.published import load_published_model

    return load_published_model(settings)


METHOD = Method(
    Settings,
    PassageInput,
    train,
    open_static_space,
    aligner=alignment,
    has_word_vectors=False,
    variants={
        "teacher": Method(StudentSettings, TeacherInput, distill, open_static_space, None, has_word_vectors=False),
        "model": Method(PublishedSettings, PublishedModelInput, load, open_static_space, None, has_word_vectors=False),
    },
)
