"""Turns the results of the evaluations into what a run prints, and what a version records."""

from collections.abc import Mapping

from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.task_evaluation.dataset import MAX_MISSING_EXAMPLES
from lexloom_jobs.task_evaluation.dataset_steps import DatasetStep
from lexloom_jobs.task_evaluation.item_scores import MAIN_METRICS, METRICS
from lexloom_jobs.task_evaluation.workflow import ComparisonStep, SystemScoresStep, VectorsStep, get_baseline_name


def summarize_evaluations(steps: Mapping[str, ComparisonStep], context: PlanContext) -> Metadata:
    """Return the keys `scores`, `baselines` and `evaluations` of a run's JSON."""
    scores: dict[str, Metadata] = {}
    baselines: Metadata = {}
    for name, step in steps.items():
        for system_name, vectors in step.scores.systems.items():
            entries = scores.setdefault(system_name, {}) if vectors else baselines
            entries[name] = _get_score(step.scores, system_name, context)
    evaluations = {name: _summarize_evaluation(step, context) for name, step in steps.items()}
    return {"scores": scores, "baselines": baselines, "evaluations": evaluations}


def describe_space_scores(steps: Mapping[str, SystemScoresStep], space_name: str, context: PlanContext) -> Metadata:
    """Return the `evaluations` of a version's metadata. They name no document, since a version outlives an erasure."""
    return {
        name: {
            **_describe_dataset(step.dataset, context),
            **_get_score(step, space_name, context),
            "baseline": _get_score(step, get_baseline_name(step.dataset.settings), context)["value"],
        }
        for name, step in steps.items()
    }


def _get_score(step: SystemScoresStep, system_name: str, context: PlanContext) -> Metadata:
    metrics = context.get_result(step)[system_name].metadata["metrics"]
    names = METRICS[step.dataset.settings.task]
    return {**metrics[names[0]], "metrics": {name: metrics[name] for name in names}}


def _describe_dataset(step: DatasetStep, context: PlanContext) -> Metadata:
    counts: Metadata = dict(context.get_result(step).metadata["counts"])
    if judgements := context.inputs.evaluations[step.evaluation_name].judgements:
        counts["missing_queries"] = len(judgements.missing_query_ids)
    if step.candidates and step.settings.task == "classification":
        shards = context.get_result(step.candidates.levels)
        counts["multilabel_documents"] = sum(shard.metadata["multilabel"] for shard in shards)
    return {"task": step.settings.task, "metric": MAIN_METRICS[step.settings.task], "counts": counts}


def _summarize_evaluation(step: ComparisonStep, context: PlanContext) -> Metadata:
    dataset, comparisons = step.scores.dataset, context.get_result(step).metadata["comparisons"]
    ranking = [
        {
            "name": name,
            "is_baseline": vectors is None,
            **_get_score(step.scores, name, context),
            "better_than": [pair["second"] for pair in comparisons if pair["first"] == name and pair["significant"]],
            **(_describe_cost(vectors, context) if vectors else {}),
        }
        for name, vectors in step.scores.systems.items()
    ]
    files = context.inputs.evaluations[dataset.evaluation_name]
    missing_indices = context.get_result(dataset).metadata.get("missing_examples", [])
    return _describe_dataset(dataset, context) | {
        "missing_document_ids": [files.judged_ids[index] for index in missing_indices],
        "missing_query_ids": files.judgements.missing_query_ids[:MAX_MISSING_EXAMPLES] if files.judgements else [],
        "ranking": sorted(ranking, key=lambda row: -row["value"]),
        "comparisons": comparisons,
    }


def _describe_cost(step: VectorsStep, context: PlanContext) -> Metadata:
    dataset, vectors = context.get_result(step.dataset).metadata, context.get_result(step).metadata
    timing = vectors["timing"]
    timed_text_count = timing["characters"] * dataset["texts"] / dataset["characters"]
    return {
        "dim": vectors["dim"],
        "bytes": int(context.get_result(step.space).space.size.stored_bytes),
        "texts_per_second": timed_text_count / timing["seconds"] if timing["seconds"] else None,
        "embedded": vectors["embedded"],
        "reused": vectors["reused"],
    }
