"""Topics by LapPLSI (Cai, Mei, Han and Zhai 2008), or by one of its baselines."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.settings import Footprint, MethodSettings
from lexloom.text.stems import Language
from lexloom.topics import alignment
from lexloom.training_inputs import DocumentInput
from lexloom.utils.threads import limit_library_threads

if TYPE_CHECKING:
    from lexloom.topics.space import TopicSpace

_ALGORITHMS_BY_KEY = {
    "neighbors": ("lapplsi",),
    "smoothing": ("lapplsi",),
    "iterations": ("lapplsi", "plsi"),
    "starts": ("lapplsi", "plsi", "lsi", "k-means"),
}


class Settings(MethodSettings):
    method: Literal["topics"] = "topics"
    dim: int = Field(10, ge=2, le=500)
    algorithm: Literal["lapplsi", "plsi", "lsi", "lda", "k-means"] = "lapplsi"
    unit: Literal["document", "sentence"] = "document"
    min_words: int = Field(1, ge=1, le=10**9)
    max_words: int | None = Field(None, ge=1, le=10**9)
    texts: int = Field(1_000_000, ge=2, le=10_000_000)
    language: Language = "english"
    stop_words: list[str] = Field([])
    terms: int = Field(50_000, ge=2, le=1_000_000)
    min_count: int = Field(2, ge=1, le=10**9)
    representation: Literal["words", "first-order", "second-order"] = "words"
    neighbors: int = Field(15, ge=1, le=100)
    smoothing: float = Field(4.0, ge=0, le=10_000)
    starts: int = Field(4, ge=1, le=100)
    iterations: int = Field(100, ge=1, le=10_000)
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _validate_key_combinations(self) -> Self:
        if self.max_words and self.max_words < self.min_words:
            raise ValueError(f"max_words={self.max_words} is less than min_words={self.min_words}")
        self.reject_unused_keys("algorithm", _ALGORITHMS_BY_KEY)
        if self.representation == "second-order" and self.algorithm in ("plsi", "lda"):
            raise ValueError(
                f"the algorithm {self.algorithm} requires term counts, which the second-order representation lacks"
            )
        return self

    def estimate_footprint(self, words: int) -> Footprint:
        cell_count = min(words, self.terms) * (self.dim + 64)
        return Footprint(memory_bytes=40 * cell_count, storage_bytes=4 * cell_count)


def open_space(directory: Path) -> TopicSpace:
    from lexloom.topics.space import TopicSpace

    return TopicSpace.open(directory)


def train(settings: Settings, data: DocumentInput[TopicSpace]) -> TopicSpace:
    """Fit a topic model. Every algorithm except LDA is initialized from `data.warm_start_space` if it is set."""
    from lexloom.topics.training import fit_space

    ids = list(map(str, range(len(data.documents)))) if data.ids is None else data.ids
    if len(ids) != len(data.documents):
        raise InputError(f"documents and ids must have the same length, got {len(data.documents):,} and {len(ids):,}.")
    with limit_library_threads():  # makes the summation order independent of the CPU count
        return fit_space(settings, data.documents, ids, data.tokenizer, data.parallel_map, data.warm_start_space)


METHOD = Method(Settings, DocumentInput, train, open_space, aligner=alignment, has_word_vectors=False)
