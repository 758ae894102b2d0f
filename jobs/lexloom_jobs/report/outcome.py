"""What a run did with each of its versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lexloom_jobs.artifacts.pipeline_state import Command
from lexloom_jobs.execution.stage import Metadata
from lexloom_registry.formats.study import STUDY_KIND

Status = Literal["held", "unconfirmed", "eligible", "promoted", "unchanged"]
"""`eligible` passed every check in a run with `--no-promote`. `unconfirmed` is about to be promoted."""

_STATUS_ORDER: Sequence[Status] = "held", "unconfirmed", "eligible", "promoted", "unchanged"


@dataclass(frozen=True)
class ModelOutcome:
    name: str  # in the pipeline file
    kind: str
    reference: str  # of this run's version
    previous_champion: str | None
    decided_champion: str | None
    is_confirmed: bool  # whether the decision has been applied
    blocked_reasons: Sequence[str] = ()
    failed_gates: bool = False  # as opposed to being held with another version, or by a rollback
    is_rolled_back: bool = False
    is_rejected: bool = False
    space_names: Sequence[str] = ()  # the spaces that it was made from
    gates: Sequence[Metadata] = ()
    warnings: Sequence[str] = ()  # about a version that stays champion

    @property
    def model(self) -> str:
        return self.reference.partition("/")[0]

    @property
    def status(self) -> Status:
        if self.decided_champion != self.reference:
            return "held" if self.blocked_reasons else "eligible"
        if self.previous_champion == self.reference:
            return "unchanged"
        return "promoted" if self.is_confirmed else "unconfirmed"

    @property
    def champion(self) -> str | None:
        """The version that services load."""
        return self.previous_champion if self.status == "unconfirmed" else self.decided_champion


@dataclass(frozen=True)
class RunOutcome:
    models: Sequence[ModelOutcome]
    command: Command = "run"
    promote: bool = True
    is_full_run: bool = True

    def select_models(self, *statuses: Status) -> list[ModelOutcome]:
        """Return the models in the order of `statuses`. In each, failed gates come first, and then a study last."""
        models = (model for model in self.models if model.status in statuses)
        return sorted(
            models, key=lambda model: (statuses.index(model.status), not model.failed_gates, model.kind == STUDY_KIND)
        )

    @property
    def sorted_models(self) -> list[ModelOutcome]:
        return self.select_models(*_STATUS_ORDER)

    @property
    def status(self) -> Status:
        """The status that most needs attention."""
        if self.select_models("unconfirmed"):
            return "unconfirmed"
        return self.sorted_models[0].status if self.models else "unchanged"

    @property
    def rolled_back_models(self) -> list[ModelOutcome]:
        return [model for model in self.models if model.is_rolled_back]

    @property
    def headline(self) -> str:
        promoted, blocked = self.select_models("promoted"), self.select_models("held")
        if self.status == "unconfirmed":
            return "Promotion is not confirmed"
        if self.command == "compare":
            return "The comparison is complete"
        if promoted and blocked:
            return f"Promoted {len(promoted)} of {len(promoted) + len(blocked)} versions"
        if promoted:
            return f"Promoted {promoted[0].reference if len(promoted) == 1 else f'{len(promoted)} versions'}"
        if rejected := [model.reference for model in blocked if model.is_rejected]:
            return f"Not promoted: {rejected[0]} was rejected"
        if failed := [model.reference for model in blocked if model.failed_gates]:
            subject = f"{failed[0]} failed its" if len(failed) == 1 else f"{len(failed)} versions failed their"
            return f"Not promoted: {subject} gates"
        if any(model.is_rolled_back for model in blocked):
            return "Not promoted: a rollback is in effect"
        if blocked:
            return "Not promoted"
        return "Not promoted: the run had --no-promote" if self.status == "eligible" else "No new version"
