"""The `study` section of a pipeline file."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, model_validator

from lexloom.settings import StrictSettings
from lexloom.topology import MAX_LANDMARKS
from lexloom_jobs.config.names import Name

MAX_DOCUMENTS = 50_000
_SPACE_METRICS = ("cosine", "angular", "bottleneck")
_POINT_CLOUD_METRICS = ("bottleneck",)
_METRICS_BY_KEY = {
    "space": _SPACE_METRICS,
    "homology": _POINT_CLOUD_METRICS,
    "layer": _SPACE_METRICS,
    "pca": _POINT_CLOUD_METRICS,
}


class DistanceSettings(StrictSettings):
    metric: Literal["levenshtein", "normalized-levenshtein", "cosine", "angular", "bottleneck"]
    space: str | None = None
    homology: int | None = Field(None, ge=0, le=1)
    layer: int | None = Field(None, ge=-1000, le=1000)
    pca: int | None = Field(None, ge=1, le=MAX_LANDMARKS)

    @model_validator(mode="after")
    def _validate_metric_keys(self) -> Self:
        self.reject_unused_keys("metric", _METRICS_BY_KEY)
        for key in "space", "homology":
            if self.metric in _METRICS_BY_KEY[key] and getattr(self, key) is None:
                raise ValueError(f"{self.metric} needs the key {key!r}")
        return self


class StudySettings(StrictSettings):
    documents: int = Field(100, ge=2, le=MAX_DOCUMENTS)
    seed: int = Field(0, ge=0, lt=2**32)
    landmarks: int = Field(512, ge=3, le=MAX_LANDMARKS)
    permutations: int = Field(999, ge=1, le=99_999)
    examples: int = Field(3, ge=0, le=10)
    distances: dict[Name, DistanceSettings] = Field({})


def create_default_distances(spaces: Iterable[str]) -> dict[str, DistanceSettings]:
    distances = {"edit": DistanceSettings(metric="levenshtein")}
    for space in spaces:
        distances[f"{space}-cosine"] = DistanceSettings(metric="cosine", space=space)
        for degree in (0, 1):
            distances[f"{space}-h{degree}"] = DistanceSettings(metric="bottleneck", space=space, homology=degree)
    return distances
