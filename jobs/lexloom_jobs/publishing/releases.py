"""The plan's steps that turn each result into a release: the manifest and files of a version, with its verdict."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lexloom.utils.mappings import flatten_mapping
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.embedding.workflow import EmbeddingsStep
from lexloom_jobs.evaluation.steps import ScoresStep
from lexloom_jobs.execution.plan import DerivedStep, PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.preprocessing.corpus_profile import ProfileStep, read_sample_texts
from lexloom_jobs.preprocessing.corpus_summary import CorpusSummaryStep
from lexloom_jobs.publishing.accepted_corpora import save_accepted_corpus
from lexloom_jobs.publishing.reference_scores import ReferenceScoresStep
from lexloom_jobs.publishing.references import has_current_verdict, is_champion
from lexloom_jobs.publishing.validation import ChangesStep, GateEvidence, evaluate_gates, evaluate_min_scores
from lexloom_jobs.study.workflow import StudyStep
from lexloom_jobs.task_evaluation.summary import describe_space_scores
from lexloom_jobs.task_evaluation.workflow import SystemScoresStep
from lexloom_registry.catalog.gates import GateResult
from lexloom_registry.catalog.names import CHAMPION
from lexloom_registry.client.diff import get_score_history
from lexloom_registry.formats.embeddings import get_model_fields
from lexloom_registry.formats.study import STUDY_KIND
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.manifest import Manifest

_PUBLISHED_SCORE_KEYS = "dim", "words", "scores", "zero_vector_fraction"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    manifest: Manifest
    files: Mapping[str, StoredFile]
    space_names: tuple[str, ...] = ()  # the spaces that it was made from
    gates: Sequence[GateResult] = ()  # as they apply to this run
    warnings: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class ReleaseStep(DerivedStep[Release]):
    """Its name is the result's name in the pipeline file, or `study`."""

    corpus: CorpusSummaryStep
    profile: ProfileStep | None
    changes: Mapping[str, ChangesStep]  # by alias
    reference_scores: Mapping[str, ReferenceScoresStep]  # by evaluation
    is_gated: bool

    @abstractmethod
    def create_release(self, context: PlanContext) -> Release:
        """Return the release without its verdict."""

    def compute_result(self, context: PlanContext) -> Release:
        release = self.create_release(context)
        manifest, metadata = release.manifest, dict(release.manifest.facts)
        if version := context.versions.find_by_key(self.name, manifest.key):
            manifest = version.artifact.manifest
            has_verdict = has_current_verdict(context, self.name, version)
            if has_verdict and is_champion(context, self.name, version):  # its scores are still monitored
                verdict = evaluate_min_scores(context, metadata, self.reference_scores)
                warnings = [f"{version.reference} stays champion, but {reason}." for reason in verdict["reasons"]]
                return replace(release, manifest=manifest, gates=verdict["gates"], warnings=warnings)
            if has_verdict:
                return replace(release, manifest=manifest, gates=manifest.facts["verdict"].get("gates", ()))
            metadata = {key: value for key, value in manifest.facts.items() if key != "changes"} | metadata
        elif "scores" in metadata and (latest := context.versions.find_latest(self.name)):
            metadata["earlier"] = get_score_history(latest)
        evidence = self._gather_evidence(context) if self.is_gated else None
        if evidence and (changes := evidence.changes.get(CHAMPION)):
            metadata["changes"] = changes
        metadata["verdict"] = verdict = evaluate_gates(context, self.name, metadata, evidence)
        manifest = manifest.model_copy(update={"facts": metadata})
        return replace(release, manifest=manifest, gates=verdict.get("gates", ()))

    def after_run(self, context: PlanContext, result: Release) -> None:
        for warning in result.warnings:
            log.warning(warning)
        save_accepted_corpus(context, self.name, result.manifest.key, self.create_release(context).manifest.facts)

    def _gather_evidence(self, context: PlanContext) -> GateEvidence:
        changes = {alias: context.get_result(step) for alias, step in self.changes.items()}
        sample_texts = read_sample_texts(context.get_result(self.profile)) if self.profile else []
        return GateEvidence(sample_texts, changes, self.reference_scores)

    def _create_manifest(
        self, context: PlanContext, manifest: Manifest, kind: str, metadata: Metadata, extra_settings: Metadata | None
    ) -> Manifest:
        """`extra_settings` is None for a result that does not depend on the corpus.

        The `recipe` holds the settings that the gates compare, which excludes URIs and resource limits.
        """
        metadata, recipe = dict(metadata), dict(flatten_mapping(manifest.settings))
        if extra_settings is not None:
            metadata["corpus"] = context.inputs.corpus | context.get_result(self.corpus).counts
            if self.profile:
                metadata["profile"] = context.get_result(self.profile).metadata["profile"]
            corpus_settings = context.corpus.model_dump(include={"text_field", "unit"})
            corpus_settings |= {"strip_html": True} if context.corpus.strip_html else {}
            recipe |= dict(flatten_mapping({"corpus": corpus_settings} | extra_settings))
        return manifest.model_copy(update={"kind": kind, "facts": metadata | {"recipe": recipe}})


