"""One run of a pipeline: check its names, estimate its plan, and then compute and publish it."""

from typing import TYPE_CHECKING

from lexloom_jobs.artifacts.pipeline_state import Command, PipelineState
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.execution.dry_run import estimate_plan, summarize_estimates
from lexloom_jobs.execution.inputs import PipelineInputs
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.orchestration.workflow import build_plan
from lexloom_registry.storage.store import Store

if TYPE_CHECKING:
    from lexloom_registry.catalog.mlflow_registry import Registry


def run_pipeline(
    inputs: PipelineInputs,
    store: Store,
    display: ProgressDisplay,
    *,
    command: Command = "run",
    dry_run: bool = False,
    promote: bool = True,
    is_full_run: bool = True,
    compact: bool = False,
) -> Metadata:
    """Return what the command prints with `--json`. A run of only some spaces has `is_full_run` False."""
    pipeline, resources = inputs.pipeline, inputs.pipeline.resources
    plan = build_plan(pipeline, is_gated=command != "compare", compact=compact)
    with open_engines(resources.cores, resources.gpus, resources.memory, resources.cluster_cores) as engines:
        engines.check_store_accessible(store)
        PipelineState(store, pipeline.name).check_command(command)
        registry = _open_existing_registry(store, pipeline)

        versions = RegistrySnapshot(pipeline, registry)
        context = PlanContext(inputs, StageRunner(store, engines), versions, reads_changed_files=dry_run)
        summary, limit_error = summarize_estimates(estimate_plan(plan.steps, context), context)
        if dry_run:
            return summary | {"corpus": inputs.corpus | context.get_size(plan.corpus)}
        if limit_error:
            raise limit_error

        from lexloom_jobs.orchestration.tracked_execution import RunOptions, execute_and_publish  # imports MLflow

        return execute_and_publish(plan, inputs, store, engines, display, RunOptions(command, promote, is_full_run))


def _open_existing_registry(store: Store, pipeline: Pipeline) -> Registry | None:
    """Open the registry without writing to it, and raise InputError if the pipeline may not use its names."""
    if not store.has_registry():
        return None  # MLflow is slow to import, and bad input need not wait for it
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.catalog.ownership import check_ownership
    from lexloom_registry.catalog.tracking import check_experiment

    store.check_registry()
    registry = Registry(store)
    check_ownership(registry, pipeline.model_names, pipeline.name)
    check_experiment(registry, pipeline.name)
    return registry
