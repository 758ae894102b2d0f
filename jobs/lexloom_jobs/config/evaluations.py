"""The `evaluations` section of a pipeline file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lexloom.methods import has_word_vectors
from lexloom.settings import StrictSettings
from lexloom.text.stems import Language

Task = Literal["retrieval", "classification", "similarity"]

# A run reports these beside the evaluations, under `scores`.
_STANDARD_SETS = "google-analogies", "wordsim-353", "simlex-999", "lee-50"
_SCORE_BY_METHOD = {"tsetlin-classifier": "accuracy", "topics": "coherence"}  # which replaces the standard sets
STANDARD_SCORE_NAMES = *_STANDARD_SETS, *_SCORE_BY_METHOD.values()
MAX_SAMPLE_SIZE = 200_000
_TASKS_BY_KEY = {
    **dict.fromkeys(("queries", "qrels", "query_field", "max_queries"), ("retrieval",)),
    "label_field": ("classification",),
    "path": ("similarity",),
    "documents": ("retrieval", "classification"),
}


class EvaluationSettings(StrictSettings):
    task: Task
    queries: str | None = Field(None, min_length=1)
    qrels: str | None = Field(None, min_length=1)
    query_field: str | None = Field(None, min_length=1)
    label_field: str | None = Field(None, min_length=1)
    path: str | None = Field(None, min_length=1)
    documents: int = Field(10_000, ge=10, le=MAX_SAMPLE_SIZE)
    max_queries: int = Field(10_000, ge=2, le=100_000)
    language: Language = "english"
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _validate_key_combinations(self) -> Self:
        self.reject_unused_keys("task", _TASKS_BY_KEY)
        if self.task == "similarity" and not self.path:
            raise ValueError("the task similarity needs path, a file with two texts and a rating in each row")
        if self.task == "retrieval" and bool(self.qrels) == bool(self.query_field):
            raise ValueError("the task retrieval needs either qrels, a file of judgements, or query_field")
        if self.queries and not self.qrels:
            raise ValueError("queries needs qrels, and cannot be combined with query_field")
        return self

    @property
    def reads_corpus(self) -> bool:
        return self.task != "similarity"


def list_standard_scores(method: str) -> tuple[str, ...]:
    """Return the names of the scores that a space of this method gets without any evaluation."""
    if method in _SCORE_BY_METHOD:
        return (_SCORE_BY_METHOD[method],)
    return _STANDARD_SETS if has_word_vectors(method) else ("lee-50",)