@dataclass(frozen=True, eq=False)
class SpaceReleaseStep(ReleaseStep):
    scores: ScoresStep
    evaluations: Mapping[str, SystemScoresStep]

    def describe_space(self, context: PlanContext) -> Metadata:
        """Return its settings, dimension and everything that scoring found."""
        space = context.get_result(self.scores.space).space
        settings = space.artifact.manifest.settings
        return {"settings": settings, "dim": space.size.dim, **context.get_result(self.scores).metadata}

    def create_release(self, context: PlanContext) -> Release:
        published, cooccurrence = context.get_result(self.scores.space), context.pipeline.cooccurrence
        space = published.space
        source = get_training_spec(space.method, space.artifact.manifest.settings).source
        metadata = {key: value for key, value in self.describe_space(context).items() if key in _PUBLISHED_SCORE_KEYS}
        if self.evaluations:  # not under `scores`, which the gates compare with those of another run's data
            metadata["evaluations"] = describe_space_scores(self.evaluations, self.name, context)
        extra_settings: Metadata | None = None
        if source in ("records", "passages"):
            extra_settings = {}
        elif source == "tokens" or (source == "counts" and not cooccurrence.matrix):
            extra_settings = {"cooccurrence": cooccurrence.model_dump(include={"vocabulary", "min_count"})}
        manifest = self._create_manifest(
            context, space.artifact.manifest, space.method, metadata | published.compatibility_metadata, extra_settings
        )
        return Release(manifest, space.artifact.files)


@dataclass(frozen=True, eq=False)
class StudyReleaseStep(ReleaseStep):
    study: StudyStep

    def create_release(self, context: PlanContext) -> Release:
        study = context.get_result(self.study)
        metadata = study.summary.manifest.facts | {"space_keys": study.space_keys}
        extra_settings = {"documents": self.study.summary.agreement.settings.documents}
        manifest = self._create_manifest(context, study.summary.manifest, STUDY_KIND, metadata, extra_settings)
        return Release(manifest, study.files, tuple(study.space_keys))


@dataclass(frozen=True, eq=False)
class EmbeddingsReleaseStep(ReleaseStep):
    embeddings: EmbeddingsStep

    def create_release(self, context: PlanContext) -> Release:
        embedded, published = context.get_result(self.embeddings), context.get_result(self.embeddings.space)
        space_name = context.pipeline.embeddings[self.name].space
        metadata = embedded.manifest.facts | {"compatibility": published.compatibility_metadata["compatibility"]}
        if dim := self.embeddings.settings.dim:  # these vectors cannot be mixed with the space's own
            space_id = metadata["compatibility"]
            metadata |= {"compatibility": f"{space_id}-{dim}", "space_compatibility": space_id}
        metadata |= get_model_fields(published.space.artifact.manifest)
        if version := context.inputs.versions.get(space_name):  # a space of this run is numbered at registration
            metadata["space"] = version.reference
        extra_settings = {"id_field": context.corpus.id_field, "column_types": metadata.get("columns")}
        manifest = self._create_manifest(context, embedded.manifest, embedded.manifest.kind, metadata, extra_settings)
        return Release(manifest, embedded.files, (space_name,))
