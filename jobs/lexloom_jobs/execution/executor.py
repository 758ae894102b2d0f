"""Computes a plan."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from lexloom_jobs.execution.plan import PlanContext, Step
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_registry.storage.artifact import Artifact


@dataclass
class StepRecord:
    name: str
    status: Literal["cached", "computed"] = "cached"
    seconds: float = 0.0
    artifacts: list[Artifact] = field(default_factory=list)


def execute_plan(steps: Iterable[Step[Any, Any]], context: PlanContext, display: ProgressDisplay) -> list[StepRecord]:
    """Put the result of each step into `context`, and return a record of each step that has artifacts."""
    records = [execute_step(step, context, display) for step in steps]
    return [record for record in records if record.artifacts]


def execute_step(step: Step[Any, Any], context: PlanContext, display: ProgressDisplay) -> StepRecord:
    record = StepRecord(step.name)

    @contextmanager
    def show_progress() -> Iterator[None]:
        record.status = "computed"
        with display.show_progress(step.name):
            yield

    with step.annotate_errors():
        work = step.prepare(context)
        start_time = time.perf_counter()
        artifacts = context.runner.build_missing(work.stages, work.engine, show_progress())
        record.seconds = round(time.perf_counter() - start_time, 3)
        record.artifacts = [*artifacts, *work.reused_artifacts]
        if record.artifacts:
            display.show_result(step.name, record.status, record.seconds)
        context.results[step] = work.collect(artifacts)
        step.after_run(context, context.results[step])
    return record
