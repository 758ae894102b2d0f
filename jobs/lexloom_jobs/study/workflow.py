"""Connects the steps of a study, and gathers the files of its version."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

from lexloom_jobs.config.study import DistanceSettings, StudySettings
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.report.details import SUMMARY_FILE, create_study_report_stage
from lexloom_jobs.report.render import REPORT_FILE
from lexloom_jobs.study.distances import MATRIX_FILE
from lexloom_jobs.study.features import CloudSettings
from lexloom_jobs.study.steps import (
    AgreementStep,
    CandidatesStep,
    DistanceStep,
    ExamplesStep,
    FeaturesStep,
    GeometryStep,
    SampleStep,
    SummaryStep,
)
from lexloom_jobs.study.summary import CORRELATIONS_FILE, StudyMetadata
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.formats.study import format_diagrams_name
from lexloom_registry.storage.artifact import Artifact, StoredFile


@dataclass(frozen=True)
class FinishedStudy:
    summary: Artifact[StudyMetadata]
    space_keys: dict[str, str]  # of the spaces that it measured
    files: dict[str, StoredFile]  # of its version


@dataclass(frozen=True, eq=False)
class StudyStep(Step[FinishedStudy, None]):
    """Its stage renders the version's report, which a space outside the study cannot change."""

    summary: SummaryStep

    def prepare(self, context: PlanContext) -> Work[FinishedStudy]:
        summary = context.get_result(self.summary)

        def collect(artifacts: list[Artifact]) -> FinishedStudy:
            files = self._list_distance_files(context)
            files |= {name: summary[name] for name in (SUMMARY_FILE, CORRELATIONS_FILE)}
            files[REPORT_FILE] = artifacts[0][REPORT_FILE]
            space_keys = {
                step.space_name: context.get_result(step.space).space.artifact.manifest.key
                for step in self.summary.features.values()
            }
            return FinishedStudy(summary, space_keys, files)

        return Work([create_study_report_stage(context.pipeline.name, summary)], collect)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return Estimate([ResourceEstimate()], None)

    def _list_distance_files(self, context: PlanContext) -> dict[str, StoredFile]:
        files = {}
        for distance_name, step in self.summary.matrices.items():
            for name, file in context.get_result(step).files.items():
                files[f"{distance_name}.npy" if name == MATRIX_FILE else f"{distance_name}/{name}"] = file
            if step.settings.homology is not None:
                files[format_diagrams_name(distance_name)] = step.get_items_file(context)
        return files


def plan_study(
    settings: StudySettings, distances: Mapping[str, DistanceSettings], spaces: Mapping[str, SpaceStep]
) -> StudyStep:
    sample = SampleStep("sample", CandidatesStep("candidates", settings))
    features: dict[str, FeaturesStep] = {}
    examples: dict[str, ExamplesStep] = {}
    matrices: dict[str, DistanceStep] = {}
    for distance_name, distance in distances.items():
        features_step = None
        if space_name := distance.space:
            name, cloud_settings = _select_features(distance, distances.values(), settings.landmarks)
            setting_keys = "study", "distances", distance_name
            features_step = features.setdefault(
                name,
                FeaturesStep(
                    f"features.{name}",
                    sample,
                    space_name,
                    spaces[space_name],
                    cloud_settings,
                    setting_keys=setting_keys,
                ),
            )
            if settings.examples and distance.homology is not None and space_name not in examples:
                examples[space_name] = ExamplesStep(
                    f"examples.{space_name}", sample, spaces[space_name], settings.examples
                )
        matrices[distance_name] = DistanceStep(f"distance.{distance_name}", sample, features_step, distance)
    geometry = GeometryStep("geometry", sample, matrices, settings.seed)
    agreement = AgreementStep("agreement", geometry, list(combinations(matrices, 2)), settings)
    return StudyStep("study-report", SummaryStep("study", sample, matrices, features, examples, geometry, agreement))


def _select_features(
    distance: DistanceSettings, all_distances: Iterable[DistanceSettings], landmark_count: int
) -> tuple[str, CloudSettings]:
    """Return the name and settings of the features that a distance uses. Vectors share a stage with any diagrams."""
    same_layer = [
        settings for settings in all_distances if (settings.space, settings.layer) == (distance.space, distance.layer)
    ]
    topological = next((settings for settings in (distance, *same_layer) if settings.homology is not None), None)
    if topological:
        cloud_settings = CloudSettings(distance.layer, topological.pca, landmark_count)
    else:
        cloud_settings = CloudSettings(distance.layer, None, None)
    options = {"layer": cloud_settings.layer, "pca": cloud_settings.pca}
    suffix = "".join(f".{key}{value}" for key, value in options.items() if value is not None)
    return f"{distance.space}{suffix}", cloud_settings
