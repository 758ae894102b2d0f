"""Rejects a version together with what was made from it, and undoes that."""

import logging
from collections.abc import Iterator

from lexloom.errors import InputError
from lexloom_registry.catalog.dependents import iter_versions_made_from
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.ownership import check_may_change
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.catalog.rejection_tags import (
    delete_rejection,
    get_result_id,
    get_source_id,
    parse_rejections,
    record_rejection,
)
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.locks import acquire_lock

log = logging.getLogger(__name__)


def reject(registry: Registry, name: str, number: int) -> list[Version]:
    """Mark a version so that no run promotes it. Return it, and then the versions that were rejected with it."""
    with acquire_lock(registry.store):
        check_may_change(registry, name)
        target, history = registry.get_version(name, number), PromotionHistory.load(registry, name)
        if _equals_champion(history, target):
            command = f"`lexloom promote {name}/NUMBER`"
            if history.list_rollback_targets():
                command = f"`lexloom rollback {name}` or {command}"
            relation = "is" if history.champion == number else "equals"
            raise InputError(
                f"{target.reference} {relation} the champion, which services load. "
                f"Replace it with {command}, and then run `lexloom reject {target.reference}`."
            )
        record_rejection(registry, target)
        rejected_versions = [target, *_reject_dependents(registry, target)]
        for version in rejected_versions:
            _warn_of_remaining_uses(PromotionHistory.load(registry, version.name), version)
    return rejected_versions


def undo_rejection(registry: Registry, version: Version) -> None:
    """Also undo that of the versions that were rejected with it. The caller holds the store's lock."""
    if not PromotionHistory.load(registry, version.name).find_rejection(version):
        return
    for model in registry.client.list_models():
        for result_id, rejection in parse_rejections(model.tags).items():
            if rejection["source"] == get_source_id(version):
                delete_rejection(registry, model.name, result_id)
    delete_rejection(registry, version.name, get_result_id(version))  # last, so that a killed command can be repeated


def _equals_champion(history: PromotionHistory, version: Version) -> bool:
    champion = history.registry.find_version(history.name, history.champion) if history.champion else None
    return champion is not None and get_result_id(champion) == get_result_id(version)


def _reject_dependents(registry: Registry, space: Version) -> Iterator[Version]:
    for version in iter_versions_made_from(registry, space):
        history = PromotionHistory.load(registry, version.name)
        if _equals_champion(history, version):
            log.warning("%s was made from %s, but is champion and so not rejected.", version.reference, space.reference)
            continue
        if not history.find_rejection(version):  # an earlier rejection is not undone with this one
            record_rejection(registry, version, space)
        yield version


def _warn_of_remaining_uses(history: PromotionHistory, version: Version) -> None:
    if version.number in (history.baseline, history.accepted_baseline):
        log.warning("The gates compare with %s until `lexloom promote %s --baseline`.", version.reference, version.name)
    compatible_champions = (other for other in history.iter_champions() if other.compatibility == version.compatibility)
    if version.compatibility and (last := next(compatible_champions, None)) and last.number == version.number:
        log.warning("A service that pins the id %s still loads %s.", version.compatibility, version.reference)
