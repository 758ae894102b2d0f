"""The charts of scores over time."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.report.charts import LineChart, create_line_chart
from lexloom_jobs.report.ranking_text import METRIC_LABELS
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.diff import get_score_history

if TYPE_CHECKING:
    from lexloom_registry.catalog.tracking import TrackedRun

MAX_CHARTED_RUNS = 30  # MLflow returns every parameter and metric of each run


def chart_evaluation_scores(run: TrackedRun, evaluations: Mapping[str, Metadata]) -> list[LineChart]:
    """Chart each evaluation by run, since an unchanged pretrained space is scored again but gets no new version."""
    if not evaluations:
        return []
    runs = run.registry.client.search_runs(
        [run.experiment_id], max_results=MAX_CHARTED_RUNS, order_by=["attributes.start_time DESC"]
    )
    charts = []
    for name, evaluation in evaluations.items():
        metric_keys = {
            row["name"]: f"baselines.{name}.value" if row["is_baseline"] else f"scores.{row['name']}.{name}.value"
            for row in sorted(evaluation["ranking"], key=lambda row: (row["is_baseline"], row["name"]))
        }
        columns = [
            (
                f"{datetime.fromtimestamp(entry.info.start_time / 1000, UTC):%Y-%m-%d %H:%M}",
                {system: entry.data.metrics.get(key) for system, key in metric_keys.items()},
            )
            for entry in reversed(runs)
        ]
        charts.append(create_line_chart(f"{name}: {METRIC_LABELS[evaluation['metric']]}, by run", columns))
    return list(filter(None, charts))


def chart_standard_scores(versions: Mapping[str, Version]) -> list[LineChart]:
    """Chart each space's scores on the standard sets by version."""
    charts = []
    for name, version in versions.items():
        set_names = version.artifact.metadata.get("scores", {})
        columns = [
            (f"version {entry['version']}", {key: entry["scores"].get(key) for key in set_names})
            for entry in get_score_history(version)
        ]
        charts.append(create_line_chart(f"{name}: standard sets, by version", columns))
    return list(filter(None, charts))
