"""Scores a space, and collects its data for the report."""

from functools import partial
from typing import Any, cast

import numpy as np

from lexloom.directions import axes, direction, project
from lexloom.errors import InputError
from lexloom.evaluation import AnalogyScore, Score
from lexloom.spaces import SpaceDescription
from lexloom.spaces.words import WordSpace
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.evaluation.standard_scores import score_standard_texts, score_standard_words
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact_writer import ArtifactWriter

_NEIGHBOR_COUNT = 8
_AXIS_COUNT = 6
_PROJECTED_WORDS = (
    "boy girl brother sister king queen he she john mary wall tree "
    "math matrix history nurse doctor pilot teacher engineer science arts literature bob alice"
)


class ScoresMetadata(SpaceDescription, total=False):
    """`scores` is always present. The keys below are for word spaces."""

    zero_vector_fraction: float
    analogies: AnalogyScore
    axes: list[Any]
    projection: list[tuple[str, float]]
    words: int
    singular_values: list[float]
    neighbors: dict[str, list[tuple[str, float]]]


def create_scores_stage(space: StoredSpace) -> Stage[ScoresMetadata]:
    return Stage("scores", 5, {"method": space.method}, {"space": space.artifact.digest}, partial(_score_space, space))


def _score_space(stored_space: StoredSpace, writer: ArtifactWriter) -> ScoresMetadata:
    space = stored_space.open()
    metadata = cast(ScoresMetadata, dict(space.describe()))
    if isinstance(space, WordSpace):
        # Rare words often have no vector, so words are weighted by their frequency where it is known.
        weights = space.frequencies if space.frequencies.any() else None
        metadata["zero_vector_fraction"] = float(np.average(~space.vectors.any(axis=1), weights=weights))
    if "scores" in metadata:
        return metadata
    scores = {"lee-50": score_standard_texts(space)}
    if not isinstance(space, WordSpace):
        return metadata | {"scores": scores}
    analogies, pair_scores = score_standard_words(space)
    scores["google-analogies"] = Score(value=analogies["value"], covered=analogies["covered"], total=analogies["total"])
    singular_axes = axes(space, space.vectors.shape[1], _NEIGHBOR_COUNT)
    return metadata | {
        "scores": scores | pair_scores,
        "analogies": analogies,
        "axes": singular_axes[:_AXIS_COUNT],
        "projection": _project_on_gender_direction(space),
        "words": len(space.words),
        "singular_values": [axis["singular_value"] for axis in singular_axes],
        "neighbors": {word: space.neighbors(word, _NEIGHBOR_COUNT) for word in space.select_probe_words()},
    }


def _project_on_gender_direction(space: WordSpace) -> list[tuple[str, float]]:
    words = [word for word in _PROJECTED_WORDS.split() if word in space]
    try:
        return project(space, direction(space, "woman", "man"), words)
    except InputError:  # the corpus may be in another language
        return []
