"""Finds the items of an evaluation on which two systems differ most, from their stored scores."""

from collections.abc import Mapping

import numpy as np

from lexloom.arrays import Array
from lexloom.scoring.retrieval import NO_DOCUMENT
from lexloom.scoring.significance import compute_percentiles
from lexloom_jobs.config.evaluations import Task
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.report.plot_data import truncate_text
from lexloom_jobs.task_evaluation.dataset import Dataset, DatasetMetadata
from lexloom_jobs.task_evaluation.item_scores import ITEMS_FILE, MAIN_METRICS, SystemScores
from lexloom_jobs.utils.arrow_io import read_arrays
from lexloom_registry.storage.artifact import Artifact

_MAX_ITEMS_PER_SYSTEM = 4
_MAX_HIT_BYTES = 90
_MIN_ADVANTAGE = 1e-9


def find_differences(
    task: Task, dataset_artifact: Artifact[DatasetMetadata], systems: Mapping[str, Artifact[SystemScores]]
) -> Metadata:
    """For each of the two `systems`, count the items on which it scores higher, and describe the clearest ones."""
    dataset = Dataset.read(dataset_artifact)
    arrays = [read_arrays(artifact[ITEMS_FILE]) for artifact in systems.values()]
    first_scores, second_scores = (_score_items(task, system_arrays) for system_arrays in arrays)
    describe_item = {"retrieval": _describe_query, "classification": _describe_text, "similarity": _describe_pair}[task]
    groups = []
    for name, advantages in zip(systems, (first_scores - second_scores, second_scores - first_scores), strict=True):
        count = int((advantages > _MIN_ADVANTAGE).sum())
        indices = np.argsort(-advantages, kind="stable")[: min(count, _MAX_ITEMS_PER_SYSTEM)].tolist()
        items = [describe_item(dataset, arrays, index) for index in indices]
        groups.append({"system": name, "count": count, "examples": items})
    return {"task": task, "metric": MAIN_METRICS[task], "item_count": len(first_scores), "groups": groups}


def _score_items(task: Task, arrays: Mapping[str, Array]) -> Array:
    """A correlation has no score for one pair, so a pair scores by how close its rank is to that of its rating."""
    values = arrays[MAIN_METRICS[task]]
    if task == "similarity":
        return -abs(compute_percentiles(values) - compute_percentiles(arrays["ratings"]))
    return values


def _describe_query(dataset: Dataset, arrays: list[dict[str, Array]], index: int) -> Metadata:
    grades = dict(dataset.judgements[index])

    def describe_document(document_index: int) -> Metadata:
        row = dataset.document_indices.index(document_index)
        return {
            "id": truncate_text(dataset.ids[row], _MAX_HIT_BYTES),
            "text": truncate_text(dataset.texts[row], _MAX_HIT_BYTES),
        }

    results = []
    for system_arrays in arrays:
        ranking = [entry for entry in system_arrays["top_documents"][index].tolist() if entry != NO_DOCUMENT]
        results.append({
            "score": float(system_arrays[MAIN_METRICS["retrieval"]][index]),
            "relevant_rank": next((rank for rank, entry in enumerate(ranking, 1) if entry in grades), None),
            "top_document": describe_document(ranking[0]) if ranking else None,
        })  # fmt: skip
    return {"text": truncate_text(dataset.queries[index]), "results": results}


def _describe_text(dataset: Dataset, arrays: list[dict[str, Array]], index: int) -> Metadata:
    labels = sorted(set(dataset.labels))
    return {
        "text": truncate_text(dataset.texts[index]),
        "label": truncate_text(dataset.labels[index]),
        "results": [{"label": truncate_text(labels[entry["predictions"][index]])} for entry in arrays],
    }


def _describe_pair(dataset: Dataset, arrays: list[dict[str, Array]], index: int) -> Metadata:
    left_index, right_index, rating = dataset.pairs[index]
    cosines = [entry[MAIN_METRICS["similarity"]] for entry in arrays]
    return {
        "text": truncate_text(dataset.texts[left_index]),
        "second_text": truncate_text(dataset.texts[right_index]),
        "rating": rating,
        "percentile": float(compute_percentiles(arrays[0]["ratings"])[index]),
        "results": [
            {"cosine": float(values[index]), "percentile": float(compute_percentiles(values)[index])}
            for values in cosines
        ],
    }
