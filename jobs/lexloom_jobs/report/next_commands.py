"""The commands that a report proposes for a run's outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lexloom_jobs.report.outcome import ModelOutcome, RunOutcome
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.study import STUDY_KIND


@dataclass(frozen=True)
class NextCommand:
    purpose: str
    arguments: Sequence[str]


def list_next_commands(outcome: RunOutcome, example: Sequence[str]) -> list[NextCommand]:
    """Return at least one command, the most useful first. `example` is a query on what the run registered."""
    if unconfirmed := outcome.select_models("unconfirmed"):
        return [NextCommand("See which version is champion", ["history", model.model]) for model in unconfirmed]
    if outcome.command == "compare":
        return [
            NextCommand("Copy the distances and statistics", ["pull", outcome.models[-1].reference, "pulled/study"])
        ]
    commands = [*_iter_rollback_commands(outcome), *_iter_review_commands(outcome)]
    if not commands and not any(model.previous_champion for model in outcome.select_models("promoted")):
        commands.append(NextCommand("Try the champion", example))
    return [*commands, *_iter_promoted_commands(outcome)]


def _iter_rollback_commands(outcome: RunOutcome) -> Iterator[NextCommand]:
    for model in _select_group_leaders(outcome.rolled_back_models):
        yield NextCommand(f"Keep {model.champion}, and let runs promote again", ["promote", model.model])


def _iter_review_commands(outcome: RunOutcome) -> Iterator[NextCommand]:
    candidates = [model for model in outcome.select_models("held", "eligible") if not model.is_rejected]
    failed = [model for model in candidates if model.failed_gates]
    for model in failed[:1]:
        yield _create_review_command(model, model.champion)
    for model in _select_group_leaders(candidates):
        spaces = [space.reference for space in candidates if space.name in model.space_names]
        verb = "Promote" if model.status == "eligible" else "Accept"
        yield NextCommand(f"{verb} {' and '.join([*spaces, model.reference])}", ["promote", model.reference])
    for model in _omit_dependents(failed):
        yield NextCommand(f"Reject {model.reference}, so that no run promotes it", ["reject", model.reference])
    for model in _omit_dependents([model for model in outcome.models if model.is_rejected]):
        yield _create_review_command(model, model.champion)
        yield NextCommand(f"Undo the rejection of {model.reference}", ["promote", model.reference])


def _iter_promoted_commands(outcome: RunOutcome) -> Iterator[NextCommand]:
    promoted = outcome.select_models("promoted")
    updated = [model for model in promoted if model.previous_champion]
    for model in updated[:1]:
        yield _create_review_command(model, model.previous_champion)
    for model in promoted:
        if model.kind == EMBEDDINGS_KIND:
            yield NextCommand("Copy the vectors, as Parquet", ["pull", model.reference, f"pulled/{model.model}"])
    for model in _select_group_leaders(updated):
        yield NextCommand(f"Return to {model.previous_champion}", ["rollback", model.model])


def _create_review_command(model: ModelOutcome, old_reference: str | None) -> NextCommand:
    if old_reference:
        return NextCommand("See what changed", ["diff", old_reference, model.reference])
    return NextCommand("Inspect the version", ["show", model.reference])


def _omit_dependents(models: Sequence[ModelOutcome]) -> list[ModelOutcome]:
    """Omit what was made from another of `models`, since a rejection covers that."""
    names = {model.name for model in models}
    return [model for model in models if names.isdisjoint(model.space_names)]


def _select_group_leaders(models: Sequence[ModelOutcome]) -> list[ModelOutcome]:
    """Omit the models that `promote` and `rollback` move with another one, and put embeddings first.

    Embeddings always move their space, whereas a space leaves behind embeddings that failed a gate on the corpus.
    """
    names = {model.name for model in models}
    embedded_spaces = {name for model in models if model.kind == EMBEDDINGS_KIND for name in model.space_names}
    leaders, moved_spaces = [], set[str]()
    for model in models:
        if model.kind == STUDY_KIND:
            is_leader = names.isdisjoint(model.space_names)
        elif model.kind == EMBEDDINGS_KIND:
            is_leader = model.failed_gates or moved_spaces.isdisjoint(model.space_names)
            moved_spaces.update(names.intersection(model.space_names))
        else:
            is_leader = model.name not in embedded_spaces
        if is_leader:
            leaders.append(model)
    return sorted(leaders, key=lambda model: model.kind != EMBEDDINGS_KIND)
