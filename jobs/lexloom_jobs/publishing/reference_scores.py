"""The plan's steps that score a result's champion and baselines on this run's data, for the gates.

They create the stages of `task_evaluation`, so a reference that equals a ranked system costs nothing. The references
are in no ranking, and their tests in no adjustment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lexloom.scoring.significance import SIGNIFICANCE_LEVEL, compute_p_value
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.embedding.workflow import EmbeddingsStep
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.publishing.references import find_references, has_current_verdict
from lexloom_jobs.task_evaluation.item_scores import MAIN_METRICS, SystemScores, read_main_scores
from lexloom_jobs.task_evaluation.vectors import VECTORS_KIND, Encoder, VectorsMetadata, create_vectors_stage
from lexloom_jobs.task_evaluation.workflow import (
    SystemScoresStep,
    VectorsStep,
    estimate_scoring,
    estimate_vectors,
    prepare_scoring,
    select_chunks,
)
from lexloom_registry.catalog.gates import GateCheck
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.study import STUDY_KIND
from lexloom_registry.storage.artifact import Artifact

_MIN_TESTABLE_ITEMS = 6  # the smallest p-value of n items is 2 / 2**n


@dataclass(frozen=True, eq=False)
class ReferenceVectorsStep(Step[dict[str, Artifact[VectorsMetadata]], list[int]]):
    """Its result is by alias. Its size has the bytes of the vectors of each reference that differs from `candidate`."""

    release_name: str
    candidate: VectorsStep
    embeddings: EmbeddingsStep | None  # None if the release is the space
    preceding_steps: Sequence[ReferenceVectorsStep]  # of other evaluations and releases, whose texts may be the same

    def prepare(self, context: PlanContext) -> Work[dict[str, Artifact[VectorsMetadata]]]:
        def list_reusable_artifacts() -> list[Artifact[VectorsMetadata]]:
            # The last run's artifacts have most vectors, since its candidate or its references are these references.
            return [
                context.get_result(self.candidate),
                *(artifact for step in self.preceding_steps for artifact in context.get_result(step).values()),
                *PipelineState.from_context(context).list_previous_artifacts(VECTORS_KIND, ()),
            ]

        systems, dataset = self._find_systems(context), self.candidate.dataset
        stages = [
            create_vectors_stage(
                context.get_result(dataset),
                Encoder(space, serving.precision, serving.dim),
                select_chunks(dataset, serving),
                context.runner,
                [],
                list_reusable_artifacts,
            )
            for space, serving in systems.values()
        ]
        return Work(stages, lambda artifacts: dict(zip(systems, artifacts, strict=True)))

    def get_result_size(self, result: dict[str, Artifact[VectorsMetadata]]) -> list[int]:
        return list(map(self.candidate.get_result_size, result.values()))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[list[int]]:
        published = context.results.get(self.candidate.space)
        candidate_system = published and published.space.artifact.digest, self.candidate.serving.row_settings
        estimates = [
            estimate_vectors(context, self.candidate.dataset, space.size, serving)
            for space, serving in self._find_systems(context).values()
            if (space.artifact.digest, serving.row_settings) != candidate_system
        ]
        return Estimate(
            [resources for estimate in estimates for resources in estimate.resources],
            [estimate.size for estimate in estimates],
            may_use_spark=any(estimate.may_use_spark for estimate in estimates),
        )

    def _find_systems(self, context: PlanContext) -> dict[str, tuple[StoredSpace, EmbeddingSettings]]:
        """A space is compared under the candidate's settings, and embeddings under those that they were made with."""
        if self._has_current_verdict(context):
            return {}
        systems, serving = {}, self.candidate.serving
        for alias, version in find_references(context, self.release_name).items():
            manifest = version.artifact.manifest
            if not self.embeddings:
                if manifest.kind not in (EMBEDDINGS_KIND, STUDY_KIND):
                    systems[alias] = StoredSpace.from_version(version), serving
            elif manifest.kind == EMBEDDINGS_KIND and (space := context.versions.find_source_space(version)):
                stored = {
                    key: value for key, value in manifest.settings.items() if key in ("precision", "chunks", "dim")
                }
                settings = EmbeddingSettings(space=serving.space, columns=serving.columns, **stored)
                systems[alias] = StoredSpace.from_version(space), settings
        return systems

    def _has_current_verdict(self, context: PlanContext) -> bool:
        if self.embeddings:
            embedded = context.results.get(self.embeddings)  # a dry run may have no result
            version = embedded and context.versions.find_by_key(self.release_name, embedded.manifest.key)
        else:
            published = context.results.get(self.candidate.space)
            version = published and published.version
        return has_current_verdict(context, self.release_name, version)


