"""Computes only the evaluations of a pipeline. It registers nothing, and needs no MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.execution.claims import protect_from_gc
from lexloom_jobs.execution.dry_run import estimate_plan, summarize_estimates
from lexloom_jobs.execution.executor import execute_plan
from lexloom_jobs.execution.inputs import PipelineInputs
from lexloom_jobs.execution.plan import PlanContext, sort_steps
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.orchestration.workflow import build_plan
from lexloom_jobs.task_evaluation.summary import summarize_evaluations
from lexloom_registry.storage.location import LocalLocation
from lexloom_registry.storage.store import Store


def run_evaluations(inputs: PipelineInputs, store: Store, display: ProgressDisplay) -> Metadata:
    """Return the keys `scores`, `baselines` and `evaluations` of a run's JSON."""
    evaluations = build_plan(inputs.pipeline, is_gated=False).evaluations
    steps = sort_steps([*(step.scores.dataset for step in evaluations.values()), *evaluations.values()])
    versions = RegistrySnapshot(inputs.pipeline, None)
    with open_engines() as engines:
        engines.check_store_accessible(store)
        with _open_stage_store(store) as stage_store, protect_from_gc(stage_store) as claim:
            runner = StageRunner(stage_store, engines)
            dry_run_context = PlanContext(inputs, runner, versions)
            _, limit_error = summarize_estimates(estimate_plan(steps, dry_run_context), dry_run_context)
            if limit_error:
                raise limit_error
            context = PlanContext(inputs, replace(runner, claim=claim), versions)
            execute_plan(steps, context, display)
            return summarize_evaluations(evaluations, context)


@contextmanager
def _open_stage_store(store: Store) -> Iterator[Store]:
    """Yield a temporary store in place of a local one without a registry, where `gc` could not delete the stages."""
    if store.has_registry() or not isinstance(store.root, LocalLocation):
        yield store
        return
    with TemporaryDirectory() as directory:
        yield Store.from_uri(directory)
