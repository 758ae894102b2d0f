"""Finds the versions that must become champion together: a space, and the embeddings and studies made from it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from lexloom.errors import InputError
from lexloom_registry.catalog.lineage import is_made_from
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.names import CHAMPION
from lexloom_registry.catalog.ownership import Owner, find_owner
from lexloom_registry.catalog.promotion_history import Action, PromotionHistory
from lexloom_registry.catalog.rejection_tags import get_source_id
from lexloom_registry.catalog.version import KEY_TAG, Version
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND, get_space_compatibility
from lexloom_registry.formats.study import STUDY_KIND

log = logging.getLogger(__name__)


def find_source_space(registry: Registry, embeddings: Version) -> Version | None:
    """Return the version of the space that made these embeddings, if it still exists."""
    metadata = embeddings.artifact.metadata
    if "space" in metadata:
        name, _, number = metadata["space"].partition("/")
        candidates = [registry.find_version(name, int(number))]
    else:  # format 1 has only the key, which pipelines with one pretrained model have in common
        entries = registry.client.list_model_versions(f"tags.{KEY_TAG} = '{metadata['space_key']}'")
        candidates = [registry.open_entry(entry) for entry in entries]
        pipeline = _find_pipeline(registry, embeddings.name)
        candidates.sort(key=lambda space: space is None or _find_pipeline(registry, space.name) != pipeline)
    return next((space for space in candidates if space and is_made_from(embeddings, space)), None)


def iter_versions_made_from(registry: Registry, space: Version) -> Iterator[Version]:
    """Yield this store's embeddings and studies of that version. Another model may have a copy of the same space."""
    if space.artifact.manifest.kind in (EMBEDDINGS_KIND, STUDY_KIND):
        return
    pipeline = _find_pipeline(registry, space.name)
    for name, owner in _iter_dependent_models(registry):
        for version in registry.list_versions(name):
            if not is_made_from(version, space):
                continue
            if version.artifact.manifest.kind == STUDY_KIND:
                if owner.pipeline == pipeline:
                    yield version
            elif (source := find_source_space(registry, version)) and source.reference == space.reference:
                yield version


def select_group(registry: Registry, target: Version, action: Action) -> list[Version]:
    """Return the other versions that become champion with `target`.

    Raises InputError if that would leave a pipeline's space and embeddings with different compatibility ids,
    or if embeddings would bring along a rejected space.
    """
    kind, pipeline = target.artifact.manifest.kind, _find_pipeline(registry, target.name)
    if kind == STUDY_KIND:
        return []
    if kind != EMBEDDINGS_KIND:
        return list(_GroupSelector(registry, target, pipeline, action).iter_dependents())
    space = _find_in_current_space(registry, target) or find_source_space(registry, target)
    # Embeddings never move the space of another pipeline, which has other consumers.
    if not space or not pipeline or _find_pipeline(registry, space.name) != pipeline:
        return []
    champion = _find_champion(registry, space.name)
    if champion and is_made_from(target, champion):
        return []
    if PromotionHistory.load(registry, space.name).find_rejection(space):
        raise InputError(
            f"{target.reference} was made from {space.reference}, which was rejected. "
            f"`lexloom promote {space.reference}` undoes that. Pass --alone to move only the named model."
        )
    return [*_GroupSelector(registry, space, pipeline, action).iter_dependents(exclude=target.name), space]