@dataclass(frozen=True, eq=False)
class ReferenceScoresStep(Step[dict[str, Artifact[SystemScores]], None]):
    """Its result is by alias."""

    vectors: ReferenceVectorsStep
    ranked_scores: SystemScoresStep
    system_name: str  # the candidate's, in `ranked_scores`

    def prepare(self, context: PlanContext) -> Work[dict[str, Artifact[SystemScores]]]:
        return prepare_scoring(context, self.ranked_scores.dataset, context.get_result(self.vectors))

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return estimate_scoring(context, self.ranked_scores.dataset, context.get_size(self.vectors))

    def get_candidate_score(self, context: PlanContext) -> float:
        return self._get_main_score(context.get_result(self.ranked_scores)[self.system_name])

    def check_score_drop(self, context: PlanContext, alias: str) -> GateCheck | None:
        """A drop fails only if it exceeds the limit and may be real. Return None if `alias` was not scored."""
        if (reference := context.get_result(self).get(alias)) is None:
            return None
        dataset, limit = self.ranked_scores.dataset, context.pipeline.gates.score_drop
        old_value, new_value = self._get_main_score(reference), self.get_candidate_score(context)
        drop, gate = old_value - new_value, f"score_drop.{dataset.evaluation_name}"
        if drop <= limit:
            return GateCheck(gate, drop, limit, True, "")
        candidate = context.get_result(self.ranked_scores)[self.system_name]
        old_scores = read_main_scores(reference)
        p_value = compute_p_value(old_scores, read_main_scores(candidate), dataset.settings.seed)
        is_testable = len(old_scores.values) >= _MIN_TESTABLE_ITEMS
        evidence = f"p = {p_value:.2g}" if is_testable else f"{len(old_scores.values)} items are too few for a test"
        message = (
            f"{dataset.evaluation_name} fell from {old_value:.3f} to {new_value:.3f} on this run's data, "
            f"by {drop:.3f} ({evidence}), which exceeds gates.score_drop={limit:g}"
        )
        return GateCheck(gate, drop, limit, is_testable and p_value > SIGNIFICANCE_LEVEL, message)

    def _get_main_score(self, artifact: Artifact[SystemScores]) -> float:
        return artifact.metadata["metrics"][MAIN_METRICS[self.ranked_scores.dataset.settings.task]]["value"]


def plan_reference_scores(
    evaluations: Mapping[str, SystemScoresStep], releases: Mapping[str, EmbeddingsStep | None]
) -> dict[str, dict[str, ReferenceScoresStep]]:
    """Return the steps of each release by evaluation. `releases` has None for a space."""
    steps: dict[str, dict[str, ReferenceScoresStep]] = {name: {} for name in releases}
    vector_steps: list[ReferenceVectorsStep] = []
    for release_name, embeddings in releases.items():
        for name, scores in evaluations.items():
            system_name = _find_system_name(scores, embeddings.settings) if embeddings else release_name
            candidate, suffix = scores.systems[system_name], f"{name}.{release_name}"
            assert candidate, "only the lexical baseline has no vectors"
            preceding_steps = [step for step in vector_steps if step.candidate.space is candidate.space]
            vectors = ReferenceVectorsStep(
                f"gate-vectors.{suffix}",
                release_name,
                candidate,
                embeddings,
                preceding_steps,
                setting_keys=("evaluations", name),
            )
            vector_steps.append(vectors)
            steps[release_name][name] = ReferenceScoresStep(f"gate-scores.{suffix}", vectors, scores, system_name)
    return steps


def _find_system_name(scores: SystemScoresStep, entry: EmbeddingSettings) -> str:
    """Entries that differ only in their columns or precision share a system."""
    return next(
        name
        for name, step in scores.systems.items()
        if step
        and (step.serving.space, step.serving.chunks, step.serving.dim) == (entry.space, entry.chunks, entry.dim)
    )
