"""The main job: run a pipeline file, register its versions, and write its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.orchestration.run import run_pipeline
from lexloom_jobs.publishing.metrics_file import export_metrics
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.store import Store


def run(
    file: PathOrUri,
    store: PathOrUri | None = None,
    *,
    quiet: bool = False,
    dry_run: bool = False,
    promote: bool = True,
    only: Sequence[str] = (),
    compact: bool = False,
    metrics_file: PathOrUri | None = None,
) -> dict[str, Any]:
    """Run a pipeline file. It starts and stops Spark and Ray, so the calling process must not have started either.

    Args:
        file: Path of the pipeline file. Relative paths in the file are resolved against its directory.
        store: Store directory or `s3://` URI. Default: `LEXLOOM_STORE`, or `./.lexloom`.
        quiet: Print no progress to standard error.
        dry_run: Only estimate the stages and their resources. An exceeded limit is returned under `refusal`.
        promote: Make each new version that passes the gates the champion.
        only: Train only these spaces and their dependencies, and skip the study and the embeddings.
        compact: Rewrite every segment of the embeddings that holds a removed or edited document.
        metrics_file: Local path of a file for Prometheus's textfile collector. A run replaces it even if it fails.
            A dry run does not.

    Returns:
        The object that `lexloom run --json` prints. A version that is not promoted raises no error: `held` maps its
        name to the reasons.

    Raises:
        InputError: A setting or an input file is invalid, or the run would exceed a resource limit.
        LexloomError: The run failed for another reason, such as an unreachable server.
    """
    pipeline_path = Path(file)
    with export_metrics(None if dry_run else metrics_file, pipeline_path.stem) as metrics:
        target_store = Store.from_uri(store)
        pipeline = read_pipeline(pipeline_path)
        metrics.pipeline_name = pipeline.name
        pipeline = pipeline.select_spaces([only] if isinstance(only, str) else only)
        inputs = resolve_inputs(pipeline, pipeline_path.parent, target_store, ignore=[parse_location(pipeline_path)])
        display = ProgressDisplay(quiet)
        metrics.summary = run_pipeline(
            inputs, target_store, display, dry_run=dry_run, promote=promote, is_full_run=not only, compact=compact
        )
        return metrics.summary
