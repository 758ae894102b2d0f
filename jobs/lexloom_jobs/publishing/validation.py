"""Evaluates the gates of a run's results against the champion and the baseline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lexloom.methods import has_word_vectors
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.evaluation.alignment import create_changes_stage
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.publishing.accepted_corpora import load_reference_metadata
from lexloom_jobs.publishing.reference_scores import ReferenceScoresStep
from lexloom_jobs.publishing.references import find_references, has_current_verdict, has_provisional_verdicts
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.catalog.corpus_gates import check_corpus_identity, check_profile_drift, check_without_reference
from lexloom_registry.catalog.gates import (
    GateCheck,
    GateResult,
    Verdict,
    check_compatibility,
    check_min_scores,
    check_quality,
    check_word_drift,
)
from lexloom_registry.catalog.names import ACCEPTED_BASELINE, BASELINE, CHAMPION
from lexloom_registry.catalog.version import Version


@dataclass(frozen=True, eq=False)
class ChangesStep(Step[Metadata, None]):
    """Compares a space's words with those of an aliased version. The result is empty if the gates do not need that."""

    space_name: str
    space: SpaceStep
    alias: str

    def prepare(self, context: PlanContext) -> Work[Metadata]:
        candidate = context.get_result(self.space)
        reference = self._find_reference(context, candidate.space.method)
        if not reference or has_current_verdict(context, self.space_name, candidate.version):
            return Work.from_result({})
        return Work([create_changes_stage(reference, candidate.space)], lambda artifacts: artifacts[0].metadata)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        if reference := self._find_reference(context, context.get_size(self.space).method):
            return Estimate([ResourceEstimate(reference.size.memory_bytes + reference.size.stored_bytes)], None)
        return Estimate([], None)

    def _find_reference(self, context: PlanContext, method: str) -> StoredSpace | None:
        reference = find_references(context, self.space_name).get(self.alias)
        if reference and has_word_vectors(method) and has_word_vectors(reference.artifact.manifest.kind):
            return StoredSpace.from_version(reference)
        return None


@dataclass(frozen=True)
class GateEvidence:
    """What the gates need besides the metadata of the versions."""

    sample_texts: Sequence[str]
    changes: Mapping[str, Metadata]  # by alias
    evaluations: Mapping[str, ReferenceScoresStep]


def evaluate_min_scores(
    context: PlanContext, candidate: Metadata, evaluations: Mapping[str, ReferenceScoresStep]
) -> Verdict:
    """Return the verdict of `gates.min_scores` alone."""
    scores = {name: score["value"] for name, score in candidate.get("scores", {}).items()}
    scores |= {name: step.get_candidate_score(context) for name, step in evaluations.items()}
    verdict = Verdict(champion=None, reasons=[], drifted=False, spoilt=False, gates=[])
    _record_checks(verdict, check_min_scores(scores, context.pipeline.gates))
    return verdict


def evaluate_gates(context: PlanContext, name: str, candidate: Metadata, evidence: GateEvidence | None) -> Verdict:
    """Return the verdict on the metadata of a new version. Without `evidence`, no gate applies."""
    references, gates = find_references(context, name), context.pipeline.gates
    champion = references.get(CHAMPION)
    if not evidence:
        return Verdict(champion=champion.number if champion else None, reasons=[], drifted=False, spoilt=False)
    # A weak space is no sign of a degraded corpus, or of drift.
    verdict = evaluate_min_scores(context, candidate, evidence.evaluations)
    verdict["champion"] = champion.number if champion else None
    if has_provisional_verdicts(context.pipeline):
        verdict["provisional"] = True
    metadata = {alias: load_reference_metadata(context, name, version) for alias, version in references.items()}
    absolute_checks = check_without_reference(candidate, metadata.get(CHAMPION, {}), gates)

    for alias, version in references.items():
        reference = metadata[alias]
        # Runs have accepted new ids since the accepted baseline, and only a user can accept new settings.
        compared = _add_source_settings(context, name, candidate, reference)
        compatibility_checks = [] if alias == ACCEPTED_BASELINE else [*check_compatibility(*compared, gates)]
        score_checks = filter(None, (step.check_score_drop(context, alias) for step in evidence.evaluations.values()))
        threshold_checks = [
            *check_quality(candidate, reference, gates),
            *check_word_drift(evidence.changes.get(alias, {}), gates),
            *score_checks,
        ]
        corpus_checks = check_profile_drift(candidate, reference, evidence.sample_texts, gates)
        if alias == CHAMPION:
            corpus_checks += check_corpus_identity(candidate, reference, gates)
            verdict["spoilt"] |= candidate["recipe"] == reference.get("recipe") and _has_failure(threshold_checks)
        verdict["spoilt"] |= _has_failure(corpus_checks)
        checks = [*compatibility_checks, *threshold_checks, *corpus_checks]
        if alias != CHAMPION or _is_baseline(context, name, version):
            verdict["drifted"] |= _has_failure(checks)
        _record_checks(verdict, checks, alias, version)
    verdict["spoilt"] |= _has_failure(absolute_checks)
    _record_checks(verdict, absolute_checks)
    return verdict


def _add_source_settings(
    context: PlanContext, name: str, candidate: Metadata, reference: Metadata
) -> tuple[Metadata, Metadata]:
    """A run may accept a retrained space's new id, but embeddings from another model have changed their settings."""
    entry = context.pipeline.embeddings.get(name)
    has_new_id = candidate.get("compatibility") != reference.get("compatibility")
    if not (entry and has_new_id and context.pipeline.gates.on_incompatible == "promote"):
        return candidate, reference
    keys = ("space", "model", "revision", "dim") if "space" in reference else ("dim",)  # 0.1.0 stored only `dim`

    def extend_recipe(metadata: Metadata) -> Metadata:
        source = metadata | {"space": metadata.get("space", context.pipeline.get_model_name(entry.space)).split("/")[0]}
        return metadata | {"recipe": metadata.get("recipe", {}) | {key: source[key] for key in keys if key in source}}

    return extend_recipe(candidate), extend_recipe(reference)


def _is_baseline(context: PlanContext, name: str, version: Version) -> bool:
    baseline = context.versions.find_by_alias(name, BASELINE)
    return baseline is not None and baseline.number == version.number


def _has_failure(checks: Iterable[GateCheck]) -> bool:
    return not all(check.passed for check in checks)


def _record_checks(
    verdict: Verdict, checks: Iterable[GateCheck], alias: str | None = None, reference: Version | None = None
) -> None:
    """A failure against the champion usually repeats against a baseline, and is described once."""
    failed_gates = {result["gate"] for result in verdict["gates"] if not result["passed"]}
    against = reference.reference if reference else None
    for check in checks:
        verdict["gates"].append(
            GateResult(
                gate=check.gate, value=check.value, limit=check.limit, passed=check.passed, against=against, alias=alias
            )
        )
        if not check.passed and check.message and check.gate not in failed_gates:
            verdict["reasons"].append(f"since the {alias} {against}, {check.message}" if against else check.message)
