"""Builds the plan of a pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lexloom.methods import get_method
from lexloom.settings import MethodSettings
from lexloom_jobs.config.methods import Source, get_training_spec
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.embedding.workflow import EmbeddingsStep, plan_embeddings
from lexloom_jobs.evaluation.steps import AlignmentStep, RegisteredSpaceStep, ScoresStep
from lexloom_jobs.execution.plan import Step, sort_steps
from lexloom_jobs.preprocessing.corpus_profile import ProfileStep, ShardSampleStep
from lexloom_jobs.preprocessing.corpus_summary import CorpusSummaryStep
from lexloom_jobs.preprocessing.shard_step import ShardStep
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_jobs.publishing.health import HealthStep
from lexloom_jobs.publishing.reference_scores import plan_reference_scores
from lexloom_jobs.publishing.releases import EmbeddingsReleaseStep, ReleaseStep, SpaceReleaseStep, StudyReleaseStep
from lexloom_jobs.publishing.report_step import ReportStep
from lexloom_jobs.publishing.validation import ChangesStep
from lexloom_jobs.study.workflow import StudyStep, plan_study
from lexloom_jobs.task_evaluation.workflow import ComparisonStep, plan_evaluations
from lexloom_jobs.training.planners import TRAINING_STEPS
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.catalog.gates import Gates
from lexloom_registry.catalog.names import BASELINE, CHAMPION
from lexloom_registry.formats.study import STUDY_KIND

# A model or a file that cannot be read fails before any training.
_TRAINING_ORDER: Sequence[Source] = "model", "file", "counts", "tokens", "records", "passages"


@dataclass(frozen=True)
class Plan:
    """All steps in the order of execution, and those whose results a run reports, by their names in the pipeline."""

    steps: Sequence[Step[Any, Any]]
    corpus: CorpusSummaryStep
    scores: Mapping[str, ScoresStep]
    study: StudyStep | None
    embeddings: Mapping[str, EmbeddingsStep]
    evaluations: Mapping[str, ComparisonStep]
    releases: Mapping[str, ReleaseStep]  # spaces first
    health: HealthStep | None
    report: ReportStep


def build_plan(pipeline: Pipeline, *, is_gated: bool = True, compact: bool = False) -> Plan:
    """Return the graph of steps for a pipeline whose models are pinned. It reads and computes nothing."""
    corpus_steps = CorpusSteps(pipeline)
    spaces, scores = _plan_spaces(pipeline, corpus_steps)
    study = plan_study(pipeline.study, pipeline.distances, spaces) if pipeline.study else None
    embeddings = plan_embeddings(pipeline.embeddings, spaces, compact=compact)
    evaluations = plan_evaluations(pipeline, spaces, embeddings)
    evaluation_scores = {name: step.scores for name, step in evaluations.items()}
    # A bad id, label or column stops the run before any training, and a bad `dim` or `chunks` before any embedding.
    sample, labels = study and study.summary.sample, corpus_steps.records if pipeline.reads_labels else None
    columns = [reader for step in embeddings.values() if step.columns for reader in (step.listing, step.columns)]
    checks = [check for step in embeddings.values() for check in (step.dim_check, step.chunks)]
    datasets = [step.dataset for step in evaluation_scores.values()]
    targets = [*datasets, sample, labels, *columns, *scores.values(), *checks, study, *embeddings.values()]
    computing_steps = sort_steps(filter(None, [*targets, *evaluations.values()]))

    shard_steps = [step for step in computing_steps if isinstance(step, ShardStep)]
    vocabulary = corpus_steps.vocabulary if corpus_steps.vocabulary in computing_steps else None
    corpus = CorpusSummaryStep("malformed", shard_steps, vocabulary)
    profile, health = None, None
    if is_gated and shard_steps:
        profile = ProfileStep("profile", ShardSampleStep("profile-sample"))
        health = HealthStep("unknown-words", profile, list(spaces.values()))
    reference_scores = plan_reference_scores(
        evaluation_scores if is_gated else {}, {**dict.fromkeys(pipeline.spaces), **embeddings}
    )

    space_releases = {
        name: SpaceReleaseStep(
            name,
            corpus,
            profile,
            _plan_changes(name, spaces[name], pipeline.gates) if is_gated else {},
            reference_scores[name],
            is_gated,
            scores[name],
            evaluation_scores,
        )
        for name in pipeline.spaces
    }
    releases: dict[str, ReleaseStep] = dict(space_releases)
    if study:
        releases[STUDY_KIND] = StudyReleaseStep(STUDY_KIND, corpus, profile, {}, {}, is_gated, study)
    for name, step in embeddings.items():
        releases[name] = EmbeddingsReleaseStep(name, corpus, profile, {}, reference_scores[name], is_gated, step)
    report = ReportStep("report", corpus, space_releases, study, evaluation_scores)

    steps = sort_steps(filter(None, [*computing_steps, *releases.values(), health, report]))
    ordered_scores = {name: scores[name] for name in pipeline.spaces}
    return Plan(steps, corpus, ordered_scores, study, embeddings, evaluations, releases, health, report)


def _plan_spaces(pipeline: Pipeline, corpus: CorpusSteps) -> tuple[dict[str, SpaceStep], dict[str, ScoresStep]]:
    """Return the step that yields each trained or registered space, and the step that scores each trained one."""
    spaces: dict[str, SpaceStep] = {name: RegisteredSpaceStep(name) for name in pipeline.versions}
    scores = {}
    for name in sorted(pipeline.spaces, key=lambda name: _get_training_rank(pipeline.spaces[name])):
        settings = pipeline.spaces[name]
        input_type = get_method(settings.method, dict(settings)).input_type
        training = TRAINING_STEPS[input_type].create(name, settings, corpus, spaces)
        spaces[name] = AlignmentStep(f"alignment.{name}", name, training)
        scores[name] = ScoresStep(f"scores.{name}", spaces[name], setting_keys=("spaces", name))
    return spaces, scores


def _get_training_rank(settings: MethodSettings) -> tuple[bool, int]:
    """A space that depends on other spaces comes after all that do not."""
    source = get_training_spec(settings.method, dict(settings)).source
    return bool(settings.get_dependency_names()), _TRAINING_ORDER.index(source)


def _plan_changes(name: str, space: SpaceStep, gates: Gates) -> dict[str, ChangesStep]:
    """A pipeline that accepts new ids expects its words to drift from the baseline's, so that is not measured."""
    steps = {CHAMPION: ChangesStep(f"changes.{name}", name, space, CHAMPION)}
    if gates.on_incompatible == "hold":
        steps[BASELINE] = ChangesStep(f"drift.{name}", name, space, BASELINE)
    return steps