@dataclass(frozen=True)
class _GroupSelector:
    registry: Registry
    space: Version  # the future champion
    pipeline: str | None
    action: Action

    def iter_dependents(self, exclude: str | None = None) -> Iterator[Version]:
        for name, owner in _iter_dependent_models(self.registry):
            if name != exclude and (version := self._select_version(name, owner)):
                yield version

    def _select_version(self, name: str, owner: Owner) -> Version | None:
        history = PromotionHistory.load(self.registry, name)
        champion = next(history.iter_champions(), None)
        if history.is_withdrawn or (champion and is_made_from(champion, self.space)):
            return None
        is_same_pipeline = owner.pipeline == self.pipeline
        champion_depends_on_space = champion is not None and self._depends_on_space(champion, is_same_pipeline)
        latest = self.registry.find_latest(name) if is_same_pipeline else None
        if not (champion_depends_on_space or (latest and self.space.name in self._list_space_names(latest))):
            return None

        versions = self.registry.list_versions(name)
        candidates = [version for version in versions if self._matches_spaces(version)]
        rejected = [version for version in candidates if self._stays_rejected(version, history)]
        for version in rejected:
            log.warning("Skipping %s, which was rejected.", version.reference)
            candidates.remove(version)
        settings_reference = next((version for version in versions if version.run_id == self.space.run_id), champion)
        if accepted := [version for version in candidates if self._is_accepted(version, settings_reference, history)]:
            return max(accepted, key=lambda version: self._compute_rank(version, history))
        required_id = champion and get_space_compatibility(champion.artifact.metadata)
        if champion and champion_depends_on_space and required_id not in (None, self.space.compatibility):
            conflict = f"{self.space.reference} is incompatible with the vectors of {champion.reference}"
            if not is_same_pipeline:
                log.warning("%s. Embed that corpus again, and promote the result.", conflict)
                return None
            hint = (
                f"{candidates[-1].reference} failed gates that the space did not; promote it to accept both"
                if candidates
                else f"{name} has no version made from it; run the whole pipeline first"
            )
            if rejected and not candidates:
                hint = f"{rejected[-1].reference} was rejected; promote it to accept both"
            raise InputError(f"{conflict}, and {hint}. Pass --alone to move only the named model.")
        return None

    def _depends_on_space(self, dependent: Version, is_same_pipeline: bool) -> bool:
        space_champion = _find_champion(self.registry, self.space.name)
        is_embeddings = dependent.artifact.manifest.kind == EMBEDDINGS_KIND
        follows_champion = is_embeddings and space_champion is not None and is_made_from(dependent, space_champion)
        names_space = self.space.name in self._list_space_names(dependent)
        # Another pipeline's embeddings may be pinned to an old version, or use a separate copy of a pretrained model.
        return (follows_champion or names_space) if is_same_pipeline else (follows_champion and names_space)

    def _list_space_names(self, dependent: Version) -> list[str]:
        metadata = dependent.artifact.metadata
        if dependent.artifact.manifest.kind == STUDY_KIND:
            return [f"{self.pipeline}-{label}" for label in metadata.get("space_keys", {})]
        if "space" in metadata:
            return [metadata["space"].partition("/")[0]]
        source = find_source_space(self.registry, dependent)
        return [source.name] if source else []

    def _matches_spaces(self, dependent: Version) -> bool:
        """Whether it was made from this space and, for a study, from the champions of its other spaces."""
        spaces = [self.space]
        if dependent.artifact.manifest.kind == STUDY_KIND:
            other_names = set(self._list_space_names(dependent)) - {self.space.name}
            spaces += filter(None, (_find_champion(self.registry, name) for name in other_names))
        return all(is_made_from(dependent, space) for space in spaces)

    def _stays_rejected(self, dependent: Version, history: PromotionHistory) -> bool:
        """Promoting a space undoes the rejections that came with its own."""
        rejection = history.find_rejection(dependent)
        return rejection is not None and rejection["source"] != get_source_id(self.space)

    def _is_accepted(self, dependent: Version, settings_reference: Version | None, history: PromotionHistory) -> bool:
        """Promoting a space accepts the settings of the run that registered it, and the corpus that it trained on."""
        if history.was_champion(dependent.number):
            return True
        metadata, space_corpus = dependent.artifact.metadata, self.space.artifact.metadata.get("corpus", {})
        if dependent.get_verdict_flag("spoilt") and metadata["corpus"]["digest"] != space_corpus.get("digest"):
            return False
        return settings_reference is None or _get_recipe(dependent) == _get_recipe(settings_reference)

    def _compute_rank(self, dependent: Version, history: PromotionHistory) -> tuple[int, bool, int]:
        stack = history.champion_stack if self.action == "rollback" else []
        stack_index = stack.index(dependent.number) if dependent.number in stack else -1
        return stack_index, not history.was_reverted(dependent.number), dependent.number


def _iter_dependent_models(registry: Registry) -> Iterator[tuple[str, Owner]]:
    """Yield the name and the owner of each of this store's models of embeddings or studies."""
    for model in registry.describe_models():
        owner = find_owner(registry, model["name"]) if model["kind"] in (EMBEDDINGS_KIND, STUDY_KIND) else None
        if owner and owner.is_this_store and not owner.is_copy:
            yield model["name"], owner


def _get_recipe(dependent: Version) -> dict[str, object]:
    """Return its settings without the one that its space decides."""
    return {key: value for key, value in dependent.artifact.metadata.get("recipe", {}).items() if key != "method"}


def _find_in_current_space(registry: Registry, embeddings: Version) -> Version | None:
    """If the space was renamed, older embeddings still name the model that is no longer in use."""
    champion = _find_champion(registry, embeddings.name)
    if not champion or "space" not in champion.artifact.metadata:
        return None
    space_name = champion.artifact.metadata["space"].partition("/")[0]
    return registry.find_by_key(space_name, embeddings.artifact.metadata["space_key"])


def _find_pipeline(registry: Registry, name: str) -> str | None:
    owner = find_owner(registry, name)
    return owner.pipeline if owner and owner.is_this_store else None


def _find_champion(registry: Registry, name: str) -> Version | None:
    return registry.get_aliased_versions(name).get(CHAMPION)
