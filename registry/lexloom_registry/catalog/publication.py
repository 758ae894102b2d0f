"""Copies results into the store's version directories, and registers them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from lexloom_registry.catalog.mlflow_client import to_mlflow_uri
from lexloom_registry.catalog.tracking import TrackedRun, requires_logged_models
from lexloom_registry.catalog.version import DIRECTORY_TAG, KEY_TAG, KIND_TAG
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.model_card import render_description_files, render_model_card
from lexloom_registry.storage.artifact import StoredFile, get_shared_directory
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.manifest import Manifest

VERSIONS_DIRECTORY, LOGGED_MODELS_DIRECTORY = "versions", "models"  # under runs/; MLflow chooses the second
MODEL_TAG = "lexloom_model"  # of a logged model
_MAX_DESCRIPTION_LENGTH = 5000  # MLflow's column
_SPACE_FILE = "space.json"


@dataclass(frozen=True)
class Publication:
    """The contents of a version."""

    manifest: Manifest
    files: Mapping[str, StoredFile]
    space_model: str | None = None  # an earlier model of the same call, whose version the manifest's `space` names


@dataclass(frozen=True)
class _VersionDirectory:
    path: str  # relative to runs/
    writer: ArtifactWriter
    logged_model_id: str | None


def publish_versions(run: TrackedRun, publications: Mapping[str, Publication]) -> dict[str, str]:
    """Register each publication whose key is new to its model, and return NAME/version for all of them.

    All data is copied before the first version is registered, so a failed copy registers nothing.
    """
    registry = run.registry
    references: dict[str, str] = {}
    directories: dict[str, _VersionDirectory] = {}
    with acquire_lock(registry.store):
        for name, publication in publications.items():
            if version := registry.find_by_key(name, publication.manifest.key):
                references[name] = version.reference
                if version.artifact.shared_paths:  # restores any shared file that was deleted
                    ArtifactWriter(version.artifact.location).add_shared_files(publication.files)
            else:
                directories[name] = _create_directory(run, name)
                _copy_files(publication, directories[name].writer)
        for name, directory in directories.items():
            manifest = _complete_manifest(publications[name], references)
            references[name] = _register_version(run, name, manifest, directory)
    return {name: references[name] for name in publications}


def _create_directory(run: TrackedRun, name: str) -> _VersionDirectory:
    """The directory is outside the run's artifacts, which `mlflow gc` deletes with the run."""
    path, model_id = f"{VERSIONS_DIRECTORY}/{run.id}/{name}", None
    if requires_logged_models(run.registry):
        model_id = run.registry.client.create_logged_model(
            run.experiment_id, name.replace(".", "_"), run.id, tags={MODEL_TAG: name}
        ).model_id
        path = f"{LOGGED_MODELS_DIRECTORY}/{model_id}/artifacts"
    return _VersionDirectory(path, ArtifactWriter(run.registry.store.runs / path, prefix=""), model_id)


def _copy_files(publication: Publication, writer: ArtifactWriter) -> None:
    """A version has a copy of its files, so that deleting stages never affects it."""
    try:
        (writer.add_shared_files if publication.manifest.kind == EMBEDDINGS_KIND else writer.copy_files)(
            publication.files
        )
    except BaseException:
        writer.discard()
        raise


def _complete_manifest(publication: Publication, references: Mapping[str, str]) -> Manifest:
    manifest = publication.manifest
    if publication.space_model:
        manifest = manifest.model_copy(
            update={"facts": manifest.facts | {"space": references[publication.space_model]}}
        )
    if space_file := publication.files.get(_SPACE_FILE):
        manifest = manifest.model_copy(update={"format": json.loads(space_file.read()).get("format", 1)})
    return manifest


def _register_version(run: TrackedRun, name: str, manifest: Manifest, directory: _VersionDirectory) -> str:
    registry, writer = run.registry, directory.writer
    for file_name, data in render_description_files(name, manifest, get_shared_directory(writer.location)).items():
        writer.write(file_name, data)
    writer.commit(manifest)
    if directory.logged_model_id:
        registry.client.finalize_logged_model(directory.logged_model_id, "READY")
    if registry.find_model(name) is None:
        registry.client.create_registered_model(name)
    registry.client.create_model_version(
        name,
        to_mlflow_uri(writer.location),
        run.id,
        tags={KEY_TAG: manifest.key, KIND_TAG: manifest.kind, DIRECTORY_TAG: directory.path},
        description=render_model_card(name, manifest)[:_MAX_DESCRIPTION_LENGTH],
        model_id=directory.logged_model_id,
    )
    # A retried request registers the directory twice, and later runs find the first version.
    entries = registry.list_entries(name, manifest.key)
    return next(f"{name}/{entry.version}" for entry in entries if entry.tags[DIRECTORY_TAG] == directory.path)
