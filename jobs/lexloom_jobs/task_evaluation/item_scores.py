"""Scores one system, a space or the baseline, on each item of a dataset.

The artifact keeps every item's scores in the dataset's order, so any two systems can be compared in pairs later.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

import numpy as np

from lexloom.arrays import Array, normalize_rows
from lexloom.scoring.baselines import compute_tf_idf, rank_by_bm25
from lexloom.scoring.classification import VARIANCE_INFLATION, predict_out_of_fold
from lexloom.scoring.retrieval import rank_by_cosine, score_rankings
from lexloom.scoring.significance import Interval, ItemScores, estimate_interval
from lexloom_jobs.config.evaluations import EvaluationSettings, Task
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.task_evaluation.dataset import Dataset, DatasetMetadata
from lexloom_jobs.task_evaluation.vectors import DatasetVectors, VectorsMetadata
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

METRICS: dict[Task, tuple[str, ...]] = {  # the main one is first
    "retrieval": ("ndcg_at_10", "recall_at_10", "recall_at_100", "mrr_at_10"),
    "classification": ("accuracy", "knn_accuracy"),
    "similarity": ("spearman",),
}
MAIN_METRICS = {task: names[0] for task, names in METRICS.items()}
ITEMS_FILE = "items.arrow"
"""An array for each metric, and `top_documents`, `predictions` or `ratings`. `spearman` holds the cosines."""

_STORED_DOCUMENT_COUNT = 10  # of each query's ranking
_MAX_CLASSIFICATION_TERMS = 20_000  # the probe has a weight for each term and label
_COSINE_DECIMALS = 6  # so that rounding errors do not rank the pairs of equal texts


class SystemScores(TypedDict):
    metrics: dict[str, Interval]


def create_scores_stage(
    settings: EvaluationSettings, dataset: Artifact[DatasetMetadata], vectors: Artifact[VectorsMetadata] | None
) -> Stage[SystemScores]:
    """Without `vectors`, the stage scores the baseline."""
    key_settings = settings.model_dump(include={"task", "seed"} if vectors else {"task", "seed", "language"})
    inputs = {"dataset": dataset.digest} | ({"vectors": vectors.digest} if vectors else {})
    return Stage("evaluation-scores", 2, key_settings, inputs, partial(_score_system, settings, dataset, vectors))


def read_main_scores(artifact: Artifact[SystemScores]) -> ItemScores:
    """Return the items' scores in the task's main metric, for a paired comparison."""
    task, arrays = artifact.manifest.settings["task"], read_arrays(artifact[ITEMS_FILE])
    scores = _select_metric(arrays, MAIN_METRICS[task])
    return replace(scores, variance_inflation=VARIANCE_INFLATION) if task == "classification" else scores


def _select_metric(arrays: Mapping[str, Array], metric: str) -> ItemScores:
    return ItemScores(arrays[metric], arrays.get("ratings"))


def _score_system(
    settings: EvaluationSettings,
    dataset_artifact: Artifact[DatasetMetadata],
    vectors_artifact: Artifact[VectorsMetadata] | None,
    writer: ArtifactWriter,
) -> SystemScores:
    dataset = Dataset.read(dataset_artifact)
    vectors = DatasetVectors.read(vectors_artifact) if vectors_artifact else None
    if settings.task == "retrieval":
        arrays = _score_retrieval(dataset, vectors, settings.language)
    elif settings.task == "classification":
        arrays = _score_classification(
            dataset, _compute_features(dataset, vectors, settings, _MAX_CLASSIFICATION_TERMS)
        )
    else:
        arrays = _score_similarity(dataset, _compute_features(dataset, vectors, settings, None))
    writer.write(ITEMS_FILE, serialize_arrays(arrays))
    return SystemScores(
        metrics={
            name: estimate_interval(_select_metric(arrays, name), settings.seed) for name in METRICS[settings.task]
        }
    )


def _compute_features(
    dataset: Dataset, vectors: DatasetVectors | None, settings: EvaluationSettings, max_terms: int | None
) -> Any:
    """Return an L2-normalized row for each text: its tf-idf, or the mean direction of its chunks."""
    if not vectors:
        return compute_tf_idf(dataset.texts, settings.language, max_terms)
    features = np.zeros((len(dataset.texts), vectors.rows.shape[1]), np.float32)
    np.add.at(features, vectors.text_indices, normalize_rows(vectors.rows))
    return normalize_rows(features)


def _score_retrieval(dataset: Dataset, vectors: DatasetVectors | None, language: str) -> dict[str, Array]:
    document_indices = np.array(dataset.document_indices)
    if vectors:
        rankings = rank_by_cosine(vectors.queries, vectors.rows, document_indices[vectors.text_indices])
    else:
        rankings = rank_by_bm25(dataset.queries, dataset.texts, document_indices, language)
    scores = score_rankings(rankings, list(map(dict, dataset.judgements)))
    return scores | {"top_documents": rankings[:, :_STORED_DOCUMENT_COUNT]}


def _score_classification(dataset: Dataset, features: Any) -> dict[str, Array]:
    _, labels = np.unique(dataset.labels, return_inverse=True)
    predictions, neighbor_predictions = predict_out_of_fold(features, labels, np.array(dataset.document_indices))
    return {
        "accuracy": (predictions == labels).astype(np.float64),
        "knn_accuracy": (neighbor_predictions == labels).astype(np.float64),
        "predictions": predictions,  # indices into the sorted distinct labels
    }


def _score_similarity(dataset: Dataset, features: Any) -> dict[str, Array]:
    left_rows, right_rows, ratings = map(np.array, zip(*dataset.pairs, strict=True))
    cosines = (features[left_rows].astype(np.float64) * features[right_rows]).sum(axis=1)
    return {"spearman": cosines.round(_COSINE_DECIMALS), "ratings": ratings}
