"""Decides which versions become champion: after a run, and for the commands `promote` and `rollback`."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lexloom.errors import InputError
from lexloom_registry.catalog.dependents import find_source_space, select_group
from lexloom_registry.catalog.gates import Verdict, has_new_compatibility_id
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.ownership import check_may_change
from lexloom_registry.catalog.promotion_history import (
    Action,
    AliasMove,
    PromotionHistory,
    clear_blocked_reasons,
    commit_moves,
)
from lexloom_registry.catalog.rejection import undo_rejection
from lexloom_registry.catalog.rejection_tags import tag_rejected_version
from lexloom_registry.catalog.version import BLOCKED_REASONS_TAG, VERDICT_TAG, Version
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.study import STUDY_KIND
from lexloom_registry.storage.locks import acquire_lock

_MAX_REASON_LENGTH, _MAX_REASON_COUNT = 400, 12  # a tag holds 5,000 characters

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """A run's result for one model."""

    number: int
    verdict: Verdict
    source_models: Sequence[str] = ()  # the spaces of the same run that it was made from


@dataclass(frozen=True)
class Decision:
    champion: str | None  # NAME/version, after the decision
    blocked_reasons: list[str]
    was_champion: bool  # whether the candidate was the champion already


def apply_verdicts(
    registry: Registry,
    candidates: Mapping[str, Candidate],
    run_id: str,
    *,
    promote: bool = True,
    gated: bool = True,
    dry_run: bool = False,
) -> dict[str, Decision]:
    """Promote the candidates that pass, as the last write, and tag the others with their reasons. It is idempotent.

    With `dry_run`, only return the decisions.
    """
    with acquire_lock(registry.store):  # MLflow has no compare-and-swap for an alias
        histories = {name: PromotionHistory.load(registry, name) for name in candidates}
        versions = {name: registry.get_version(name, candidate.number) for name, candidate in candidates.items()}
        reasons = {name: _list_rejection_reasons(histories[name], version) for name, version in versions.items()}
        if gated:
            reasons = _collect_reasons(candidates, versions, histories, reasons)
        decisions = {}
        for name, history in histories.items():
            number = versions[name].number if promote and not reasons[name] else history.champion
            decisions[name] = Decision(
                f"{name}/{number}" if number else None, reasons[name], versions[name].number == history.champion
            )
        if dry_run:
            return decisions
        moves = []
        for name, version in versions.items():
            history = histories[name]
            if version.number == history.champion:
                history.record_events()
                clear_blocked_reasons(registry, version)
            elif reasons[name]:
                if history.find_rejection(version):  # this version is new if `gc` has deleted the rejected one
                    tag_rejected_version(registry, version)
                stored_reasons = [reason[:_MAX_REASON_LENGTH] for reason in reasons[name][:_MAX_REASON_COUNT]]
                if tuple(stored_reasons) != version.blocked_reasons:
                    registry.client.set_model_version_tag(
                        name, str(version.number), BLOCKED_REASONS_TAG, json.dumps(stored_reasons)
                    )
                _tag_changed_verdict(registry, version, candidates[name].verdict)
            elif promote:
                if version.run_id != run_id:  # this run verified its own files as it copied them
                    _verify_files(version)
                moves.append(_create_run_move(history, version, candidates[name].verdict, gated))
        commit_moves(moves, "promote", "run")
    return decisions


def promote(
    registry: Registry, name: str, number: int, *, baseline: bool = False, alone: bool = False
) -> list[AliasMove]:
    """Make a version champion whatever its gates said, end a rollback, and undo a rejection.

    The named model's move is the first. Unless `alone` is set, the space or the embeddings and study that belong with
    it move too.
    """
    with acquire_lock(registry.store):
        check_may_change(registry, name)
        target = registry.get_version(name, number)
        targets = {version.name: version for version in _select_targets(registry, target, "promote", alone)}
        history = PromotionHistory.load(registry, name)
        if history.is_rolled_back and not alone:
            for other_name in set(history.events[-1].get("group", ())) - set(targets):
                other_history = PromotionHistory.load(registry, other_name) if registry.find_model(other_name) else None
                if other_history and other_history.champion and other_history.is_rolled_back:
                    targets[other_name] = registry.get_version(other_name, other_history.champion)
        moves = []
        for version in targets.values():
            history = PromotionHistory.load(registry, version.name)
            # To promote a version that has drifted from the baseline is to accept that drift.
            has_drifted = version.get_verdict_flag("drifted")
            accepts_drift = has_drifted and version.number > (history.baseline or 0)
            moves.append(
                AliasMove(history, version, baseline or accepts_drift or history.differs_from_baseline(version))
            )
        _commit_command(moves, "promote")
        undo_rejection(registry, target)
        return moves


