"""The outcome of a run, as its JSON, MLflow tags and metrics report it."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:  # imports MLflow, which is slow
    from lexloom_registry.catalog.promotion import Decision

Outcome = Literal["promoted", "unchanged", "registered", "held", "failed"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


def determine_outcome(decisions: Collection[Decision], *, promote: bool) -> Outcome:
    """`held` means exit status 3, so a run with `--no-promote` never has that outcome."""
    if all(decision.was_champion for decision in decisions):
        return "unchanged"
    if not promote:
        return "registered"
    return "held" if any(decision.blocked_reasons for decision in decisions) else "promoted"
