"""The sections of a report that depend only on computed results, so that a stage can cache them."""

from collections.abc import Mapping
from functools import partial
from typing import TypedDict

from lexloom_jobs.evaluation.datasets import SCORE_DESCRIPTIONS
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.report.render import REPORT_FILE, compute_source_digest, render_template
from lexloom_jobs.report.summary import VERDICT_PHRASES, sort_pairs_by_relevance
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

SUMMARY_FILE, PLOTS_FILE = "study.json", "plots.json"  # in a study artifact


class Details(TypedDict):
    html: str
    has_plots: bool  # whether the page needs Plotly


def render_details(spaces: Mapping[str, Metadata], study: Artifact | None) -> Details:
    """Render the study and the spaces' tables."""
    summary = study.read_json(SUMMARY_FILE) if study else None
    scored_sets = {key for space in spaces.values() for key in space["scores"]}
    has_plots = bool(study) or any("neighbors" in space or "curve" in space for space in spaces.values())
    variables = {
        "spaces": spaces,
        "study": summary,
        "plots": study and study.read_json(PLOTS_FILE),
        "pairs": sort_pairs_by_relevance(summary) if summary else [],
        "verdict_phrases": VERDICT_PHRASES,
        "evaluation_sets": {key: description for key, description in SCORE_DESCRIPTIONS.items() if key in scored_sets},
        "has_plots": has_plots,
    }
    return Details(html=render_template("details", variables), has_plots=has_plots)


def create_study_report_stage(name: str, study: Artifact) -> Stage[None]:
    """Return the stage of the page that a study's version holds, which says nothing about a run."""
    inputs = {"study": study.digest, "templates": compute_source_digest()}
    return Stage("report", 2, {"name": name}, inputs, partial(_write_study_page, name, study))


def _write_study_page(name: str, study: Artifact, writer: ArtifactWriter) -> None:
    page = render_template("study_page", {"name": name, "details": render_details({}, study)})
    writer.write(REPORT_FILE, page.encode())
