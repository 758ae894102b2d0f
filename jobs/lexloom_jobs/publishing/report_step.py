"""The plan's last step, which prepares the report's sections that depend on the results and not on the run."""

from collections.abc import Mapping
from dataclasses import dataclass

from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, SingleStageStep
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.corpus_summary import CorpusSummaryStep
from lexloom_jobs.publishing.releases import SpaceReleaseStep
from lexloom_jobs.report.details import render_details
from lexloom_jobs.report.render import compute_source_digest
from lexloom_jobs.study.workflow import StudyStep
from lexloom_jobs.task_evaluation.differences import find_differences
from lexloom_jobs.task_evaluation.item_scores import MAIN_METRICS, SystemScores
from lexloom_jobs.task_evaluation.workflow import SystemScoresStep
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

SECTIONS_FILE = "sections.json"  # `corpus`, `details`, and `differences` by evaluation
_REPORT_BYTES = 5e6  # with plots, mostly plotly.js; the run's artifacts and `reports/` each get a copy


@dataclass(frozen=True, eq=False)
class ReportStep(SingleStageStep[None]):
    corpus: CorpusSummaryStep
    spaces: Mapping[str, SpaceReleaseStep]
    study: StudyStep | None
    evaluations: Mapping[str, SystemScoresStep]

    def create_stage(self, context: PlanContext) -> Stage[None]:
        corpus_counts = context.get_result(self.corpus).counts
        spaces = {name: step.describe_space(context) for name, step in self.spaces.items()}
        study = context.get_result(self.study).summary if self.study else None
        systems = {name: _select_best_two(step, context) for name, step in self.evaluations.items()}
        datasets = {name: context.get_result(step.dataset) for name, step in self.evaluations.items()}

        def write_sections(writer: ArtifactWriter) -> None:
            differences = {
                name: find_differences(step.dataset.settings.task, datasets[name], systems[name])
                for name, step in self.evaluations.items()
            }
            details = render_details(spaces, study)
            writer.write_json(SECTIONS_FILE, {"corpus": corpus_counts, "details": details, "differences": differences})

        evaluation_digests = [
            [name, datasets[name].digest, [(system, scores.digest) for system, scores in systems[name].items()]]
            for name in self.evaluations
        ]
        inputs = {
            "facts": compute_digest([corpus_counts, list(spaces), spaces]),
            "evaluations": compute_digest(evaluation_digests),
            "study": study.digest if study else "",
            "templates": compute_source_digest(),
        }
        return Stage("report", 2, {}, inputs, write_sections)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        replaces_report = (context.runner.store.reports / f"{context.pipeline.name}.html").get_stat()
        page_bytes = _REPORT_BYTES if self.spaces or self.study else 0
        resources = ResourceEstimate(published_bytes=page_bytes * (1 if replaces_report else 2))
        return Estimate([resources], None, may_use_spark=False)


def _select_best_two(step: SystemScoresStep, context: PlanContext) -> dict[str, Artifact[SystemScores]]:
    """Return the scores of the best two spaces, or those of the only space and the baseline."""
    artifacts, metric = context.get_result(step), MAIN_METRICS[step.dataset.settings.task]
    names = sorted(
        artifacts, key=lambda name: (step.systems[name] is None, -artifacts[name].metadata["metrics"][metric]["value"])
    )
    return {name: artifacts[name] for name in names[:2]}
