"""Writes the report of a run."""

import logging
from datetime import UTC, datetime
from functools import partial

from lexloom.errors import LexloomError
from lexloom_jobs.artifacts.pipeline_state import Command
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.orchestration.workflow import Plan
from lexloom_jobs.publishing.report_step import SECTIONS_FILE
from lexloom_jobs.report.charts import Axis
from lexloom_jobs.report.next_commands import list_next_commands
from lexloom_jobs.report.outcome import ModelOutcome, RunOutcome
from lexloom_jobs.report.render import REPORT_FILE, render_template
from lexloom_jobs.report.row_changes import count_row_changes
from lexloom_jobs.report.score_history import chart_evaluation_scores, chart_standard_scores
from lexloom_jobs.utils.command_line import format_command
from lexloom_registry.catalog.names import CHAMPION, parse_version_number
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.catalog.tracking import TrackedRun
from lexloom_registry.storage.store import DEFAULT_STORE, Store

log = logging.getLogger(__name__)


class RunReport:
    """The page claims a promotion only after it has happened, so it stays true if the run fails or is killed."""

    def __init__(
        self, plan: Plan, context: PlanContext, run: TrackedRun, command: Command, promote: bool, is_full_run: bool
    ) -> None:
        self._plan, self._context, self._run, self._is_full_run = plan, context, run, is_full_run
        self._create_run_outcome = partial(RunOutcome, command=command, promote=promote, is_full_run=is_full_run)
        self._champions = {name: context.versions.find_by_alias(name, CHAMPION) for name in plan.releases}
        self._variables: Metadata = {}

    def write(self, summary: Metadata) -> str:
        """Write the page before promotion, with the expected decisions in `summary`, and return its URI."""
        self._variables = self._collect_variables(summary)
        return self._store_page(summary, is_confirmed=False)

    def confirm(self, summary: Metadata) -> None:
        """Rewrite the page if the applied decisions change it. Champions have moved, so a failure is only logged."""
        has_same_decisions = all(summary[key] == self._variables["summary"][key] for key in ("champions", "held"))
        if has_same_decisions and self._variables["outcome"].status != "unconfirmed":
            return
        try:
            self._store_page(summary, is_confirmed=True)
        except (LexloomError, OSError) as error:
            log.warning("The run's decisions were applied, but its report was not updated: %s", error)

    def _collect_variables(self, summary: Metadata) -> Metadata:
        """Return the template's variables that do not depend on the decisions."""
        context, run = self._context, self._run
        versions = {
            name: run.registry.get_version(context.pipeline.get_model_name(name), parse_version_number(reference))
            for name, reference in summary["registered"].items()
        }
        manifests = {name: context.get_result(step).manifest for name, step in self._plan.releases.items()}
        space_versions = {name: versions[name] for name in context.pipeline.spaces}
        return {
            **context.get_result(self._plan.report).read_json(SECTIONS_FILE),
            "name": context.pipeline.name,
            "pipeline": context.pipeline,
            "run_id": run.id,
            "time": datetime.now(UTC),
            "manifests": manifests,
            "changed_spaces": [name for name in space_versions if manifests[name].facts["verdict"]["champion"]],
            "versions": context.inputs.versions | versions,
            "previous_champions": self._champions,
            "ranking_axes": {
                name: Axis.from_values(row[key] for row in evaluation["ranking"] for key in ("low", "value", "high"))
                for name, evaluation in summary["evaluations"].items()
            },
            "row_changes": {
                name: count_row_changes(self._champions[name], versions[name]) for name in self._plan.embeddings
            },
            "charts": [*chart_evaluation_scores(run, summary["evaluations"]), *chart_standard_scores(space_versions)],
            "format_command": partial(format_command, store=_get_store_option(context.runner.store)),
        }

    def _describe_model(self, name: str, summary: Metadata, is_confirmed: bool) -> ModelOutcome:
        release, champion = self._context.get_result(self._plan.releases[name]), self._champions[name]
        history = PromotionHistory.load(self._run.registry, self._context.pipeline.get_model_name(name))
        blocked_reasons = summary["held"].get(name, [])
        return ModelOutcome(
            name,
            release.manifest.kind,
            summary["registered"][name],
            previous_champion=champion.reference if champion else None,
            decided_champion=summary["champions"][name],
            is_confirmed=is_confirmed,
            blocked_reasons=blocked_reasons,
            failed_gates=bool(blocked_reasons and release.manifest.facts["verdict"]["reasons"]),
            is_rolled_back=history.is_rolled_back,
            is_rejected=bool(blocked_reasons and history.find_rejection(self._variables["versions"][name])),
            space_names=release.space_names,
            gates=summary["gates"][name],
            warnings=release.warnings,
        )

    def _store_page(self, summary: Metadata, is_confirmed: bool) -> str:
        """Write it to the run's artifacts and as the pipeline's latest report, and return the URI of the latter."""
        outcome = self._create_run_outcome(
            [self._describe_model(name, summary, is_confirmed) for name in self._plan.releases]
        )
        commands = list_next_commands(outcome, summary["example"])
        self._variables |= {"summary": summary, "outcome": outcome, "commands": commands}
        page = render_template("run_page", self._variables).encode()
        self._run.log_artifact(REPORT_FILE, page)
        reports, name = self._context.runner.store.reports, self._context.pipeline.name
        location = reports / f"{name}{'' if self._is_full_run else '+only'}.html"
        location.write(page)
        if self._is_full_run:  # the older report may quote documents that have left the corpus
            (reports / f"{name}+only.html").remove()
        return str(location)


def _get_store_option(store: Store) -> str | None:
    """The reader's shell may lack the run's LEXLOOM_STORE, so only the default directory needs no `--store`."""
    is_default = store.canonical_uri == Store.from_uri().canonical_uri == Store.from_uri(DEFAULT_STORE).canonical_uri
    return None if is_default else str(store.root)
