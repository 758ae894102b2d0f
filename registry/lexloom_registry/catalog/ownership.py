"""A registered model belongs to one store and one pipeline, which its tags name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from lexloom.errors import InputError, LexloomError
from lexloom_registry.catalog.mlflow_client import get_or_none, is_copy
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.version import DIRECTORY_TAG
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.store import Store

STORE_ID_TAG, _STORE_URI_TAG, _PIPELINE_TAG = "lexloom_store_id", "lexloom_store", "lexloom_pipeline"


@dataclass(frozen=True)
class Owner:
    store_uri: str | None  # None if Lexloom did not publish the model
    is_this_store: bool
    pipeline: str | None  # None if no record names it
    is_copy: bool = False  # whether the model was made by copying another model's version


def find_owner(registry: Registry, name: str) -> Owner | None:
    """Return None if the name is free. A model without tags belongs to the store that holds its oldest version."""
    if (model := registry.find_model(name)) is None:
        return None
    if STORE_ID_TAG in model.tags:
        return Owner(model.tags[_STORE_URI_TAG], _names_this_store(registry, model.tags), model.tags[_PIPELINE_TAG])
    if not (entries := registry.client.list_model_versions(f"name = '{name}'")):
        return None
    if not (entry := next((entry for entry in entries if DIRECTORY_TAG in entry.tags), None)):
        return Owner(None, False, None)
    location = registry.locate_entry(entry)
    store_uri = Store.from_uri(location.uri.removesuffix(f"/runs/{entry.tags[DIRECTORY_TAG]}")).canonical_uri
    # Another machine may have a store at the same path, so the files must exist too.
    holds_files = store_uri == registry.store.canonical_uri and registry.find_latest(name) is not None
    pipeline = None if is_copy(entry) else _find_pipeline(registry, entry)
    return Owner(store_uri, registry.is_embedded or holds_files, pipeline, is_copy(entry))


def check_may_change(registry: Registry, name: str) -> None:
    """Raise an error unless a command may move this model's aliases or tag its versions."""
    registry.client.check_writable()
    check_store_ownership(registry, registry.get_model(name).name)


def check_store_ownership(registry: Registry, name: str) -> Owner | None:
    """Raise InputError if the model belongs to another store, and otherwise return its owner."""
    owner = find_owner(registry, name)
    if owner is None or owner.is_this_store:
        return owner
    if owner.store_uri is None:
        raise InputError(f"The MLflow model {name!r} was not published by Lexloom. Choose another name.")
    if owner.store_uri == registry.store.canonical_uri:
        raise InputError(
            f"The MLflow model {name!r} belongs to another store with the same URI as {registry.store.root}. Use "
            f"another name or MLflow server. If this store only lost its file store-id, write the model's tag "
            f"{STORE_ID_TAG} into it."
        )
    raise InputError(
        f"The MLflow model {name!r} belongs to the store {owner.store_uri}, not to {registry.store.root}. Use that "
        "store, another name or another MLflow server. If that store no longer exists, delete the model in MLflow."
    )


def check_ownership(registry: Registry, names: Iterable[str], pipeline: str) -> None:
    """Raise InputError if any of the models belongs to another store or pipeline."""
    for name in names:
        owner = check_store_ownership(registry, name)
        if owner and owner.is_copy:
            raise InputError(
                f"The MLflow model {name!r} holds copies of another model's versions. Choose another name."
            )
        if owner and owner.pipeline not in (None, pipeline):
            raise InputError(
                f"The MLflow model {name!r} belongs to the pipeline {owner.pipeline!r}, not to {pipeline!r}. "
                "Rename this pipeline, or the space or embeddings."
            )


@contextmanager
def claim_models(registry: Registry, names: list[str], pipeline: str) -> Iterator[None]:
    """Create or adopt the models. If the block fails, those that it created and left empty are deleted again."""
    # The id comes last, since it marks the tags as complete.
    tags = {_PIPELINE_TAG: pipeline, _STORE_URI_TAG: registry.store.canonical_uri, STORE_ID_TAG: registry.store_id}
    created_names = []
    try:
        with acquire_lock(registry.store):
            for name in names:
                if registry.find_model(name) is None and _create_model(registry, name, tags):
                    created_names.append(name)
                    continue
                check_ownership(registry, [name], pipeline)
                current_tags = registry.get_model(name).tags
                for key, value in tags.items():
                    if current_tags.get(key) != value:
                        registry.client.set_registered_model_tag(name, key, value)
        yield
    except BaseException:
        if created_names:
            with suppress(LexloomError, OSError), acquire_lock(registry.store):  # the first error is the one to report
                for name in created_names:
                    if not registry.client.list_model_versions(f"name = '{name}'"):
                        registry.client.delete_registered_model(name)
        raise


def _create_model(registry: Registry, name: str, tags: dict[str, Any]) -> bool:
    """Creation is atomic, so it decides a race between two stores, which share no lock."""
    try:
        registry.client.create_registered_model(name, tags)
    except LexloomError:
        if registry.find_model(name) is None:
            raise
        return False
    return True


def _names_this_store(registry: Registry, tags: dict[str, str]) -> bool:
    store_id, store_uri = tags[STORE_ID_TAG], tags[_STORE_URI_TAG]
    if not registry.is_embedded:
        # A copy of a store has its id, and a store on another machine may have its path.
        return (store_id, store_uri) == (registry.store_id, registry.store.canonical_uri)
    # An embedded database moves with its store. Another store can only reach it through MLFLOW_TRACKING_URI.
    return store_id == registry.store_id or Store(parse_location(store_uri)).read_id() != store_id


def _find_pipeline(registry: Registry, entry: Any) -> str | None:
    """A pipeline's runs are in the experiment of its name."""
    if not (run := entry.run_id and get_or_none(registry.client.get_run, entry.run_id)):
        return None
    experiment_name = registry.client.get_experiment(run.info.experiment_id).name
    return experiment_name if entry.name.startswith(f"{experiment_name}-") else None
