"""The process that counting.py times. Its arguments are a pipeline file and a store."""

import sys
from pathlib import Path

from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.execution.executor import execute_plan
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.plan import PlanContext, sort_steps
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_registry.storage.store import Store


def count_cooccurrences(pipeline_path: str, store_uri: str) -> None:
    store = Store.from_uri(store_uri)
    inputs = resolve_inputs(read_pipeline(Path(pipeline_path)), Path(), store)
    counts_step = CorpusSteps(inputs.pipeline).counts
    with open_engines() as engines:
        context = PlanContext(inputs, StageRunner(store, engines), RegistrySnapshot(inputs.pipeline, None))
        records = execute_plan(sort_steps([counts_step]), context, ProgressDisplay(quiet=True))
    cell_count = context.get_result(counts_step).artifact.metadata["stored_cells"]
    print(*(f"{record.name} {record.seconds:.1f} s," for record in records), f"{cell_count:,} cells")


if __name__ == "__main__":
    count_cooccurrences(*sys.argv[1:])
