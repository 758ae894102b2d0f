"""Selects the registered versions that a run's result is compared with."""

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.execution.plan import PlanContext
from lexloom_registry.catalog.names import CHAMPION, GATE_ALIASES
from lexloom_registry.catalog.version import Version


def find_references(context: PlanContext, name: str) -> dict[str, Version]:
    """Return the champion and the baselines by alias, each version once. Without a champion there are none."""
    references: dict[str, Version] = {}
    for alias in GATE_ALIASES:
        version = context.versions.find_by_alias(name, alias)
        if version and all(version.number != reference.number for reference in references.values()):
            references[alias] = version
    return references if CHAMPION in references else {}


def is_champion(context: PlanContext, name: str, version: Version) -> bool:
    champion = context.versions.find_by_alias(name, CHAMPION)
    return champion is not None and champion.number == version.number


def has_provisional_verdicts(pipeline: Pipeline) -> bool:
    """Evaluations depend on the run's data, and a user who sets one of these gates expects it to apply at once."""
    return bool(pipeline.evaluations or pipeline.gates.min_scores or pipeline.gates.on_incompatible != "hold")


def has_current_verdict(context: PlanContext, name: str, version: Version | None) -> bool:
    """A registered version keeps its verdict until the champion changes, unless that verdict is provisional."""
    if not version or not (verdict := version.artifact.metadata.get("verdict")):
        return False
    if is_champion(context, name, version):
        return True
    champion = context.versions.find_by_alias(name, CHAMPION)
    is_provisional = verdict.get("provisional") or has_provisional_verdicts(context.pipeline)
    return not is_provisional and verdict["champion"] == (champion.number if champion else None)
