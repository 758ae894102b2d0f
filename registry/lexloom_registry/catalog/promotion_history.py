"""Moves the champion and the baselines, and keeps their history, which MLflow does not, in the model's tags."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NotRequired, Self, TypedDict

from lexloom.errors import LexloomError
from lexloom_registry.catalog.gates import is_compatible
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.names import ACCEPTED_BASELINE, BASELINE, CHAMPION, GATE_ALIASES
from lexloom_registry.catalog.rejection_tags import Rejection, get_result_id, parse_rejections
from lexloom_registry.catalog.version import BLOCKED_REASONS_TAG, Version

_EVENT_TAG_PREFIX = "lexloom_history."
# Written before an alias moves, so that a move whose process died is not taken for one made in MLflow.
_PENDING_TAG = "lexloom_pending"

Action = Literal["promote", "rollback"]
Actor = Literal["run", "command", "elsewhere"]

log = logging.getLogger(__name__)


class PromotionEvent(TypedDict):
    action: Action
    version: int
    previous: int | None
    by: Actor
    time: str | None
    group: NotRequired[list[str]]  # the models that one command moved together


@dataclass(frozen=True)
class PromotionHistory:
    """A snapshot of one model's aliases, events and rejections."""

    registry: Registry
    name: str
    champion: int | None
    baseline: int | None
    accepted_baseline: int | None
    events: list[PromotionEvent]
    recorded_count: int  # the later events have no tag yet
    rejections: dict[str, Rejection]  # by result id

    @classmethod
    def load(cls, registry: Registry, name: str) -> Self:
        model = registry.get_model(name)
        champion, baseline, accepted_baseline = (int(model.aliases.get(alias, 0)) or None for alias in GATE_ALIASES)
        events = [json.loads(value) for key, value in sorted(model.tags.items()) if key.startswith(_EVENT_TAG_PREFIX)]
        recorded_count, last_number = len(events), events[-1]["version"] if events else None
        pending = json.loads(model.tags.get(_PENDING_TAG, "null"))
        if pending and (pending["index"], pending["event"]["version"]) == (len(events), champion):
            events.append(pending["event"])
        elif champion and champion != last_number:
            action: Action = "rollback" if last_number and champion < last_number else "promote"
            events.append(
                PromotionEvent(action=action, version=champion, previous=last_number, by="elsewhere", time=None)
            )
        return cls(
            registry, name, champion, baseline, accepted_baseline, events, recorded_count, parse_rejections(model.tags)
        )

    @property
    def champion_stack(self) -> list[int]:
        """The champions that no rollback has undone, the latest last."""
        stack: list[int] = []
        for event in self.events:
            number = event["version"]
            if event["action"] == "rollback":
                stack = stack[: stack.index(number)] if number in stack else stack[:-1]
            stack = [*(previous for previous in stack if previous != number), number]
        return stack

    @property
    def is_rolled_back(self) -> bool:
        return bool(self.events) and self.events[-1]["action"] == "rollback"

    @property
    def is_withdrawn(self) -> bool:
        return bool(self.events) and not self.champion

    def iter_champions(self) -> Iterator[Version]:
        """Yield the versions of `champion_stack` that still exist, the latest first."""
        return filter(None, (self.registry.find_version(self.name, number) for number in reversed(self.champion_stack)))

    @property
    def rejected_numbers(self) -> set[int]:
        return {number for rejection in self.rejections.values() for number in rejection["versions"]}

    def find_rejection(self, version: Version) -> Rejection | None:
        return self.rejections.get(get_result_id(version))

    def list_rollback_targets(self) -> list[int]:
        """Return the earlier champions that are not rejected, the latest last."""
        excluded_numbers = {self.champion, *self.rejected_numbers}
        return [number for number in self.champion_stack if number not in excluded_numbers]

    def was_champion(self, number: int) -> bool:
        return any(event["version"] == number for event in self.events)

    def was_reverted(self, number: int) -> bool:
        """Whether the version's last time as champion ended because a user reverted it."""
        for event in reversed(self.events):
            if event["version"] == number:
                return False
            if event["previous"] == number:
                return event["action"] == "rollback" or (event["by"] != "run" and event["version"] < number)
        return False

    def get_promotion_blockers(self, number: int, evaluated_against: int | None) -> list[str]:
        """Return why no run may promote the version now, whatever its gates say."""
        if self.is_withdrawn:
            return ["the alias champion was withdrawn, so only `lexloom promote` sets it again"]
        if self.is_rolled_back:
            return [f"{self.name} was rolled back, so runs promote nothing until `lexloom promote {self.name}`"]
        if self.was_reverted(number):
            return ["it was champion before and was reverted, so only `lexloom promote` restores it"]
        if self.champion != evaluated_against:
            return [f"its gates were not evaluated against the current champion, {self.name}/{self.champion}"]
        return []

    def differs_from_baseline(self, version: Version) -> bool:
        """Whether every later version would fail against the baseline once this one is champion."""
        baseline = self.registry.find_version(self.name, self.baseline) if self.baseline else None
        return not baseline or not is_compatible(version.artifact.metadata, baseline.artifact.metadata)

    def record_events(self, *new_events: PromotionEvent) -> None:
        for index, event in list(enumerate([*self.events, *new_events]))[self.recorded_count :]:
            self.registry.client.set_registered_model_tag(
                self.name, f"{_EVENT_TAG_PREFIX}{index:06}", json.dumps(event)
            )


