"""Estimates a plan without computing or writing anything, and says whether it fits the memory and disk."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import Any, Literal

from lexloom.errors import InputError, Setting
from lexloom_jobs.execution import cost_model
from lexloom_jobs.execution.plan import Estimate, PlanContext, Step
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.utils.units import format_bytes
from lexloom_registry.storage.location import LocalLocation
from lexloom_registry.storage.store import Store


@dataclass(frozen=True)
class StepEstimate:
    name: str
    status: Literal["cached", "planned"]
    memory_bytes: int = 0  # of all processes together
    stored_bytes: int = 0
    scratch_bytes: int = 0
    published_bytes: int = 0
    hint: str = ""

    def to_json(self) -> Metadata:
        sizes = {"memory": self.memory_bytes, "stored": self.stored_bytes, "scratch": self.scratch_bytes}
        return {"name": self.name, "status": self.status, **sizes}


def estimate_plan(steps: Iterable[Step[Any, Any]], context: PlanContext) -> list[StepEstimate]:
    """Put the size of each step into `context`, and return an estimate for each step that has stages."""
    estimates, idle_bytes = [], cost_model.DRIVER_BYTES
    for step in steps:
        estimate = _estimate_step(step, context)
        if isinstance(estimate, Estimate):
            if estimate.runs_in_tasks or estimate.may_use_spark:
                idle_bytes = cost_model.IDLE_BYTES  # Spark stays until the run ends
            estimate = _sum_resources(step.name, estimate, context.engines.local_slots, idle_bytes)
        if estimate:
            estimates.append(estimate)
    return estimates


def summarize_estimates(estimates: Sequence[StepEstimate], context: PlanContext) -> tuple[Metadata, InputError | None]:
    """Return what `lexloom run --dry-run --json` prints, except `corpus`, and the error if the run does not fit."""
    stored_bytes = peak_bytes = 0
    for estimate in estimates:
        stored_bytes += estimate.stored_bytes
        peak_bytes = max(peak_bytes, stored_bytes + estimate.scratch_bytes)
    needs = {
        "memory": max(estimate.memory_bytes for estimate in estimates),
        "disk": max(peak_bytes, stored_bytes + sum(estimate.published_bytes for estimate in estimates)),
    }
    disk_gigabytes = context.pipeline.resources.disk
    limits = {
        "memory": int(context.engines.memory_bytes),
        "disk": int(disk_gigabytes * 1e9) if disk_gigabytes else _get_free_bytes(context.runner.store),
    }
    summary: Metadata = {
        "dry_run": True,
        "stages": [estimate.to_json() for estimate in estimates],
        "needs": needs,
        "limits": limits,
    }
    error = _find_exceeded_limit(estimates, needs, limits)
    return summary | {"refusal": str(error) if error else None}, error


def _estimate_step(step: Step[Any, Any], context: PlanContext) -> StepEstimate | Estimate[Any] | None:
    """Return a `StepEstimate` for a cached step, and None for one without stages."""
    with step.annotate_errors():
        cached_artifacts = None
        if all(dependency in context.results for dependency in step.dependencies):
            work = step.prepare(context)
            cached_artifacts = context.runner.find_artifacts(work.stages)
            if all(cached_artifacts):
                context.results[step] = work.collect(list(filter(None, cached_artifacts)))
                context.sizes[step] = step.get_result_size(context.results[step])
                return StepEstimate(step.name, "cached") if work.stages or work.reused_artifacts else None
            if (result := step.compute_without_storing(context)) is not None:
                context.results[step] = result
        estimate = step.estimate(context, cached_artifacts)
    context.sizes[step] = estimate.size
    return estimate if estimate.resources else None


def _sum_resources(name: str, estimate: Estimate[Any], local_slots: int, idle_bytes: float) -> StepEstimate:
    resources = estimate.resources
    concurrent_memory = nlargest(
        local_slots if estimate.runs_in_tasks else 1, (stage.memory_bytes for stage in resources)
    )
    return StepEstimate(
        name,
        "planned",
        memory_bytes=int(idle_bytes + sum(concurrent_memory)),
        stored_bytes=int(sum(stage.stored_bytes for stage in resources)),
        scratch_bytes=int(sum(stage.scratch_bytes for stage in resources)),
        published_bytes=int(sum(stage.published_bytes for stage in resources)),
        hint=resources[0].hint,
    )


def _find_exceeded_limit(estimates: Sequence[StepEstimate], needs: Metadata, limits: Metadata) -> InputError | None:
    largest_steps = {
        "memory": max(estimates, key=lambda estimate: estimate.memory_bytes),
        "disk": max(estimates, key=lambda estimate: estimate.stored_bytes + estimate.scratch_bytes),
    }
    for resource, step in largest_steps.items():
        if limits[resource] is not None and needs[resource] > limits[resource]:
            hint = t"Lower {Setting(step.hint)}. " if step.hint else ""
            return InputError(
                t"This run needs about {format_bytes(needs[resource])} of {resource}, most of it for {step.name}, and "
                t"has {format_bytes(limits[resource])}. {hint}If more is available, set resources.{resource}, in GB."
            )
    return None


def _get_free_bytes(store: Store) -> int | None:
    if not isinstance(store.root, LocalLocation):
        return None
    existing_path = next(path for path in (store.root.path, *store.root.path.parents) if path.exists())
    return shutil.disk_usage(existing_path).free