def rollback(registry: Registry, name: str, *, alone: bool = False) -> list[AliasMove]:
    """Return to the previous champion, with the same group as `promote`. Runs then promote nothing in these models."""
    with acquire_lock(registry.store):
        check_may_change(registry, name)
        history = PromotionHistory.load(registry, name)
        if not (previous_numbers := history.list_rollback_targets()):
            condition = " that is not rejected" if history.rejected_numbers & set(history.champion_stack) else ""
            raise InputError(
                f"{name} has no earlier champion{condition} to return to. `lexloom promote` takes any version."
            )
        if (target := registry.find_version(name, previous_numbers[-1])) is None:
            raise InputError(
                f"Cannot roll {name} back: its previous champion, version {previous_numbers[-1]}, was deleted. "
                f"`lexloom history {name}` lists the remaining versions, and `lexloom promote` takes any of them."
            )
        for number in history.champion_stack[history.champion_stack.index(target.number) :]:
            if number in history.rejected_numbers:
                log.warning("Skipping %s/%d, which was rejected.", name, number)
        moves = []
        for version in _select_targets(registry, target, "rollback", alone):
            history = PromotionHistory.load(registry, version.name)
            resets_baseline = (history.baseline or 0) > version.number or history.differs_from_baseline(version)
            accepted = history.accepted_baseline
            moves.append(
                AliasMove(history, version, resets_baseline, accepted if (accepted or 0) < version.number else None)
            )
        return _commit_command(moves, "rollback")


def _create_run_move(history: PromotionHistory, version: Version, verdict: Verdict, gated: bool) -> AliasMove:
    if not history.events or not gated:
        return AliasMove(history, version, not history.events or history.differs_from_baseline(version))
    # Only `gates.on_incompatible: promote` lets such a version pass. The former baseline still limits degradation.
    accepts_new_id = history.baseline is not None and has_new_compatibility_id(verdict)
    return AliasMove(history, version, accepts_new_id, history.accepted_baseline or history.baseline)


def _select_targets(registry: Registry, target: Version, action: Action, alone: bool) -> list[Version]:
    return [target] if alone else [target, *select_group(registry, target, action)]


def _commit_command(moves: list[AliasMove], action: Action) -> list[AliasMove]:
    for move in moves:
        _verify_files(move.version)
    # The named model moves last, so that repeating a killed command completes it and does not go further back.
    commit_moves([*moves[1:], moves[0]], action, "command")
    return moves


def _list_rejection_reasons(history: PromotionHistory, version: Version) -> list[str]:
    if version.number == history.champion:
        return []
    if rejection := history.find_rejection(version):
        return [f"it was rejected as {version.name}/{rejection['versions'][0]}, so only `lexloom promote` accepts it"]
    # A space of the `versions` section is no candidate, so nothing else would block its new embeddings.
    is_embeddings = version.artifact.manifest.kind == EMBEDDINGS_KIND
    space = find_source_space(history.registry, version) if is_embeddings else None
    return [f"it was made from {space.reference}, which was rejected"] if space and space.is_rejected else []


def _collect_reasons(
    candidates: Mapping[str, Candidate],
    versions: Mapping[str, Version],
    histories: Mapping[str, PromotionHistory],
    rejection_reasons: Mapping[str, list[str]],
) -> dict[str, list[str]]:
    """Return why each candidate is not promoted. A space and its embeddings pass or fail together."""
    kinds = {name: version.artifact.manifest.kind for name, version in versions.items()}
    pending = {
        name: candidate for name, candidate in candidates.items() if candidate.number != histories[name].champion
    }
    reasons: dict[str, list[str]] = {name: [] for name in candidates}
    for name, candidate in pending.items():
        blockers = histories[name].get_promotion_blockers(candidate.number, candidate.verdict["champion"])
        reasons[name] = [*rejection_reasons[name], *candidate.verdict["reasons"], *blockers]

    def add_source_reasons(name: str) -> None:
        blocked_sources = [source for source in candidates[name].source_models if reasons[source]]
        reasons[name] += [
            f"it was made from {versions[source].reference}, which is not champion" for source in blocked_sources
        ]

    dependents = [name for name in pending if kinds[name] in (EMBEDDINGS_KIND, STUDY_KIND)]
    # A space that was trained on the corpus detects faults that a pretrained one cannot, such as shuffled words.
    degraded_spaces = [
        versions[name].reference
        for name, candidate in pending.items()
        if name not in dependents and candidate.verdict["spoilt"] and "corpus" in versions[name].artifact.metadata
    ]
    for name in dependents:
        if any(reasons[source] for source in candidates[name].source_models):
            add_source_reasons(name)
        else:
            reasons[name] += [f"{reference} failed its gates on the same corpus" for reference in degraded_spaces]
    for name in dependents:
        for source in candidates[name].source_models:
            if kinds[name] == EMBEDDINGS_KIND and reasons[name] and source in pending and not reasons[source]:
                reasons[source] = [f"{versions[name].reference}, which was made from it, is not promoted"]
    for name in dependents:
        if not reasons[name]:
            add_source_reasons(name)
    return reasons


def _tag_changed_verdict(registry: Registry, version: Version, verdict: Verdict) -> None:
    """A manifest is immutable, and a later run may evaluate the gates again."""
    flags = {"drifted": verdict["drifted"], "spoilt": verdict["spoilt"]}
    if flags != {"drifted": version.get_verdict_flag("drifted"), "spoilt": version.get_verdict_flag("spoilt")}:
        registry.client.set_model_version_tag(version.name, str(version.number), VERDICT_TAG, json.dumps(flags))


def _verify_files(version: Version) -> None:
    for file in version.artifact.files.values():
        file.verify()