@dataclass(frozen=True)
class AliasMove:
    history: PromotionHistory
    version: Version
    resets_baseline: bool
    accepted_baseline: int | None = None  # where that alias is after a reset of the baseline


def commit_moves(moves: Sequence[AliasMove], action: Action, actor: Actor) -> None:
    """Move the champions of several models, in order. The caller holds the store's lock.

    MLflow has no transaction, so after an error the aliases that had moved are restored, if it is still reachable.
    """
    now = datetime.now(UTC).isoformat(timespec="seconds")
    events = [
        PromotionEvent(action=action, version=move.version.number, previous=move.history.champion, by=actor, time=now)
        for move in moves
    ]
    if actor == "command" and len(moves) > 1:
        for event in events:
            event["group"] = sorted(move.history.name for move in moves)
    started_moves = []
    try:
        for move, event in zip(moves, events, strict=True):
            move.history.record_events()
            started_moves.append(move)
            pending = json.dumps({"index": len(move.history.events), "event": event})
            move.history.registry.client.set_registered_model_tag(move.history.name, _PENDING_TAG, pending)
        for move in moves:
            if move.resets_baseline:
                if move.accepted_baseline != move.history.accepted_baseline:
                    _set_alias(move.history, ACCEPTED_BASELINE, move.accepted_baseline)
                _set_alias(move.history, BASELINE, move.version.number)
            _set_alias(move.history, CHAMPION, move.version.number)
    except BaseException:
        with suppress(LexloomError):
            for move in reversed(started_moves):
                _set_alias(move.history, CHAMPION, move.history.champion)
                _set_alias(move.history, BASELINE, move.history.baseline)
                _set_alias(move.history, ACCEPTED_BASELINE, move.history.accepted_baseline)
                move.history.registry.client.delete_registered_model_tag(move.history.name, _PENDING_TAG)
        raise
    try:
        for move, event in zip(moves, events, strict=True):
            move.history.record_events(event)
            clear_blocked_reasons(move.history.registry, move.version)
    except LexloomError as error:  # the pending tag substitutes for the event, and the next run or command records it
        log.warning("The champions have moved, but their tags were not updated: %s", error)


def clear_blocked_reasons(registry: Registry, version: Version) -> None:
    if version.blocked_reasons:
        registry.client.delete_model_version_tag(version.name, str(version.number), BLOCKED_REASONS_TAG)


def _set_alias(history: PromotionHistory, alias: str, number: int | None) -> None:
    if number is None:
        history.registry.client.delete_registered_model_alias(history.name, alias)
    else:
        history.registry.client.set_registered_model_alias(history.name, alias, str(number))
