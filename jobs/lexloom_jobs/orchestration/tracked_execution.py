"""The part of a run that writes: it computes the plan in an MLflow run, registers the results, and promotes them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lexloom.errors import LexloomError
from lexloom_jobs.artifacts.pipeline_state import Command, PipelineState
from lexloom_jobs.embedding.staging import clear_staging, get_staging_kind
from lexloom_jobs.execution.claims import protect_from_gc
from lexloom_jobs.execution.executor import StepRecord, execute_plan
from lexloom_jobs.execution.inputs import PipelineInputs
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.orchestration.reporting import RunReport
from lexloom_jobs.orchestration.workflow import Plan
from lexloom_jobs.preprocessing.malformed_records import MALFORMED_FILE
from lexloom_jobs.publishing.outcome import determine_outcome
from lexloom_jobs.publishing.registration import promote_releases, register_releases
from lexloom_jobs.publishing.run_logging import log_lineage, log_outcome, log_partial_curve, log_results
from lexloom_jobs.task_evaluation.summary import summarize_evaluations
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.ownership import claim_models
from lexloom_registry.catalog.promotion import Decision
from lexloom_registry.catalog.tracking import TrackedRun, track_run
from lexloom_registry.storage.locks import acquire_lock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions:
    command: Command
    promote: bool
    is_full_run: bool


def execute_and_publish(
    plan: Plan,
    inputs: PipelineInputs,
    runner: StageRunner,
    display: ProgressDisplay,
    options: RunOptions,
) -> Metadata:
    store = runner.store
    pipeline, registry = inputs.pipeline, Registry.open_for_writing(store)
    log_wait = partial(log.warning, "Waiting for another run of %s to finish.", pipeline.name)
    with acquire_lock(store, f"pipeline-{pipeline.name}", log_wait):
        PipelineState(store, pipeline.name).check_command(options.command)  # a concurrent run may own it now
        with (
            claim_models(registry, pipeline.model_names, pipeline.name),
            track_run(registry, pipeline.name) as run,
            protect_from_gc(store) as claim,
        ):
            run.mark_orphaned_runs_killed()
            staging_kinds = [get_staging_kind(pipeline.get_model_name(name)) for name in plan.embeddings]
            claim([*pipeline.model_names, *(version.name for version in inputs.versions.values()), *staging_kinds])
            run.log_settings(pipeline.model_dump())
            context = PlanContext(
                inputs,
                replace(runner, claim=claim),
                RegistrySnapshot(pipeline, registry),
                log_curve=partial(log_partial_curve, run),
            )
            records = execute_plan(plan.steps, context, display)
            return _publish(plan, context, records, run, options)


def _publish(
    plan: Plan, context: PlanContext, records: Sequence[StepRecord], run: TrackedRun, options: RunOptions
) -> Metadata:
    pipeline = context.pipeline
    releases = {name: context.get_result(step) for name, step in plan.releases.items()}
    shared_files = [file for name in plan.embeddings for file in releases[name].files.values()]
    context.runner.claim([file.entry.checksum for file in shared_files])
    references = register_releases(pipeline, releases, run)
    for name in plan.embeddings:
        clear_staging(context.runner.store, pipeline.get_model_name(name))

    summary = _summarize_results(plan, context, records, references)
    log_results(
        run, summary, {name: context.get_result(step).metadata.get("curve") for name, step in plan.scores.items()}
    )
    evaluation_files = [file for evaluation in context.inputs.evaluations.values() for file in evaluation.files]
    log_lineage(run, [*context.inputs.files, *evaluation_files], records, references)
    decide = partial(
        promote_releases,
        pipeline,
        releases,
        references,
        run,
        promote=options.promote,
        gated=options.command != "compare",
    )
    expected_decisions = _summarize_decisions(decide(dry_run=True), options)
    log_outcome(run, expected_decisions)
    report = RunReport(plan, context, run, options.command, options.promote, options.is_full_run)
    report_uri = report.write(summary | expected_decisions)
    malformed_file = context.get_result(plan.corpus).malformed_file
    malformed_uri = run.log_artifact(MALFORMED_FILE, malformed_file.read()) if malformed_file else None
    _save_state(context, records, references, options)
    run.finish()

    # Promotion is the last step, so that a run that fails has moved no champion.
    decisions = _summarize_decisions(decide(), options)
    report.confirm(summary | decisions)
    if decisions != expected_decisions:  # a command has changed the registry meanwhile
        try:
            log_outcome(run, decisions)
        except LexloomError as error:
            log.warning("The outcome %r was not logged in MLflow: %s", decisions["outcome"], error)
    return summary | decisions | {"malformed": malformed_uri, "report": report_uri, "run_id": run.id}


def _summarize_decisions(decisions: Mapping[str, Decision], options: RunOptions) -> Metadata:
    return {
        "outcome": determine_outcome(decisions.values(), promote=options.promote),
        "champions": {name: decision.champion for name, decision in decisions.items()},
        "held": {name: decision.blocked_reasons for name, decision in decisions.items() if decision.blocked_reasons},
    }


def _summarize_results(
    plan: Plan, context: PlanContext, records: Sequence[StepRecord], references: Mapping[str, str]
) -> Metadata:
    scores = {
        name: {key: score["value"] for key, score in context.get_result(step).metadata["scores"].items()}
        for name, step in plan.scores.items()
    }
    evaluation_summary = summarize_evaluations(plan.evaluations, context)
    for name, evaluation_scores in evaluation_summary.pop("scores").items():
        scores.setdefault(name, {}).update(evaluation_scores)
    return {
        "stages": [{"name": record.name, "status": record.status, "seconds": record.seconds} for record in records],
        "registered": dict(references),
        "compatibility": {
            name: context.get_result(step).manifest.facts.get("compatibility") for name, step in plan.releases.items()
        },
        "gates": {name: list(context.get_result(step).gates) for name, step in plan.releases.items()},
        "health": context.get_result(plan.health) if plan.health else {},
        "scores": scores,
        **evaluation_summary,
        "correlations": context.get_result(plan.study).summary.metadata["correlations"] if plan.study else [],
        "embeddings": {name: context.get_result(step).counts for name, step in plan.embeddings.items()},
        "corpus": context.inputs.corpus | context.get_result(plan.corpus).counts,
        "example": _select_example_command(plan, context, references),
    }


def _select_example_command(plan: Plan, context: PlanContext, references: Mapping[str, str]) -> list[str]:
    """Return the arguments of a command to try on what was registered."""
    for name, step in plan.scores.items():
        if neighbors := context.get_result(step).metadata.get("neighbors"):
            word = max(neighbors, key=lambda word: sum(cosine for _, cosine in neighbors[word]))
            return ["neighbors", references[name], word]
    return ["show", list(references.values())[-1]] if references else ["list"]


def _save_state(
    context: PlanContext, records: Sequence[StepRecord], references: Mapping[str, str], options: RunOptions
) -> None:
    inputs, settings = context.inputs, context.pipeline.model_dump()
    if settings["corpus"]:
        settings["corpus"]["path"] = inputs.corpus["path"]  # absolute
    artifacts = [artifact for record in records for artifact in record.artifacts]
    used_references = [*references.values(), *(version.reference for version in inputs.versions.values())]
    PipelineState.from_context(context).save_run(
        artifacts, used_references, settings, options.command, options.is_full_run
    )
    if context.runner.manifest_cache and options.is_full_run:
        context.runner.manifest_cache.save(artifacts)
